"""The calls that no aggregator can make, for CUDA tensors. NCCL starts with the first of them."""

from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from weir._errors import TransportError
from weir.torch import _stock

Copies = list[tuple[torch.Tensor, torch.Tensor]]


class _Queued(NamedTuple):
    method: str
    tensor: torch.Tensor
    tag: int


class NcclSide:
    """A batch runs on a communicator for each pair of ranks.

    One for the whole group would need every rank to start it, and the collectives that do so on
    NCCL go to Weir.
    """

    def __init__(self, store: dist.Store, rank: int, size: int, options: Any) -> None:
        self._store, self._rank, self._size = store, rank, size
        self.options = options
        self._backends: dict[tuple[int, ...], Any] = {}  # By their ranks; () is the whole group.
        self._batch: dict[int, list[_Queued]] | None = None  # By peer.
        self._others_in_batch: list[dist.Work] = []

    def call(self, method: str, timeout: float, *arguments: Any) -> dist.Work | None:
        """Every method except send writes to its first argument."""
        if self._batch is not None and method in ("send", "recv"):
            (tensor,), peer, tag = arguments
            self._batch.setdefault(peer, []).append(_Queued(method, tensor, tag))
            return None
        copies: Copies = []
        first, *rest = arguments
        given = [_contiguous(first, [] if method == "send" else copies), *_contiguous(rest, [])]
        work = _then_copy(getattr(self._backend((), timeout), method)(*given), copies)
        if self._batch is not None and work is not None:
            self._others_in_batch.append(work)
        return work

    def start_batch(self) -> None:
        self._batch = {}

    def end_batch(self, timeout: float) -> list[dist.Work]:
        """All ranks take their peers in rising order, so none waits for another in a circle."""
        batch, self._batch = self._batch or {}, None
        works, self._others_in_batch = self._others_in_batch, []
        for peer, queued in sorted(batch.items()):
            pair = tuple(sorted({self._rank, peer}))
            nccl = self._backend(pair, timeout)
            copies: Copies = []
            # NCCL uses these only once the group ends, so they must live until then.
            tensors = [
                _contiguous(each.tensor, copies if each.method == "recv" else []) for each in queued
            ]
            nccl._start_coalescing()
            for each, tensor in zip(queued, tensors, strict=True):
                getattr(nccl, each.method)([tensor], pair.index(peer), each.tag)
            works.append(_then_copy(nccl._end_coalescing(), copies))
        return works

    def abort(self) -> None:
        for _, nccl in sorted(self._backends.items()):
            nccl.abort()

    def close(self) -> None:
        for _, nccl in sorted(self._backends.items()):
            nccl.shutdown()

    def _backend(self, ranks: tuple[int, ...], seconds: float) -> Any:
        timeout = timedelta(seconds=seconds)
        if ranks not in self._backends:
            if not _stock.has_nccl():
                raise TransportError("this call needs NCCL for CUDA tensors, and PyTorch lacks it")
            place = (ranks.index(self._rank), len(ranks)) if ranks else (self._rank, self._size)
            store = dist.PrefixStore(str(ranks), self._store)
            self._backends[ranks] = _stock.create_nccl(store, *place, timeout, self.options)
        self._backends[ranks]._set_default_timeout(timeout)
        return self._backends[ranks]


def _contiguous(value: Any, copies: Copies) -> Any:
    """NCCL refuses other tensors, or misreads them."""
    if isinstance(value, list):
        return [_contiguous(each, copies) for each in value]
    if not isinstance(value, torch.Tensor) or value.is_contiguous():
        return value
    copies.append((value.data, value.detach().contiguous()))
    return copies[-1][1]


def _then_copy(work: dist.Work | None, copies: Copies) -> Any:
    """With no work, NCCL has put the call on the current stream."""
    if copies and work is not None:
        work.wait()  # Only the current stream waits.
    with torch.inference_mode():
        for tensor, copy in copies:
            tensor.copy_(copy)
    return work
