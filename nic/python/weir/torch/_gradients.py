"""Gradients in host memory, where libweir can read and write them."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import torch

from weir._errors import ArgumentError
from weir._library import DtypeName

_DTYPES: dict[torch.dtype, DtypeName] = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
}
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def common_dtype(parameters: Sequence[torch.Tensor]) -> torch.dtype:
    dtype = functools.reduce(torch.promote_types, (each.dtype for each in parameters))
    if dtype not in _DTYPES:
        raise ArgumentError(f"a quorum needs real parameters, and these are {dtype}")
    return dtype


class Gradients:
    """Room for the gradients of some parameters, end to end."""

    def __init__(self, parameters: Sequence[torch.Tensor], dtype: torch.dtype) -> None:
        self.dtype = _DTYPES[dtype]
        self._devices = {each.device for each in parameters if not each.is_cpu}
        is_cuda = any(device.type == "cuda" for device in self._devices)
        sizes = [each.numel() for each in parameters]
        self.flat = torch.empty(sum(sizes), dtype=dtype, device="cpu", pin_memory=is_cuda)
        self.bytes = (ctypes.c_ubyte * self.flat.nbytes).from_address(self.flat.data_ptr())
        self.bytes.owner = self.flat  # A call in flight keeps only the bytes alive.
        self._parts = [
            (parameter, part.view(parameter.shape))
            for parameter, part in zip(parameters, self.flat.split(sizes), strict=True)
        ]

    def start_gathering(self) -> list[Any]:
        """Returns the devices' events after which the gradients are here."""
        for parameter, part in self._parts:
            if parameter.grad is None:
                part.zero_()
            elif parameter.grad.is_sparse:
                raise ArgumentError("a quorum needs dense gradients")
            else:
                part.copy_(parameter.grad.detach(), non_blocking=True)
        return [stream.record_event() for stream in self._streams()]

    def gather(self) -> None:
        for event in self.start_gathering():
            event.synchronize()

    def is_current(self) -> bool:
        """Compares bits, since no version counter sees a change through `.data`."""
        bits = _INTEGERS[self.flat.itemsize]
        return all(
            not part.any()
            if parameter.grad is None
            else torch.equal(parameter.grad.detach().to(part).view(bits), part.view(bits))
            for parameter, part in self._parts
        )

    def scatter(self) -> None:
        for parameter, part in self._parts:
            if parameter.grad is None:
                parameter.grad = torch.empty_like(parameter)
            parameter.grad.detach().copy_(part, non_blocking=True)
        for stream in self._streams():
            stream.synchronize()

    def _streams(self) -> list[Any]:
        return [torch.get_device_module(each).current_stream(each) for each in self._devices]
