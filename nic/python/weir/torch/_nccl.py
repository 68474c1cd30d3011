"""The calls that no aggregator can make, for CUDA tensors. NCCL starts with the first of them."""

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from weir._errors import TransportError
from weir.torch._stock import create_nccl, has_nccl


class NcclSide:
    def __init__(self, store: dist.Store, rank: int, size: int, options: Any) -> None:
        self._place = store, rank, size
        self._options = options
        self._nccl: Any = None
        self._timeout: timedelta | None = None
        self._wants_group = False
        self._is_in_group = False
        self._copies: list[tuple[torch.Tensor, torch.Tensor]] = []

    def call(self, method: str, timeout: float, *arguments: Any) -> dist.Work | None:
        """Every method except send writes to its first argument."""
        nccl = self._backend(timedelta(seconds=timeout))
        if self._wants_group and not self._is_in_group:
            nccl._start_coalescing()
            self._is_in_group = True
        copies: list[tuple[torch.Tensor, torch.Tensor]] = []
        first, *rest = arguments
        first = _contiguous(first, [] if method == "send" else copies)
        work = getattr(nccl, method)(first, *_contiguous(rest, []))
        if self._is_in_group:
            self._copies += copies
            return work
        return _then_copy(work, copies)

    def start_group(self) -> None:
        """NCCL can deadlock on sends and receives unless it starts them together."""
        self._wants_group = True

    def end_group(self) -> dist.Work | None:
        was_in_group, self._wants_group, self._is_in_group = self._is_in_group, False, False
        copies, self._copies = self._copies, []
        return _then_copy(self._nccl._end_coalescing(), copies) if was_in_group else None

    def abort(self) -> None:
        if self._nccl is not None:
            self._nccl.abort()

    def close(self) -> None:
        if self._nccl is not None:
            self._nccl.shutdown()

    def _backend(self, timeout: timedelta) -> Any:
        if self._nccl is None:
            if not has_nccl():
                raise TransportError("this call needs NCCL for CUDA tensors, and PyTorch lacks it")
            self._nccl = create_nccl(*self._place, timeout, self._options)
        elif timeout != self._timeout:
            self._nccl._set_default_timeout(timeout)
        self._timeout = timeout
        return self._nccl


def _contiguous(value: Any, copies: list[tuple[torch.Tensor, torch.Tensor]]) -> Any:
    """NCCL refuses other tensors, or misreads them."""
    if isinstance(value, list):
        return [_contiguous(each, copies) for each in value]
    if not isinstance(value, torch.Tensor) or value.is_contiguous():
        return value
    copies.append((value.data, value.detach().contiguous()))
    return copies[-1][1]


def _then_copy(
    work: dist.Work | None, copies: list[tuple[torch.Tensor, torch.Tensor]]
) -> dist.Work | None:
    if copies and work is not None:
        work.wait()  # Only the current stream waits.
    with torch.inference_mode():
        for tensor, copy in copies:
            tensor.copy_(copy)
    return work
