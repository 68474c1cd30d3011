"""The work of `mpi`, over sizes and numbers of ranks."""

from dataclasses import replace
from functools import partial

from tools.comparisons import mpi
from tools.comparisons.allreduce import KIB, MIB, Workload

RANKS = (4, 8, 2)
SIZES = (64 * MIB, 4 * MIB, 256 * KIB, 16 * KIB, KIB)


def workload(ranks: int, size: int) -> Workload:
    return Workload(ranks, size, calls=min(256 * MIB // (ranks * size) + 1, 2000))


COMPARISON = replace(
    mpi.COMPARISON,
    summary="The same as mpi, from 1 KiB to 64 MiB and on 2, 4 and 8 ranks",
    cases=partial(mpi.cases, [workload(ranks, size) for ranks in RANKS for size in SIZES]),
)
