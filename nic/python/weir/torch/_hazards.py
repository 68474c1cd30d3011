"""Orders a device's calls that share memory, as NCCL's one stream for a group does.

libweir orders calls by their buffers, but of a device's tensors it sees only copies. Nor does it
see the calls that go to NCCL.
"""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import torch

from weir.torch import _engine
from weir.torch._call import is_captured
from weir.torch._nccl import NcclCall

Tensors = Sequence[torch.Tensor]


class _Span(NamedTuple):
    """From `start` to `stop`, a tensor uses at most the first `width` of every `period` bytes."""

    start: int
    stop: int
    period: int
    width: int

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "_Span":
        shape = zip(tensor.stride(), tensor.shape, strict=True)
        steps: list[tuple[int, int]] = []
        for stride, size in sorted((step * tensor.itemsize, n) for step, n in shape if n > 1):
            # A dimension that continues the one inside it only adds rows, as in an image's edge.
            if steps and stride == steps[-1][0] * steps[-1][1]:
                steps[-1] = steps[-1][0], steps[-1][1] * size
            else:
                steps.append((stride, size))
        *inner, (period, rows) = steps or [(0, 1)]
        width = tensor.itemsize + sum(stride * (size - 1) for stride, size in inner)
        start = tensor.data_ptr()
        return cls(start, start + period * (rows - 1) + width, period, width)

    def overlaps(self, other: "_Span") -> bool:
        if self.stop <= other.start or other.stop <= self.start:
            return False
        if self.period == 0 or self.period != other.period:
            return True
        # Different columns of one table do not, and a needless wait for a receive could deadlock.
        offset = (other.start - self.start) % self.period
        return not self.width <= offset <= self.period - other.width


def _spans(tensors: Tensors) -> list[_Span]:
    return [
        _Span.of(tensor)
        for tensor in tensors
        if type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and not tensor.is_sparse
        and _engine.needs_staging(tensor)
        and tensor.numel()
    ]


def _overlap(these: list[_Span], those: list[_Span]) -> bool:
    return any(one.overlaps(other) for one in these for other in those)


class _Use(NamedTuple):
    reads: list[_Span]
    writes: list[_Span]

    @classmethod
    def of(cls, inputs: Tensors, outputs: Tensors) -> "_Use":
        return cls(_spans(inputs), _spans(outputs))

    def conflicts_with(self, other: "_Use") -> bool:
        return _overlap(self.reads + self.writes, other.writes) or _overlap(
            self.writes, other.reads
        )


class Hazards:
    def __init__(self) -> None:
        self._in_flight: dict[Future[Any], _Use] = {}
        self._on_nccl: dict[object, tuple[NcclCall, _Use]] = {}

    def add(self, done: "Future[Any]", inputs: Tensors, outputs: Tensors) -> None:
        use = _Use.of(inputs, outputs)
        if use.reads or use.writes:
            self._in_flight[done] = use
            done.add_done_callback(self._in_flight.pop)

    def add_nccl(self, call: NcclCall) -> None:
        # A graph's calls run only in its replays.
        if not is_captured((call.inputs + call.outputs)[0].device):
            self._on_nccl[key := object()] = call, _Use.of(call.inputs, call.outputs)
            call.release = functools.partial(self._on_nccl.pop, key, None)

    def wait(
        self, inputs: Tensors, outputs: Tensors, await_call: "Callable[[Future[Any]], None]"
    ) -> None:
        """Orders the caller after the calls that write these tensors, or read the outputs."""
        if not (self._in_flight or self._on_nccl):
            return
        use = _Use.of(inputs, outputs)
        if not (use.reads or use.writes) or is_captured([*inputs, *outputs][0].device):
            return
        for done, other in self._in_flight.copy().items():
            if use.conflicts_with(other):
                await_call(done)
        for call, other in list(self._on_nccl.values()):
            if use.conflicts_with(other):
                call.wait()
            if call.is_over():
                call.release()
