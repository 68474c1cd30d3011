"""A Weir group's side group, for the calls that a switch cannot make. Idle, it has no thread.

Gloo starts a thread for each device, which all groups can share, and workers for each group's
collectives. Sends and receives need no workers, but they cannot wait for all ranks to connect. So a
group has one Gloo backend without workers from the start, and another from its first collective.
Calls that are made while that one connects start once it has, so no caller waits for it.
"""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, wait
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from weir._driver import running_future, settle
from weir._errors import AbortedError
from weir._serial import Serial, may_wait, pool
from weir.torch._fallback import create_cuda_backend, group_of
from weir.torch._work import DeferredWork

_Backend = torch._C._distributed_c10d.Backend
_CPU = torch.device("cpu")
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
        def start(group: dist.ProcessGroup) -> Any:
            return getattr(group._get_backend(_CPU), name)(*arguments, **options)

        return self._side.call(name, start)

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
        self._lock = threading.RLock()
        self._deferred: list[Future[dist.Work]] = []
        self._starter = Serial()
        self._kind = (os.getpid(), os.environ.get("GLOO_SOCKET_IFNAME"))
        self._devices: list[Any] = self._find_devices()
        self._for_cuda = create_cuda_backend(store, rank, size, timeout)
        # With no way to forward them, collectives that reach the first backend need a worker there.
        self.first = self._connect(
            dist.PrefixStore("gloo", store), workers=0 if _can_forward() else 1
        )
        self.first_group = group_of(store, self.first, self._for_cuda)
        self._second = None if _can_forward() else (self.first, self.first_group)
        for_cpu = _Forwarder(self, rank, size) if _can_forward() else self.first
        self.backends = (for_cpu, self._for_cuda or for_cpu)
        _open.add(self)

    def call(
        self, method: str, start: Callable[[dist.ProcessGroup], Any], is_cuda: bool = False
    ) -> Any:
        """Has `start` make the call on the group that can, and returns its work."""
        if method in _POINT_TO_POINT or (is_cuda and self._for_cuda is not None):
            return start(self.first_group)
        with self._lock:
            if self._deferred or (self._second is None and self._size > 1):
                return self._defer(start)
            group = self._with_workers()
        return start(group)

    def _defer(self, start: Callable[[dist.ProcessGroup], Any]) -> dist.Work:
        started: Future[dist.Work] = running_future()
        modes = torch.is_inference_mode_enabled(), torch.is_grad_enabled()

        def connect_and_start() -> Any:
            try:
                group = self._with_workers()
                with torch.inference_mode(modes[0]), torch.set_grad_enabled(modes[1]):
                    return None if started.done() else start(group)
            finally:
                with self._lock:
                    self._deferred.remove(started)

        def run() -> None:
            with contextlib.suppress(InvalidStateError):  # The group was aborted meanwhile.
                settle(started, None, connect_and_start)
            pool().remove_user()

        pool().add_user()
        self._starter.put(run)
        self._deferred.append(started)
        return DeferredWork(started)

    def gloos(self) -> list[Any]:
        return [self.first, *self._others()]

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout
        for gloo in self.gloos():
            gloo.set_timeout(timeout)

    def shutdown(self) -> None:
        if may_wait():
            wait(list(self._deferred))
        for each in (self.first_group, *self._others()):
            each.shutdown()

    def abort(self) -> None:
        for started in list(self._deferred):
            with contextlib.suppress(InvalidStateError):
                started.set_exception(AbortedError("the process group was aborted"))
        for each in (self.first_group, *self._others()):
            each.abort()

    def _others(self) -> list[Any]:
        return [] if self._second is None or self._second[0] is self.first else [self._second[0]]

    def _with_workers(self) -> dist.ProcessGroup:
        if self._second is None:
            # A store serves one wait at a time, and other threads need it meanwhile.
            store = self._store
            with contextlib.suppress(RuntimeError):  # A user's own store may have no clone().
                store = store.clone()
            store = dist.PrefixStore("gloo/collectives", store)
            gloo = self._connect(store, workers=2 * len(self._devices))
            self._second = gloo, group_of(self._store, gloo, self._for_cuda)
        return self._second[1]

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

    def _connect(self, store: dist.Store, workers: int) -> Any:
        options = dist.ProcessGroupGloo._Options()
        options._devices, options._threads, options._timeout = self._devices, workers, self._timeout
        return dist.ProcessGroupGloo(store, self._rank, self._size, options)
