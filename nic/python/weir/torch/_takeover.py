"""Gives Weir the process groups that a script asks of Gloo, NCCL or PyTorch's default."""

import functools
import inspect
import warnings
from typing import Any

from torch.distributed import distributed_c10d

_REPLACED = {"undefined", "gloo", "nccl", "weir"}


def take_over() -> None:
    """Every way to make a group ends in this function, however the script has imported it."""
    original = distributed_c10d._new_process_group_helper
    signature = inspect.signature(original)

    @functools.wraps(original)
    def create(*arguments: Any, **options: Any) -> Any:
        given = signature.bind(*arguments, **options)
        asked = str(given.arguments["backend"]).lower()
        if {each.rpartition(":")[2].partition("-")[0] for each in asked.split(",")} <= _REPLACED:
            given.arguments["backend"] = "weir"
        elif asked != "fake":
            warnings.warn(f"Weir leaves a group to the backend {asked!r}", RuntimeWarning, 3)
        return original(*given.args, **given.kwargs)

    distributed_c10d._new_process_group_helper = create
