"""How one rank scales from one thread to two."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.commands import benchmark_figures
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round

BENCHMARK = "tests/benchmarks/rank_benchmark"
# A dearer reflector would scale by itself, and so flatter the rank.
MOST_REFLECTOR_SHARE = 0.2


def run(threads: int, chunk: int) -> dict[str, float]:
    figures = benchmark_figures(BENCHMARK, f"^rank/threads:{threads}/chunk:{chunk}/")
    if figures["reflector"] >= MOST_REFLECTOR_SHARE:
        raise ComparisonError(f"the reflector took {figures['reflector']:.0%} of the time")
    return figures


def measure(chunk: int, order: Order) -> Round:
    two, one = order.run(partial(run, 2, chunk), partial(run, 1, chunk))
    share = 100 * max(two["reflector"], one["reflector"])
    return Round(two["gbps"], one["gbps"], {"% of the time in the reflector": share})


def cases() -> Generator[Case, None, None]:
    for chunk, target in ((1400, 1.7), (8192, None)):
        yield Case(f"{chunk}-byte chunks", "Gbit/s", partial(measure, chunk), target)


COMPARISON = Comparison(
    summary="One rank's allreduce of 32 MiB on two threads, against one",
    peer="one thread",
    cases=cases,
    note="Each thread's transport is a reflector that turns its contributions into results. The "
    "rank copies each result to the caller's buffer, but no kernel, NIC or switch takes part.",
    packages=["libbenchmark-dev"],
    targets=[BENCHMARK],
)
