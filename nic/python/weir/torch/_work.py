"""What the backend's calls return."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from weir import _errors as errors
from weir._driver import running_future, settle
from weir._serial import may_wait
from weir.torch._compiler import never_compiled
from weir.torch._nccl import NcclCall

_c10d = torch._C._distributed_c10d
_RESULTS = _c10d.WorkResult

# While it has a list of `works`, is_completed() adds its work to that; see _patches.py.
last_asked = threading.local()


def torch_future(tensors: Sequence[torch.Tensor]) -> torch.futures.Future:
    """A future that knows the tensors' devices, so that CUDA streams wait for its result."""
    devices = list({tensor.device for tensor in tensors if tensor.is_cuda})
    return torch.futures.Future(devices=devices)


def all_of(futures: "Sequence[Future[Any]]") -> "Future[Any]":
    """Ends when all have, with the first one's error if any has failed."""
    if len(futures) == 1:
        return futures[0]
    whole = running_future()
    left, lock = [len(futures) + 1], threading.Lock()
    failures: dict[int, BaseException] = {}

    def count(index: int, error: BaseException | None) -> None:
        with lock:
            if error is not None:
                failures[index] = error
            left[0] -= 1
            if left[0] != 0:
                return
        settle(whole, failures[min(failures)] if failures else None, lambda: None)

    for index, future in enumerate(futures):
        future.add_done_callback(lambda done, index=index: count(index, done.exception()))  # type: ignore[misc]
    count(-1, None)
    return whole


@dataclass
class Record:
    """What PyTorch can ask about a call."""

    op_type: Any = _c10d.OpType.UNKNOWN
    sequence: int = 0
    timeout: float = 0
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None

    def end(self) -> "Record":
        self.ended = time.monotonic()
        return self


@never_compiled
class Work(dist.Work):
    def __init__(
        self,
        done: "Future[Any]",
        outputs: list[torch.Tensor],
        record: Record,
        on_wait: Callable[[float], None] = lambda _: None,
        on_interrupt: Callable[[], None] = lambda: None,
        on_nccl: Sequence[NcclCall] = (),
    ) -> None:
        """`on_wait` gets the timeout, for a call whose time starts with the first wait.

        `done` leaves out the calls `on_nccl`, for which only streams wait.
        """
        super().__init__()
        self.done = done
        self._outputs = outputs
        self._record = record
        self._on_wait = on_wait
        self._on_interrupt = on_interrupt
        self._on_nccl = on_nccl
        self._future: torch.futures.Future | None = None
        self._future_result: torch.futures.Future | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout else 0
        try:
            if seconds > 0 and wait([self.done], seconds).not_done:
                raise errors.TimeoutError(f"the call is still in flight after {seconds:g} s")
            self._await(timeout)
        except KeyboardInterrupt:
            self._on_interrupt()
            raise
        # Callers expect the futures to be done too, and they lag slightly. In a callback they
        # may be behind the caller, though.
        for future in () if self._on_nccl else (self._future_result, self._future):
            if future is not None and may_wait():
                future.wait()
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        """The host waits, which holds up the stream too."""
        self.wait()

    def result(self) -> list[torch.Tensor]:
        self._await(None)
        return self._outputs

    def _await(self, timeout: timedelta | None) -> None:
        if not self.done.done():
            self._on_wait(self._record.timeout)
        self.done.result()
        for call in self._on_nccl:
            call.wait(timeout)
            call.release()

    def is_completed(self) -> bool:
        getattr(last_asked, "works", []).append(self)
        return self.done.done() and all(call.is_completed() for call in self._on_nccl)

    def is_success(self) -> bool:
        return self.is_completed() and self.exception() is None

    def exception(self) -> BaseException | None:
        return self.done.exception() if self.done.done() else None

    def source_rank(self) -> int:
        receives = _c10d.OpType.RECV, _c10d.OpType.RECVANYSOURCE
        if self._record.op_type not in receives or self._on_nccl:
            raise errors.ArgumentError("only a receive of a CPU tensor has a source rank")
        self.result()
        return int(self.done.result())

    _source_rank = source_rank

    def get_future(self) -> torch.futures.Future:
        if self._future is None:
            self._on_wait(self._record.timeout)
            # Only an exception from a callback is an error to PyTorch's C++. In older releases,
            # one from set_exception is a value, which DDP would take for gradients.
            done, outputs, on_nccl = self.done, self._outputs, self._on_nccl
            # With no device, the callback would hold up the caller's stream until a send ends.
            trigger = torch_future([*outputs, *(each for call in on_nccl for each in call.inputs)])

            # PyTorch gives a callback a stream of its own, which the future's readers follow.
            def result(_: Any) -> list[torch.Tensor]:
                done.result()
                for call in on_nccl:
                    call.wait()
                return outputs

            self._future = trigger.then(result)
            done.add_done_callback(lambda _: trigger.set_result(None))
        return self._future

    def get_future_result(self) -> torch.futures.Future:
        if self._future_result is None:
            future = torch.futures.Future()
            self.done.add_done_callback(lambda done: future.set_result(_code(done.exception())))
            others = [call.work.get_future_result() for call in self._on_nccl if call.work]
            self._future_result = _worst_of([future, *others]) if others else future
        return self._future_result

    def _get_op_type(self) -> int:
        return int(self._record.op_type.value)

    def _get_sequence_number(self) -> int:
        return self._record.sequence

    def _get_duration(self) -> float:
        """Milliseconds, from the call to its end."""
        if self._record.ended is None:
            raise errors.ArgumentError("the call has no duration until it has ended")
        return 1000 * (self._record.ended - self._record.started)

    @property
    def timeout(self) -> timedelta:
        return timedelta(seconds=self._record.timeout)


def _worst_of(results: list[torch.futures.Future]) -> torch.futures.Future:
    """The code of success is 0."""
    return torch.futures.collect_all(results).then(
        lambda _: max(int(each.value()) for each in results)
    )


def _code(error: BaseException | None) -> int:
    if error is None:
        return int(_RESULTS.SUCCESS.value)
    is_timeout = isinstance(error, errors.TimeoutError)
    return int((_RESULTS.TIMEOUT if is_timeout else _RESULTS.COMM_ERROR).value)


@never_compiled
class Batch(Work):
    """All that was started in a coalescing block."""

    def __init__(self, works: Sequence[Work], timeout: float) -> None:
        def on_wait(_: float) -> None:
            for work in works:
                work._on_wait(work._record.timeout)

        def on_interrupt() -> None:
            for work in works:
                work._on_interrupt()

        record = Record(_c10d.OpType.COALESCED, timeout=timeout)
        done = all_of([work.done for work in works])
        done.add_done_callback(lambda _: record.end())
        outputs = [tensor for work in works for tensor in work._outputs]
        on_nccl = [call for work in works for call in work._on_nccl]
        super().__init__(done, outputs, record, on_wait, on_interrupt, on_nccl)
