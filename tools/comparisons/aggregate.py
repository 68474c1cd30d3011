"""One switch core that sums gradients, against one that only sends them back."""

from collections.abc import Generator
from functools import partial

from tools.comparisons import pollers
from tools.comparisons.model import Case, Comparison, Order, Round

CHILDREN = 4
HEADER_BYTES = 114


def measure(chunk: int, dpdk_driver: bool, order: Order) -> Round:
    gradients = pollers.Load("aggregate", chunk, CHILDREN)
    reflected = pollers.Load("reflect", chunk, CHILDREN)
    mode = "bridge" if dpdk_driver else "endpoint"  # The default of each kind of port.
    weir, peer = pollers.interleave(
        pollers.weir_switch(gradients, mode, dpdk_driver=dpdk_driver),
        pollers.testpmd(reflected, "loop", HEADER_BYTES + chunk),
        order,
    )
    ours, theirs = (one.frames_per_second * chunk * 8 / 1e9 for one in (weir, peer))
    return Round(ours, theirs, pollers.evidence(weir, peer))


def cases() -> Generator[Case, None, None]:
    for dpdk_driver, ports in ((True, "DPDK's memif driver"), (False, "Weir's memif ports")):
        for chunk, target in ((4096, 0.7), (1024, 0.6)):
            name = f"{chunk // 1024} KiB chunks, {ports}"
            run = partial(measure, chunk, dpdk_driver)
            yield Case(name, "Gbit/s", run, target if dpdk_driver else None)


COMPARISON = Comparison(
    summary="Gradients into one core from 4 children, against dpdk-testpmd macswap",
    peer="testpmd",
    cases=cases,
    note="The ports are virtual, and every child gets every result. Weir's memif ports sum a frame "
    "where it lies; DPDK's driver, which testpmd uses, first copies it. The load rewrites only "
    "headers, so payloads come from cache. " + pollers.memory_note(),
    packages=["dpdk-dev"],
    targets=pollers.TARGETS,
)
