"""A DDP communication hook: ranks reduce within their host, and one of them uses the switch."""

import os
import socket
import weakref
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

from weir import _errors as errors
from weir.torch._call import find_reduction, is_dense, make_call
from weir.torch._engine import Engine
from weir.torch._meeting import FellBackError, Meeting
from weir.torch._side import create_side_group
from weir.torch._work import torch_future

_SUM = dist.ReduceOp(dist.ReduceOp.SUM)
_REPORT_BYTES = 1024


def _this_host() -> str:
    """Containers and lab nodes may share a name, but each has its own network."""
    return f"{socket.gethostname()}/{os.stat('/proc/self/ns/net').st_ino}"


@dataclass
class _Bucket:
    gradients: torch.Tensor
    averaged: torch.futures.Future
    reduced: dist.Work | None = None  # Within the host.
    exchanged: "Future[None] | None" = None  # Between hosts; the leader's alone.


class HookState:
    """The state for `allreduce_hook`. Every rank of the group makes one, at the same point.

    Ranks with the same `host` reduce among themselves first. The lowest is their leader.
    """

    def __init__(
        self,
        process_group: dist.ProcessGroup | None = None,
        *,
        host: str | None = None,
        timeout: timedelta = dist.default_pg_timeout,
    ) -> None:
        self._group = dist.group.WORLD if process_group is None else process_group
        rank, size = dist.get_rank(self._group), dist.get_world_size(self._group)
        store = dist.PrefixStore(
            "hook", dist.distributed_c10d._get_process_group_store(self._group)
        )
        meeting = Meeting(store, rank, size, timeout, _this_host() if host is None else host)
        by_host: dict[str, list[int]] = {}
        for each, name in enumerate(meeting.hosts):
            by_host.setdefault(name, []).append(each)

        self._pending: list[_Bucket] = []
        self._engine: Engine | None = None
        self._neighbours: dist.ProcessGroup | None = None
        self._report = bytearray(_REPORT_BYTES)  # The leader's error, if it has one.
        self._report_tensor = torch.frombuffer(self._report, dtype=torch.uint8)
        self._has_fallen_back = False
        try:
            driver = meeting.join("hook", [ranks[0] for ranks in by_host.values()])
        except FellBackError:
            self._has_fallen_back = True
            return
        if driver is not None:
            self._engine = Engine(driver)
            weakref.finalize(self, self._engine.close)
        local = by_host[meeting.hosts[rank]]
        if len(local) > 1:
            store = dist.PrefixStore(f"host/{local[0]}", meeting.store)
            self._neighbours = create_side_group(store, local.index(rank), len(local), timeout)

    def _average(self, bucket: dist.GradBucket) -> torch.futures.Future:
        gradients = bucket.buffer()
        if self._has_fallen_back or not is_dense(gradients):
            averaged = default_hooks.allreduce_hook(self._group, bucket)
        else:
            averaged = self._start(gradients)
        if bucket.is_last():
            self._share()
        elif len(self._pending) == 1 and torch._C._current_graph_task_id() != -1:
            # DDP may skip its last bucket, if that has only unused parameters.
            torch.autograd.Variable._execution_engine.queue_callback(self._share)
        return averaged

    def _start(self, gradients: torch.Tensor) -> torch.futures.Future:
        gradients.div_(self._group.size())  # First, as DDP does, so that no sum overflows.
        bucket = _Bucket(gradients, torch_future([gradients]))
        summed = [torch.view_as_real(gradients) if gradients.is_complex() else gradients]
        if self._neighbours is not None:
            bucket.reduced = self._neighbours.reduce(summed, dist.ReduceOptions())
        if self._engine is not None:
            reduction = find_reduction(summed[0].dtype, _SUM)
            call = make_call("allreduce", summed, summed, self._engine.driver.size, reduction)
            try:
                bucket.exchanged = self._engine.submit(call, after=bucket.reduced)
            except errors.Error as error:  # It is raised later, when the neighbours listen.
                bucket.exchanged = Future()
                bucket.exchanged.set_exception(error)
        self._pending.append(bucket)
        return bucket.averaged

    def _share(self) -> None:
        """Hands the leader's sums to its neighbours, each as it comes.

        Doing so here, and not from callbacks, gives a host's ranks one order of calls: NCCL
        deadlocks without it. The backward pass has nothing left to compute by now.
        """
        buckets, self._pending = self._pending, []
        if not buckets:
            return
        failure: BaseException | None = None
        shares = []
        for bucket in buckets:
            if bucket.exchanged is not None:
                failure = failure or bucket.exchanged.exception()
            elif bucket.reduced is not None:
                bucket.reduced.wait()
            if self._neighbours is not None:
                shares.append(self._neighbours.broadcast(bucket.gradients, 0))
        if self._neighbours is not None:
            failure = self._share_failure(self._neighbours, failure)
        for share in shares:
            share.wait()
        if failure is not None:
            raise failure
        for bucket in buckets:
            bucket.averaged.set_result(bucket.gradients)

    def _share_failure(
        self, neighbours: dist.ProcessGroup, failure: BaseException | None
    ) -> BaseException | None:
        text = "" if failure is None else f"{type(failure).__name__} {failure}"
        self._report[:] = text.encode()[:_REPORT_BYTES].ljust(_REPORT_BYTES)
        neighbours.broadcast(self._report_tensor, 0).wait()
        kind, _, message = self._report.decode(errors="replace").rstrip().partition(" ")
        if failure is None and kind:
            failure = getattr(errors, kind, errors.Error)(message)
        return failure


def allreduce_hook(state: HookState, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Averages gradients. Use as `model.register_comm_hook(HookState(), allreduce_hook)`."""
    return state._average(bucket)
