"""The default group, on Weir, and a Gloo group of the same ranks. Nothing destroys them."""

import contextlib
from datetime import timedelta
from unittest import mock

import torch
import torch.distributed as dist
from weir.torch import _create, _engine, _staging

dist.init_process_group("weir", timeout=timedelta(seconds=120))
RANK, SIZE = dist.get_rank(), dist.get_world_size()
WEIR = dist.group.WORLD
GLOO = dist.new_group(backend="gloo")
IS_NEW = _create.HAS_PYTHON_BACKENDS


def backend_of(group):
    return group._get_backend(torch.device("cpu")) if IS_NEW else group


@contextlib.contextmanager
def as_if_on_a_gpu(piece_bytes):
    """Sends CPU tensors down the pipeline for CUDA tensors, in pieces small enough to fill it."""
    with (
        mock.patch.object(_engine, "needs_staging", lambda _: True),
        mock.patch.object(_staging, "PIECE_BYTES", piece_bytes),
        mock.patch.object(backend_of(WEIR)._own.engine, "_stages", {}),
    ):
        yield


@contextlib.contextmanager
def without_side():
    """Shows that calls go through the switch."""
    with mock.patch.object(backend_of(WEIR)._own, "side", mock.Mock(spec=[])):
        yield
