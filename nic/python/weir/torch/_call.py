"""From PyTorch's tensors and operations to calls that libweir can make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from weir._compress import round_at, with_format
from weir._driver import Callback, Driver
from weir._errors import ArgumentError
from weir._library import DTYPES, OPS, Dtype

_NATIVE = {
    torch.float32: DTYPES["f32"],
    torch.float64: DTYPES["f64"],
    torch.float16: DTYPES["f16"],
    torch.bfloat16: DTYPES["bf16"],
    torch.int8: DTYPES["i8"],
    torch.uint8: DTYPES["u8"],
    torch.int32: DTYPES["i32"],
    torch.int64: DTYPES["i64"],
}
_OPS = {
    "SUM": "sum",
    "AVG": "avg",
    "MIN": "min",
    "MAX": "max",
    "PRODUCT": "prod",
    "PREMUL_SUM": "sum",
}
_BOOL_OPS = {
    "SUM": "max",
    "MAX": "max",
    "BOR": "max",
    "PRODUCT": "min",
    "MIN": "min",
    "BAND": "min",
}
# Each bit travels as a byte of its own. The lowest bit of a sum is the exclusive or.
_BITWISE_OPS = {"BAND": "min", "BOR": "max", "BXOR": "sum"}
_WIDENED = {torch.int16: torch.int32, torch.uint16: torch.int32, torch.uint32: torch.int64}
# What a job's format applies to, as in libweir. Pieces of a call must follow the whole of it.
_COMPRESSED_TYPES = {
    "off": (),
    "bf16": (torch.float32, torch.complex64),
    "int8": (torch.float32, torch.complex64, torch.bfloat16, torch.float16, torch.complex32),
}
_LEAST_COMPRESSED_BYTES = 64 << 10


@dataclass(frozen=True)
class Reduction:
    """How the switch computes one of PyTorch's operations on one of its types."""

    op: int
    held_as: torch.dtype
    element: Dtype
    factor: Any = None  # What to multiply the input by.
    is_bitwise: bool = False

    def format_for(self, setting: str, tensors: Sequence[torch.Tensor]) -> str:
        is_sum = self.op in (OPS["sum"], OPS["avg"])
        is_large = sum(each.numel() * each.itemsize for each in tensors) >= _LEAST_COMPRESSED_BYTES
        applies = is_sum and is_large and tensors[0].dtype in _COMPRESSED_TYPES[setting]
        return setting if applies else "off"


def find_reduction(dtype: torch.dtype, op: dist.ReduceOp) -> Reduction:
    name = op.op.name
    is_float = dtype.is_floating_point
    if dtype == torch.bool and name in _BOOL_OPS:
        return Reduction(OPS[_BOOL_OPS[name]], dtype, DTYPES["u8"])
    if name in _BITWISE_OPS and not (is_float or dtype.is_complex):
        return Reduction(OPS[_BITWISE_OPS[name]], dtype, DTYPES["u8"], is_bitwise=True)
    held_as = torch.float32 if is_float and dtype.itemsize == 1 else _WIDENED.get(dtype, dtype)
    element = _NATIVE.get(held_as.to_real() if dtype.is_complex else held_as)
    if (
        element is None
        or name not in (("SUM", "AVG") if dtype.is_complex else _OPS)
        or (name == "PREMUL_SUM" and not is_float)
    ):
        raise ArgumentError(f"Cannot use ReduceOp.{name} with {dtype}")
    factor = op.__getstate__()[1] if name == "PREMUL_SUM" else None
    return Reduction(OPS[_OPS[name]], held_as, element, factor)


def is_dense(tensor: torch.Tensor) -> bool:
    return bool(tensor.layout == torch.strided and (tensor.is_cpu or tensor.is_cuda))


def is_captured(device: torch.device) -> bool:
    return bool(device.type == "cuda" and torch.cuda.is_current_stream_capturing())


def check_not_captured(device: torch.device) -> None:
    if is_captured(device):
        raise ArgumentError(
            "a CUDA graph cannot capture this collective, which passes through the host; "
            "make the call outside the graph"
        )


@dataclass
class Call:
    """One libweir call, on contiguous tensors of one type. An unused source or target is None."""

    collective: str
    source: torch.Tensor | None = None
    target: torch.Tensor | None = None
    length: int = 0  # In the tensors' elements; for the sharded collectives, those of one rank.
    element: Dtype = DTYPES["u8"]
    extras: tuple[int, ...] = ()  # The operation and the root, for the collectives that have them.
    finish: Callable[[], None] = lambda: None  # Copies the target to where the caller wants it.
    timeout: float | None = None  # Seconds. None leaves that of the call before.
    compress: str = "off"
    residual: torch.Tensor | None = None  # For error feedback, which changes the source.

    @property
    def tensor(self) -> torch.Tensor | None:
        return self.target if self.source is None else self.source

    def start(self, driver: Driver, done: Callback) -> None:
        """Its tensors must be in host memory, and its source ready."""
        arguments = self._arguments()
        if self.residual is not None:
            source, _, count, dtype, *_ = arguments
            round_at(source, self.residual.data_ptr(), count, dtype, self.compress)
        driver.start(self.collective, arguments, done, self.timeout)

    def _arguments(self) -> tuple[int, ...]:
        tensor = self.tensor
        if tensor is None:
            return ()
        # libweir needs a receive buffer on every rank, so a rank with no target passes its source.
        target = tensor if self.target is None else self.target
        count = self.length * tensor.element_size() // self.element.size
        return (tensor.data_ptr(), target.data_ptr(), count, self.element.code, *self.extras)


def is_usable_as_is(tensors: Sequence[torch.Tensor], dtype: torch.dtype) -> bool:
    tensor = tensors[0]
    return bool(
        len(tensors) == 1
        and type(tensor) in (torch.Tensor, torch.nn.Parameter)  # A wrapper has no memory.
        and tensor.dtype == dtype
        and tensor.is_contiguous()
        and not tensor.is_conj()
        and not tensor.is_neg()
    )


def _length(tensors: Sequence[torch.Tensor]) -> int:
    return sum(tensor.numel() for tensor in tensors)


def _parts(flat: torch.Tensor, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    parts = flat.view(-1).split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def _room_for(tensors: Sequence[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(_length(tensors), dtype=dtype, device=tensors[0].device)


def _pack(tensors: Sequence[torch.Tensor], dtype: torch.dtype, factor: Any) -> torch.Tensor:
    if factor is None and is_usable_as_is(tensors, dtype):
        return tensors[0].data  # .data keeps the memory, even if the tensor's storage is replaced.
    flat = _room_for(tensors, dtype)
    for part, tensor in zip(_parts(flat, tensors), tensors, strict=True):
        part.copy_(tensor.detach())
    return flat if factor is None else flat.mul_(factor)


def as_plain(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor's own memory if that holds its values in order, and otherwise a copy."""
    return _pack([tensor], tensor.dtype, None).view(tensor.shape)


def _unpacker(flat: torch.Tensor, tensors: Sequence[torch.Tensor]) -> Callable[[], None]:
    # Writing through .data leaves autograd's version counters alone, as other backends do.
    pairs = list(zip([tensor.data for tensor in tensors], _parts(flat, tensors), strict=True))

    def unpack() -> None:
        with torch.inference_mode():  # Inference tensors can be written only in this mode.
            for tensor, part in pairs:
                tensor.copy_(part)

    return unpack


def _octets(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor of one element is contiguous at any stride, and view() would refuse it."""
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)


def _bit_places(device: torch.device) -> torch.Tensor:
    return torch.arange(8, dtype=torch.uint8, device=device)


def _spread_bits(call: Call, dtype: torch.dtype) -> None:
    """Makes the call one on bytes, each of which holds one bit."""
    target, unpack = call.target, call.finish
    call.length *= 8 * dtype.itemsize
    assert call.source is not None
    octets = _octets(call.source).unsqueeze(1)
    call.source = (octets >> _bit_places(octets.device)).bitwise_and_(1)
    if target is None:
        return
    bits = call.target = torch.empty(target.nbytes, 8, dtype=torch.uint8, device=target.device)

    def finish() -> None:
        with torch.inference_mode():
            placed = (bits & 1) << _bit_places(bits.device)
            _octets(target).copy_(placed.sum(1, dtype=torch.uint8))
        unpack()

    call.finish = finish


def _check(
    collective: str, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor], size: int
) -> None:
    first, *others = *inputs, *outputs
    for tensor in (first, *others):
        if not is_dense(tensor):
            raise ArgumentError(
                f"{collective} takes strided tensors on the CPU or CUDA, "
                f"not {tensor.layout} on {tensor.device}"
            )
    check_not_captured(first.device)
    for other in others:
        if other.dtype != first.dtype or other.device != first.device:
            raise ArgumentError(
                f"{collective} got tensors of {first.dtype} on {first.device} "
                f"and of {other.dtype} on {other.device}"
            )
    in_parts = size if collective == "reduce_scatter" else 1
    out_parts = size if collective == "allgather" else 1
    if inputs and outputs and _length(inputs) * out_parts != _length(outputs) * in_parts:
        raise ArgumentError(
            f"{collective} on {size} ranks needs input and output in the ratio "
            f"{in_parts}:{out_parts}, but got {_length(inputs)} and {_length(outputs)} elements"
        )


def make_call(
    collective: str,
    inputs: Sequence[torch.Tensor],
    outputs: Sequence[torch.Tensor],
    size: int,
    reduction: Reduction | None = None,
    root: int | None = None,
    compress: str = "off",
) -> Call:
    """`inputs` count as one tensor, laid end to end, and so do `outputs`. One may be empty.

    `compress` is a job's setting, and so leaves some calls exact.
    """
    _check(collective, inputs, outputs, size)
    if root is not None and not 0 <= root < size:
        raise ArgumentError(f"the root of {collective} must be from 0 to {size - 1}, not {root}")
    dtype = (inputs or outputs)[0].dtype
    call = Call(collective, element=_NATIVE.get(dtype, DTYPES["u8"]))
    call.length = _length(outputs if collective == "reduce_scatter" or not inputs else inputs)
    factor = None
    if reduction is not None:
        dtype, factor = reduction.held_as, reduction.factor
        call.element, call.compress = reduction.element, reduction.format_for(compress, inputs)
        call.extras = (with_format(reduction.op, call.compress),)
    if root is not None:
        call.extras += (root,)

    if inputs:
        call.source = _pack(inputs, dtype, factor)
    if outputs and is_usable_as_is(outputs, dtype):
        call.target = outputs[0].data
    elif outputs:
        call.target = call.source if outputs is inputs else _room_for(outputs, dtype)
        call.finish = _unpacker(call.target, outputs)
    if reduction is not None and reduction.is_bitwise:
        _spread_bits(call, dtype)
    return call
