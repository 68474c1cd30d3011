"""The backend of a process group. It is Python, so nothing is compiled against PyTorch."""

import threading
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _world

from weir import _errors as errors
from weir._driver import running_future
from weir.torch._collectives import Collectives
from weir.torch._compiler import never_compiled
from weir.torch._compress import Options
from weir.torch._exchanges import Exchanges
from weir.torch._membership import Membership
from weir.torch._reconfigure import Handles
from weir.torch._rendezvous import Rendezvous, effective_timeout
from weir.torch._stock import DEVICES, has_nccl, is_for_nccl
from weir.torch._tracker import Tracker
from weir.torch._work import Record, Work

_c10d = torch._C._distributed_c10d

# While a group is split, this has the `options` that the caller gave; see _patches.py.
splitting = threading.local()


def register_for_all_devices(group: dist.ProcessGroup, backend: Any) -> None:
    group._set_default_backend(group.BackendType.CUSTOM)
    for device in DEVICES:
        group._register_backend(device, group.BackendType.CUSTOM, backend)


@never_compiled
class Controls(Collectives, Exchanges):
    """The methods besides collectives that a backend shares with a process group."""

    def _adopt(self, membership: Membership | None, timeout: timedelta) -> None:
        self._membership = membership
        self._tracker = Tracker(effective_timeout(timeout))

    def getBackendName(self) -> str:
        return "weir"

    def shutdown(self) -> None:
        if self._membership is not None:
            self._membership.close()

    def abort(self) -> None:
        if self._membership is not None:
            self._membership.abort("its process group was aborted")

    def set_timeout(self, timeout: timedelta) -> None:
        if timeout <= timedelta(0):
            raise errors.ArgumentError(f"a timeout must be above 0 seconds, not {timeout}")
        self._tracker.timeout = timeout.total_seconds()

    def _add_ephemeral_timeout(self, timeout: timedelta) -> None:
        self._tracker.extend_timeout(timeout)

    def _get_sequence_number_for_group(self) -> int:
        return self._tracker.sequence

    def _set_sequence_number_for_group(self) -> None:
        """They start at 0 on every rank."""

    def _enable_collectives_timing(self) -> None:
        """Every call is timed."""

    def _wait_for_pending_works(self) -> None:
        self._tracker.wait_for_collectives()

    def _split_membership(
        self, store: dist.Store, ranks: Sequence[int], timeout: timedelta, opts: Any
    ) -> Membership | None:
        """Only the ranks that are named take part."""
        own = self._own
        if len(set(ranks)) != len(ranks) or not all(0 <= rank < own.size for rank in ranks):
            raise errors.ArgumentError(
                f"a part of the group needs distinct ranks from 0 to {own.size - 1}, not {ranks}"
            )
        if own.rank not in ranks:
            return None
        rendezvous = Rendezvous(store, list(ranks).index(own.rank), len(ranks), timeout)
        return Membership(rendezvous, "split", options=self._options_for_part(opts))

    def _options_for_part(self, given: Any) -> Any:
        """PyTorch passes a copy of the group's own options where the caller has given none."""
        given = getattr(splitting, "options", None) or given
        if is_for_nccl(given):
            return Options(compress=self._own.options.compress, nccl=given)
        is_own = given is None or given.backend in ("weir", "gloo")
        return self._own.options if is_own and not isinstance(given, Options) else given


@never_compiled
class WeirBackend(Controls, _c10d.Backend):  # type: ignore[name-defined]
    supports_splitting = True
    supports_shrinking = True
    # No abort hooks: Python would hold the GIL in the flight recorder's, which then stalls.

    def __init__(self, membership: Membership, timeout: timedelta) -> None:
        _c10d.Backend.__init__(self, membership.rank, membership.size)
        self._adopt(membership, timeout)

    @property
    def supports_coalescing(self) -> bool:
        """PyTorch then gives a batch of sends one work, and only NCCL has a use for that."""
        return has_nccl()

    @property
    def options(self) -> Any:
        return _c10d.Backend.Options("weir", timedelta(seconds=self._tracker.timeout))

    def get_error(self) -> Any:
        failure = self._tracker.failure
        if failure is None:
            return _c10d.ErrorType.SUCCESS
        if issubclass(failure, errors.TimeoutError):
            return _c10d.ErrorType.TIMEOUT
        is_remote = issubclass(failure, errors.PeerError)
        return _c10d.ErrorType.REMOTE_ERROR if is_remote else _c10d.ErrorType.COMM_ERROR

    def split(self, store: dist.Store, ranks: Sequence[int], opts: Any) -> "WeirBackend | None":
        membership = self._split_membership(store, ranks, opts._timeout, opts)
        return None if membership is None else WeirBackend(membership, opts._timeout)

    def perform_nocolor_split(self, device: torch.device) -> None:
        """PyTorch calls this on ranks outside a new group, which Weir does not need."""

    def merge(self, store: dist.Store, opts: Any, rank: int, size: int) -> "WeirBackend":
        membership = Membership(
            Rendezvous(store, rank, size, opts._timeout),
            "merge",
            options=self._options_for_part(opts),
        )
        return WeirBackend(membership, opts._timeout)

    def shrink(
        self, ranks_to_exclude: Sequence[int], shrink_flags: int = 0, opts_override: Any = None
    ) -> "WeirBackend | None":
        own = self._own
        ranks = [rank for rank in range(own.size) if rank not in ranks_to_exclude]
        if shrink_flags & dist.distributed_c10d.SHRINK_ABORT:
            own.abandon("its process group was shrunk")
        store = dist.PrefixStore(f"without/{sorted(ranks_to_exclude)}", own.store)
        return self.split(store, ranks, opts_override or self.options)

    def get_reconfigure_handle(self) -> str:
        raise errors.ArgumentError(
            "reconfiguring needs init_process_group(enable_reconfigure=True)"
        )

    def reconfigure(self, opts: Any) -> dist.Work:
        raise errors.ArgumentError(
            "reconfiguring needs init_process_group(enable_reconfigure=True)"
        )


@never_compiled
class ReconfigurableBackend(WeirBackend):
    """It meets no other rank until it is first reconfigured."""

    supports_reconfigure = True

    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: timedelta, options: Any
    ) -> None:
        _c10d.Backend.__init__(self, rank, size)
        self._options = options
        self._adopt(None, timeout)
        self._place = rank, size
        self._handles = Handles(store)
        self._compares_calls = dist.get_debug_level() == dist.DebugLevel.DETAIL

    def rank(self) -> int:
        return self._place[0]

    def size(self) -> int:
        return self._place[1]

    def get_reconfigure_handle(self) -> str:
        return self._handles.own(self.rank())

    def reconfigure(self, opts: Any) -> dist.Work:
        """If the ranks fail to meet, the group has none until it is reconfigured again."""
        if opts.hints:
            raise errors.ArgumentError(f"Weir takes no hints, but got {sorted(opts.hints)}")
        timeout = opts.timeout or timedelta(seconds=self._tracker.timeout)
        record = Record(timeout=timeout.total_seconds())
        ordered, rank = self._handles.accept(opts.uuid, opts.handles)
        old, self._membership = self._membership, None
        if old is not None:
            old.abandon("its process group was reconfigured")
        store = self._handles.meeting_place(opts.uuid, ordered, timeout)
        rendezvous = Rendezvous(store, rank, len(ordered), timeout)
        groups_made = max(rendezvous.exchange("groups", _world.group_count))
        self._membership = Membership(rendezvous, "regroup", options=self._options)
        self._place = rank, len(ordered)
        self._tracker = Tracker(self._tracker.timeout)  # The old ranks' calls may still fail.
        self._update_pytorch(groups_made)
        done = running_future()
        done.set_result(None)
        return Work(done, [], record.end())

    def split(self, store: dist.Store, ranks: Sequence[int], opts: Any) -> WeirBackend | None:
        """PyTorch passes the group's first store, which the ranks may no longer share."""
        return super().split(dist.PrefixStore(f"split/{ranks}", self._own.store), ranks, opts)

    def _update_pytorch(self, groups_made: int) -> None:
        """New groups and hooks take the default group's store and ranks, and a count for a name."""
        group, own = _world.default_pg, self._own
        if isinstance(group, ReconfigurableGroup) and group._backend is self:
            _world.pg_map[group] = _world.pg_map[group][0], dist.PrefixStore("groups", own.store)
            _world.pg_group_ranks[group] = {rank: rank for rank in range(own.size)}
            _world.group_count = groups_made


@never_compiled
class ReconfigurableGroup(dist.ProcessGroup):
    """A backend in Python cannot change the rank and size that C++ sees, but a group can."""

    def __init__(self, store: dist.Store, backend: ReconfigurableBackend) -> None:
        super().__init__(store, backend.rank(), backend.size())
        self._backend = backend
        register_for_all_devices(self, backend)

    def getRank(self) -> int:
        return self._backend.rank()

    def getSize(self) -> int:
        return self._backend.size()
