"""One switch core that sums gradients, against one that only sends them back."""

from collections.abc import Generator
from functools import partial

from tools.comparisons import pollers
from tools.comparisons.model import Case, Comparison, Round

CHILDREN = 4
HEADER_BYTES = 114


def measure(chunk: int, dpdk_driver: bool) -> Round:
    gradients = pollers.Load("aggregate", chunk, CHILDREN)
    mode = "bridge" if dpdk_driver else "endpoint"  # The default of each kind of port.
    weir = pollers.measure_weir(gradients, mode, dpdk_driver=dpdk_driver)
    reflected = pollers.Load("reflect", chunk, CHILDREN)
    peer = pollers.measure_testpmd(reflected, "loop", HEADER_BYTES + chunk)
    ours, theirs = (one.frames_per_second * chunk * 8 / 1e9 for one in (weir, peer))
    return Round(ours, theirs, pollers.evidence(weir, peer))


def cases() -> Generator[Case, None, None]:
    for dpdk_driver, ports in ((True, "DPDK's memif driver"), (False, "Weir's memif ports")):
        for chunk in (4096, 1024):
            name = f"{chunk // 1024} KiB chunks, {ports}"
            yield Case(name, "Gbit/s", partial(measure, chunk, dpdk_driver))


COMPARISON = Comparison(
    summary="Gradients into one core from 4 children, against dpdk-testpmd macswap",
    peer="testpmd",
    target=0.8,
    cases=cases,
    note="The ports are virtual, and every child gets every result. Weir's memif ports sum a frame "
    "where it lies; DPDK's driver, which testpmd uses, first copies it. The load rewrites only "
    "headers, so payloads come from cache. " + pollers.memory_note(),
    packages=["dpdk-dev"],
    targets=pollers.TARGETS,
)
