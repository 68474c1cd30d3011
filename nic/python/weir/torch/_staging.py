"""A device's tensors go through the switch in pieces, by way of a few pinned buffers.

While one piece is on the network, the next is copied from the device and the last back to it.
The feeder thread copies down to the host, and the completion thread copies up to the device, each
on its own stream.
"""

import dataclasses
import functools
import queue
from collections.abc import Callable
from typing import Any

import torch

from weir._driver import Driver
from weir._errors import Error, MismatchError
from weir._library import DTYPES, OPS
from weir._serial import pool
from weir.torch._call import Call

PIECE_BYTES = 4 << 20
BUFFERS = 8
_BLOCK = 32  # The elements that share a scale in int8.
# PyTorch deals out the same 32 streams of each priority again and again, and a copy must not queue
# behind NCCL's kernels or the program's. It uses 0, -1 and the highest itself.
_PRIORITY = -2


class Stage:
    def __init__(self, driver: Driver, device: torch.device) -> None:
        self._driver = driver
        self._device = device
        self._piece_bytes = PIECE_BYTES
        self._runtime = torch.get_device_module(device)
        is_cuda = device.type == "cuda"
        options = {"device": device, "priority": _PRIORITY} if is_cuda else {}
        self._down = self._runtime.Stream(**options)
        self._up = self._runtime.Stream(**options)
        # Each buffer comes with the event after which the device has finished reading it.
        self._free: queue.SimpleQueue[tuple[torch.Tensor, Any]] = queue.SimpleQueue()
        for _ in range(BUFFERS):
            with torch.inference_mode(False):  # Other threads write to it, outside that mode.
                buffer = torch.empty(
                    self._piece_bytes, dtype=torch.uint8, device="cpu", pin_memory=is_cuda
                )
            self._free.put((buffer, None))

    def mark(self, stream: Any = None) -> Any:
        """An event after all that is on the stream, which is the caller's by default."""
        # A thread that waits for a blocking event sleeps instead of spinning.
        event = self._runtime.Event(**({"blocking": True} if self._device.type == "cuda" else {}))
        event.record(self._runtime.current_stream(self._device) if stream is None else stream)
        return event

    def feed(
        self,
        call: Call,
        ready: Any,
        prepare: Callable[[], object],
        fail: Callable[[Exception], None],
    ) -> None:
        """Starts all of the call's pieces, once the device has passed the event `ready`."""
        assert call.tensor is not None
        self._runtime.set_device(self._device)
        with self._runtime.stream(self._down), torch.inference_mode():
            ready.wait(self._down)
            prepare()
            if call.source is None:  # No copy up may overtake the caller's stream.
                self.mark(self._down).synchronize()

            rows = self._driver.size if call.collective in ("allgather", "reduce_scatter") else 1
            step = self._piece_bytes // (rows * call.tensor.element_size())
            if call.compress != "off":
                step -= step % _BLOCK
            if call.length > step:
                self._compare_lengths(call, fail)
            for start in range(0, max(call.length, 1), step):
                self._feed_piece(call, rows, slice(start, min(start + step, call.length)), fail)

    def finish(self, call: Call, has_failed: bool) -> None:
        """Returns when the device is done with the call, so that any stream may use the result."""
        self._runtime.set_device(self._device)
        with self._runtime.stream(self._up):
            if not has_failed:
                call.finish()
            self.mark(self._up).synchronize()

    def _compare_lengths(self, call: Call, fail: Callable[[Exception], None]) -> None:
        """Checks that all ranks have the same length, since the switch compares only pieces."""
        bounds = torch.tensor([call.length, -call.length], device="cpu")

        def done(error: Error | None) -> None:
            longest, shortest = int(bounds[0]), -int(bounds[1])
            if isinstance(error, MismatchError):
                error = MismatchError(
                    f"{call.collective} of over {self._piece_bytes} bytes needs as long a tensor "
                    f"on a GPU on every rank, and rank {self._driver.rank} has {call.length} "
                    f"elements there: {error}"
                )
            elif error is None and longest != shortest:
                error = MismatchError(
                    f"ranks called {call.collective} with from {shortest} to {longest} elements; "
                    f"rank {self._driver.rank} has {call.length}"
                )
            if error is not None:
                fail(error)

        check = Call("allreduce", bounds, bounds, 2, DTYPES["i64"], (OPS["max"],))
        check.timeout = call.timeout
        check.start(self._driver, done)

    def _take_buffer(self) -> tuple[torch.Tensor, Any]:
        while True:
            try:
                return self._free.get(timeout=0.1)
            except queue.Empty:
                pool().require_idle_thread()

    def _feed_piece(
        self, call: Call, rows: int, columns: slice, fail: Callable[[Exception], None]
    ) -> None:
        assert call.tensor is not None
        width = columns.stop - columns.start
        buffer, is_read = self._take_buffer()
        try:
            if is_read is not None:
                is_read.synchronize()
            whole = buffer.view(call.tensor.dtype)[: rows * width].view(rows, width)
            own = whole[self._driver.rank].unsqueeze(0) if rows > 1 else whole
            piece = dataclasses.replace(call, length=width)
            if call.residual is not None:
                piece.residual = call.residual[columns]
            if call.source is not None:
                piece.source = own if call.collective == "allgather" else whole
                there = call.source.view(len(piece.source), call.length)[:, columns]
                piece.source.copy_(there, non_blocking=True)
                self.mark(self._down).synchronize()
            copy_up = None
            if call.target is not None:
                piece.target = own if call.collective == "reduce_scatter" else whole
                there = call.target.view(len(piece.target), call.length)[:, columns]
                copy_up = functools.partial(there.copy_, piece.target, non_blocking=True)
            done = functools.partial(self._return_piece, buffer, copy_up, fail)
            piece.start(self._driver, done)
        except Exception:
            self._free.put((buffer, None))
            raise

    def _return_piece(
        self,
        buffer: torch.Tensor,
        copy_up: Callable[[], object] | None,
        fail: Callable[[Exception], None],
        error: Error | None,
    ) -> None:
        is_read = None
        try:
            if error is not None:
                fail(error)
            elif copy_up is not None:
                self._runtime.set_device(self._device)
                with self._runtime.stream(self._up), torch.inference_mode():
                    copy_up()
                    is_read = self.mark(self._up)
        except Exception as raised:
            fail(raised)
        self._free.put((buffer, is_read))
