"""Runs the programs that comparisons measure."""

import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.comparisons.model import ComparisonError

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
WEIR = BUILD / "tools/weir/weir"
RANKS = Path(__file__).with_name("ranks")


def output_of(*command: object, env: Mapping[str, str] | None = None, timeout: float = 600) -> str:
    """The standard output of a command that must succeed. `env` adds to the environment."""
    words = [str(word) for word in command]
    with subprocess.Popen(
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, **(env or {})},
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise ComparisonError(f"{shlex.join(words)} took over {timeout} s") from None
        finally:
            _stop(process)
    if process.returncode != 0:
        raise ComparisonError(
            f"{shlex.join(words)} ended with status {process.returncode}:\n{output}{errors}"
        )
    return output


@dataclass(frozen=True)
class Background:
    process: subprocess.Popen[str]
    log: Path

    def failure(self) -> ComparisonError:
        """The error to raise when the command has stopped answering."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(15)  # A launcher gives its other ranks time to report.
        return ComparisonError(f"{self.process.args!r} failed:\n{self.log.read_text()}")


@contextmanager
def in_background(*command: object, env: Mapping[str, str] | None = None) -> Iterator[Background]:
    """Runs a command until the block ends."""
    with (
        TemporaryDirectory() as folder,
        Path(folder, "log").open("w") as log,
        subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            text=True,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Background(process, Path(log.name))
        finally:
            _stop(process)


def cpu_seconds(pid: int) -> float:
    """The user and system time of all of a process's threads, without the rounding of /proc."""
    return time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.


def benchmark_figures(program: str, pattern: str) -> dict[str, float]:
    """The counters of the first Google Benchmark whose name matches, and its rate as "gbps"."""
    options = [f"--benchmark_filter={pattern}", "--benchmark_min_time=0.1"]
    output = output_of(BUILD / program, *options, "--benchmark_format=json")
    result = json.loads(output)["benchmarks"][0]
    if result.get("error_occurred"):
        raise ComparisonError(result["error_message"])
    return {**result, "gbps": float(result["bytes_per_second"]) * 8 / 1e9}


def benchmark_gbps(program: str, pattern: str) -> float:
    return benchmark_figures(program, pattern)["gbps"]


@contextmanager
def compiled(source: str, *options: object, compiler: str = "cc") -> Iterator[Path]:
    """A C program of the folder ranks/. It may use the library in the build folder."""
    library = ["-L", BUILD / "nic", f"-Wl,-rpath,{BUILD / 'nic'}"]
    with TemporaryDirectory() as folder:
        program = Path(folder, Path(source).stem)
        linked = [*library, "-Wl,--as-needed", "-lweir"]
        headers = ["-I", TOP, "-I", TOP / "nic/include"]
        output_of(compiler, "-O2", *options, *headers, RANKS / source, "-o", program, *linked)
        yield program


def _stop(process: subprocess.Popen[str]) -> None:
    # A launcher must get the chance to end its ranks.
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(10)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
