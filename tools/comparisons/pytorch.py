"""Runs the ranks of the comparisons that use PyTorch."""

import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tools.comparisons.commands import BUILD, TOP, output_of


@cache
def python() -> str:
    return output_of(TOP / "tools/scripts/pytorch", "newest", timeout=3600).strip()


def output_of_ranks(launcher: Sequence[object], script: object, *arguments: object) -> str:
    libraries = filter(None, [str(BUILD / "nic"), os.environ.get("LD_LIBRARY_PATH")])
    environment = {
        "PYTHONPATH": str(TOP / "nic/python"),
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "OMP_NUM_THREADS": "1",  # As torchrun sets it.
        "WEIR_FALLBACK": "",
        "PYTHONDONTWRITEBYTECODE": "",  # Keep bytecode, or each rank compiles PyTorch again.
    }
    return output_of(*launcher, "--", python(), script, *arguments, env=environment)


def seconds_of(backends: str, launcher: Sequence[object], *arguments: object) -> dict[str, float]:
    """What one repetition of a workload of torch_rank.py takes with each backend."""
    module = Path(__file__).with_name("ranks") / "torch_rank.py"
    output = output_of_ranks(launcher, module, backends, *arguments)
    return dict(json.loads(output.splitlines()[-1]))


def seconds_of_each(launcher: Sequence[object], *arguments: object) -> tuple[float, float]:
    seconds = seconds_of("weir,gloo", launcher, *arguments)
    return seconds["weir"], seconds["gloo"]
