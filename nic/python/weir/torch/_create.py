"""What PyTorch calls for each process group on Weir."""

from typing import Any

import torch

from weir.torch import _stock
from weir.torch._backend import ReconfigurableBackend, ReconfigurableGroup, WeirBackend
from weir.torch._compress import own_options
from weir.torch._group import WeirGroup
from weir.torch._membership import Membership
from weir.torch._rendezvous import FellBackError, Rendezvous

HAS_PYTHON_BACKENDS = tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 16)


def create(request: Any, given: object) -> Any:
    """Returns a backend, or else a whole process group."""
    rank, size, timeout = request.group_rank, request.group_size, request.timeout
    options = own_options(given)
    if HAS_PYTHON_BACKENDS and request.enable_reconfigure:
        backend = ReconfigurableBackend(request.store, rank, size, timeout, options)
        return ReconfigurableGroup(request.process_group.get_group_store(), backend)
    rendezvous = Rendezvous(request.store, rank, size, timeout)
    if not _stock.has_default_group_fallen_back():
        try:
            own = Membership(rendezvous, request.group_id, options=options, may_fall_back=True)
        except FellBackError:
            pass
        else:
            return WeirBackend(own, timeout) if HAS_PYTHON_BACKENDS else WeirGroup(own, timeout)
    address = rendezvous.own_address()
    device = request.process_group.bound_device_id if HAS_PYTHON_BACKENDS else None
    group = _stock.create_stock_group(
        rendezvous.store, rank, size, timeout, address, device, options.nccl
    )
    return _stock.mark_as_fallback(group)
