"""What a comparison consists of."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field


class ComparisonError(Exception):
    """The comparison cannot run here, or a run failed or gave a wrong result."""


@dataclass(frozen=True)
class Round:
    """One run of each side."""

    weir: float
    peer: float
    # Whatever else the runs showed, named with its unit. Each is reported as its median.
    figures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    name: str
    unit: str
    measure: Callable[[], Round]
    more_is_better: bool = True


def in_turn(weir: Callable[[], float], peer: Callable[[], float]) -> Callable[[], Round]:
    return lambda: Round(weir(), peer())


@dataclass(frozen=True)
class Comparison:
    summary: str
    peer: str
    target: float | None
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
    # The number of seeds, if the rounds are simulations. The report then has means, not medians.
    seeds: int = 0
