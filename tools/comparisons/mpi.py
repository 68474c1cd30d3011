"""Allreduce on one machine, against Open MPI over shared memory."""

import os
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby
from pathlib import Path

from tools.comparisons.allreduce import KIB, MIB, Workload
from tools.comparisons.commands import WEIR, compiled
from tools.comparisons.driven import driven
from tools.comparisons.model import Case, Comparison, in_turn

MAIN = Workload(4, 64 * MIB, calls=2)
WORKLOADS = [
    MAIN,
    Workload(4, MIB, calls=100),
    Workload(4, KIB, calls=3000),
    Workload(8, 64 * MIB, calls=1),
    Workload(2, 64 * MIB, calls=2),
    Workload(2, KIB, calls=3000),
]


def mpirun(ranks: int) -> list[object]:
    # Open MPI 5 calls the vader transport sm, and knows both names.
    options = ["--allow-run-as-root", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
    if ranks > len(os.sched_getaffinity(0)):
        # Make a waiting rank yield, or it spins on the core that the others need.
        options += ["--mca", "mpi_yield_when_idle", "1"]
    return ["mpirun.openmpi", "-n", ranks, "--oversubscribe", *options]


def compiled_for_mpi(source: str) -> AbstractContextManager[Path]:
    return compiled(source, "-DWITH_MPI", compiler="mpicc.openmpi")


def cases(workloads: Sequence[Workload] = WORKLOADS) -> Generator[Case, None, None]:
    with compiled("sum_rank.c") as own, compiled_for_mpi("sum_rank.c") as peers:
        for count, group in groupby(workloads, lambda workload: workload.ranks):
            with (
                driven(count, WEIR, "run", "-n", count, "--", own) as weir,
                driven(count, *mpirun(count), peers) as mpi,
            ):
                for workload in group:
                    time = workload.microseconds
                    measure = in_turn(partial(time, weir), partial(time, mpi))
                    target = 2.0 if workload is MAIN else None
                    yield Case(str(workload), "µs", measure, target, more_is_better=False)


COMPARISON = Comparison(
    summary="Allreduce of f32 on one machine, against Open MPI over shared memory",
    peer="Open MPI",
    cases=cases,
    note="Weir's ranks and switch share the same CPUs, and talk through virtual ports. With more "
    "ranks than CPUs, Open MPI has to yield, which is not how it is meant to run.",
    packages=["libopenmpi-dev", "openmpi-bin"],
)
