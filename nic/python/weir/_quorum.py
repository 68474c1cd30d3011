"""The parameters and results of quorum calls, and the lateness of ranks."""

import ctypes
from ctypes import c_double, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Literal, NamedTuple

from weir._errors import ArgumentError
from weir._library import RawQuorum, checked_int, failure, lib

Cause = Literal["compute", "path"] | None

_CAUSES: tuple[Cause, ...] = (None, "compute", "path")
DEFAULT_MAX_LAG = 8
MAX_LAG = 1024
_ALL_RANKS = -1
_SHORTEST_GRACE = 1e-9  # Stands for a grace of 0, which libweir reads as unset.


@dataclass(frozen=True)
class Quorum:
    """When a call may go on without some ranks. A field that is None has the job's value.

    `ranks` is the fewest that suffice, and `grace` the seconds that they then wait for the rest.
    With `dynamic`, both adapt to the ranks' arrivals, and the given values are lower bounds. No
    rank misses more than `max_lag` calls in a row.
    """

    ranks: int | Literal["all"] | None = None
    grace: float | None = None
    max_lag: int | None = None
    dynamic: bool | None = None


EVERYONE = Quorum("all")


class Turnout(NamedTuple):
    """The result of a quorum call. All fields but `counted` are the same on every rank."""

    contributors: int
    counted: bool
    quorum: int
    grace: float


class Lateness(NamedTuple):
    """How long the other ranks usually wait for this one, and for the latest of the job.

    A cause is None unless that rank is a straggler.
    """

    seconds: float
    cause: Cause
    latest_rank: int | None
    latest_seconds: float
    latest_cause: Cause


class RawTurnout(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("contributors", c_int),
        ("counted", c_int),
        ("quorum", c_int),
        ("grace", c_double),
    )

    def read(self) -> Turnout:
        return Turnout(self.contributors, bool(self.counted), self.quorum, self.grace)


class _RawLateness(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("seconds", c_double),
        ("cause", c_int),
        ("latest_rank", c_int),
        ("latest_seconds", c_double),
        ("latest_cause", c_int),
    )


def _positive(name: str, value: int | None) -> int:
    if value is not None and (not isinstance(value, int) or value < 1):
        raise ArgumentError(f"a quorum's {name} must be a whole number above 0, not {value!r}")
    return checked_int(name, value or 0)


def raw_quorum(quorum: Quorum | None, tag: int = 0) -> RawQuorum:
    quorum = quorum or Quorum()
    if not isinstance(quorum, Quorum):
        raise ArgumentError(f"quorum must be a weir.Quorum, not {quorum!r}")
    return RawQuorum(
        size=ctypes.sizeof(RawQuorum),
        ranks=_ALL_RANKS if quorum.ranks == "all" else _positive("ranks", quorum.ranks),
        dynamic=0 if quorum.dynamic is None else 1 if quorum.dynamic else -1,
        max_lag=_positive("max_lag", quorum.max_lag),
        tag=checked_int("tag", tag),
        grace=0 if quorum.grace is None else quorum.grace or _SHORTEST_GRACE,
    )


def read_lateness(handle: c_void_p | None) -> Lateness:
    raw = _RawLateness(size=ctypes.sizeof(_RawLateness))
    if error := failure(lib.weir_comm_lateness(handle, ctypes.byref(raw))):
        raise error
    latest = raw.latest_rank if raw.latest_rank >= 0 else None
    return Lateness(
        raw.seconds, _CAUSES[raw.cause], latest, raw.latest_seconds, _CAUSES[raw.latest_cause]
    )
