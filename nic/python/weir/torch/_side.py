"""A Weir group's side group, for the calls that a switch cannot make. Idle, it has no thread.

Gloo starts a thread for each device, which all groups can share, and workers for each group's
collectives. Sends and receives need no workers, but they cannot wait for all ranks to connect. So a
group has one Gloo backend without workers from the start, and another from its first collective.
"""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from weir.torch._fallback import create_cuda_backend, group_of

_Backend = torch._C._distributed_c10d.Backend
_POINT_TO_POINT = ("send", "recv", "recv_anysource", "monitored_barrier")
_COLLECTIVES = (
    *("allreduce", "allreduce_coalesced", "allreduce_sparse", "reduce", "broadcast", "barrier"),
    *("allgather", "allgather_coalesced", "all_gather_single", "all_gather_single_coalesced"),
    *("reduce_scatter", "reduce_scatter_single", "reduce_scatter_single_coalesced"),
    *("gather", "gather_single", "scatter", "alltoall", "all_to_all_single"),
)

_open: "weakref.WeakSet[SideGroup]" = weakref.WeakSet()


class _Forwarder(_Backend):  # type: ignore[misc, valid-type]
    """The backend that PyTorch's own code may call, past the group's methods."""

    def __init__(self, side: "SideGroup", rank: int, size: int) -> None:
        super().__init__(rank, size)
        self._side = weakref.proxy(side)

    def getBackendName(self) -> str:
        return "gloo"

    @property
    def options(self) -> Any:
        return self._side.first.options

    def set_timeout(self, timeout: timedelta) -> None:
        self._side.set_timeout(timeout)

    def _get_sequence_number_for_group(self) -> int:
        return sum(gloo._get_sequence_number_for_group() for gloo in self._side.gloos())


def _forwarded(name: str) -> Callable[..., Any]:
    def method(self: _Forwarder, *arguments: Any, **options: Any) -> Any:
        return getattr(self._side.gloo_for(name), name)(*arguments, **options)

    return method


for _name in (*_POINT_TO_POINT, *_COLLECTIVES):
    setattr(_Forwarder, _name, _forwarded(_name))


@functools.cache
def _can_forward() -> bool:
    """Older releases of PyTorch have no backends in Python."""
    try:
        _Backend.__init__(_Forwarder.__new__(_Forwarder), 0, 1)
    except TypeError:
        return False
    return True


class SideGroup:
    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        self._store, self._rank, self._size, self._timeout = store, rank, size, timeout
        self._lock = threading.Lock()
        self._kind = (os.getpid(), os.environ.get("GLOO_SOCKET_IFNAME"))
        self._devices: list[Any] = self._find_devices()
        self._for_cuda = create_cuda_backend(store, rank, size, timeout)
        # With no way to forward them, collectives that reach the first backend need a worker there.
        self.first = self._connect("gloo", workers=0 if _can_forward() else 1)
        self._first_group = group_of(store, self.first, self._for_cuda)
        self._second = None if _can_forward() else (self.first, self._first_group)
        for_cpu = _Forwarder(self, rank, size) if _can_forward() else self.first
        self.backends = (for_cpu, self._for_cuda or for_cpu)
        _open.add(self)

    def group_for(self, method: str) -> dist.ProcessGroup:
        """For a collective, every rank must call this at the same point."""
        return self._first_group if method in _POINT_TO_POINT else self._with_workers()[1]

    def gloo_for(self, method: str) -> Any:
        return self.first if method in _POINT_TO_POINT else self._with_workers()[0]

    def gloos(self) -> list[Any]:
        return [self.first, *self._others()]

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout
        for gloo in self.gloos():
            gloo.set_timeout(timeout)

    def shutdown(self) -> None:
        for each in (self._first_group, *self._others()):
            each.shutdown()

    def abort(self) -> None:
        for each in (self._first_group, *self._others()):
            each.abort()

    def _others(self) -> list[Any]:
        return [] if self._second is None or self._second[0] is self.first else [self._second[0]]

    def _with_workers(self) -> tuple[Any, dist.ProcessGroup]:
        with self._lock:
            if self._second is None:
                gloo = self._connect("gloo/collectives", workers=2 * len(self._devices))
                self._second = gloo, group_of(self._store, gloo, self._for_cuda)
            return self._second

    def _find_devices(self) -> list[Any]:
        for other in list(_open):
            if other._kind == self._kind:
                return other._devices
        if interfaces := self._kind[1]:
            return [
                dist.ProcessGroupGloo.create_device(interface=each)
                for each in interfaces.split(",")
            ]
        return [dist.ProcessGroupGloo.create_default_device()]

    def _connect(self, prefix: str, workers: int) -> Any:
        options = dist.ProcessGroupGloo._Options()
        options._devices, options._threads, options._timeout = self._devices, workers, self._timeout
        store = dist.PrefixStore(prefix, self._store)
        return dist.ProcessGroupGloo(store, self._rank, self._size, options)
