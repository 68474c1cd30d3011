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
    for name, policy in (
        ("quorum 9", ["--quorum", 9, "--grace", "0"]),
        ("quorum 5", ["--quorum", 5, "--grace", "0"]),
        ("dynamic", ["--quorum", 5, "--dynamic"]),
    ):
        measure = partial(against_waiting, RANKS, STEPS, pace, policy)
        yield Case(f"{RANKS} ranks, {name}", "steps/s", measure)


COMPARISON = Comparison(
    summary="Steps a second on the step times in --trace: a quorum against waiting",
    peer="waiting",
    target=1.0,
    cases=cases,
    note=f"{NOTE} They play the file's first {STEPS} steps, with its median scaled to 30 ms.",
    takes_trace=True,
)
