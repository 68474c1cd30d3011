"""Child processes with deadlines, which leave nothing running."""

import contextlib
import itertools
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import time

DEADLINE = 120  # Seconds; generous, because the machine may be loaded.


def wait_until(condition, what="the condition", timeout=DEADLINE):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(0.02)
    return value


# Below the ephemeral range, from which any rank's bind(0) could take one first. Lanes and
# launchers use the ports after the one that they are given.
_ports = itertools.count(20000 + os.getpid() % 500 * 8, 8)


def _free_port(kind):
    while True:
        with socket.socket(type=kind) as probe, contextlib.suppress(OSError):
            probe.bind(("", port := next(_ports)))
            return port


def free_udp_port():
    return _free_port(socket.SOCK_DGRAM)


def free_tcp_port():
    return _free_port(socket.SOCK_STREAM)


class Process:
    """A command in a session of its own. Its output goes to files, so it never blocks on a pipe."""

    def __init__(self, command, *, stdin=subprocess.DEVNULL, **options):
        self.command = [str(word) for word in command]
        self._stdout = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.popen = subprocess.Popen(
            self.command,
            stdin=stdin,
            stdout=self._stdout,
            stderr=self._stderr,
            start_new_session=True,
            **options,
        )
        self.pid = self.popen.pid

    def __repr__(self):
        return (
            f"{shlex.join(self.command)} (status {self.returncode})\n"
            f"--- stdout\n{self.stdout[-8000:]}--- stderr\n{self.stderr[-8000:]}"
        )

    @staticmethod
    def _read(file):
        return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")

    @property
    def stdout(self):
        return self._read(self._stdout)

    @property
    def stderr(self):
        return self._read(self._stderr)

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def returncode(self):
        """None while it runs."""
        return self.popen.poll()

    def send_signal(self, number):
        self.popen.send_signal(number)

    def wait_for(self, pattern, timeout=DEADLINE):
        """Returns the match, once either stream has the regular expression."""
        deadline = time.monotonic() + timeout
        while True:
            is_over = self.returncode is not None or time.monotonic() > deadline
            if match := re.search(pattern, self.output, re.MULTILINE):
                return match
            assert not is_over, f"no {pattern!r} came from {self}"
            time.sleep(0.02)

    def wait(self, timeout=DEADLINE):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.popen.wait(timeout)
        raise AssertionError(f"still running after {timeout} s: {self}")

    def stop(self, timeout=20):
        """Asks it to end, kills what is left of its process group, and returns its status."""
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(timeout)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        return self.popen.wait()


class Processes(contextlib.AbstractContextManager):
    """Starts processes, and stops them all, last first, at the end of its `with` block."""

    def __init__(self, environment):
        self._environment = environment
        self._started = []

    def __exit__(self, *_):
        for process in reversed(self._started):
            process.stop()

    def spawn(self, *command, env=None, **options):
        """`env` adds to the environment, or with a value of None takes from it."""
        merged = self._environment | (env or {})
        merged = {name: str(value) for name, value in merged.items() if value is not None}
        self._started.append(Process(command, env=merged, **options))
        return self._started[-1]

    def run(self, *command, status=0, timeout=DEADLINE, input="", **options):
        """Returns the ended process, having checked its status unless that is None."""
        with tempfile.TemporaryFile("w+") as stdin:
            stdin.write(input)
            stdin.seek(0)
            process = self.spawn(*command, stdin=stdin, **options)
        process.wait(timeout)
        assert status in (None, process.returncode), f"expected status {status} from {process}"
        return process
