"""Bridging of the shortest frames, against a forwarder that looks nothing up."""

from collections.abc import Generator
from functools import partial

from tools.comparisons import pollers
from tools.comparisons.model import Case, Comparison, Order, Round

STATIONS = 2048


def measure(dpdk_driver: bool, order: Order) -> Round:
    load = pollers.Load("forward", STATIONS, ports=2)
    weir, peer = pollers.interleave(
        pollers.weir_switch(load, "bridge", dpdk_driver=dpdk_driver),
        pollers.testpmd(load, "paired", frame_bytes=64),
        order,
    )
    ours, theirs = weir.frames_per_second / 1e6, peer.frames_per_second / 1e6
    return Round(ours, theirs, pollers.evidence(weir, peer))


def cases() -> Generator[Case, None, None]:
    yield Case("DPDK's memif driver", "Mpps", partial(measure, True), target=0.8)
    yield Case("Weir's memif ports", "Mpps", partial(measure, False))


COMPARISON = Comparison(
    summary="64-byte frames through a bridge on one core, against dpdk-testpmd macswap",
    peer="testpmd",
    cases=cases,
    note=f"The ports are virtual. Frames go both ways between {STATIONS} MACs at random, and none "
    "is lost. Weir looks up both addresses of each. " + pollers.memory_note(),
    packages=["dpdk-dev"],
    targets=pollers.TARGETS,
)
