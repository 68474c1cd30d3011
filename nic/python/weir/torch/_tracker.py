"""What a group knows of its calls: their numbers, timeouts, profile and first failure."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from datetime import timedelta
from typing import Any

import torch

from weir import _errors as errors
from weir._driver import running_future
from weir._serial import start_thread
from weir.torch._hazards import Hazards
from weir.torch._work import Record

_c10d = torch._C._distributed_c10d

# The profiler's names are those of Gloo's calls.
_TITLES = {
    "ALLREDUCE": "all_reduce",
    "ALLREDUCE_COALESCED": "all_reduce",
    "_ALLREDUCE_SPARSE": "sparse_all_reduce",
    "ALLGATHER": "all_gather",
    "ALLGATHER_COALESCED": "all_gather",
    "_ALLGATHER_BASE": "all_gather",
    "_REDUCE_SCATTER_BASE": "reduce_scatter",
    "ALLTOALL": "all_to_all",
    "ALLTOALL_BASE": "all_to_all",
    "RECVANYSOURCE": "recvAnySource",
}


class Tracker:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.sequence = 0
        self.failure: type[BaseException] | None = None
        self.unfinished: set[Future[Any]] = set()  # Of the collectives.
        self.hazards = Hazards()
        self._extensions: list[list[float]] = []  # Each ends with the first call after it.
        self._unclaimed: list[list[float]] = []

    def wait_for_collectives(self) -> None:
        wait(self.unfinished.copy())

    def extend_timeout(self, extra: timedelta) -> None:
        extension = [extra.total_seconds()]
        self._extensions.append(extension)
        self._unclaimed.append(extension)

    def timeout_for(self, opts: Any) -> float:
        own = getattr(opts, "timeout", None)
        if own is not None and own.total_seconds() > 0:  # PyTorch's "unset" is -1 ms.
            return float(own.total_seconds())
        self._extensions = [each for each in self._extensions if each]
        return self.timeout + sum(map(sum, self._extensions))

    def track(
        self,
        kind: str,
        inputs: Sequence[torch.Tensor],
        timeout: float,
        start: "Callable[[], Future[Any]]",
    ) -> "tuple[Future[Any], Record]":
        """The future that this returns ends once the call's end is on record."""
        record = Record(getattr(_c10d.OpType, kind), self.sequence + 1, timeout)
        event = _start_event(kind, inputs) if torch.autograd._profiler_enabled() else None
        try:
            call = start()
        except BaseException as error:
            if event is not None:
                event.set_result(None)
            if isinstance(error, errors.Error):
                self._note(error)
            raise
        self.sequence += 1
        claimed, self._unclaimed = self._unclaimed, []
        done = running_future()
        caller = threading.get_ident()

        def end(call: "Future[Any]") -> None:
            if event is not None:
                if threading.get_ident() == caller:  # The profiler would take it for a nested call.
                    start_thread("weir-profile", lambda: end(call))
                    return
                event.set_result(None)
            record.end()
            for extension in claimed:
                extension.clear()
            error = call.exception()
            if error is None:
                done.set_result(call.result())
                return
            if isinstance(error, errors.TimeoutError):
                # It starts with Gloo's words, which scripts and PyTorch's own tests look for.
                preface = f"Timed out waiting {1000 * timeout:.0f}ms, the timeout of this call"
                error = errors.TimeoutError(f"{preface}: {error}")
            self._note(error)
            done.set_exception(error)

        call.add_done_callback(end)
        return done, record

    def _note(self, error: BaseException) -> None:
        if self.failure is None and not isinstance(error, errors.ArgumentError):
            self.failure = type(error)


def _start_event(kind: str, inputs: Sequence[torch.Tensor]) -> torch.futures.Future:
    """The event lasts until the future has a result."""
    given = getattr(_c10d, "_get_comm_profiling_name", str)()
    title = given or f"weir:{_TITLES.get(kind, kind.lower())}"
    handle = torch.autograd._record_function_with_args_enter(title, *inputs)
    event = torch.futures.Future()
    torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(handle, event)
    return event
