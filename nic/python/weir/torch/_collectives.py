"""PyTorch's sums, copies and barrier, which go through libweir's trees."""

from concurrent.futures import Future
from typing import Any

import torch
import torch.distributed as dist

from weir._errors import ArgumentError
from weir.torch._arguments import Tensors, listed, only, options_of
from weir.torch._call import Call, check_not_captured, find_reduction
from weir.torch._compiler import never_compiled
from weir.torch._runner import Runner
from weir.torch._work import all_of

# From this size on, each tensor of a list has a call of its own, which saves copying them into one.
_LARGE_BYTES = 1 << 20


@never_compiled
class Collectives(Runner):
    def allreduce(self, tensors: Any, opts: Any = None, op: Any = None) -> dist.Work:
        opts = options_of(dist.AllreduceOptions, opts, op)
        tensor = only(tensors)
        if tensor.layout != torch.sparse_coo:
            return self._allreduce("ALLREDUCE", [tensor], opts)
        if opts.reduceOp != dist.ReduceOp.SUM or tensor.sparse_dim() == 0:
            raise ArgumentError("a sparse allreduce is a SUM of tensors with a sparse dimension")
        check_not_captured(tensor.device)
        timeout, side = self._tracker.timeout_for(opts), self._own.side
        start = lambda: side.sum_sparse(tensor, timeout)  # noqa: E731
        return self._run("_ALLREDUCE_SPARSE", [tensor], [tensor], timeout, start)

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> dist.Work:
        opts = options_of(dist.AllreduceCoalescedOptions, opts)
        return self._allreduce("ALLREDUCE_COALESCED", list(tensors), opts)

    def _allreduce(self, kind: str, tensors: Tensors, opts: Any) -> dist.Work:
        calls = []
        for tensor in tensors:
            in_place, reduction = [tensor], find_reduction(tensor.dtype, opts.reduceOp)
            calls.append(self._call("allreduce", in_place, in_place, reduction))
        return self._start(kind, calls, tensors, tensors, opts)

    def broadcast(self, tensors: Any, opts: Any = None, root: int | None = None) -> dist.Work:
        opts = options_of(dist.BroadcastOptions, opts, root=root)
        tensor = [only(tensors)]
        inputs, outputs = (tensor, []) if opts.rootRank == self._own.rank else ([], tensor)
        call = self._call("broadcast", inputs, outputs, root=opts.rootRank)
        return self._start("BROADCAST", [call], tensor, tensor, opts, written=outputs)

    def reduce(
        self, tensors: Any, opts: Any = None, op: Any = None, root: int | None = None
    ) -> dist.Work:
        opts = options_of(dist.ReduceOptions, opts, op, root)
        tensor = [only(tensors)]
        reduction = find_reduction(tensor[0].dtype, opts.reduceOp)
        outputs = tensor if opts.rootRank == self._own.rank else []
        call = self._call("reduce", tensor, outputs, reduction, opts.rootRank)
        return self._start("REDUCE", [call], tensor, tensor, opts, written=outputs)

    def allgather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> dist.Work:
        opts = options_of(dist.distributed_c10d.AllgatherOptions, opts)
        outputs, own = listed(output_tensors), only(input_tensors)
        return self._start("ALLGATHER", self._gather_list(outputs, own), [own], outputs, opts)

    def allgather_coalesced(
        self, output_lists: list[Tensors], input_list: Tensors, opts: Any = None
    ) -> dist.Work:
        opts = options_of(dist.distributed_c10d.AllgatherOptions, opts)
        if any(len(outputs) != len(input_list) for outputs in output_lists):
            raise ArgumentError(f"each list of outputs must have {len(input_list)} tensors")
        calls = []
        for index, own in enumerate(input_list):
            calls += self._gather_list([outputs[index] for outputs in output_lists], own)
        outputs = [each for outputs in output_lists for each in outputs]
        return self._start("ALLGATHER_COALESCED", calls, input_list, outputs, opts)

    def _gather_list(self, outputs: Tensors, own: torch.Tensor) -> list[Call]:
        rank = self._own.rank
        if self._fits_one_call("allgather", outputs, own):
            return [self._call("allgather", [own], outputs)]
        return [
            self._call("broadcast", [own] if root == rank else [], [output], None, root)
            for root, output in enumerate(outputs)
        ]

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> dist.Work:
        opts = options_of(dist.distributed_c10d.AllgatherOptions, opts)
        calls = [
            self._call("allgather", [own], [output])
            for output, own in zip(outputs, inputs, strict=True)
        ]
        return self._start("_ALLGATHER_BASE", calls, inputs, list(outputs), opts)

    def all_gather_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def reduce_scatter(
        self, output_tensors: Any, input_tensors: Any, opts: Any = None, op: Any = None
    ) -> dist.Work:
        opts = options_of(dist.ReduceScatterOptions, opts, op)
        own, inputs = only(output_tensors), listed(input_tensors)
        rank = self._own.rank
        reduction = find_reduction(own.dtype, opts.reduceOp)
        if self._fits_one_call("reduce_scatter", inputs, own):
            calls = [self._call("reduce_scatter", inputs, [own], reduction)]
        else:
            calls = [
                self._call("reduce", [part], [own] if root == rank else [], reduction, root)
                for root, part in enumerate(inputs)
            ]
        return self._start("REDUCE_SCATTER", calls, inputs, [own], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> dist.Work:
        opts = options_of(dist.ReduceScatterOptions, opts)
        calls = []
        for own, whole in zip(outputs, inputs, strict=True):
            reduction = find_reduction(whole.dtype, opts.reduceOp)
            calls.append(self._call("reduce_scatter", [whole], [own], reduction))
        return self._start("_REDUCE_SCATTER_BASE", calls, inputs, list(outputs), opts)

    def reduce_scatter_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def barrier(self, opts: Any = None) -> dist.Work:
        """As with Gloo, the collectives before it have ended when it does.

        As with NCCL, so has the work on the current stream of a GPU that it names.
        """
        own, timeout = self._own, self._tracker.timeout_for(opts)
        await_stream = None
        if torch.cuda.is_initialized() and (device := self._gpu_of_barrier(opts)):
            check_not_captured(device)
            await_stream = torch.cuda.current_stream(device).record_event().synchronize

        def start() -> "Future[Any]":
            barrier = own.engine.submit(Call("barrier", timeout=timeout), await_stream)
            return all_of([barrier, *self._tracker.unfinished.copy()])

        return self._run("BARRIER", [], [], timeout, start)

    def _gpu_of_barrier(self, opts: Any) -> torch.device | None:
        """PyTorch's dispatcher drops the options' device, and keeps only their device_ids."""
        if ids := getattr(opts, "device_ids", None):
            return torch.device("cuda", ids[0])
        named = getattr(opts, "device", None), getattr(self, "bound_device_id", None)
        return next((each for each in named if each is not None and each.type == "cuda"), None)

    # The names of older releases of PyTorch.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    def _fits_one_call(self, collective: str, parts: Tensors, own: torch.Tensor) -> bool:
        self._check_count(collective, parts)
        is_even = all(part.numel() == own.numel() for part in parts)
        return is_even and own.numel() * own.element_size() < _LARGE_BYTES

    def _start(
        self,
        kind: str,
        calls: list[Call],
        inputs: Tensors,
        outputs: Tensors,
        opts: Any,
        written: Tensors | None = None,
    ) -> dist.Work:
        if not calls:
            raise ArgumentError("a coalesced collective needs at least one tensor")
        engine, timeout = self._own.engine, self._tracker.timeout_for(opts)
        for call in calls:
            call.timeout = timeout
        start = lambda: all_of([engine.submit(call) for call in calls])  # noqa: E731
        return self._run(kind, inputs, outputs, timeout, start, written)
