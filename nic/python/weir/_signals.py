"""A rank's measurements of its job's trees."""

import ctypes
from ctypes import c_char, c_double, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from typing import NamedTuple

from weir._library import failure, lib

_MAX_TREES = 56


class TreeSignals(NamedTuple):
    """Means are over the tree's last few hundred results.

    The last five fields describe the tree's bottleneck: the switch port at which results waited
    longest. `node` is 0 if no switch stamped them.
    """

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
    )


def read_signals(handle: c_void_p | None) -> list[TreeSignals]:
    trees = (_Signals * _MAX_TREES)()
    trees[0].size = ctypes.sizeof(_Signals)
    count = c_int()
    if error := failure(lib.weir_comm_signals(handle, trees, _MAX_TREES, ctypes.byref(count))):
        raise error
    numbers = TreeSignals._fields[1:]
    return [
        TreeSignals(tree.aggregator.decode(), *(getattr(tree, name) for name in numbers))
        for tree in trees[: count.value]
    ]
