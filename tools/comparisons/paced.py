"""Jobs of ranks/paced_rank.c in a lab."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from tools.comparisons.commands import compiled
from tools.comparisons.lab import Lab


@dataclass(frozen=True)
class Moment:
    """The start of a job, or the end of one of its calls."""

    time: float  # On the monotonic clock.
    shares: list[float]  # Each tree's share of the next call.


@dataclass(frozen=True)
class PacedRank:
    program: Path

    def moments(self, lab: Lab, size: int, seconds: float, balance: str = "") -> list[Moment]:
        return _parse(lab.run("all", self.program, size, seconds, 0, env={"WEIR_BALANCE": balance}))

    def times(self, lab: Lab, job: str, size: int, seconds: float, skew_ms: int = 0) -> list[float]:
        """The start, and the end of each allreduce of `size` bytes, on the monotonic clock."""
        return [each.time for each in _parse(lab.run(job, self.program, size, seconds, skew_ms))]


def _parse(output: str) -> list[Moment]:
    lines = ([float(word) for word in line.split()] for line in output.splitlines())
    return [Moment(time, shares) for time, *shares in lines]


def call_seconds(moments: list[Moment]) -> list[float]:
    return [later.time - earlier.time for earlier, later in pairwise(moments)]


@contextmanager
def paced_rank() -> Iterator[PacedRank]:
    with compiled("paced_rank.c") as program:
        yield PacedRank(program)
