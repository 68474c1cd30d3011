"""Runs the ranks of the comparisons that use PyTorch."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache

from tools.comparisons.commands import BUILD, RANKS, TOP, output_of
from tools.comparisons.driven import Ranks, driven


@cache
def python(release: str = "newest") -> str:
    return output_of(TOP / "tools/scripts/pytorch", release, timeout=3600).strip()


def environment() -> dict[str, str]:
    libraries = filter(None, [str(BUILD / "nic"), os.environ.get("LD_LIBRARY_PATH")])
    return {
        "PYTHONPATH": str(TOP / "nic/python"),
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "OMP_NUM_THREADS": "1",  # As torchrun sets it.
        "WEIR_FALLBACK": "",
        "PYTHONDONTWRITEBYTECODE": "",  # Keep bytecode, or each rank compiles PyTorch again.
    }


def torch_ranks(
    count: int,
    launcher: Sequence[object],
    env: Mapping[str, str] | None = None,
    script: str = "torch_rank.py",
) -> AbstractContextManager[Ranks]:
    """Ranks of a script in ranks/."""
    return driven(count, *launcher, python(), RANKS / script, env={**environment(), **(env or {})})
