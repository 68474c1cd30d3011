"""DDP that does not wait for its slowest rank, and whose replicas stay identical."""

import ctypes
import functools
import os
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from weir import _errors as errors
from weir._communicator import Communicator, DtypeName
from weir._quorum import EVERYONE, Lateness, Quorum, Turnout
from weir.torch._rendezvous import FellBackError, Rendezvous
from weir.torch._work import torch_future

# In its first forward passes DDP agrees on its buckets, so no rank may skip those.
_STEPS_WITH_EVERYONE = 3
_DTYPES: dict[torch.dtype, DtypeName] = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
}


def _check_can_skip(model: DistributedDataParallel) -> None:
    if not isinstance(model, DistributedDataParallel):
        raise errors.ArgumentError(f"model must be a DistributedDataParallel, not {type(model)}")
    is_renamed = hasattr(model, "forward_sync_buffers")
    syncs_buffers = model.forward_sync_buffers if is_renamed else model.broadcast_buffers
    obstacles = {
        "give DDP broadcast_buffers=False": syncs_buffers and len(model.modules_buffers) > 0,
        "give DDP find_unused_parameters=False": model.find_unused_parameters,
        "use no SyncBatchNorm": any(
            isinstance(module, torch.nn.SyncBatchNorm) for module in model.modules()
        ),
        "have DDP ignore no parameters": any(
            name in model.parameters_to_ignore for name, _ in model.module.named_parameters()
        ),
    }
    for advice, applies in obstacles.items():
        if applies:
            raise errors.ArgumentError(f"no rank could skip a step of this model; {advice}")


class _Gradients:
    """All of a model's gradients, end to end in host memory."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        dtype = functools.reduce(torch.promote_types, (each.dtype for each in self._parameters))
        if dtype not in _DTYPES:
            raise errors.ArgumentError(f"a quorum needs real parameters, and these are {dtype}")
        self.dtype = _DTYPES[dtype]
        sizes = [each.numel() for each in self._parameters]
        self._devices = {each.device for each in self._parameters if not each.is_cpu}
        is_cuda = any(device.type == "cuda" for device in self._devices)
        self._flat = torch.empty(sum(sizes), dtype=dtype, device="cpu", pin_memory=is_cuda)
        self._parts = self._flat.split(sizes)
        self.bytes = (ctypes.c_ubyte * self._flat.nbytes).from_address(self._flat.data_ptr())

    def gather(self) -> None:
        for parameter, part in zip(self._parameters, self._parts, strict=True):
            if parameter.grad is None:
                part.zero_()
            elif parameter.grad.is_sparse:
                raise errors.ArgumentError("a quorum needs dense gradients")
            else:
                part.view(parameter.shape).copy_(parameter.grad, non_blocking=True)
        self._await_devices()

    def scatter(self) -> None:
        for parameter, part in zip(self._parameters, self._parts, strict=True):
            if parameter.grad is None:
                parameter.grad = torch.empty_like(parameter)
            parameter.grad.copy_(part.view(parameter.shape), non_blocking=True)
        self._await_devices()

    def _await_devices(self) -> None:
        for device in self._devices:
            torch.get_device_module(device).current_stream(device).synchronize()


class QuorumOptimizer(torch.optim.Optimizer):
    """Wraps a DDP model's optimiser. Every rank of the model's group makes one, at the same point.

    It gives the model a communication hook that leaves the gradients local, and averages them in
    `step`. Every rank takes every step, but one that `is_behind` should skip its forward and
    backward passes. Gradients that came too late are added to the rank's next step in time.
    """

    # Hide a fused inner optimiser's flag, or a GradScaler would leave the unscaling to it while
    # setting the scale only on this wrapper.
    _step_supports_amp_scaling = False

    def __init__(
        self,
        model: DistributedDataParallel,
        optimizer: torch.optim.Optimizer,
        quorum: Quorum | None = None,
        *,
        timeout: timedelta = dist.default_pg_timeout,
    ) -> None:
        # Skip the base class's constructor: __getattr__ exposes the inner optimiser's state.
        self.optimizer = optimizer
        _check_can_skip(model)
        self._gradients = _Gradients(model)
        self._has_gradients = False
        self._is_synchronized = False
        self._steps = 0
        self._quorum = quorum
        self.turnout: Turnout | None = None

        if (quorum is None or quorum.ranks is None) and not os.environ.get("WEIR_QUORUM"):
            raise errors.ArgumentError(
                "no quorum is set; pass weir.Quorum(ranks), or set WEIR_QUORUM"
            )
        group = model.process_group
        size = dist.get_world_size(group)
        store = dist.PrefixStore("quorum", dist.distributed_c10d._get_process_group_store(group))
        rendezvous = Rendezvous(store, dist.get_rank(group), size, timeout)
        self._communicator: Communicator | None = None
        if size == 1:
            return  # No rank can be late, so DDP's own averaging stays.
        try:
            driver = rendezvous.join(
                "quorum", list(range(size)), quorum or Quorum(), may_fall_back=True
            )
        except FellBackError:
            return
        assert driver is not None
        self._communicator = Communicator._of(driver)
        model.register_comm_hook(_Owner(self), _keep_local)

    def __getattr__(self, name: str) -> Any:
        if name == "optimizer":
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def __getstate__(self) -> dict[str, Any]:
        """A copy of DDP averages for itself, with no hook. So a copy of this has no quorum."""
        inert = {"_communicator": None, "_gradients": None, "turnout": None}
        # A scheduler replaces step() on the instance, with a function that is tied to it.
        return {name: value for name, value in vars(self).items() if name != "step"} | inert

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = dict(state)

    def state_dict(self) -> dict[str, Any]:
        return dict(self.optimizer.state_dict())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state_dict)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    @property
    def is_behind(self) -> bool:
        """The last step went on without this rank, which catches up by computing nothing."""
        return self.turnout is not None and not self.turnout.counted

    def lateness(self) -> Lateness | None:
        """None after a fallback to Gloo."""
        return None if self._communicator is None else self._communicator.lateness()

    def synchronize(self) -> None:
        """Puts this step's averages in every `grad`. Call it once, to clip or unscale them."""
        if self._communicator is None:
            return
        if not self._has_gradients and not self.is_behind:
            raise errors.ArgumentError(
                "no backward pass has ended since the last step, and this rank is not behind"
            )
        self._steps += 1
        self._average(self._communicator, self._steps <= _STEPS_WITH_EVERYONE)

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        if closure is not None:
            raise errors.ArgumentError("a closure would compute gradients that no other rank has")
        if not self._is_synchronized:
            self.synchronize()
        self._is_synchronized = False
        return self.optimizer.step()

    def flush(self, step: Callable[[], object] | None = None) -> None:
        """Waits for every rank, and takes one more step if any still holds late gradients.

        `step` takes that step in place of this optimiser's own, to clip or unscale first.
        """
        communicator, turnout = self._communicator, self.turnout
        if communicator is None or turnout is None or turnout.contributors == communicator.size:
            return
        self._average(communicator, with_everyone=True)
        (step or self.step)()
        self._is_synchronized = False
        self.zero_grad()

    def _average(self, communicator: Communicator, with_everyone: bool) -> None:
        gradients = self._gradients
        with torch.no_grad():
            if self._has_gradients:
                gradients.gather()
            self.turnout = communicator.allreduce_quorum(
                gradients.bytes if self._has_gradients else None,
                gradients.bytes,
                op="avg",
                dtype=gradients.dtype,
                quorum=EVERYONE if with_everyone else self._quorum,
            )
            gradients.scatter()
        self._has_gradients = False
        self._is_synchronized = True


class _Owner:
    """A weak reference that lets its model be copied and saved."""

    def __init__(self, optimizer: QuorumOptimizer | None = None) -> None:
        self.get = weakref.ref(optimizer) if optimizer is not None else lambda: None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Owner, ()


def _keep_local(optimizer: _Owner, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    owner = optimizer.get()
    if owner is None:
        raise errors.ArgumentError("the model's QuorumOptimizer is gone, so nothing would average")
    owner._has_gradients = True
    owner._is_synchronized = False
    future = torch_future([bucket.buffer()])
    future.set_result(bucket.buffer())
    return future
