"""The time that a failure costs the call that it hits."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from time import sleep

from tools.comparisons import rails
from tools.comparisons.allreduce import MIB
from tools.comparisons.lab import lab_of
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round
from tools.comparisons.paced import PacedRank, call_seconds, paced_rank

SIZE = MIB
SECONDS = 3.5


def measure(rank: PacedRank, fault: tuple[str, ...], _: Order) -> Round:
    """Both sides are calls of one job, so they have no order."""
    with lab_of(rails.dual_rail()) as lab, ThreadPoolExecutor(1) as pool:
        job = pool.submit(rank.moments, lab, SIZE, SECONDS)
        while not job.done() and lab.get("rail1", "/v1/jobs")["totals"]["bytes_in"] < 8 * SIZE:
            sleep(0.1)
        lab.change(*fault)
        moments = job.result()
    on_one_tree = [max(each.shares) == 1 for each in moments]
    if on_one_tree[0]:
        raise ComparisonError("the job did not start on both rails")
    if True not in on_one_tree[1:-2]:
        raise ComparisonError("the job did not go on for long enough after the fault")
    hit = on_one_tree.index(True) - 1
    calls = [1e3 * each for each in call_seconds(moments)]
    # The controller's new plan may cost a later call something too.
    longest, surviving = max(calls[hit:]), median(calls[hit + 1 :])
    return Round(longest, surviving, {"ms lost": longest - surviving})


def cases() -> Generator[Case, None, None]:
    with paced_rank() as rank:
        for name, fault in (
            ("a switch is killed", ("kill", "rail1")),
            ("a link goes down", ("link", "h2", "rail1", "--down")),
        ):
            yield Case(f"1 MiB, {name}", "ms", partial(measure, rank, fault), more_is_better=False)


COMPARISON = Comparison(
    summary="The time lost when one of two rails fails: that call, against a later one",
    peer="later call",
    cases=cases,
    note=rails.NOTE + " The ranks sum in place, and check every value.",
    uses_lab=True,
)
