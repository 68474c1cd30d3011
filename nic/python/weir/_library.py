"""libweir through ctypes, which releases the GIL in every call and ties us to no Python version."""

import ctypes
import sysconfig
from collections.abc import Iterable
from ctypes import POINTER, c_char_p, c_double, c_int, c_long, c_size_t, c_void_p
from pathlib import Path
from typing import Literal, NamedTuple

from weir._errors import BY_STATUS, ArgumentError, Error


class Dtype(NamedTuple):
    code: int
    size: int


DtypeName = Literal["f32", "f64", "f16", "bf16", "i8", "u8", "i32", "i64"]
DTYPES = {
    "f32": Dtype(0, 4),
    "f64": Dtype(1, 8),
    "f16": Dtype(2, 2),
    "bf16": Dtype(3, 2),
    "i8": Dtype(4, 1),
    "u8": Dtype(5, 1),
    "i32": Dtype(6, 4),
    "i64": Dtype(7, 8),
}
OPS = {"sum": 0, "avg": 1, "min": 2, "max": 3, "prod": 4}
FORMATS = {"off": 1, "bf16": 2, "int8": 3}


def check_choice(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in list(choices):
        raise ArgumentError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def checked_int(name: str, value: int) -> int:
    """Refuses a value outside C's int, which ctypes would silently wrap."""
    if not -(2**31) <= value < 2**31:
        raise ArgumentError(f"{name} is out of range: {value}")
    return value


class RawQuorum(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("ranks", c_int),
        ("dynamic", c_int),
        ("max_lag", c_int),
        ("tag", c_int),
        ("grace", c_double),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("switches", c_char_p),
        ("token", c_char_p),
        ("transport", c_char_p),
        ("timeout", c_double),
        ("reproducible", c_long),
        ("quorum", POINTER(RawQuorum)),
        ("threads", c_long),
        ("rank_trees", c_char_p),
        ("rendezvous", c_char_p),
        ("compress", c_char_p),
    )


_OUT = POINTER(c_void_p)
_BUFFERS = (c_void_p, c_void_p, c_void_p, c_size_t, c_int)  # comm, send, recv, count, dtype
_SIGNATURES: dict[str, tuple[type | None, tuple[type, ...]]] = {
    "weir_comm_from_env": (c_int, (_OUT,)),
    "weir_comm_init_rank": (c_int, (_OUT, c_int, c_char_p, c_int, POINTER(Options))),
    "weir_comm_regroup": (
        c_int,
        (_OUT, c_void_p, POINTER(c_int), c_int, c_char_p, POINTER(Options)),
    ),
    "weir_rendezvous_open": (c_int, (c_char_p, c_char_p, c_size_t)),
    "weir_comm_lost_switches": (c_int, (c_void_p,)),
    "weir_comm_rank": (c_int, (c_void_p,)),
    "weir_comm_size": (c_int, (c_void_p,)),
    "weir_comm_transport": (c_char_p, (c_void_p,)),
    "weir_comm_format": (c_int, (c_void_p,)),
    "weir_op_with_format": (c_int, (c_int, c_int)),
    "weir_round_with_feedback": (c_int, (c_void_p, c_void_p, c_size_t, c_int, c_int)),
    "weir_comm_signals": (c_int, (c_void_p, c_void_p, c_int, POINTER(c_int))),
    "weir_comm_lateness": (c_int, (c_void_p, c_void_p)),
    "weir_comm_register": (c_int, (c_void_p, c_void_p, c_size_t)),
    "weir_comm_deregister": (c_int, (c_void_p, c_void_p)),
    "weir_comm_set_timeout": (c_int, (c_void_p, c_double)),
    "weir_comm_abort": (None, (c_void_p, c_char_p)),
    "weir_comm_destroy": (None, (c_void_p,)),
    "weir_iallreduce": (c_int, (*_BUFFERS, c_int, _OUT)),
    "weir_iallreduce_quorum": (c_int, (*_BUFFERS, c_int, c_void_p, c_void_p, _OUT)),
    "weir_ibroadcast": (c_int, (*_BUFFERS, c_int, _OUT)),
    "weir_ireduce": (c_int, (*_BUFFERS, c_int, c_int, _OUT)),
    "weir_iallgather": (c_int, (*_BUFFERS, _OUT)),
    "weir_ireduce_scatter": (c_int, (*_BUFFERS, c_int, _OUT)),
    "weir_ibarrier": (c_int, (c_void_p, _OUT)),
    "weir_wait": (c_int, (c_void_p,)),
    "weir_last_error": (c_char_p, ()),
    "weir_version": (c_char_p, ()),
}


def _open() -> ctypes.CDLL:
    """A wheel brings its own library; otherwise the system's is used."""
    packages = Path(__file__).parents[1]
    if packages == Path(sysconfig.get_path("purelib")):
        packages = Path(sysconfig.get_path("platlib"))  # Some systems have it in lib64.
    bundled = next(packages.glob(".weir.mesonpy.libs/libweir.so*"), None)
    if bundled is None:
        return ctypes.CDLL("libweir.so.0")
    # The host's libraries get security updates, so load a spare only when the loader misses one.
    spares = [bundled.with_name(name) for name in ("libhwy.so", "libsodium.so")]
    while True:
        try:
            return ctypes.CDLL(str(bundled))
        except OSError as error:
            spare = next((path for path in spares if path.name in str(error)), None)
            if spare is None or not spare.exists():
                raise
            spares.remove(spare)
            ctypes.CDLL(str(spare))


def _load() -> ctypes.CDLL:
    try:
        library = _open()
    except OSError as error:
        raise ImportError(
            f"cannot load libweir ({error}): install this package with pip, "
            "or put the library's folder in LD_LIBRARY_PATH"
        ) from None
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = arguments
    return library


lib = _load()


def failure(status: int) -> Error | None:
    """The exception for a status, or None. Call it on the thread that got the status."""
    if status == 0:
        return None
    return BY_STATUS.get(status, Error)(lib.weir_last_error().decode(errors="replace"))


def version() -> str:
    return str(lib.weir_version().decode())
