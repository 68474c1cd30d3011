"""Allreduce through a switch on one machine, over sizes and numbers of ranks."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import KIB, MIB, Workload
from tools.comparisons.commands import WEIR, compiled
from tools.comparisons.driven import driven
from tools.comparisons.model import Case, Comparison, in_turn
from tools.comparisons.mpi import OPEN_MPI_PACKAGES, compiled_for_mpi, mpirun

RANKS = (4, 8, 2)
SIZES = (64 * MIB, 4 * MIB, 256 * KIB, 16 * KIB, KIB)


def cases() -> Generator[Case, None, None]:
    with compiled("sum_rank.c") as own, compiled_for_mpi("sum_rank.c") as peers:
        for count in RANKS:
            with (
                driven(count, WEIR, "run", "-n", count, "--", own) as weir,
                driven(count, *mpirun(count), peers) as mpi,
            ):
                for size in SIZES:
                    workload = Workload(count, size, min(256 * MIB // (count * size) + 1, 2000))
                    time = workload.microseconds
                    measure = in_turn(partial(time, weir), partial(time, mpi))
                    yield Case(str(workload), "µs", measure, more_is_better=False)


COMPARISON = Comparison(
    summary="Allreduce of f32 through a switch on one machine, against Open MPI over shared memory",
    peer="Open MPI",
    cases=cases,
    note="Weir's ranks and switch share the same CPUs, and talk through virtual ports. With more "
    "ranks than CPUs, Open MPI has to yield, which is not how it is meant to run.",
    packages=OPEN_MPI_PACKAGES,
)
