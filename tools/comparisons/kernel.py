"""The reduction kernels against memcpy."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.commands import benchmark_gbps
from tools.comparisons.model import Case, Comparison, in_turn

BENCHMARK = "tests/benchmarks/kernel_benchmark"


def input_rate(kernel: str, slots: int) -> float:
    return benchmark_gbps(BENCHMARK, f"^{kernel}/offset:[1-9][0-9]*/slots:{slots}$")


def cases() -> Generator[Case, None, None]:
    for slots, cache in ((1, "L1"), (16, "L2")):
        for dtype in ("f32", "bf16", "f16"):
            ours = partial(input_rate, f"{dtype}_sum", slots)
            peer = partial(input_rate, "memcpy", slots)
            target = 0.7 if (dtype, cache) == ("f32", "L1") else None
            yield Case(f"{dtype} in {cache}", "Gbit/s", in_turn(ours, peer), target)


COMPARISON = Comparison(
    summary="Sums of four 4 KiB chunks in cache, against memcpy of the same input",
    peer="memcpy",
    cases=cases,
    note="Rates count input bytes, on one core. Chunks are as unaligned as they are in a frame.",
    packages=["libbenchmark-dev"],
    targets=[BENCHMARK],
)
