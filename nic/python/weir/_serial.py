"""Queues of tasks that run in order, on threads that the whole process shares."""

import contextlib
import os
import queue
import threading
from collections import deque
from collections.abc import Callable

from weir._errors import ResourceError

_LINGER = 0.25  # Seconds for which a thread that is not needed stays.
_STEADY = 2  # One for a caller that makes call after call, and the one that is always idle.

_Bell = queue.SimpleQueue[None]
_local = threading.local()


def start_thread(name: str, target: Callable[[], None]) -> None:
    try:
        threading.Thread(target=target, name=name, daemon=True).start()
    except (RuntimeError, MemoryError) as error:
        raise ResourceError(f"cannot start a thread: {error or 'out of memory'}") from error


def may_wait() -> bool:
    """False where a wait for a task could hold that task up, as in one of the pool's threads."""
    return not getattr(_local, "is_in_pool", False)


class _Pool:
    """While it has users, one thread is always idle, so no queue waits for another's task.

    A KeyboardInterrupt may end `schedule` at any point, so that only rings a thread's bell. The
    threads themselves keep the list of idle ones, and start more.
    """

    def __init__(self) -> None:
        self._ready: deque[Serial] = deque()
        self._idle: list[_Bell] = []  # The last is woken first, so that the others can end.
        self._lock = threading.RLock()
        self._users = 0

    def schedule(self, serial: "Serial") -> None:
        self._ready.append(serial)
        self._ring()

    def add_user(self) -> None:
        # The garbage collector may close a communicator at any point under the lock.
        before, _local.is_in_pool = not may_wait(), True
        try:
            with self._lock:
                self._keep_one_idle()
                self._users += 1
        finally:
            _local.is_in_pool = before

    def remove_user(self) -> None:
        """For a task."""
        with self._lock:
            self._users -= 1
            for bell in self._idle if self._users == 0 else ():
                bell.put(None)

    def require_idle_thread(self) -> None:
        """For a task that waits for another queue's. Raises ResourceError if that cannot run."""
        with self._lock:
            if self._ready:
                self._keep_one_idle()
                self._ring()

    def _ring(self) -> None:
        for bell in self._idle[-1:]:
            bell.put(None)

    def _keep_one_idle(self) -> None:
        if not self._idle:
            bell = _Bell()
            start_thread("weir-tasks", lambda: self._serve(bell))
            self._idle.append(bell)

    def _serve(self, bell: _Bell) -> None:
        _local.is_in_pool = True
        while self._serve_one(bell):
            pass

    def _serve_one(self, bell: _Bell) -> bool:
        is_needed = True
        try:
            bell.get(timeout=_LINGER if len(self._idle) > _STEADY else None)
        except queue.Empty:
            is_needed = False
        with self._lock:
            serial = self._claim()
            is_needed = self._users != 0 and (is_needed or len(self._idle) <= _STEADY)
            if serial is None and is_needed:
                return True
            self._idle.remove(bell)
            if self._users != 0 and not self._idle:
                # Without another thread, other queues wait for this one. Each call has a deadline.
                with contextlib.suppress(ResourceError):
                    self._keep_one_idle()
            if self._ready:
                self._ring()
        if serial is None:
            return False
        try:
            while not serial.tasks.empty():
                serial.run_next()
        finally:
            serial.runner = None
            if not serial.tasks.empty():
                self.schedule(serial)
        with self._lock:
            self._idle.append(bell)
            if self._ready or self._users == 0:
                bell.put(None)
        return True

    def _claim(self) -> "Serial | None":
        while self._ready:
            serial = self._ready.popleft()
            if serial.runner is None:
                serial.runner = threading.get_ident()
                return serial
        return None


_pools: dict[int, _Pool] = {}  # By process, since a forked child has none of the threads.


def pool() -> _Pool:
    return _pools.get(os.getpid()) or _pools.setdefault(os.getpid(), _Pool())


class Serial:
    """Its tasks run only while the pool has a user."""

    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self.runner: int | None = None
        self._pool = pool()

    @property
    def is_running_here(self) -> bool:
        return self.runner == threading.get_ident()

    def put(self, task: Callable[[], object]) -> None:
        """If Ctrl-C cuts this short, the task runs before the next one that is put."""
        self.tasks.put(task)
        if self.runner is None:
            self._pool.schedule(self)

    def run_next(self) -> None:
        """For the thread that runs the queue. It waits for a task if there is none."""
        self.tasks.get()()
