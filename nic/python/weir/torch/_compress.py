"""Which of PyTorch's calls are compressed, and how a program asks for it."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import torch.distributed as dist

from weir._compress import Format
from weir._errors import ArgumentError
from weir._library import FORMATS, check_choice
from weir.torch._stock import is_for_nccl

_block = threading.local()


class Options(dist.ProcessGroupGloo._Options):
    """A group's `pg_options`. `compress` replaces WEIR_COMPRESS, and `nccl` has NCCL's options.

    PyTorch's C++ takes only its own classes of options, and every release lets Python make Gloo's.
    """

    def __init__(self, *, compress: Format | None = None, nccl: Any = None) -> None:
        super().__init__()
        if compress is not None:
            check_choice("compress", compress, FORMATS)
        if not (nccl is None or is_for_nccl(nccl)):
            raise ArgumentError(f"nccl must be a ProcessGroupNCCL.Options, not {type(nccl)}")
        self.compress = compress
        self.nccl = nccl


def own_options(given: Any) -> Options:
    if isinstance(given, Options):
        return given
    if given is None or is_for_nccl(given):
        return Options(nccl=given)
    warnings.warn(f"Weir has no use for a group's {type(given).__qualname__}", RuntimeWarning, 1)
    return Options()


@contextlib.contextmanager
def compress(to: Format) -> Iterator[None]:
    """Replaces every group's setting, for the calls that this thread starts in the block.

    As with that setting, small calls stay exact: PyTorch counts ranks in sums of single floats.
    """
    check_choice("compress", to, FORMATS)
    before, _block.format = format_of_block(), to
    try:
        yield
    finally:
        _block.format = before


def format_of_block() -> str | None:
    return getattr(_block, "format", None)
