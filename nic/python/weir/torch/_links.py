"""Messages between two ranks of a group, which connect when one of them first needs the other.

Gloo cannot do this. Either all of its ranks connect together, or a send blocks its caller until the
peer calls too and a receive from any rank waits for every rank.
"""

import contextlib
import functools
import math
import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from weir import _errors as errors
from weir._driver import running_future
from weir._serial import Serial, may_wait, pool
from weir.torch._messages import Message
from weir.torch._poller import Address, Poller

_LINGER = 0.1  # Seconds for which the thread stays after the last message.


class Links:
    """Any thread may call. While messages are under way, a thread of the pool runs the poller."""

    def __init__(
        self, listener: socket.socket | None, rank: int, addresses: Sequence[Address], secret: bytes
    ) -> None:
        self._poller = Poller(listener, rank, addresses, secret)
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._bell: int | None = None  # The end of a pipe that wakes the poller, while it runs.
        self._pid = os.getpid()
        self._is_closed = False

    def post(self, messages: Sequence[Message]) -> None:
        if os.getpid() != self._pid:
            raise errors.ArgumentError("a forked process cannot use its parent's process group")
        if self._is_closed:
            raise errors.ArgumentError("the process group is closed")
        self._request(functools.partial(self._poller.post, messages))

    def limit(self, messages: Sequence[Message], timeout: float) -> None:
        """Starts the timeout of messages that have none yet."""
        for message in messages:
            if message.deadline == math.inf:
                message.timeout, message.deadline = timeout, time.monotonic() + timeout
        with self._lock:
            self._ring()

    def abort(self, reason: str) -> None:
        self._end(errors.AbortedError(f"this rank aborted the job: {reason}"), at_once=True)

    def close(self) -> None:
        self._is_closed = True
        self._end(errors.AbortedError("the process group was destroyed"), at_once=False)

    def _end(self, error: errors.Error, at_once: bool) -> None:
        if os.getpid() != self._pid:
            return
        ended: Future[None] = running_future()
        with self._lock:
            if self._bell is None:
                self._poller.end(error, at_once, ended)
            else:
                self._request(functools.partial(self._poller.end, error, at_once, ended))
        if may_wait() and not at_once:
            ended.result()

    def _request(self, request: Callable[[], None]) -> None:
        with self._lock:
            if self._bell is None:
                try:
                    ends = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
                except OSError as error:
                    raise errors.ResourceError(f"cannot open a pipe: {error}") from error
                pool().add_user()
                Serial().put(functools.partial(self._run, *ends))
                self._bell = ends[1]
            self._requests.put(request)
            self._ring()

    def _ring(self) -> None:
        if self._bell is not None:
            with contextlib.suppress(BlockingIOError):
                os.write(self._bell, b"!")

    def _run(self, bell: int, other_end: int) -> None:
        while True:
            was_busy = self._poller.is_busy
            is_rung = self._poller.poll(bell, math.inf if was_busy else _LINGER)
            if is_rung:
                os.read(bell, 4096)
            while not self._requests.empty():
                self._requests.get()()
            if not (was_busy or is_rung or self._poller.is_busy):
                with self._lock:
                    if self._requests.empty():
                        self._bell = None
                        break
        os.close(bell)
        os.close(other_end)
        pool().remove_user()
