"""How aggregation scales from one core to two."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.commands import benchmark_gbps
from tools.comparisons.model import Case, Comparison, in_turn

BENCHMARK = "tests/benchmarks/slot_benchmark"


def input_rate(cores: int, chunk: int) -> float:
    return benchmark_gbps(BENCHMARK, f"^slot_path/cores:{cores}/chunk:{chunk}/")


def cases() -> Generator[Case, None, None]:
    for chunk, target in ((4096, 1.8), (1024, None)):
        rounds = in_turn(partial(input_rate, 2, chunk), partial(input_rate, 1, chunk))
        yield Case(f"{chunk // 1024} KiB chunks", "Gbit/s", rounds, target)


COMPARISON = Comparison(
    summary="Aggregation of one job from 4 children on two cores, against one",
    peer="one core",
    cases=cases,
    note="Each core generates its own lane's frames, as if a NIC had steered them, and results "
    "are checked and freed. No port copies anything, so these are the rates of the slot path.",
    packages=["libbenchmark-dev"],
    targets=[BENCHMARK],
)
