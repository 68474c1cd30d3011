"""Importing this registers the torch.distributed backend "weir"."""

import torch.distributed as dist
from torch.distributed.rendezvous import _rendezvous_handlers

from weir.torch import _patches
from weir.torch._compress import Options, compress
from weir.torch._create import HAS_PYTHON_BACKENDS, create
from weir.torch._hook import HookState, allreduce_hook
from weir.torch._launchers import set_variables
from weir.torch._quorum import QuorumOptimizer

__all__ = ["HookState", "Options", "QuorumOptimizer", "allreduce_hook", "compress"]


def _register() -> None:
    """Also the entry point by which a recent PyTorch finds the backend with no import."""
    dist.Backend.register_backend("weir", create, extended_api=True, devices=["cpu", "cuda"])


_register()
_patches.install(HAS_PYTHON_BACKENDS)
set_variables(_rendezvous_handlers)
