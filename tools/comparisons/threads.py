"""How one rank scales from one thread to two."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.commands import benchmark_figures, benchmark_gbps
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round, in_turn

BENCHMARK = "tests/benchmarks/rank_benchmark"
# A dearer reflector would scale by itself, and so flatter the rank.
MOST_REFLECTOR_SHARE = 0.2


def run(threads: int, mib: int, chunk: int) -> dict[str, float]:
    figures = benchmark_figures(BENCHMARK, f"^rank/threads:{threads}/MiB:{mib}/chunk:{chunk}/")
    if figures["reflector"] >= MOST_REFLECTOR_SHARE:
        raise ComparisonError(f"the reflector took {figures['reflector']:.0%} of the time")
    return figures


def measure(mib: int, chunk: int, order: Order) -> Round:
    two, one = order.run(partial(run, 2, mib, chunk), partial(run, 1, mib, chunk))
    share = 100 * max(two["reflector"], one["reflector"])
    return Round(two["gbps"], one["gbps"], {"% of the time in the reflector": share})


def copy(threads: int) -> float:
    return benchmark_gbps(BENCHMARK, f"^copy/.*threads:{threads}$")


def cases() -> Generator[Case, None, None]:
    for mib, chunk, target in ((32, 1400, 1.7), (32, 8192, None), (4, 1400, None)):
        work = f"{mib} MiB in chunks of {chunk} bytes"
        yield Case(work, "Gbit/s", partial(measure, mib, chunk), target)
    bare = in_turn(partial(copy, 2), partial(copy, 1))
    yield Case("A bare copy of 32 MiB, without Weir", "Gbit/s", bare)


COMPARISON = Comparison(
    summary="One rank's allreduce on two threads, against one",
    peer="one thread",
    cases=cases,
    note="Each thread's transport is a reflector that turns its contributions into results. The "
    "rank copies each result to the caller's buffer, but no kernel, NIC or switch takes part.",
    packages=["libbenchmark-dev"],
    targets=[BENCHMARK],
)
