"""Shares that follow telemetry against equal ones, when one of two rails is slow."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from time import monotonic, sleep

from tools.comparisons import rails
from tools.comparisons.allreduce import MIB
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round
from tools.comparisons.paced import PacedRank, call_seconds, paced_rank

SIZE = 2 * MIB
SECONDS = 2.5
SETTLED = 1.1  # A call counts as settled within this factor of the median call.
LONG_SIZE = 24 * MIB
RAIL_BYTES = rails.LINK_MBPS * 125e3 * 1400 / 1514  # A second. A frame of 1514 has a chunk of 1400.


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


def measure_long_call(lab: Lab, rank: PacedRank, _: Order) -> Round:
    """The peer is no run, but the time with both rails full throughout."""

    def bytes_in() -> int:
        return int(lab.get("rail1", "/v1/jobs")["totals"]["bytes_in"])

    rails.set_rate_of_rail1(lab, rails.LINK_MBPS)
    before = bytes_in()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(rank.moments, lab, LONG_SIZE, 0, "telemetry")
        while not job.done() and bytes_in() < before + MIB:
            sleep(0.05)
        # One link sets the whole tree's pace. It has dropped by the time that is taken.
        lab.change("link", "h2", "rail1", "--rate", f"{rails.LINK_MBPS / 4}Mbit")
        dropped_at = monotonic()
        start, end = job.result()
    sound = dropped_at - start.time
    left = LONG_SIZE - 2 * RAIL_BYTES * sound
    if left < LONG_SIZE / 2:
        raise ComparisonError("the rail dropped too late in the call")
    best = sound + left / (1.25 * RAIL_BYTES)
    return Round(end.time - start.time, best, {"s before the drop": sound})


def cases() -> Generator[Case, None, None]:
    with paced_rank() as rank:
        for name, bridged in (("Weir switches", False), ("plain bridges", True)):
            with lab_of(rails.dual_rail(bridged=bridged)) as lab:
                rails.set_rate_of_rail1(lab, rails.LINK_MBPS / 4)
                yield Case(f"2 MiB, rails of {name}", "Mbit/s", partial(measure, lab, rank), 2.2)
        with lab_of(rails.dual_rail()) as lab:
            name = "one call of 24 MiB, against the best possible time"
            yield Case(name, "s", partial(measure_long_call, lab, rank), 0.9, more_is_better=False)


COMPARISON = Comparison(
    summary="Allreduce with one of two rails slowed to a quarter, against the static split",
    peer="static",
    cases=cases,
    note=rails.NOTE + " The controller does not know of the slow rail. Rates are those of the "
    "median call, and the limit is 2.5. A job has settled once a call is within 10% of that. In "
    "the last case the rail drops early in the call, and the peer's time is calculated.",
    uses_lab=True,
)
