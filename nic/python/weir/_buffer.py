"""The address and element type of any object with the buffer protocol."""

import ctypes
import re
import sys
from ctypes import POINTER, c_char, c_int, c_ssize_t, c_void_p, py_object
from typing import Any

from weir._errors import ArgumentError


class _PyBuffer(ctypes.Structure):
    """Py_buffer, of the stable ABI. ctypes' own from_buffer refuses what is read-only."""

    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format_shape_strides_suboffsets_internal", c_void_p * 5),
    )


_FULL_READ_ONLY = 0x11C
_VIEW = POINTER(_PyBuffer)
_get = ctypes.PYFUNCTYPE(c_int, py_object, _VIEW, c_int)(("PyObject_GetBuffer", ctypes.pythonapi))
_release = ctypes.PYFUNCTYPE(None, _VIEW)(("PyBuffer_Release", ctypes.pythonapi))
_scatter = ctypes.PYFUNCTYPE(c_int, _VIEW, c_void_p, c_ssize_t, c_char)(
    ("PyBuffer_FromContiguous", ctypes.pythonapi)
)

_NATIVE_ORDER = "@=" + ("<" if sys.byteorder == "little" else ">!")
_FORMATS = {"e": "f16", "f": "f32", "d": "f64", "b": "i8", "B": "u8"}
_COMPLEX_FORMATS = {"Zf": "f32", "Zd": "f64"}


def _address(view: memoryview) -> int | None:
    raw = _PyBuffer()
    _get(view, raw, _FULL_READ_ONLY)
    address: int | None = raw.buf
    _release(raw)
    return address


class Buffer:
    """Holds an object's memory in place, or a C-ordered copy if it is not contiguous."""

    def __init__(self, name: str, value: Any, *, writable: bool) -> None:
        try:
            self._view = memoryview(value)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"{name} is not an array or other buffer: {error}") from None
        if writable and self._view.readonly:
            raise ArgumentError(f"{name} is read-only")
        self.format = self._view.format.lstrip(_NATIVE_ORDER)
        if "O" in re.sub(":[^:]*:", "", self.format):  # Field names stand between colons.
            raise ArgumentError(f"{name} holds Python objects, which no other process can use")
        if self.format.startswith("T"):  # A record's format varies with its array's alignment.
            self.format = f"{self._view.itemsize}s"
        self.nbytes = self._view.nbytes
        self._dense = self._view if self._view.c_contiguous else memoryview(bytearray(self._view))
        self.address = _address(self._dense)

    @property
    def is_copy(self) -> bool:
        return self._dense is not self._view

    @property
    def dtype(self) -> str | None:
        """Weir's name for the elements' type, if it has one."""
        if self.format in ("i", "l", "q", "n"):
            return f"i{8 * self._view.itemsize}"
        return _FORMATS.get(self.format)

    @property
    def complex_part(self) -> str | None:
        return _COMPLEX_FORMATS.get(self.format)

    def write_back(self) -> None:
        if self.is_copy:
            raw = _PyBuffer()
            _get(self._view, raw, _FULL_READ_ONLY)
            try:
                _scatter(raw, self.address, self.nbytes, b"C")
            finally:
                _release(raw)
