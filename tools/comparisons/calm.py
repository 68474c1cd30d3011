"""What a dynamic quorum costs when no rank is slow."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.model import Case, Comparison
from tools.comparisons.steps import NOTE, against_waiting
from tools.comparisons.straggler import DYNAMIC, RANKS


def cases() -> Generator[Case, None, None]:
    for compute_ms, steps, target in ((20, 50, 0.97), (2, 200, None)):
        measure = partial(against_waiting, RANKS, steps, ["--compute", f"{compute_ms}ms"], DYNAMIC)
        yield Case(f"{RANKS} ranks, {compute_ms} ms of compute", "steps/s", measure, target)


COMPARISON = Comparison(
    summary="Steps a second with no straggler: a dynamic quorum against waiting for everyone",
    peer="waiting",
    cases=cases,
    note=NOTE,
)
