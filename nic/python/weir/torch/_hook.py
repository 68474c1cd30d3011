"""A DDP communication hook: ranks reduce within their host, and one of them uses the switch."""

import os
import weakref
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

from weir import _errors as errors
from weir._compress import Format
from weir._library import FORMATS, check_choice
from weir.torch._address import this_machine
from weir.torch._call import check_not_captured, find_reduction, is_dense, make_call
from weir.torch._engine import Engine
from weir.torch._feedback import Residuals
from weir.torch._rendezvous import FellBackError, Rendezvous
from weir.torch._stock import StockBackends
from weir.torch._work import torch_future

_SUM = dist.ReduceOp(dist.ReduceOp.SUM)
_REPORT_BYTES = 1024


@dataclass
class _Bucket:
    gradients: torch.Tensor
    averaged: torch.futures.Future
    intra_node: dist.Work | None = None  # The reduce within the host.
    inter_node: "Future[None] | None" = None  # The allreduce between hosts, on the leader only.


class HookState:
    """The state for `allreduce_hook`. Every rank of the group makes one, at the same point.

    Ranks with the same `host` reduce among themselves first. The lowest is their leader.
    `compress` replaces WEIR_COMPRESS for what leaders send. With `error_feedback`, a leader adds
    what rounding took from its gradients to those of the next step.
    """

    def __init__(
        self,
        process_group: dist.ProcessGroup | None = None,
        *,
        host: str | None = None,
        timeout: timedelta = dist.default_pg_timeout,
        compress: Format | None = None,
        error_feedback: bool = False,
    ) -> None:
        if compress is not None:
            check_choice("compress", compress, FORMATS)
        if (
            error_feedback
            and (compress or os.environ.get("WEIR_COMPRESS") or "off").lower() == "off"
        ):
            raise errors.ArgumentError(
                "error_feedback needs compression; pass compress, or set WEIR_COMPRESS"
            )
        self._group = dist.group.WORLD if process_group is None else process_group
        rank, size = dist.get_rank(self._group), dist.get_world_size(self._group)
        self._saved: dict[str, Any] = {
            "ranks": dist.get_process_group_ranks(self._group),
            "hosts": {} if host is None else {rank: host},
            "timeout": timeout,
            "options": {"compress": compress, "error_feedback": error_feedback},
        }
        store = dist.PrefixStore(
            "hook", dist.distributed_c10d._get_process_group_store(self._group)
        )
        rendezvous = Rendezvous(
            store, rank, size, timeout, this_machine() if host is None else host
        )
        by_host: dict[str, list[int]] = {}
        for each, name in enumerate(rendezvous.hosts):
            by_host.setdefault(name, []).append(each)

        self._pending: list[_Bucket] = []
        self._residuals = Residuals() if error_feedback else None
        self._engine: Engine | None = None
        self._local: StockBackends | None = None
        self._report = bytearray(_REPORT_BYTES)  # The leader's error, if it has one.
        self._report_tensor = torch.frombuffer(self._report, dtype=torch.uint8)
        self._has_fallen_back = False
        if size == 1:
            return  # Its own gradients are the average.
        try:
            driver = rendezvous.join(
                "hook",
                [ranks[0] for ranks in by_host.values()],
                may_fall_back=True,
                compress=compress,
            )
        except FellBackError:
            self._has_fallen_back = True
            return
        if driver is not None:
            self._engine = Engine(driver)
            weakref.finalize(self, self._engine.close)
        local = by_host[rendezvous.hosts[rank]]
        if len(local) > 1:
            store = dist.PrefixStore(f"host/{local[0]}", rendezvous.store)
            address = rendezvous.own_address()
            self._local = StockBackends(store, local.index(rank), len(local), timeout, address)

    def __getstate__(self) -> dict[str, Any]:
        """A copy joins a job of its own, on the default group, when it is first used."""
        return {"_saved": self._saved}

    def _revive(self) -> None:
        saved = self._saved
        if saved["ranks"] != list(range(dist.get_world_size())):
            raise errors.ArgumentError(
                f"this HookState is a copy of one for ranks {saved['ranks']}, which are not "
                "those of the default group; make a new one"
            )
        HookState.__init__(
            self,
            host=saved["hosts"].get(dist.get_rank()),
            timeout=saved["timeout"],
            **saved.get("options", {}),
        )

    def _average(self, bucket: dist.GradBucket) -> torch.futures.Future:
        if not hasattr(self, "_group"):
            self._revive()
        gradients = bucket.buffer()
        if self._has_fallen_back or not is_dense(gradients):
            averaged = default_hooks.allreduce_hook(self._group, bucket)
        else:
            averaged = self._start(gradients, bucket.parameters())
        if bucket.is_last():
            self._share()
        elif len(self._pending) == 1 and torch._C._current_graph_task_id() != -1:
            # DDP may skip its last bucket, if that has only unused parameters.
            torch.autograd.Variable._execution_engine.queue_callback(self._share)
        return averaged

    def _start(
        self, gradients: torch.Tensor, parameters: list[torch.Tensor]
    ) -> torch.futures.Future:
        check_not_captured(gradients.device)
        gradients.div_(self._group.size())  # Divide first, as DDP does, to avoid overflow.
        bucket = _Bucket(gradients, torch_future([gradients]))
        summed = [torch.view_as_real(gradients) if gradients.is_complex() else gradients]
        if self._local is not None:
            bucket.intra_node = self._local.of(gradients).reduce(summed, dist.ReduceOptions())
        if self._engine is not None:
            reduction = find_reduction(summed[0].dtype, _SUM)
            hosts = self._engine.driver.size
            compress = self._engine.compress if hosts > 1 else "off"
            call = make_call("allreduce", summed, summed, hosts, reduction, compress=compress)
            if self._residuals is not None and call.compress != "off":
                call.residual = self._residuals.of(parameters, call.length)
            await_input = None if bucket.intra_node is None else bucket.intra_node.wait
            try:
                bucket.inter_node = self._engine.submit(call, await_input)
            except errors.Error as error:  # _share() raises it, on all of the host's ranks.
                bucket.inter_node = Future()
                bucket.inter_node.set_exception(error)
        self._pending.append(bucket)
        return bucket.averaged

    def _share(self) -> None:
        """Broadcasts each of the leader's sums to the host's other ranks, as it arrives.

        Doing so here, and not from callbacks, gives a host's ranks one order of calls: NCCL
        deadlocks without it. The backward pass has nothing left to compute by now.
        """
        buckets, self._pending = self._pending, []
        if not buckets:
            return
        failure: BaseException | None = None
        shares = []
        for bucket in buckets:
            if bucket.inter_node is not None:
                failure = failure or bucket.inter_node.exception()
            elif bucket.intra_node is not None:
                bucket.intra_node.wait()
            if self._local is not None:
                shares.append(self._local.of(bucket.gradients).broadcast(bucket.gradients, 0))
        if self._local is not None:
            failure = self._share_failure(self._local, failure)
        for share in shares:
            share.wait()
        if failure is not None:
            raise failure
        self._forget_after_overflow(buckets)
        for bucket in buckets:
            bucket.averaged.set_result(bucket.gradients)

    def _forget_after_overflow(self, buckets: list[_Bucket]) -> None:
        """A GradScaler skips the step and changes its scale, which no residual then has."""
        if self._residuals is None or self._engine is None:
            return
        if not all(bucket.gradients.isfinite().all() for bucket in buckets):
            self._residuals.clear()

    def _share_failure(
        self, local: StockBackends, failure: BaseException | None
    ) -> BaseException | None:
        text = "" if failure is None else f"{type(failure).__name__} {failure}"
        self._report[:] = text.encode()[:_REPORT_BYTES].ljust(_REPORT_BYTES)
        local.of(self._report_tensor).broadcast(self._report_tensor, 0).wait()
        kind, _, message = self._report.decode(errors="replace").rstrip().partition(" ")
        if failure is None and kind:
            failure = getattr(errors, kind, errors.Error)(message)
        return failure


def allreduce_hook(state: HookState, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Averages gradients. Use as `model.register_comm_hook(HookState(), allreduce_hook)`."""
    return state._average(bucket)
