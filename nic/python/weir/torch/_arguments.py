"""The forms in which PyTorch passes tensors and options to a backend."""

from collections.abc import Sequence
from typing import Any

import torch

from weir._errors import ArgumentError
from weir.torch._call import is_dense

Tensors = list[torch.Tensor]


def only(tensors: Any) -> Any:
    """PyTorch's methods take a tensor, or a list with one for each device of the process."""
    if isinstance(tensors, torch.Tensor):
        return tensors
    if len(tensors) != 1:
        raise ArgumentError(f"a collective takes one tensor from each rank, not {len(tensors)}")
    return tensors[0]


def listed(parts: Any) -> Tensors:
    """One tensor for each rank, perhaps in a list with one entry for each device."""
    return list(only(parts) if parts and not isinstance(parts[0], torch.Tensor) else parts)


def tensors_in(value: Any) -> Tensors:
    if isinstance(value, list):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def options_of(kind: type, given: Any, op: Any = None, root: int | None = None) -> Any:
    """PyTorch's methods take an object of options, or just the operation or the root."""
    if getattr(given, "config", None) is not None:
        raise ArgumentError("Weir's collectives take no config")
    if isinstance(given, kind):
        return given
    options = kind()
    if isinstance(given, int):
        root = given
    elif given is not None:
        op = given
    if op is not None:
        options.reduceOp = op
    if root is not None:
        options.rootRank = root
    return options


def check_alike(call: str, first: torch.Tensor, others: Sequence[torch.Tensor]) -> None:
    for tensor in (first, *others):
        if not is_dense(tensor) or (tensor.dtype, tensor.device) != (first.dtype, first.device):
            raise ArgumentError(
                f"{call} takes strided tensors of one type and device, but got {first.dtype} on "
                f"{first.device} and {tensor.layout}, {tensor.dtype} on {tensor.device}"
            )
