"""The formats in which float sums can travel."""

from typing import Any, Literal

from weir._buffer import Buffer
from weir._errors import ArgumentError
from weir._library import DTYPES, FORMATS, DtypeName, check_choice, failure, lib

Format = Literal["off", "bf16", "int8"]


def with_format(op: int, compress: str | None) -> int:
    """The code of an operation that overrides the job's format, unless `compress` is None."""
    if compress is None:
        return op
    check_choice("compress", compress, FORMATS)
    return int(lib.weir_op_with_format(op, FORMATS[compress]))


def round_at(buffer: int | None, residual: int | None, count: int, dtype: int, to: str) -> None:
    if error := failure(lib.weir_round_with_feedback(buffer, residual, count, dtype, FORMATS[to])):
        raise error


def round_with_feedback(
    buffer: Any, residual: Any, compress: Format, *, dtype: DtypeName | None = None
) -> None:
    """Adds `residual` to `buffer`, rounds as the format does, and keeps the rest in `residual`.

    `residual` has a float32 for each element. It starts as zeros, and is 0 again where the result
    is not finite. `dtype` is as in a collective.
    """
    check_choice("compress", compress, FORMATS)
    values = Buffer("buffer", buffer, writable=True)
    rest = Buffer("residual", residual, writable=True)
    name = dtype or values.dtype or values.format
    check_choice("the buffer's type", name, DTYPES)
    count = rest.nbytes // DTYPES["f32"].size
    if rest.dtype != "f32" or values.nbytes != count * DTYPES[name].size:
        raise ArgumentError(
            f"residual needs a float32 for each element in {values.nbytes} bytes of {name}, "
            f"but has {rest.nbytes} bytes of format {rest.format!r}"
        )
    round_at(values.address, rest.address, count, DTYPES[name].code, compress)
    values.write_back()
    rest.write_back()
