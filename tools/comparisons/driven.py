"""Ranks that stay up between rounds, so that the two runs of a round follow each other closely.

Each rank connects to the Unix socket that its last argument names, and answers each line with one:

    prepare WORK...   Fills its buffers.
    run CALLS         Makes the calls, and answers with the monotonic clock before and after.
    check             Exits with an error if a value is wrong.

Every rank answers before any gets the next line. So no barrier of either side is timed, and no
rank fills or checks a buffer on a CPU that another needs for a timed call.
"""

import socket
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.comparisons.commands import Background, cpu_seconds, in_background

PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Timing:
    """The cost of one call, on average."""

    seconds: float  # From the first rank's start to the last rank's end.
    cpu_seconds: float  # Of one process.


class Ranks:
    def __init__(self, launcher: Background) -> None:
        self._launcher = launcher
        self._streams: dict[int, TextIOWrapper] = {}  # By process id.
        self._warm: set[tuple[object, ...]] = set()

    def time(self, *work: object, calls: int = 1, cpu_of: int | None = None) -> Timing:
        """The CPU time is a rank's, or that of the process `cpu_of`. New work is warmed up."""
        if work not in self._warm:
            self.time_cold(*work, calls=calls)
        return self.time_cold(*work, calls=calls, cpu_of=cpu_of)

    def time_cold(self, *work: object, calls: int = 1, cpu_of: int | None = None) -> Timing:
        """The same with no warm-up. It counts as one."""
        self._warm.add(work)
        pids = [cpu_of] if cpu_of else list(self._streams)
        self._ask("prepare", *work)
        before = sum(map(cpu_seconds, pids))
        times = [float(word) for word in self._ask("run", calls)]
        used = sum(map(cpu_seconds, pids)) - before
        self._ask("check")
        return Timing((max(times) - min(times)) / calls, used / len(pids) / calls)

    def _ask(self, *words: object) -> list[str]:
        with suppress(OSError):
            for stream in self._streams.values():
                print(*words, file=stream, flush=True)
            lines = [stream.readline() for stream in self._streams.values()]
            if all(lines):
                return " ".join(lines).split()
        raise self._launcher.failure()

    def accept(self, listener: socket.socket, count: int, stack: ExitStack) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        listener.settimeout(0.1)
        while len(self._streams) < count:
            if self._launcher.process.poll() is not None or time.monotonic() > deadline:
                raise self._launcher.failure()
            with suppress(TimeoutError), listener.accept()[0] as connection:
                connection.settimeout(PATIENCE_SECONDS)
                credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                pid, _, _ = struct.unpack("3i", credentials)
                self._streams[pid] = stack.enter_context(connection.makefile("rw"))


@contextmanager
def driven(count: int, *command: object, env: Mapping[str, str] | None = None) -> Iterator[Ranks]:
    """`command` starts `count` ranks."""
    with ExitStack() as stack:
        path = Path(stack.enter_context(TemporaryDirectory()), "ranks")
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(path))
        listener.listen(count)
        ranks = Ranks(stack.enter_context(in_background(*command, path, env=env)))
        ranks.accept(listener, count, stack)
        yield ranks
