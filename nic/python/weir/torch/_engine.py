"""Starts calls in the order they were made, without making the caller wait for a device."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import torch

from weir._driver import Driver, running_future, settle
from weir._serial import Serial
from weir.torch._call import Call
from weir.torch._staging import Stage


def needs_staging(tensor: torch.Tensor) -> bool:
    return not tensor.is_cpu


class Engine:
    """A call that is not ready to start goes to the feeder, as do all behind it."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.compress = driver.compress
        self._lock = threading.RLock()
        self._stages: dict[torch.device, Stage] = {}
        self._feeder = Serial()
        self._unstarted = 0

    def submit(self, call: Call, await_input: Callable[[], object] | None = None) -> "Future[None]":
        """The feeder calls `await_input` first, on the stream from which it copies."""
        self.driver.warn_if_switches_are_lost()
        future = running_future()
        with self._lock:
            stage = self._stage_for(call.tensor)
            is_ready = stage is None and await_input is None
            if is_ready and self._unstarted == 0 and not self.driver.is_full:
                # The callback holds the call, and so keeps its tensors alive.
                call.start(self.driver, lambda error: settle(future, error, call.finish))
            else:
                ready = None if stage is None else stage.mark()
                self._unstarted += 1
                feed = functools.partial(self._feed, call, await_input, stage, ready, future)
                self._feeder.put(feed)
        self.driver.finish_if_nested(future)
        return future

    def await_call(self, done: "Future[Any]") -> None:
        self.driver.finish_if_nested(done)
        wait([done])

    @property
    def has_calls(self) -> bool:
        return self._unstarted != 0 or self.driver.has_calls

    def abort(self, reason: str) -> None:
        self.driver.abort(reason)

    def close(self) -> None:
        if self.driver.is_inherited:
            return
        fed: Future[None] = running_future()

        def close_once_fed() -> None:
            self.driver.close()
            fed.set_result(None)

        with self._lock:
            is_feeding = self._unstarted != 0
            if is_feeding:
                self.driver.abort_if_unwinding()
                self._feeder.put(close_once_fed)
        if is_feeding:
            self.driver.await_end(fed)
        if not is_feeding or fed.done():
            self.driver.close()
        self._stages.clear()

    def _stage_for(self, tensor: torch.Tensor | None) -> Stage | None:
        if tensor is None or not needs_staging(tensor):
            return None
        if tensor.device not in self._stages:
            self._stages[tensor.device] = Stage(self.driver, tensor.device)
        return self._stages[tensor.device]

    def _feed(
        self,
        call: Call,
        await_input: Callable[[], object] | None,
        stage: Stage | None,
        ready: Any,
        future: "Future[None]",
    ) -> None:
        failures: list[Exception] = []

        def fail(error: Exception | None) -> None:
            if error is not None:
                failures.append(error)
                # Abort, or the other ranks would wait for the rest of this call.
                self.driver.abort(str(error))

        def prepare() -> None:
            if await_input is not None:
                await_input()

        def finish() -> None:
            if stage is not None:
                stage.finish(call, has_failed=bool(failures))
            elif not failures:
                call.finish()
            if failures:
                raise failures[0]

        try:
            if stage is None:
                prepare()
                call.start(self.driver, fail)
            else:
                stage.feed(call, ready, prepare, fail)
        except Exception as error:
            fail(error)
        with self._lock:
            self.driver.post(lambda _: settle(future, None, finish))
            self._unstarted -= 1
