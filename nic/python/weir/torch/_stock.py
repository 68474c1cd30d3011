"""PyTorch's own backends: for a job that falls back, within a host, and for CUDA side calls."""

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


def create_nccl(
    store: dist.Store, rank: int, size: int, timeout: timedelta, options: Any = None
) -> Any:
    """It connects only on first use."""
    if not is_for_nccl(options):
        options = dist.ProcessGroupNCCL.Options()
    options._timeout = timeout
    return dist.ProcessGroupNCCL(dist.PrefixStore("nccl", store), rank, size, options)


def gloo_options(device: Any, timeout: timedelta, workers: int = 2) -> Any:
    options = dist.ProcessGroupGloo._Options()
    options._devices, options._threads, options._timeout = [device], workers, timeout
    return options


def create_stock_group(
    store: dist.Store, rank: int, size: int, timeout: timedelta, address: str
) -> dist.ProcessGroup:
    """Gloo at that address, and NCCL for CUDA tensors."""
    options = gloo_options(dist.ProcessGroupGloo.create_device(hostname=address), timeout)
    gloo = dist.ProcessGroupGloo(dist.PrefixStore("gloo", store), rank, size, options)
    kinds = dist.ProcessGroup.BackendType
    group = dist.ProcessGroup(store, rank, size)
    group._set_default_backend(kinds.GLOO)
    group._register_backend(DEVICES[0], kinds.GLOO, gloo)
    if has_nccl():
        group._register_backend(DEVICES[1], kinds.NCCL, create_nccl(store, rank, size, timeout))
    else:
        group._register_backend(DEVICES[1], kinds.GLOO, gloo)
    return group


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
