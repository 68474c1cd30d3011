"""A transit hop that adds its INT record to every frame, against one that only forwards them."""

from collections.abc import Generator
from functools import partial

from tools.comparisons import pollers
from tools.comparisons.forward import STATIONS
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.pollers import Load

FRAME_BYTES = 1024
OFF = {"stamp": "off"}


def measure(
    load: Load, plain: Load, telemetry: dict[str, str], dpdk_driver: bool, order: Order
) -> Round:
    switch = partial(pollers.weir_switch, mode="bridge", dpdk_driver=dpdk_driver)
    on, off = pollers.interleave(
        switch(load, telemetry=telemetry), switch(plain, telemetry=OFF), order
    )
    figures = pollers.evidence(on, off)
    return Round(on.frames_per_second / 1e6, off.frames_per_second / 1e6, figures)


def cases() -> Generator[Case, None, None]:
    frames = Load("int", FRAME_BYTES, 2), Load("plain", FRAME_BYTES, 2)
    for dpdk_driver, ports in ((True, "DPDK's memif driver"), (False, "Weir's memif ports")):
        run = partial(measure, *frames, {"int": "on"}, dpdk_driver)
        yield Case(f"INT at 1 KiB, {ports}", "Mpps", run, 0.85 if dpdk_driver else None)
    for name, load in (
        ("64-byte frames", Load("forward", STATIONS, 2)),
        ("sums of 1 KiB chunks", Load("aggregate", 1024, 4)),
    ):
        run = partial(measure, load, load, {"stamp": "on"}, True)
        yield Case(f"Stamps alone, {name}", "Mpps", run)


COMPARISON = Comparison(
    summary="INT transit insertion on one core, against the same switch with telemetry off",
    peer="plain",
    cases=cases,
    note="The ports are virtual. Every frame gains 36 bytes, and has both checksums mended. The "
    "last two cases show what the default stamps cost, on DPDK's driver. " + pollers.memory_note(),
    targets=pollers.TARGETS,
)
