"""Shares that follow telemetry against the other modes, under cross traffic."""

from collections.abc import Generator
from functools import partial
from math import ceil
from pathlib import Path

from tools.comparisons import rails
from tools.comparisons.allreduce import MIB
from tools.comparisons.commands import compiled
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, in_turn
from tools.comparisons.paced import PacedRank, paced_rank

SIZE = 2 * MIB
SECONDS = 4
FIRST_CALL_SECONDS = 1  # At most.


def megabits(lab: Lab, rank: PacedRank, bursts: Path, period: float, balance: str) -> float:
    seconds = 2 * period * ceil(SECONDS / (2 * period))
    with rails.cross_traffic(lab, bursts, period):
        moments = rank.moments(lab, SIZE, seconds + FIRST_CALL_SECONDS, balance)
    return rails.megabits(SIZE, moments, seconds)


def cases() -> Generator[Case, None, None]:
    with (
        paced_rank() as rank,
        compiled("udp_bursts.c") as bursts,
        lab_of(rails.dual_rail()) as lab,
    ):
        for period, peer, target in (
            (1, "static", 1.15),
            (0.3, "static", 1.15),
            (3, "static", 1.15),
            (1, "stall", 1.0),
        ):
            run = partial(megabits, lab, rank, bursts, period)
            measure = in_turn(partial(run, "telemetry"), partial(run, peer))
            yield Case(f"2 MiB, periods of {period} s, against {peer}", "Mbit/s", measure, target)


COMPARISON = Comparison(
    summary="Allreduce on two rails while UDP comes and goes on one, against the static split",
    peer="static",
    cases=cases,
    note=rails.NOTE + " In every other period, UDP takes three quarters of one worker's link on "
    "one rail. Rates are over an even number of periods, after the first call.",
    uses_lab=True,
)
