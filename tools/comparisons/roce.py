"""One switch core that sums RoCE packets, against the same core with UDP packets."""

from collections.abc import Generator
from functools import partial

from tools.comparisons import pollers
from tools.comparisons.aggregate import CHILDREN
from tools.comparisons.model import Case, Comparison, Order, Round

HEADER_BYTES = 80  # The bytes of a message besides its chunk.


def measure(service: str, path_mtu: int, order: Order) -> Round:
    chunk = path_mtu - HEADER_BYTES
    roce, udp = pollers.interleave(
        pollers.weir_switch(pollers.Load(service, chunk, CHILDREN), "endpoint"),
        pollers.weir_switch(pollers.Load("aggregate", chunk, CHILDREN), "endpoint"),
        order,
    )
    ours, theirs = (one.frames_per_second * chunk * 8 / 1e9 for one in (roce, udp))
    return Round(ours, theirs, pollers.evidence(roce, udp))


def cases() -> Generator[Case, None, None]:
    for path_mtu, target in ((4096, 0.7), (1024, None)):
        for service in ("rc", "uc"):
            name = f"{service.upper()}, path MTU {path_mtu}"
            yield Case(name, "Gbit/s", partial(measure, service, path_mtu), target)


COMPARISON = Comparison(
    summary="Gradients into one core from 4 children as RoCE packets, against UDP packets",
    peer="UDP",
    cases=cases,
    note="The ports are Weir's memif and the packets generated, with the same chunks on both "
    "sides. The switch checks every ICRC and gives every result one, and on RC acknowledges and is "
    "acknowledged. The UDP packets have no checksums to check or compute. " + pollers.memory_note(),
    targets=pollers.TARGETS,
)
