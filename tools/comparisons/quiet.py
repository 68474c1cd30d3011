"""What telemetry and balancing cost when there is nothing to balance."""

from collections.abc import Generator
from functools import partial

from tools.comparisons import rails
from tools.comparisons.allreduce import MIB
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.paced import PacedRank, paced_rank

SIZE = 2 * MIB
SECONDS = 2
JOB_SECONDS = SECONDS + 0.5


def measure(stamped: Lab, plain: Lab, rank: PacedRank, order: Order) -> Round:
    balanced, static = order.run(
        partial(rank.moments, stamped, SIZE, JOB_SECONDS, "telemetry"),
        partial(rank.moments, plain, SIZE, JOB_SECONDS, "static"),
    )
    moved = sum(each.shares != balanced[0].shares for each in balanced) / len(balanced)
    figures = {"% of calls off the plan's shares": 100 * moved}
    rate = partial(rails.megabits, SIZE, seconds=SECONDS)
    return Round(rate(balanced), rate(static), figures)


def cases() -> Generator[Case, None, None]:
    with (
        paced_rank() as rank,
        lab_of(rails.dual_rail()) as stamped,
        lab_of(rails.dual_rail(stamps=False)) as plain,
    ):
        run = partial(measure, stamped, plain, rank)
        yield Case("2 MiB, two equal rails", "Mbit/s", run, target=0.98)


COMPARISON = Comparison(
    summary="Allreduce on two sound rails, against the static split with telemetry off",
    peer="static",
    cases=cases,
    note=rails.NOTE + " Rates leave out the first call.",
    uses_lab=True,
)
