"""PyTorch's own backends: for a job that falls back, within a host, and for CUDA side calls."""

import copy
import os
import weakref
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

DEVICES = (torch.device("cpu"), torch.device("cuda"))

_fallen_back: "weakref.WeakSet[dist.ProcessGroup]" = weakref.WeakSet()


def has_nccl() -> bool:
    return bool(dist.is_nccl_available() and torch.cuda.is_available())


def is_for_nccl(options: object) -> bool:
    return bool(dist.is_nccl_available() and isinstance(options, dist.ProcessGroupNCCL.Options))


def _is_nccl_for_one_gpu() -> bool:
    """In 2.16 it connects as it is made, on a GPU that it guesses from its rank if given none."""
    return dist.ProcessGroupNCCL is getattr(dist, "ProcessGroupNCCL2", None)


def create_nccl(
    store: dist.Store,
    rank: int,
    size: int,
    timeout: timedelta,
    gpu: torch.device | None,
    options: Any = None,
) -> Any:
    """All of its ranks must make it, and its first call, together."""
    if options is None:
        options = dist.ProcessGroupNCCL.Options()
    options._timeout = timeout
    place = [gpu] if _is_nccl_for_one_gpu() else []
    return dist.ProcessGroupNCCL(dist.PrefixStore("nccl", store), rank, size, options, *place)


def gloo_options(device: Any, timeout: timedelta, workers: int = 2) -> Any:
    options = dist.ProcessGroupGloo._Options()
    options._devices, options._threads, options._timeout = [device], workers, timeout
    return options


def _create_gloo(store: dist.Store, rank: int, size: int, timeout: timedelta, address: str) -> Any:
    options = gloo_options(dist.ProcessGroupGloo.create_device(hostname=address), timeout)
    return dist.ProcessGroupGloo(dist.PrefixStore("gloo", store), rank, size, options)


class StockBackends:
    """Gloo at that address, and NCCL on the GPU of the first CUDA tensor."""

    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: timedelta, address: str
    ) -> None:
        self._place = store, rank, size, timeout
        self._gloo = _create_gloo(*self._place, address)
        self._nccl: Any = None

    def of(self, tensor: torch.Tensor) -> Any:
        if not (tensor.is_cuda and has_nccl()):
            return self._gloo
        if self._nccl is None:
            self._nccl = create_nccl(*self._place, tensor.device)
        return self._nccl


def create_stock_group(
    store: dist.Store,
    rank: int,
    size: int,
    timeout: timedelta,
    address: str,
    device: torch.device | None,
    nccl_options: Any = None,
) -> dist.ProcessGroup:
    """Gloo at that address, and NCCL, which connects only for a CUDA tensor.

    `device` is the script's `device_id`.
    """
    gloo = _create_gloo(store, rank, size, timeout, address)
    kinds = dist.ProcessGroup.BackendType
    group = dist.ProcessGroup(store, rank, size)
    group._set_default_backend(kinds.GLOO)
    group._register_backend(DEVICES[0], kinds.GLOO, gloo)
    if not has_nccl():
        group._register_backend(DEVICES[1], kinds.GLOO, gloo)
        return group
    options = nccl_options or dist.ProcessGroupNCCL.Options()
    if _is_nccl_for_one_gpu():
        options = copy.copy(options)
        options.lazy_init = True
        group.bound_device_id = device if device and device.type == "cuda" else _usual_gpu(rank)
    nccl = create_nccl(store, rank, size, timeout, group.bound_device_id, options)
    group._register_backend(DEVICES[1], kinds.NCCL, nccl)  # This gives it the group's device.
    group.bound_device_id = None  # Or barriers would go to NCCL.
    return group


def _usual_gpu(rank: int) -> torch.device:
    """A script may choose its GPU only after it has made the group."""
    if "LOCAL_RANK" not in os.environ and torch.cuda.is_initialized():
        return torch.device("cuda", torch.cuda.current_device())
    in_job = dist.get_rank() if dist.is_initialized() else rank
    return torch.device("cuda", int(os.getenv("LOCAL_RANK", in_job)) % torch.cuda.device_count())


class _GroupTable(dict[Any, tuple[str, Any]]):
    """PyTorch's table of groups, in which it enters each under the backend that was asked for."""

    def __setitem__(self, group: Any, entry: tuple[str, Any]) -> None:
        if group in _fallen_back:
            entry = ("cpu:gloo,cuda:nccl" if has_nccl() else "gloo", entry[1])
        super().__setitem__(group, entry)


def mark_as_fallback(group: dist.ProcessGroup) -> dist.ProcessGroup:
    """Makes get_backend() tell the truth about the group."""
    _fallen_back.add(group)
    dist.distributed_c10d._pg_map = _GroupTable(dist.distributed_c10d._pg_map)
    return group


def has_default_group_fallen_back() -> bool:
    return bool(dist.is_initialized() and dist.group.WORLD in _fallen_back)
