"""The reduction kernels against memcpy."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.commands import benchmark_gbps
from tools.comparisons.model import Case, Comparison, in_turn

BENCHMARK = "tests/benchmarks/kernel_benchmark"
KERNELS = [
    ("f32", "f32_sum", 0.7),
    ("bf16", "bf16_sum", 0.6),
    ("f16", "f16_sum", None),
    ("int8 encode", "f32_as_int8_encode", 0.5),
    ("int8 decode with sum", "f32_as_int8_sum", 0.5),
]


def input_rate(kernel: str, slots: int) -> float:
    return benchmark_gbps(BENCHMARK, f"^{kernel}/offset:[1-9][0-9]*/slots:{slots}$")


def cases() -> Generator[Case, None, None]:
    for slots, cache in ((1, "L1"), (16, "L2")):
        peer = partial(input_rate, "memcpy", slots)
        for name, kernel, target in KERNELS:
            measure = in_turn(partial(input_rate, kernel, slots), peer)
            yield Case(f"{name} in {cache}", "Gbit/s", measure, target if cache == "L1" else None)


COMPARISON = Comparison(
    summary="Sums and encoding of four 4 KiB chunks in cache, against memcpy of the same input",
    peer="memcpy",
    cases=cases,
    note="Rates count input bytes, or for int8 the f32 bytes that it stands for, on one core. A sum"
    " includes rounding its result. Chunks are as unaligned as they are in a frame.",
    packages=["libbenchmark-dev"],
    targets=[BENCHMARK],
)
