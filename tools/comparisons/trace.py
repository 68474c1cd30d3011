"""What a quorum gains on the step times of a real job."""

from collections.abc import Generator
from functools import partial
from pathlib import Path

from tools.comparisons.model import Case, Comparison
from tools.comparisons.steps import NOTE, against_waiting

RANKS = 10
STEPS = 120


def cases(trace: Path) -> Generator[Case, None, None]:
    pace = ["--step-times", trace, "--compute", "30ms"]
    for name, policy, target in (
        ("quorum 9", ["--quorum", 9, "--grace", "0"], 1.0),
        ("quorum 5", ["--quorum", 5, "--grace", "0"], None),
        ("dynamic", ["--quorum", 5, "--dynamic"], None),
    ):
        measure = partial(against_waiting, RANKS, STEPS, pace, policy)
        yield Case(f"{RANKS} ranks, {name}", "steps/s", measure, target)


COMPARISON = Comparison(
    summary="Steps a second on the step times in --trace: a quorum against waiting",
    peer="waiting",
    cases=cases,
    note=f"{NOTE} They play the file's first {STEPS} steps, with its median scaled to 30 ms.",
    takes_trace=True,
)
