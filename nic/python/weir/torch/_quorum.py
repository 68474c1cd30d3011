"""DDP that does not wait for its slowest rank, and whose replicas stay identical."""

import os
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from weir import _errors as errors
from weir._communicator import Communicator
from weir._compress import Format
from weir._library import FORMATS, check_choice
from weir._quorum import EVERYONE, Lateness, Quorum, Turnout
from weir.torch._gradients import Gradients, common_dtype
from weir.torch._overlap import Overlap
from weir.torch._rendezvous import FellBackError, Rendezvous
from weir.torch._work import torch_future

# In its first forward passes DDP agrees on its buckets, so no rank may skip those.
_STEPS_WITH_EVERYONE = 3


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


class QuorumOptimizer(torch.optim.Optimizer):
    """Wraps a DDP model's optimiser. Every rank of the model's group makes one, at the same point.

    It gives the model a communication hook that leaves the gradients local until `step` averages
    them. Every rank takes every step, but one that `is_behind` should skip its forward and
    backward passes. Gradients that came too late are added to the rank's next step in time.

    With `overlap`, gradients are sent during the backward pass. If a rank changes them before they
    are averaged, that step is sent again, and all later ones are sent only by `step`.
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
        overlap: bool = False,
        compress: Format | None = None,
    ) -> None:
        # Skip the base class's constructor: __getattr__ exposes the inner optimiser's state.
        self.optimizer = optimizer
        _check_can_skip(model)
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        self._dtype = common_dtype(self._parameters)
        self._gradients: Gradients | None = None
        self._may_overlap = overlap
        self._overlap: Overlap | None = None
        self._has_gradients = False
        self._is_synchronized = False
        self._steps = 0
        self._quorum = quorum or Quorum()
        self.turnout: Turnout | None = None

        if compress is not None:
            check_choice("compress", compress, FORMATS)
        if self._quorum.ranks is None and not os.environ.get("WEIR_QUORUM"):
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
                "quorum", list(range(size)), self._quorum, may_fall_back=True, compress=compress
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
        inert = {"_communicator": None, "_gradients": None, "_overlap": None, "turnout": None}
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

    @property
    def is_overlapping(self) -> bool:
        """Gradients are sent during the backward pass."""
        return self._overlap is not None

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
        if self._overlap is not None:
            # Those calls had the usual quorum, since a backward pass might have started some.
            earlier = [each.grad.clone() for each in self._parameters]
            self._overlap.needs_everyone = True
            self._average(communicator, with_everyone=True)
            for parameter, gradient in zip(self._parameters, earlier, strict=True):
                parameter.grad.detach().add_(gradient)
        (step or self.step)()
        self._is_synchronized = False
        self.zero_grad()

    def _average(self, communicator: Communicator, with_everyone: bool) -> None:
        has_gradients, turnout = self._has_gradients, None
        if self._overlap is not None:
            turnout = self._overlap.average(has_gradients, may_wait=with_everyone)
            if turnout is None:
                self._overlap, has_gradients = None, True
        self.turnout = turnout or self._average_at_once(communicator, has_gradients, with_everyone)
        self._has_gradients = False
        self._is_synchronized = True

    def _average_at_once(
        self, communicator: Communicator, has_gradients: bool, with_everyone: bool
    ) -> Turnout:
        gradients = self._gradients = self._gradients or Gradients(self._parameters, self._dtype)
        if has_gradients:
            gradients.gather()
        turnout = communicator.allreduce_quorum(
            gradients.bytes if has_gradients else None,
            gradients.bytes,
            op="avg",
            dtype=gradients.dtype,
            quorum=EVERYONE if with_everyone else self._quorum,
        )
        gradients.scatter()
        return turnout

    def _on_bucket(self, bucket: dist.GradBucket) -> None:
        assert self._communicator is not None
        self._has_gradients = True
        self._is_synchronized = False
        # The last step with everyone is the first in which DDP's buckets are final.
        may_start = self._may_overlap and self._steps == _STEPS_WITH_EVERYONE - 1
        if may_start and self._overlap is None and not bucket.is_last():
            self._overlap = Overlap(self._communicator, self._quorum, self._dtype)
            self._gradients = None
        if self._overlap is not None:
            self._overlap.on_bucket(bucket.index(), bucket.parameters(), bucket.is_last())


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
    owner._on_bucket(bucket)
    future = torch_future([bucket.buffer()])
    future.set_result(bucket.buffer())
    return future
