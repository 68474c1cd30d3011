"""The calls that no aggregator can make, for CUDA tensors. NCCL starts with the first of them."""

import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from weir._errors import TransportError
from weir.torch import _stock
from weir.torch._call import as_plain, is_usable_as_is


class _Queued(NamedTuple):
    method: str
    tensor: torch.Tensor
    tag: int


class NcclCall:
    """As with NCCL's own works, a wait holds up the current stream and not the host."""

    def __init__(self) -> None:
        self.inputs: list[torch.Tensor] = []
        self.outputs: list[torch.Tensor] = []
        self.work: dist.Work | None = None  # None if NCCL has used the caller's stream.
        self.release: Callable[[], object] = lambda: None  # Later calls need not follow it now.
        self._copies: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._copied: Any = None  # An event.
        self._lock = threading.Lock()  # Of those two.

    def take(self, value: Any, is_output: bool) -> Any:
        """Returns the argument with contiguous tensors of bytes, since NCCL lacks some types."""
        if isinstance(value, list):
            return [self.take(each, is_output) for each in value]
        if not isinstance(value, torch.Tensor):
            return value
        (self.outputs if is_output else self.inputs).append(value)
        plain = as_plain(value)
        if is_output and not is_usable_as_is([value], value.dtype):
            self._copies.append((value.data, plain))
        return plain.unsqueeze(-1).view(torch.uint8)

    def started(self, work: dist.Work | None) -> "NcclCall":
        self.work = work
        if work is None:
            self.wait()
        return self

    def wait(self, timeout: timedelta | None = None) -> None:
        if self.work is not None:
            self.work.wait(timeout or timedelta(0))
        self._follow_copies()

    def is_completed(self) -> bool:
        """If so, the current stream may use the outputs."""
        if self.work is not None and not self.work.is_completed():
            return False
        self._follow_copies()
        return True

    def is_over(self) -> bool:
        """Whether any stream may use the tensors. Asking changes nothing."""
        with self._lock:
            if self._copies or (self._copied is not None and not self._copied.query()):
                return False
        return self.work is None or self.work.is_completed()

    def _follow_copies(self) -> None:
        with self._lock:
            if self._copies:
                self._copy_back()
            elif self._copied is not None:
                self._copied.wait(torch.cuda.current_stream(self.outputs[0].device))

    def _copy_back(self) -> None:
        copies, self._copies = self._copies, []
        with torch.inference_mode():
            for tensor, copy in copies:
                tensor.copy_(copy)
        if self.outputs[0].is_cuda:
            stream = torch.cuda.current_stream(self.outputs[0].device)
            self._copied = stream.record_event()
            for tensor, copy in copies:
                tensor.record_stream(stream)
                copy.record_stream(stream)


class NcclSide:
    """Sends and receives run as batches, on a communicator for each pair of ranks.

    One for the whole group would need every rank to start it, and the collectives that do so on
    NCCL go to Weir.
    """

    def __init__(self, store: dist.Store, rank: int, size: int, options: Any) -> None:
        self._store, self._rank, self._size = store, rank, size
        self._options = options
        self._backends: dict[tuple[int, ...], Any] = {}  # By their ranks; () is the whole group.
        self._batch: dict[int, list[_Queued]] | None = None  # By peer.

    def collective(self, method: str, timeout: float, outputs: Any, *others: Any) -> NcclCall:
        call = NcclCall()
        given = [call.take(outputs, True), *call.take(list(others), False)]
        nccl = self._backend((), (call.inputs + call.outputs)[0].device, timeout)
        return call.started(getattr(nccl, method)(*given))

    def transfer(
        self, method: str, timeout: float, tensor: torch.Tensor, peer: int, tag: int
    ) -> list[NcclCall]:
        """Returns the calls that have started, which in a batch are none."""
        if self._batch is None:
            return [self._run_batch(peer, [_Queued(method, tensor, tag)], timeout)]
        self._batch.setdefault(peer, []).append(_Queued(method, tensor, tag))
        return []

    def start_batch(self) -> None:
        self._batch = {}

    def end_batch(self, timeout: float) -> list[NcclCall]:
        """All ranks take their peers in rising order, so none waits for another in a circle."""
        batch, self._batch = self._batch or {}, None
        return [self._run_batch(peer, batch[peer], timeout) for peer in sorted(batch)]

    def abort(self) -> None:
        for _, nccl in sorted(self._backends.items()):
            nccl.abort()

    def close(self) -> None:
        for _, nccl in sorted(self._backends.items()):
            nccl.shutdown()

    def _run_batch(self, peer: int, queued: Sequence[_Queued], timeout: float) -> NcclCall:
        pair, call = tuple(sorted({self._rank, peer})), NcclCall()
        nccl = self._backend(pair, queued[0].tensor.device, timeout)
        # NCCL uses these only once the group ends, so they must live until then.
        tensors = [call.take(each.tensor, each.method == "recv") for each in queued]
        nccl._start_coalescing()
        for each, tensor in zip(queued, tensors, strict=True):
            getattr(nccl, each.method)([tensor], pair.index(peer), each.tag)
        return call.started(nccl._end_coalescing())

    def _backend(self, ranks: tuple[int, ...], gpu: torch.device, seconds: float) -> Any:
        timeout = timedelta(seconds=seconds)
        if ranks not in self._backends:
            if not _stock.has_nccl():
                raise TransportError("this call needs NCCL for CUDA tensors, and PyTorch lacks it")
            place = (ranks.index(self._rank), len(ranks)) if ranks else (self._rank, self._size)
            store = dist.PrefixStore(str(ranks), self._store)
            self._backends[ranks] = _stock.create_nccl(store, *place, timeout, gpu, self._options)
        nccl = self._backends[ranks]
        # PyTorch has renamed this method.
        (getattr(nccl, "set_timeout", None) or nccl._set_default_timeout)(timeout)
        return nccl
