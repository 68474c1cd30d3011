"""A rank's measurements of its job's trees."""

import ctypes
from ctypes import c_char, c_double, c_int, c_long, c_size_t, c_uint, c_ulonglong, c_void_p
from typing import NamedTuple

from weir._library import failure, lib

_MAX_TREES = 56


class _Fields(NamedTuple):
    aggregator: str
    share: float
    bytes_per_second: float
    round_trip_seconds: float
    ecn_fraction: float
    stalls: int
    failovers: int
    node: int
    port: int
    queue_bytes: float
    queue_seconds: float
    utilisation: float


class TreeSignals(_Fields):
    """Means are over the tree's last few hundred results.

    The last five fields describe the tree's bottleneck: the switch port at which results waited
    longest. `node` is 0 if no switch stamped them.

    Two attributes are not in the tuple, so that it unpacks as it always has. `bytes` is how much
    the tree has carried in all. `rank` is the rank in which it is rooted, or None for a switch.
    """

    bytes: int = 0
    rank: int | None = None


class _Signals(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("aggregator", c_char * 24),
        ("share", c_double),
        ("bytes_per_second", c_double),
        ("round_trip_seconds", c_double),
        ("ecn_fraction", c_double),
        ("stalls", c_ulonglong),
        ("failovers", c_ulonglong),
        ("node", c_uint),
        ("port", c_uint),
        ("queue_bytes", c_double),
        ("queue_seconds", c_double),
        ("utilisation", c_double),
        ("bytes", c_ulonglong),
        ("rank", c_long),
    )


def read_signals(handle: c_void_p | None) -> list[TreeSignals]:
    trees = (_Signals * _MAX_TREES)()
    trees[0].size = ctypes.sizeof(_Signals)
    count = c_int()
    if error := failure(lib.weir_comm_signals(handle, trees, _MAX_TREES, ctypes.byref(count))):
        raise error
    return [_signals_in(tree) for tree in trees[: count.value]]


def _signals_in(tree: _Signals) -> TreeSignals:
    numbers = (getattr(tree, name) for name in TreeSignals._fields[1:])
    signals = TreeSignals(tree.aggregator.decode(), *numbers)
    signals.bytes = tree.bytes
    signals.rank = None if tree.rank < 0 else tree.rank
    return signals
