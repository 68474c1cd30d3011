"""Paired rounds, and the interval of their ratio.

A machine's speed drifts, so only the two runs of one round are compared with each other. The ratio
is the geometric mean of the rounds' ratios, and its interval is Student's, on their logarithms.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from tools.comparisons.model import Case, ComparisonError, Order, Round

FEWEST_ROUNDS = 4
# Rounds can agree by chance, and an interval that stopped right there would be too narrow. So this
# many more follow once it is tight.
EXTRA_ROUNDS = 6
TIGHT = 1.02  # An interval is tight if its ends are within this factor of the ratio.

# The two-sided 95% points of Student's t, by degrees of freedom.
_T95 = {2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 9: 2.262}
_T95 |= {11: 2.201, 13: 2.160, 15: 2.131, 19: 2.093, 29: 2.045, 59: 2.001, 119: 1.980}


@dataclass(frozen=True)
class Estimate:
    """A ratio that is above 1 when Weir is better, with its 95% confidence interval."""

    ratio: float
    low: float
    high: float


def estimate(case: Case, rounds: Sequence[Round]) -> Estimate:
    sign = 1 if case.more_is_better else -1
    logarithms = [sign * math.log(one.weir / one.peer) for one in rounds]
    t = _T95[max(freedom for freedom in _T95 if freedom < len(rounds))]
    centre, margin = fmean(logarithms), t * stdev(logarithms) / math.sqrt(len(rounds))
    return Estimate(math.exp(centre), math.exp(centre - margin), math.exp(centre + margin))


def _measure(case: Case, number: int) -> Round:
    one = case.measure(Order(weir_first=number % 2 == 0))
    if not (0 < one.weir < math.inf and 0 < one.peer < math.inf):
        raise ComparisonError(f"{case.name}: a run measured nothing: {one.weir}, {one.peer}")
    return one


def counted_rounds(case: Case, count: int) -> list[Round]:
    return [_measure(case, number) for number in range(count)]


def timed_rounds(
    case: Case, seconds: float, clock: Callable[[], float] = time.monotonic
) -> list[Round]:
    """Runs rounds two at a time, one in each order, until the interval is tight or time is up.

    The target has no say in when they stop, since that would favour a lucky streak.
    """
    deadline = clock() + seconds
    rounds: list[Round] = []
    while True:
        started = clock()
        rounds += counted_rounds(case, 2)
        if len(rounds) >= FEWEST_ROUNDS and clock() + (clock() - started) > deadline:
            return rounds
        if len(rounds) >= FEWEST_ROUNDS + EXTRA_ROUNDS:
            earlier, latest = estimate(case, rounds[:-EXTRA_ROUNDS]), estimate(case, rounds)
            if all(each.high <= TIGHT * each.ratio for each in (earlier, latest)):
                return rounds
