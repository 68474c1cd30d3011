"""Weir as a process group, for the releases of PyTorch that have no backends in Python."""

import contextlib
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from weir._errors import ArgumentError
from weir.torch._address import LOOPBACK
from weir.torch._backend import Controls
from weir.torch._compiler import never_compiled
from weir.torch._membership import Membership
from weir.torch._stock import DEVICES, gloo_options, has_nccl


@contextlib.contextmanager
def _without_gloos_report() -> Iterator[None]:
    """Some releases print "[Gloo] Rank 0 is NOT connected to" on the standard output."""
    with tempfile.TemporaryFile() as caught, open(os.dup(1), "wb") as stdout:
        os.dup2(caught.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(stdout.fileno(), 1)
            caught.seek(0)
            stdout.writelines(line for line in caught if not line.startswith(b"[Gloo]"))


class _Registered(dist.ProcessGroupGloo):
    """The backend in C++ that a group must have. It connects only if it is used.

    It gets the few calls that go past a group's methods, such as those of torch.ops.c10d.
    """

    supports_splitting = hasattr(dist.ProcessGroup, "split_group")
    supports_reconfigure = False
    supports_shrinking = False

    def __init__(self, group: "WeirGroup", own: Membership, timeout: timedelta) -> None:
        # Groups cannot share a lazy device: it would mix up their connections.
        device = dist.ProcessGroupGloo.create_device(hostname=own.host or LOOPBACK, lazy_init=True)
        options = gloo_options(device, timeout, workers=1)
        with _without_gloos_report():
            super().__init__(dist.PrefixStore("gloo", own.store), own.rank, own.size, options)
        self._group = weakref.proxy(group)

    @property
    def supports_coalescing(self) -> bool:
        return has_nccl()

    @property
    def options(self) -> None:
        """split_group would copy them, which Gloo's do not allow."""

    def perform_nocolor_split(self, device: torch.device) -> None:
        """PyTorch calls this on ranks outside a new group, which Weir does not need."""

    def _set_default_timeout(self, timeout: timedelta) -> None:
        self._group.set_timeout(timeout)

    set_timeout = _set_default_timeout


@never_compiled
class WeirGroup(Controls, dist.ProcessGroup):
    supports_reconfigure = False

    def __init__(self, membership: Membership, timeout: timedelta) -> None:
        dist.ProcessGroup.__init__(self, membership.rank, membership.size)
        self._adopt(membership, timeout)
        self._compares_calls = dist.get_debug_level() == dist.DebugLevel.DETAIL
        self._registered = _Registered(self, membership, timeout)
        self._set_default_backend(self.BackendType.GLOO)
        for device in DEVICES:
            self._register_backend(device, self.BackendType.GLOO, self._registered)

    def get_group_store(self) -> dist.Store:
        return self._own.store

    def set_timeout(self, timeout: timedelta) -> None:
        super().set_timeout(timeout)
        dist.ProcessGroupGloo._set_default_timeout(self._registered, timeout)

    def _start_coalescing(self, device: torch.device) -> None:
        self.start_coalescing()

    def _end_coalescing(self, device: torch.device) -> dist.Work:
        return self.end_coalescing()

    def split_group(
        self,
        ranks: Sequence[int],
        timeout: timedelta | None = None,
        opts: Any = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        device_types: Any = None,
    ) -> "WeirGroup | None":
        if device_types is not None:
            raise ArgumentError("splitting a group of Weir's by device needs PyTorch 2.16")
        timeout = timeout or timedelta(seconds=self._tracker.timeout)
        store = dist.PrefixStore(f"split/{list(ranks)}", self._own.store)
        membership = self._split_membership(store, ranks, timeout, opts)
        if membership is None:
            return None
        group = WeirGroup(membership, timeout)
        group._set_group_name(group_name or f"{self.group_name}:split:{list(ranks)}")
        group._set_group_desc(group_desc or f"{self.group_desc}:split")
        return group

    def merge_remote_group(self, *_: Any, **__: Any) -> Any:
        raise ArgumentError("merging Weir's groups needs PyTorch 2.16")

    def reconfigure(self, *_: Any) -> Any:
        raise ArgumentError("reconfiguring Weir's groups needs PyTorch 2.16")

    get_reconfigure_handle = reconfigure
