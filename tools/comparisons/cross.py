"""Shares that follow telemetry against the other modes, under cross traffic."""

from collections.abc import Generator
from functools import partial

from tools.comparisons import rails
from tools.comparisons.allreduce import MIB
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, in_turn
from tools.comparisons.paced import PacedRank, paced_rank

SIZE = 2 * MIB
SECONDS = 4


def megabits(lab: Lab, rank: PacedRank, period: float, balance: str) -> float:
    seconds = rails.WARM_UP_SECONDS + max(SECONDS, 2 * period)
    with rails.cross_traffic(lab, period):
        return rails.megabits(SIZE, rank.moments(lab, SIZE, seconds, balance))


def cases() -> Generator[Case, None, None]:
    with paced_rank() as rank, lab_of(rails.dual_rail()) as lab:
        for period, peer, target in (
            (1, "static", 1.15),
            (0.3, "static", 1.15),
            (3, "static", 1.15),
            (1, "stall", 1.0),
        ):
            run = partial(megabits, lab, rank, period)
            measure = in_turn(partial(run, "telemetry"), partial(run, peer))
            yield Case(f"2 MiB, periods of {period} s, against {peer}", "Mbit/s", measure, target)


COMPARISON = Comparison(
    summary="Allreduce on two rails while iperf3 comes and goes on one, against the static split",
    peer="static",
    cases=cases,
    note=rails.NOTE + " In every other period, iperf3 takes three quarters of one worker's link on "
    "one rail, with UDP. Rates are over all calls after a warm-up.",
    packages=["iperf3"],
    uses_lab=True,
)
