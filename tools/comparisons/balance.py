"""Shares that follow telemetry against equal ones, when one of two rails is slow."""

from collections.abc import Generator
from functools import partial
from statistics import median

from tools.comparisons import rails
from tools.comparisons.allreduce import MIB
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.paced import PacedRank, call_seconds, paced_rank

SIZE = 2 * MIB
SECONDS = 2.5
SETTLED = 1.1  # A call counts as settled within this factor of the median call.


def measure(lab: Lab, rank: PacedRank, order: Order) -> Round:
    run = partial(rank.moments, lab, SIZE, SECONDS)
    moments, unbalanced = order.run(partial(run, "telemetry"), partial(run, "static"))
    balanced = call_seconds(moments)
    usual = median(balanced)
    static = median(call_seconds(unbalanced))
    figures = {
        "calls before it settles": [each <= SETTLED * usual for each in balanced].index(True),
        "slow rail's share %": 100 * median(min(each.shares) for each in moments),
    }
    return Round(8e-6 * SIZE / usual, 8e-6 * SIZE / static, figures)


def cases() -> Generator[Case, None, None]:
    with paced_rank() as rank:
        for name, bridged in (("Weir switches", False), ("plain bridges", True)):
            with lab_of(rails.dual_rail(bridged=bridged)) as lab:
                rails.set_rate_of_rail1(lab, rails.LINK_MBPS / 4)
                yield Case(f"2 MiB, rails of {name}", "Mbit/s", partial(measure, lab, rank), 2.2)


COMPARISON = Comparison(
    summary="Allreduce with one of two rails slowed to a quarter, against the static split",
    peer="static",
    cases=cases,
    note=rails.NOTE + " The controller does not know of the slow rail. Rates are those of the "
    "median call, and the limit is 2.5. A job has settled once a call is within 10% of that.",
    uses_lab=True,
)
