"""The engine of a group of one rank, which needs no switch."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import torch

from weir._driver import running_future, settle
from weir._errors import AbortedError, ArgumentError
from weir.torch._call import Call


class LoneEngine:
    """On one rank, every collective gives its input."""

    has_calls = False
    compress = "off"

    def __init__(self) -> None:
        self._is_closed = False
        self._aborted_for: str | None = None

    def submit(self, call: Call, await_input: Callable[[], object] | None = None) -> "Future[None]":
        if self._is_closed:
            raise ArgumentError("the communicator is closed")
        if self._aborted_for is not None:
            raise AbortedError(f"this rank aborted the job: {self._aborted_for}")
        if await_input is not None:
            await_input()
        source, target = call.source, call.target
        if source is not None and target is not None and source.data_ptr() != target.data_ptr():
            with torch.inference_mode():  # Inference tensors can be written only in this mode.
                target.view(-1).copy_(source.view(-1))

        def finish() -> None:
            call.finish()
            # As after any other call, every stream may use the result.
            if call.tensor is not None and call.tensor.is_cuda:
                torch.cuda.current_stream(call.tensor.device).synchronize()

        future = running_future()
        settle(future, None, finish)
        return future

    def await_call(self, done: "Future[Any]") -> None:
        """Every call has ended when it returns."""

    def abort(self, reason: str) -> None:
        self._aborted_for = self._aborted_for or reason

    def close(self) -> None:
        self._is_closed = True
