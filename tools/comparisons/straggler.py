"""What a quorum gains when ranks are slow."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.model import Case, Comparison
from tools.comparisons.steps import NOTE, against_waiting

RANKS = 8
STEPS = 80
ONE_SLOW = ["--compute", "20ms", "--slow", "5:3"]
ANY_SLOW = ["--compute", "20ms", "--slow-at-random", "10%:3"]
DYNAMIC = ["--quorum", RANKS // 2, "--dynamic"]


def cases() -> Generator[Case, None, None]:
    for name, pace, policy, target in (
        ("one 3 times slower, quorum 7", ONE_SLOW, ["--quorum", RANKS - 1], 2.5),
        ("one 3 times slower, dynamic", ONE_SLOW, DYNAMIC, None),
        ("each 3 times slower in 10% of steps, dynamic", ANY_SLOW, DYNAMIC, None),
    ):
        measure = partial(against_waiting, RANKS, STEPS, pace, policy)
        yield Case(f"{RANKS} ranks, {name}", "steps/s", measure, target)


COMPARISON = Comparison(
    summary="Steps a second with one of 8 ranks three times slower: a quorum against waiting",
    peer="waiting",
    cases=cases,
    note=f"{NOTE} A usual step computes for 20 ms.",
)
