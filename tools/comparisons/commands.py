"""Runs the programs that comparisons measure."""

import json
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tools.comparisons.model import ComparisonError

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
WEIR = BUILD / "tools/weir/weir"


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


def benchmark_gbps(program: str, pattern: str) -> float:
    """The rate of the first Google Benchmark whose name matches the pattern."""
    output = output_of(BUILD / program, f"--benchmark_filter={pattern}", "--benchmark_format=json")
    result = json.loads(output)["benchmarks"][0]
    if result.get("error_occurred"):
        raise ComparisonError(result["error_message"])
    return float(result["bytes_per_second"]) * 8 / 1e9


def build_rank(source: Path, folder: str) -> Path:
    """Compiles a C program against the library in the build folder."""
    program = Path(folder, source.stem)
    library = ["-I", TOP / "nic/include", "-L", BUILD / "nic", f"-Wl,-rpath,{BUILD / 'nic'}"]
    output_of("cc", "-O2", source, "-o", program, *library, "-lweir")
    return program


def _stop(process: subprocess.Popen[str]) -> None:
    # A launcher must get the chance to end its ranks.
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(10)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
