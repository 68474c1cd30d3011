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


def seconds_of_each(launcher: Sequence[object], *arguments: object) -> tuple[float, float]:
    """What one repetition of a workload of torch_rank.py takes with Weir, and with Gloo."""
    libraries = filter(None, [str(BUILD / "nic"), os.environ.get("LD_LIBRARY_PATH")])
    environment = {
        "PYTHONPATH": str(TOP / "nic/python"),
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "OMP_NUM_THREADS": "1",  # As torchrun sets it.
        "WEIR_FALLBACK": "",
    }
    module = Path(__file__).with_name("ranks") / "torch_rank.py"
    output = output_of(*launcher, "--", python(), module, *arguments, env=environment)
    seconds = json.loads(output.splitlines()[-1])
    return seconds["weir"], seconds["gloo"]
