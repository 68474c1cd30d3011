"""Allreduce on one machine, against Open MPI over shared memory."""

import os
from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.comparisons.allreduce import KIB, MIB, Workload, read_microseconds, weir_microseconds
from tools.comparisons.commands import output_of
from tools.comparisons.model import Case, Comparison, Round

WORKLOADS = [
    Workload(ranks=4, size=64 * MIB, warm_ups=2, iterations=10),
    Workload(ranks=8, size=64 * MIB, warm_ups=2, iterations=5),
    Workload(ranks=4, size=MIB, warm_ups=20, iterations=300),
    Workload(ranks=4, size=KIB, warm_ups=200, iterations=5000),
]


def mpirun(ranks: int) -> list[object]:
    # Open MPI 5 calls the vader transport sm, and knows both names.
    options = ["--allow-run-as-root", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
    if ranks > len(os.sched_getaffinity(0)):
        # Make a waiting rank yield, or it spins on the core that the others need.
        options += ["--mca", "mpi_yield_when_idle", "1"]
    return ["mpirun.openmpi", "-n", ranks, "--oversubscribe", *options]


def mpi_microseconds(program: Path, workload: Workload) -> float:
    counts = [workload.size, workload.warm_ups, workload.iterations]
    return read_microseconds(output_of(*mpirun(workload.ranks), program, *counts))


def measure(program: Path, workload: Workload) -> Round:
    weir, peer = weir_microseconds(workload), mpi_microseconds(program, workload)
    rate = workload.gigabytes_per_second
    return Round(rate(weir), rate(peer), {"Weir us": weir, "Open MPI us": peer})


def cases(workloads: Sequence[Workload] = WORKLOADS) -> Generator[Case, None, None]:
    with TemporaryDirectory() as folder:
        program = Path(folder, "mpi_allreduce")
        output_of("mpicc.openmpi", "-O2", Path(__file__).with_name("mpi_peer.c"), "-o", program)
        for workload in workloads:
            yield Case(str(workload), "GB/s", partial(measure, program, workload))


COMPARISON = Comparison(
    summary="Allreduce of f32 on one machine, against Open MPI over shared memory",
    peer="Open MPI",
    target=2.0,
    cases=cases,
    note="Weir's ranks and switch share the same CPUs, and talk through virtual ports.",
    packages=["libopenmpi-dev", "openmpi-bin"],
)
