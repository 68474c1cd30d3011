"""The reduction kernels against memcpy."""

import json
from collections.abc import Generator
from functools import partial

from tools.comparisons.commands import BUILD, output_of
from tools.comparisons.model import Case, Comparison, in_turn

BENCHMARK = "tests/benchmarks/kernel_benchmark"


def input_rate(kernel: str, slots: int) -> float:
    as_in_a_frame = f"--benchmark_filter=^{kernel}/offset:[1-9][0-9]*/slots:{slots}$"
    report = json.loads(output_of(BUILD / BENCHMARK, as_in_a_frame, "--benchmark_format=json"))
    return float(report["benchmarks"][0]["bytes_per_second"]) * 8 / 1e9


def cases() -> Generator[Case, None, None]:
    for slots, cache in ((1, "L1"), (16, "L2")):
        for dtype in ("f32", "bf16", "f16"):
            ours = partial(input_rate, f"{dtype}_sum", slots)
            peer = partial(input_rate, "memcpy", slots)
            yield Case(f"{dtype} in {cache}", "Gbit/s", in_turn(ours, peer))


COMPARISON = Comparison(
    summary="Sums of four 4 KiB chunks in cache, against memcpy of the same input",
    peer="memcpy",
    target=0.7,
    cases=cases,
    note="Rates count input bytes, on one core. Chunks are as unaligned as they are in a frame.",
    packages=["libbenchmark-dev"],
    targets=[BENCHMARK],
)
