"""What a comparison consists of."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


class ComparisonError(Exception):
    """The comparison cannot run here, or a run failed or gave a wrong result."""


@dataclass(frozen=True)
class Order:
    """Which side runs first in a round."""

    weir_first: bool

    def run(self, weir: Callable[[], T], peer: Callable[[], T]) -> tuple[T, T]:
        """Runs both sides, and returns Weir's outcome and then the peer's."""
        if self.weir_first:
            return weir(), peer()
        theirs = peer()
        return weir(), theirs


@dataclass(frozen=True)
class Round:
    """One run of each side. Keep it short, so that both meet the machine in the same state."""

    weir: float
    peer: float
    # Whatever else the runs showed, named with its unit. Each is reported as its median.
    figures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    name: str
    unit: str
    measure: Callable[[Order], Round]
    target: float | None = None  # The least ratio that the interval's lower end must reach.
    more_is_better: bool = True


def in_turn(weir: Callable[[], float], peer: Callable[[], float]) -> Callable[[Order], Round]:
    return lambda order: Round(*order.run(weir, peer))


@dataclass(frozen=True)
class Comparison:
    summary: str
    peer: str
    # The first case gives the ratio. Each is measured in full before the next is asked for, so a
    # `with` block around a `yield` holds a lab or a folder for as long as it is needed.
    # With `takes_trace`, the function gets the trace's path.
    cases: Callable[..., Generator[Case, None, None]]
    # What a reader must know, such as that the ports are virtual.
    note: str = ""
    packages: Sequence[str] = ()  # Debian's.
    # The Ninja targets to build first.
    targets: Sequence[str] = ("tools/weir/weir", "nic/weir/weir-dpdk.so")
    uses_lab: bool = False  # A lab needs root and iproute2.
    takes_trace: bool = False
    seeds: int = 0  # The number of rounds, if each has a seed of its own.
