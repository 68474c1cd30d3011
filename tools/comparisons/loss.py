"""What packet loss costs."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import MIB, Workload
from tools.comparisons.commands import WEIR, compiled
from tools.comparisons.driven import driven
from tools.comparisons.model import Case, Comparison, in_turn

RANKS = 4
LARGE = Workload(RANKS, 64 * MIB, calls=1)
SMALL = Workload(RANKS, MIB, calls=100)


def cases() -> Generator[Case, None, None]:
    run = [WEIR, "run", "-n", RANKS]
    with compiled("sum_rank.c") as rank, driven(RANKS, *run, "--", rank) as sound:
        for workload, loss, target in (
            (LARGE, 0.01, 0.7),
            (LARGE, 0.001, None),
            (LARGE, 0.05, None),
            (SMALL, 0.01, None),
        ):
            with driven(RANKS, *run, "--loss", loss, "--", rank) as lossy:
                rate = workload.gigabytes
                measure = in_turn(partial(rate, lossy), partial(rate, sound))
                yield Case(f"{workload}, {loss:.1%} loss", "GB/s", measure, target)


COMPARISON = Comparison(
    summary="Allreduce goodput at 1% loss each way, against goodput at none",
    peer="no loss",
    cases=cases,
    note="One machine, over memif; the switch drops packets at random. The CPUs are the limit, so "
    "other ranks fill the time for which one waits. On a network, the wait would show.",
)
