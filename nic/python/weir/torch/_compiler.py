"""Keeps torch.compile out of Weir's code."""

import types
from typing import TypeVar

from torch._C._dynamo import eval_frame

T = TypeVar("T")

_SKIP = eval_frame._FrameAction.SKIP


def never_compiled(target: T) -> T:
    """For a function or a class that PyTorch calls, and all that they call in turn.

    Dynamo would compile any Python that runs under a compiled model, even when C++ has called it.
    Unlike torch.compiler.disable, this costs nothing per call and does not import the compiler.
    """
    for each in vars(target).values() if isinstance(target, type) else [target]:
        function = each.fget if isinstance(each, property) else each
        if isinstance(function, types.FunctionType):
            strategy = eval_frame._FrameExecStrategy(_SKIP, _SKIP)
            eval_frame.set_code_exec_strategy(function.__code__, strategy)
    return target
