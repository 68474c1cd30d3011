"""The fallback group, for what a switch cannot do: Gloo, and NCCL for CUDA tensors."""

import threading
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

_DEVICES = (torch.device("cpu"), torch.device("cuda"))


def create_fallback_group(
    store: dist.Store, rank: int, size: int, timeout: timedelta
) -> dist.ProcessGroup:
    gloo = dist.ProcessGroupGloo(dist.PrefixStore("gloo", store), rank, size, timeout=timeout)
    return group_of(store, gloo, create_cuda_backend(store, rank, size, timeout))


def create_cuda_backend(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Any:
    """NCCL, which connects only on first use, or None."""
    if not (dist.is_nccl_available() and torch.cuda.is_available()):
        return None
    options = dist.ProcessGroupNCCL.Options()
    options._timeout = timeout
    return dist.ProcessGroupNCCL(dist.PrefixStore("nccl", store), rank, size, options)


def group_of(store: dist.Store, gloo: Any, for_cuda: Any) -> dist.ProcessGroup:
    group = dist.ProcessGroup(store, gloo.rank(), gloo.size())
    install_backends(group, gloo, for_cuda or gloo)
    return group


def install_backends(group: dist.ProcessGroup, *backends: Any) -> None:
    """Takes one for the CPU and one for CUDA."""
    types = dist.ProcessGroup.BackendType
    group._set_default_backend(types.GLOO)
    for device, backend in zip(_DEVICES, backends, strict=True):
        kind = types.GLOO if backend.name() == "gloo" else types.NCCL
        group._register_backend(device, kind, backend)


def call_fallback(fallback: dist.ProcessGroup, method: str, *arguments: Any, **options: Any) -> Any:
    """Calls the fallback group with contiguous tensors, as it misreads or refuses others.

    Every method except send writes to its first argument.
    """
    copies: list[tuple[torch.Tensor, torch.Tensor]] = []

    def contiguous(value: Any, is_written: bool) -> Any:
        if isinstance(value, list | tuple):
            return [contiguous(each, is_written) for each in value]
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            return value
        if value.is_contiguous():
            return value
        copy = value.detach().contiguous()
        if is_written:
            copies.append((value.data, copy))
        return copy

    arguments = tuple(
        contiguous(value, index == 0 and method != "send") for index, value in enumerate(arguments)
    )
    work = getattr(fallback, method)(*arguments, **options)
    return CopyingWork(work, copies) if copies else work


def fallback_reduce_scatter(
    fallback: dist.ProcessGroup, outputs: list[torch.Tensor], inputs: list[torch.Tensor], op: Any
) -> dist.Work:
    """Uses allreduce, since in some releases Gloo's reduce_scatter ignores the operation."""
    wholes = [each.detach().clone(memory_format=torch.contiguous_format) for each in inputs]
    copies = [
        (output.data, whole.view(fallback.size(), *output.shape)[fallback.rank()])
        for output, whole in zip(outputs, wholes, strict=True)
    ]
    options = dist.AllreduceCoalescedOptions()
    options.reduceOp = op
    return CopyingWork(fallback.allreduce_coalesced(wholes, options), copies)


class CopyingWork(dist.Work):
    """The fallback group's work, followed by copies into the caller's tensors."""

    def __init__(
        self, work: dist.Work | None, copies: list[tuple[torch.Tensor, torch.Tensor]]
    ) -> None:
        super().__init__()
        self._work = work  # None if NCCL has put the call on the current stream.
        self._copies = copies
        self._lock = threading.Lock()
        self._is_copied = False

    def _copy(self) -> list[torch.Tensor]:
        with self._lock, torch.inference_mode():
            if not self._is_copied:
                for tensor, copy in self._copies:
                    tensor.copy_(copy)
                self._is_copied = True
        return self.result()

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        if self._work is not None:
            self._work.wait(timeout)
        self._copy()
        return True

    def is_completed(self) -> bool:
        return (self._work is None or self._work.is_completed()) and self.wait()

    def result(self) -> list[torch.Tensor]:
        return [tensor for tensor, _ in self._copies]

    def _source_rank(self) -> int:
        assert self._work is not None
        return int(self._work._source_rank())

    def get_future(self) -> torch.futures.Future:
        def finish(done: torch.futures.Future) -> list[torch.Tensor]:
            done.value()
            return self._copy()

        assert self._work is not None
        return self._work.get_future().then(finish)
