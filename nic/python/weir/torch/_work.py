"""What the backend's collectives return."""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from weir import _errors as errors
from weir.torch._alone import LoneEngine
from weir.torch._engine import Engine


def torch_future(tensors: Sequence[torch.Tensor]) -> torch.futures.Future:
    """A future that knows the tensors' devices, so that CUDA streams wait for its result."""
    devices = list({tensor.device for tensor in tensors if tensor.is_cuda})
    return torch.futures.Future(devices=devices)


def _as_torch_future(
    calls: "Sequence[Future[None]]", outputs: list[torch.Tensor]
) -> torch.futures.Future:
    # Only an exception from a callback is an error to PyTorch's C++. In older releases, one from
    # set_exception is a value, which DDP would take for gradients.
    trigger = torch_future(outputs)

    def result(_: Any) -> list[torch.Tensor]:
        for call in calls:
            call.result()
        return outputs

    future = trigger.then(result)
    calls[-1].add_done_callback(lambda _: trigger.set_result(None))
    return future


class Work(dist.Work):
    """Calls that finish in order."""

    def __init__(
        self,
        engine: Engine | LoneEngine,
        calls: "Sequence[Future[None]]",
        outputs: list[torch.Tensor],
        timeout: timedelta | None,
    ) -> None:
        super().__init__()
        self._engine = engine
        self._calls = calls
        self._outputs = outputs
        self._timeout = timeout
        self._future: torch.futures.Future | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        limits = (limit.total_seconds() for limit in (timeout, self._timeout) if limit is not None)
        seconds = next((limit for limit in limits if limit > 0), None)  # 0 and -1 ms mean none.
        if seconds is not None and wait(self._calls[-1:], seconds).not_done:
            raise errors.TimeoutError(f"the collective is still in flight after {seconds:g} s")
        try:
            self.result()
        except KeyboardInterrupt:
            self._engine.abort_if_unwinding()
            raise
        if self._future is not None:
            self._future.wait()  # Callers expect the future to be done too, and it lags slightly.
        return True

    def result(self) -> list[torch.Tensor]:
        for call in self._calls:
            call.result()
        return self._outputs

    def is_completed(self) -> bool:
        return self._calls[-1].done()

    def is_success(self) -> bool:
        return self.is_completed() and self.exception() is None

    def exception(self) -> BaseException | None:
        return next(filter(None, (call.exception() for call in self._calls if call.done())), None)

    def get_future(self) -> torch.futures.Future:
        if self._future is None:
            self._future = _as_torch_future(self._calls, self._outputs)
        return self._future


class DeferredWork(dist.Work):
    """Another backend's work, which starts once that backend has connected."""

    def __init__(self, started: "Future[dist.Work]") -> None:
        super().__init__()
        self._started = started

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        seconds = timeout.total_seconds()
        if seconds > 0 and wait([self._started], seconds).not_done:
            raise errors.TimeoutError(f"some rank has not made the call in {seconds:g} s")
        return bool(self._started.result().wait(timeout))

    def result(self) -> Any:
        return self._started.result().result()

    def is_completed(self) -> bool:
        return self._started.done() and (
            self._has_failed() or self._started.result().is_completed()
        )

    def is_success(self) -> bool:
        return (
            self._started.done() and not self._has_failed() and self._started.result().is_success()
        )

    def _has_failed(self) -> bool:
        return self._started.exception() is not None

    def get_future(self) -> torch.futures.Future:
        # As above, a failure has to be an exception from a callback.
        trigger = torch_future([])
        future = trigger.then(lambda _: self._started.result().get_future().wait())

        def follow(started: "Future[dist.Work]") -> None:
            try:
                inner = started.result().get_future()
            except Exception:
                trigger.set_result(None)
            else:
                inner.add_done_callback(lambda _: trigger.set_result(None))

        self._started.add_done_callback(follow)
        return future


class Batch(dist.Work):
    """All that was started in a coalescing block."""

    def __init__(self, works: Sequence[dist.Work]) -> None:
        super().__init__()
        self._works = works

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        return all(work.wait(timeout) for work in self._works)

    def is_completed(self) -> bool:
        return all(work.is_completed() for work in self._works)
