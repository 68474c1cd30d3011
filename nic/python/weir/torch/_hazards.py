"""Orders a device's calls that share memory, as NCCL's one stream for a group does.

libweir orders calls by their buffers, but of a device's tensors it sees only copies.
"""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Any

import torch

from weir._serial import may_wait
from weir.torch import _engine

Tensors = Sequence[torch.Tensor]


def _spans(tensors: Tensors) -> list[range]:
    spans = []
    for tensor in tensors:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_sparse
        if _engine.needs_staging(tensor) and is_plain and tensor.numel():
            shape = zip(tensor.shape, tensor.stride(), strict=True)
            length = 1 + sum((size - 1) * stride for size, stride in shape)
            spans.append(range(tensor.data_ptr(), tensor.data_ptr() + length * tensor.itemsize))
    return spans


def _overlap(these: list[range], those: list[range]) -> bool:
    return any(a.start < b.stop and b.start < a.stop for a in these for b in those)


class Hazards:
    def __init__(self) -> None:
        self._in_flight: dict[Future[Any], tuple[list[range], list[range]]] = {}

    def add(self, done: "Future[Any]", inputs: Tensors, outputs: Tensors) -> None:
        reads, writes = _spans(inputs), _spans(outputs)
        if reads or writes:
            self._in_flight[done] = reads, writes
            done.add_done_callback(self._in_flight.pop)

    def wait(self, inputs: Tensors, outputs: Tensors) -> None:
        """Returns once no call in flight writes these tensors, or reads the outputs."""
        if not self._in_flight or not may_wait():  # A callback would hold those calls up.
            return
        reads, writes = _spans(inputs), _spans(outputs)
        wait(
            [
                done
                for done, (read, written) in self._in_flight.copy().items()
                if _overlap(reads + writes, written) or _overlap(writes, read)
            ]
        )
