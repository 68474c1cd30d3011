"""A weir_comm, and the queue of tasks that wait for its requests.

No caller ever blocks in libweir, where Python could not raise KeyboardInterrupt.
"""

import ctypes
import functools
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from weir._buffer import Buffer
from weir._errors import ArgumentError, Error, ResourceError, SwitchWarning
from weir._library import FORMATS, Options, check_choice, checked_int, failure, lib
from weir._quorum import Lateness, raw_quorum, read_lateness
from weir._serial import Serial, may_wait, pool, start_thread
from weir._signals import TreeSignals, read_signals

T = TypeVar("T")
Callback = Callable[[Error | None], None]

_WATCH_INTERVAL = 0.05
_MAX_IN_FLIGHT = 2048  # Half of libweir's limit, which leaves room for racing threads.


def running_future() -> "Future[Any]":
    """A future that cannot be cancelled, as no collective can."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def settle(future: "Future[T]", error: BaseException | None, finish: Callable[[], T]) -> None:
    """Fails the future with the error, or else gives it the result or exception of `finish`."""
    if error is None:
        try:
            result = finish()
        except Exception as raised:
            error = raised
        else:
            future.set_result(result)
            return
    future.set_exception(error)


def unwinding() -> BaseException | None:
    """The exception that is ending this rank, if any."""
    error = sys.exc_info()[1]
    # Until the program ends, last_value is an old error that a prompt or a notebook has survived.
    if error is None and not threading.main_thread().is_alive():
        error = getattr(sys, "last_value", None)
    return None if isinstance(error, SystemExit) and not error.code else error


def _text(name: str, value: str | None) -> bytes | None:
    if value is not None and "\0" in value:
        raise ArgumentError(f"{name} has a NUL character")
    return None if value is None else os.fsencode(value)


def open_rendezvous(host: str) -> str:
    """Opens a rendezvous for jobs with no switch in which this process is rank 0.

    `host` is where the other ranks reach this one. Returns "HOST:PORT", which every rank passes as
    `rendezvous`. The port is the same in every call, and stays open until the process ends.
    """
    name = _text("host", host) or b""
    address = ctypes.create_string_buffer(len(name) + len(":65535") + 1)
    if error := failure(lib.weir_rendezvous_open(name, address, len(address))):
        raise error
    return os.fsdecode(address.value)


def _seconds(name: str, value: float) -> float:
    if not value > 0:
        raise ArgumentError(f"{name} must be above 0 seconds, not {value}")
    return value


def _count(name: str, value: int) -> int:
    if checked_int(name, value) < 1:
        raise ArgumentError(f"{name} must be at least 1, not {value}")
    return value


# The fields of weir_options that are not text.
_CONVERTERS: dict[str, Callable[[str, Any], object]] = {
    "timeout": _seconds,
    "reproducible": lambda _, is_on: 1 if is_on else -1,
    "quorum": lambda _, quorum: ctypes.pointer(raw_quorum(quorum)),
    "threads": _count,
}


def _options(given: Mapping[str, Any]) -> Options:
    """What is absent or None stays 0, for which libweir reads the environment."""
    options = Options(size=ctypes.sizeof(Options))
    for name, value in given.items():
        check_choice("an option", name, [field[0] for field in Options._fields_[1:]])
        if value is not None:
            setattr(options, name, _CONVERTERS.get(name, _text)(name, value))
    return options


class Driver:
    def __init__(self, handle: ctypes.c_void_p) -> None:
        self.rank: int = lib.weir_comm_rank(handle)
        self.size: int = lib.weir_comm_size(handle)
        self.transport: str = lib.weir_comm_transport(handle).decode()
        code = lib.weir_comm_format(handle)
        self.compress = next(name for name in FORMATS if FORMATS[name] == code)
        self._handle: ctypes.c_void_p | None = handle
        self._pid = os.getpid()
        self._lock = threading.RLock()  # Reentrant, since a signal handler may call abort().
        self._regrouping = threading.Lock()  # Keeps the handle, and lets abort() through.
        self._is_closing = False
        self._closed: Future[None] = running_future()
        self._completions = Serial()
        self._started = self._finished = 0
        self._timeout: float | None = None
        self._registered: dict[int | None, Buffer] = {}  # Keeps their memory in place.
        self._has_warned = False
        pool().add_user()

    @classmethod
    def from_env(cls) -> "Driver":
        return cls._join(lib.weir_comm_from_env, (), None)

    @classmethod
    def join(
        cls,
        rank: int,
        size: int,
        job: str | None,
        *,
        watch: Callable[[], None] | None = None,
        **options: Any,
    ) -> "Driver":
        """`watch` is called now and then until all ranks are there, and may raise to give up."""
        place = (checked_int("size", size), _text("job", job), checked_int("rank", rank))
        return cls._join(lib.weir_comm_init_rank, (*place, _options(options)), watch)

    def regroup(self, members: Sequence[int | None], job: str | None, **options: Any) -> "Driver":
        for member in members:
            if member is not None and checked_int("a member", member) < 0:
                raise ArgumentError(f"members has {member}; a new rank is None")
        ranks = (ctypes.c_int * len(members))(*(-1 if each is None else each for each in members))
        arguments = (ranks, len(members), _text("job", job), _options(options))
        self.check_usable()

        def regroup(made: object, *rest: object) -> int:
            with self._regrouping:
                self.check_usable()
                return int(lib.weir_comm_regroup(made, self._handle, *rest))

        return self._join(regroup, arguments, None)

    @classmethod
    def _join(
        cls,
        function: Callable[..., int],
        arguments: Sequence[object],
        watch: Callable[[], None] | None,
    ) -> "Driver":
        joined: Future[Driver] = running_future()

        def join() -> Driver:
            handle = ctypes.c_void_p()
            if error := failure(function(ctypes.byref(handle), *arguments)):
                raise error
            try:
                return cls(handle)
            except (MemoryError, ResourceError):
                lib.weir_comm_abort(handle, b"it has no memory or thread left")
                lib.weir_comm_destroy(handle)
                raise

        def discard(late: "Future[Driver]") -> None:
            if late.exception() is None:
                late.result().abort("it gave up joining")
                late.result().close()

        start_thread("weir-join", lambda: settle(joined, None, join))
        try:
            while not wait([joined], _WATCH_INTERVAL).done:
                if watch is not None:
                    watch()
        except BaseException:
            joined.add_done_callback(discard)
            raise
        return joined.result()

    @property
    def is_inherited(self) -> bool:
        """True in a forked child, which lacks the threads and must not act as the rank."""
        return os.getpid() != self._pid

    @property
    def has_calls(self) -> bool:
        return self._started != self._finished

    @property
    def is_full(self) -> bool:
        return self._started - self._finished >= _MAX_IN_FLIGHT

    def check_usable(self) -> None:
        if self.is_inherited:
            raise ArgumentError("a forked process cannot use its parent's communicator")
        if self._is_closing:
            raise ArgumentError("the communicator is closed")

    def start(
        self,
        collective: str,
        arguments: Sequence[int | None],
        done: Callback,
        timeout: float | None = None,
    ) -> None:
        """Unless this raises an Error, a thread of the pool calls `done`, in call order.

        `done` must keep the buffers alive, and must not raise. A `timeout` holds for later calls
        too.
        """
        function = getattr(lib, f"weir_i{collective}")
        request = ctypes.c_void_p()
        self.check_usable()  # Check first: a forked child may have inherited the lock as held.
        while self.is_full and not self._completions.is_running_here:
            if not may_wait():
                pool().require_idle_thread()
            time.sleep(0.001)
        with self._lock:
            self.check_usable()
            if timeout is not None and timeout != self._timeout:
                if error := failure(lib.weir_comm_set_timeout(self._handle, timeout)):
                    raise error
                self._timeout = timeout
            if may_wait():
                self.warn_if_switches_are_lost()
            try:
                status = function(self._handle, *arguments, ctypes.byref(request))
            finally:  # Queue the request even after Ctrl-C, since libweir now uses the buffers.
                if request.value is not None:
                    self._completions.put(functools.partial(self._complete, request.value, done))
                    self._started += 1
            if error := failure(status):
                raise error

    def warn_if_switches_are_lost(self) -> None:
        """Runs before a call starts, on the caller's thread, since a filter may make it raise."""
        if not self._has_warned and self._read(lib.weir_comm_lost_switches):
            self._has_warned = True
            warnings.warn(
                f"rank {self.rank} of this Weir job can use none of its switches, and goes on "
                "among the ranks, which may be slower; it takes a switch again when one returns",
                SwitchWarning,
                stacklevel=2,
            )

    def post(self, done: Callback) -> None:
        """Has a thread of the pool call `done(None)` after the calls started so far."""
        self._completions.put(functools.partial(done, None))

    def finish_if_nested(self, future: "Future[Any]") -> None:
        """Completes a call that a callback started, or the callback would deadlock awaiting it."""
        if self._completions.is_running_here:
            while not future.done() and not self._closed.done():
                self._completions.run_next()

    def register(self, buffer: Buffer) -> None:
        def register(handle: ctypes.c_void_p | None) -> None:
            if error := failure(lib.weir_comm_register(handle, buffer.address, buffer.nbytes)):
                raise error
            self._registered[buffer.address] = buffer

        self._after_calls(register)

    def deregister(self, address: int | None) -> None:
        def deregister(handle: ctypes.c_void_p | None) -> None:
            if error := failure(lib.weir_comm_deregister(handle, address)):
                raise error
            del self._registered[address]

        self._after_calls(deregister)

    def _after_calls(self, work: Callable[[ctypes.c_void_p | None], None]) -> None:
        """Has a thread of the pool do the work, so that Ctrl-C cannot cut it short."""
        future: Future[None] = running_future()
        self.check_usable()
        with self._lock:
            self.check_usable()
            self.post(lambda error: settle(future, error, lambda: work(self._handle)))
        self.finish_if_nested(future)
        future.result()

    def signals(self) -> list[TreeSignals]:
        return self._read(read_signals)

    def lateness(self) -> Lateness:
        return self._read(read_lateness)

    def _read(self, read: Callable[[ctypes.c_void_p | None], T]) -> T:
        self.check_usable()
        with self._lock:
            self.check_usable()
            return read(self._handle)

    def abort(self, reason: str) -> None:
        if self.is_inherited:
            return
        with self._lock:
            if self._handle is not None:
                lib.weir_comm_abort(self._handle, reason.encode(errors="replace"))

    def abort_if_unwinding(self) -> None:
        """Aborts the job if an exception is ending this rank, so that it waits for no other."""
        if error := unwinding():
            self.abort(f"it raised {error!r}")

    def close(self) -> None:
        """Finishes the calls in flight and leaves the job."""
        if self.is_inherited:
            return
        with self._lock:
            if self.has_calls:
                self.abort_if_unwinding()
            if not self._is_closing:
                self._is_closing = True
                self._completions.put(self._destroy)
        self.await_end(self._closed)

    def await_end(self, end: "Future[None]") -> None:
        """Waits for a task that follows the calls in flight. Ctrl-C aborts them."""
        if may_wait():
            try:
                end.result()
            except BaseException:
                self.abort_if_unwinding()
                raise

    def _destroy(self) -> None:
        with self._regrouping, self._lock:
            handle, self._handle = self._handle, None
        lib.weir_comm_destroy(handle)
        self._registered.clear()
        pool().remove_user()
        self._closed.set_result(None)

    def _complete(self, request: int, done: Callback) -> None:
        status = lib.weir_wait(request)
        self._finished += 1
        done(failure(status))
