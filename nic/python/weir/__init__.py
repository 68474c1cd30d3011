"""Collectives through Weir switches or among the ranks alone, on NumPy arrays and other buffers.

`import weir.torch` adds the backend for torch.distributed.
"""

from weir._communicator import Communicator
from weir._compress import round_with_feedback
from weir._driver import open_rendezvous
from weir._errors import (
    AbortedError,
    ArgumentError,
    Error,
    MismatchError,
    PeerError,
    RefusedError,
    ResourceError,
    SwitchError,
    SwitchWarning,
    TimeoutError,
    TransportError,
)
from weir._library import version as _version
from weir._quorum import Lateness, Quorum, Turnout
from weir._signals import TreeSignals

__version__: str = _version()

__all__ = [
    "AbortedError",
    "ArgumentError",
    "Communicator",
    "Error",
    "Lateness",
    "MismatchError",
    "PeerError",
    "Quorum",
    "RefusedError",
    "ResourceError",
    "SwitchError",
    "SwitchWarning",
    "TimeoutError",
    "TransportError",
    "TreeSignals",
    "Turnout",
    "open_rendezvous",
    "round_with_feedback",
]
