"""The time of each small allreduce on one machine, against Open MPI over shared memory."""

from collections.abc import Generator
from functools import partial
from pathlib import Path

from tools.comparisons.commands import WEIR, compiled, output_of
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.mpi import OPEN_MPI_PACKAGES, compiled_for_mpi, mpirun

RANKS = 4


def measure(own: Path, peers: Path, order: Order) -> Round:
    ours, theirs = order.run(
        partial(output_of, WEIR, "run", "-n", RANKS, "--", own),
        partial(output_of, *mpirun(RANKS), peers),
    )
    median, tail, peer_median, peer_tail = map(float, (ours + theirs).split())
    return Round(median, peer_median, {"99th percentile, Weir": tail, "Open MPI": peer_tail})


def cases() -> Generator[Case, None, None]:
    with compiled("latency_rank.c") as own, compiled_for_mpi("latency_rank.c") as peers:
        name = f"1 KiB, {RANKS} ranks, the median call"
        yield Case(name, "µs", partial(measure, own, peers), target=1.0, more_is_better=False)


COMPARISON = Comparison(
    summary="Latency of a 1 KiB allreduce on one machine, against Open MPI over shared memory",
    peer="Open MPI",
    cases=cases,
    note="Weir's ranks and switch share the same CPUs, and talk through virtual ports.",
    packages=OPEN_MPI_PACKAGES,
)
