"""PyTorch's collectives, under the names and with the arguments that its backends have."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from weir._errors import ArgumentError, MismatchError
from weir.torch._call import (
    Call,
    Reduction,
    check_not_captured,
    find_reduction,
    is_dense,
    make_call,
)
from weir.torch._compiler import never_compiled
from weir.torch._compress import format_of_block
from weir.torch._membership import Membership
from weir.torch._nccl import NcclCall
from weir.torch._side import Parts, Transfer
from weir.torch._tracker import Tracker
from weir.torch._work import Batch, Record, Work, all_of

Tensors = list[torch.Tensor]

_OP_TYPES = torch._C._distributed_c10d.OpType
# From this size on, each tensor of a list has a call of its own, which saves copying them into one.
_LARGE_BYTES = 1 << 20
_DESCRIPTION_BYTES = 512
# The calls in which every rank's inputs have the same shapes.
_SYMMETRIC = {
    *("ALLREDUCE", "ALLREDUCE_COALESCED", "BROADCAST", "REDUCE", "GATHER"),
    *("_ALLGATHER_BASE", "REDUCE_SCATTER", "_REDUCE_SCATTER_BASE"),
}


def _only(tensors: Any) -> Any:
    """PyTorch's methods take a tensor, or a list with one for each device of the process."""
    if isinstance(tensors, torch.Tensor):
        return tensors
    if len(tensors) != 1:
        raise ArgumentError(f"a collective takes one tensor from each rank, not {len(tensors)}")
    return tensors[0]


def _listed(parts: Any) -> Tensors:
    """One tensor for each rank, perhaps in a list with one entry for each device."""
    return list(_only(parts) if parts and not isinstance(parts[0], torch.Tensor) else parts)


def _tensors_in(value: Any) -> Tensors:
    if isinstance(value, list):
        return [tensor for each in value for tensor in _tensors_in(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def _options(kind: type, given: Any, op: Any = None, root: int | None = None) -> Any:
    """PyTorch's methods take an object of options, or just the operation or the root."""
    if getattr(given, "config", None) is not None:
        raise ArgumentError("Weir's collectives take no config")
    if isinstance(given, kind):
        return given
    options = kind()
    if isinstance(given, int):
        root = given
    elif given is not None:
        op = given
    if op is not None:
        options.reduceOp = op
    if root is not None:
        options.rootRank = root
    return options


def _check_alike(call: str, first: torch.Tensor, others: Sequence[torch.Tensor]) -> None:
    for tensor in (first, *others):
        if not is_dense(tensor) or (tensor.dtype, tensor.device) != (first.dtype, first.device):
            raise ArgumentError(
                f"{call} takes strided tensors of one type and device, but got {first.dtype} on "
                f"{first.device} and {tensor.layout}, {tensor.dtype} on {tensor.device}"
            )


@never_compiled
class Collectives:
    """Sums and copies go to the engine, and the other calls to the side or to NCCL."""

    _membership: Membership | None
    _tracker: Tracker
    _batch: list[Work] | None = None
    _compares_calls = False  # What TORCH_DISTRIBUTED_DEBUG=DETAIL asks for.

    @property
    def _own(self) -> Membership:
        if self._membership is None:
            raise ArgumentError("the group has no ranks until it has been reconfigured")
        return self._membership

    def allreduce(self, tensors: Any, opts: Any = None, op: Any = None) -> dist.Work:
        opts = _options(dist.AllreduceOptions, opts, op)
        tensor = _only(tensors)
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
        opts = _options(dist.AllreduceCoalescedOptions, opts)
        return self._allreduce("ALLREDUCE_COALESCED", list(tensors), opts)

    def _allreduce(self, kind: str, tensors: Tensors, opts: Any) -> dist.Work:
        calls = []
        for tensor in tensors:
            in_place, reduction = [tensor], find_reduction(tensor.dtype, opts.reduceOp)
            calls.append(self._call("allreduce", in_place, in_place, reduction))
        return self._start(kind, calls, tensors, tensors, opts)

    def broadcast(self, tensors: Any, opts: Any = None, root: int | None = None) -> dist.Work:
        opts = _options(dist.BroadcastOptions, opts, root=root)
        tensor = [_only(tensors)]
        inputs, outputs = (tensor, []) if opts.rootRank == self._own.rank else ([], tensor)
        call = self._call("broadcast", inputs, outputs, root=opts.rootRank)
        return self._start("BROADCAST", [call], tensor, tensor, opts, written=outputs)

    def reduce(
        self, tensors: Any, opts: Any = None, op: Any = None, root: int | None = None
    ) -> dist.Work:
        opts = _options(dist.ReduceOptions, opts, op, root)
        tensor = [_only(tensors)]
        reduction = find_reduction(tensor[0].dtype, opts.reduceOp)
        outputs = tensor if opts.rootRank == self._own.rank else []
        call = self._call("reduce", tensor, outputs, reduction, opts.rootRank)
        return self._start("REDUCE", [call], tensor, tensor, opts, written=outputs)

    def allgather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> dist.Work:
        opts = _options(dist.distributed_c10d.AllgatherOptions, opts)
        outputs, own = _listed(output_tensors), _only(input_tensors)
        return self._start("ALLGATHER", self._gather_list(outputs, own), [own], outputs, opts)

    def allgather_coalesced(
        self, output_lists: list[Tensors], input_list: Tensors, opts: Any = None
    ) -> dist.Work:
        opts = _options(dist.distributed_c10d.AllgatherOptions, opts)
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
        opts = _options(dist.distributed_c10d.AllgatherOptions, opts)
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
        opts = _options(dist.ReduceScatterOptions, opts, op)
        own, inputs = _only(output_tensors), _listed(input_tensors)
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
        opts = _options(dist.ReduceScatterOptions, opts)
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

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        """PyTorch's C++ passes options in the place of the timeout."""
        timeout = getattr(timeout, "timeout", timeout)
        is_set = timeout is not None and timeout >= timedelta(0)
        seconds = timeout.total_seconds() if is_set else self._tracker.timeout_for(None)
        self._own.side.monitored_barrier(seconds, self._tracker.timeout, wait_all_ranks)

    def gather(
        self, output_tensors: Any, input_tensors: Any, opts: Any = None, root: int | None = None
    ) -> dist.Work:
        opts = _options(dist.GatherOptions, opts, root=root)
        own, parts = _only(input_tensors), _listed(output_tensors)
        self._check_rooted("gather", own, parts, opts.rootRank)
        if own.is_cuda:
            return self._on_nccl("gather", [parts] if parts else [], [own], opts)
        return self._exchange("GATHER", {opts.rootRank: own}, dict(enumerate(parts)), opts)

    def gather_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        opts, size = _options(dist.GatherOptions, opts), self._own.size
        if opts.rootRank != self._own.rank:
            return self.gather([], input, opts)
        if output.numel() != size * input.numel() or not output.is_contiguous():
            raise ArgumentError(
                f"gather on {size} ranks needs a contiguous output of {size * input.numel()} "
                f"elements, but got the shape {list(output.shape)} and strides {output.stride()}"
            )
        return self.gather(list(output.data.view(size, *input.shape)), input, opts)

    def scatter(
        self, output_tensors: Any, input_tensors: Any, opts: Any = None, root: int | None = None
    ) -> dist.Work:
        opts = _options(dist.ScatterOptions, opts, root=root)
        own, parts = _only(output_tensors), _listed(input_tensors)
        self._check_rooted("scatter", own, parts, opts.rootRank)
        if own.is_cuda:
            return self._on_nccl("scatter", [own], [parts] if parts else [], opts)
        return self._exchange("SCATTER", dict(enumerate(parts)), {opts.rootRank: own}, opts)

    def alltoall(
        self, output_tensors: Tensors, input_tensors: Tensors, opts: Any = None
    ) -> dist.Work:
        opts = _options(dist.AllToAllOptions, opts)
        outputs, inputs = list(output_tensors), list(input_tensors)
        self._check_count("all_to_all", outputs)
        self._check_count("all_to_all", inputs)
        _check_alike("all_to_all", inputs[0], inputs + outputs)
        if inputs[0].is_cuda:
            return self._on_nccl("alltoall", outputs, inputs, opts)
        return self._exchange("ALLTOALL", dict(enumerate(inputs)), dict(enumerate(outputs)), opts)

    def all_to_all_single(
        self,
        output: torch.Tensor,
        input: torch.Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        opts: Any = None,
    ) -> dist.Work:
        opts = _options(dist.AllToAllOptions, opts)
        _check_alike("all_to_all", input, [output])
        outputs = self._split(output, output_split_sizes)
        inputs = self._split(input, input_split_sizes)
        if input.is_cuda:
            splits = list(output_split_sizes), list(input_split_sizes)
            return self._on_nccl("alltoall_base", output, input, *splits, opts)
        return self._exchange("ALLTOALL_BASE", inputs, outputs, opts, ([input], [output]))

    def send(self, tensors: Any, dstRank: int, tag: int = 0) -> dist.Work:
        tensor = self._check_transfer("send", tensors, dstRank, tag)
        if tensor.is_cuda:
            return self._transfer_on_nccl("send", tensor, dstRank, tag)
        return self._transfer("SEND", tensor, lambda: self._own.side.send(tensor, dstRank, tag))

    def recv(self, tensors: Any, srcRank: int, tag: int = 0) -> dist.Work:
        tensor = self._check_transfer("recv", tensors, srcRank, tag)
        if tensor.is_cuda:
            return self._transfer_on_nccl("recv", tensor, srcRank, tag)
        return self._transfer("RECV", tensor, lambda: self._own.side.receive(tensor, srcRank, tag))

    def recv_anysource(self, tensors: Any, tag: int = 0) -> dist.Work:
        tensor, side = self._check_transfer("recv", tensors, None, tag), self._own.side
        if tensor.is_cuda or self._own.size == 1:
            raise ArgumentError("a receive from any rank needs a CPU tensor, and another rank")
        return self._transfer("RECVANYSOURCE", tensor, lambda: side.receive(tensor, None, tag))

    # The names of older releases of PyTorch.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single

    def start_coalescing(self) -> None:
        if self._membership is not None:  # PyTorch aborts any group in such a block.
            self._membership.nccl.start_batch()
        self._batch = []

    def end_coalescing(self) -> dist.Work:
        works, self._batch = self._batch or [], None
        own, timeout = self._membership, self._tracker.timeout_for(None)
        if own is not None and (calls := own.nccl.end_batch(timeout)):
            works.append(self._work_of("COALESCED", calls, timeout))
        return Batch(works, timeout)

    def _check_count(self, collective: str, parts: Tensors) -> None:
        if len(parts) != self._own.size:
            raise ArgumentError(
                f"{collective} on {self._own.size} ranks needs a list of as many tensors, "
                f"not {len(parts)}"
            )

    def _fits_one_call(self, collective: str, parts: Tensors, own: torch.Tensor) -> bool:
        self._check_count(collective, parts)
        is_even = all(part.numel() == own.numel() for part in parts)
        return is_even and own.numel() * own.element_size() < _LARGE_BYTES

    def _check_rooted(self, call: str, own: torch.Tensor, parts: Tensors, root: int) -> None:
        if not 0 <= root < self._own.size:
            last = self._own.size - 1
            raise ArgumentError(f"the root of {call} must be from 0 to {last}, not {root}")
        if root == self._own.rank:
            self._check_count(call, parts)
        elif parts:
            raise ArgumentError(f"only the root of {call} gives a list of tensors")
        _check_alike(call, own, parts)

    def _check_transfer(self, call: str, tensors: Any, peer: int | None, tag: int) -> torch.Tensor:
        tensor, own = _only(tensors), self._own
        _check_alike(call, tensor, [])
        is_self = peer == own.rank and not tensor.is_cuda  # NCCL can, in a batch.
        if is_self or (peer is not None and not 0 <= peer < own.size):
            raise ArgumentError(f"{call} needs another rank from 0 to {own.size - 1}, not {peer}")
        if tag < 0:
            raise ArgumentError(f"a tag must be nonnegative, not {tag}")
        return tensor

    def _split(self, tensor: torch.Tensor, sizes: Sequence[int]) -> Parts:
        size, rows = self._own.size, len(tensor) if tensor.dim() else -1
        sizes = list(sizes) or [rows // size] * size
        if len(sizes) != size or sum(sizes) != rows or min(sizes) < 0:
            raise ArgumentError(
                f"all_to_all on {size} ranks cannot split the shape {list(tensor.shape)} "
                f"into {sizes} rows"
            )
        return dict(enumerate(tensor.data.split(sizes)))

    def _call(
        self,
        collective: str,
        inputs: Tensors,
        outputs: Tensors,
        reduction: Reduction | None = None,
        root: int | None = None,
    ) -> Call:
        own = self._own
        self._tracker.hazards.wait(inputs, outputs, own.engine.await_call)
        compress = format_of_block() or own.engine.compress
        return make_call(collective, inputs, outputs, own.size, reduction, root, compress)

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

    def _exchange(
        self,
        kind: str,
        inputs: Parts,
        outputs: Parts,
        opts: Any,
        wholes: tuple[Tensors, Tensors] | None = None,
    ) -> dist.Work:
        own, timeout = self._own, self._tracker.timeout_for(opts)
        if own.rank in inputs and inputs[own.rank].numel() != outputs[own.rank].numel():
            raise ArgumentError(
                f"rank {own.rank} sends itself {inputs[own.rank].numel()} elements, "
                f"and expects {outputs[own.rank].numel()}"
            )
        start = lambda: own.side.exchange(inputs, outputs, timeout)  # noqa: E731
        given, filled = wholes or (list(inputs.values()), list(outputs.values()))
        return self._run(kind, given, filled, timeout, start)

    def _transfer(self, kind: str, tensor: torch.Tensor, post: Callable[[], Transfer]) -> dist.Work:
        posted: list[Transfer] = []

        def start() -> "Future[Any]":
            posted.append(post())
            return posted[0].done

        done, record = self._tracker.track(kind, [tensor], self._tracker.timeout_for(None), start)
        interrupt = self._own.abort_if_unwinding
        return self._batched(Work(done, [tensor], record, posted[0].start_timeout, interrupt))

    def _on_nccl(self, method: str, outputs: Any, inputs: Any, *others: Any) -> dist.Work:
        """The last argument is the options."""
        own, timeout = self._own, self._tracker.timeout_for(others[-1])
        self._tracker.hazards.wait(_tensors_in(inputs), _tensors_in(outputs), own.engine.await_call)
        call = own.nccl.collective(method, timeout, outputs, inputs, *others)
        self._tracker.sequence += 1
        return self._batched(self._work_of(method.upper(), [call], timeout))

    def _transfer_on_nccl(
        self, method: str, tensor: torch.Tensor, peer: int, tag: int
    ) -> dist.Work:
        """As with NCCL, one in a batch has no work of its own."""
        own, timeout = self._own, self._tracker.timeout_for(None)
        inputs, outputs = ([tensor], []) if method == "send" else ([], [tensor])
        self._tracker.hazards.wait(inputs, outputs, own.engine.await_call)
        calls = own.nccl.transfer(method, timeout, tensor, peer, tag)
        self._tracker.sequence += 1
        return self._work_of(method.upper(), calls, timeout) if calls else None

    def _work_of(self, kind: str, calls: list[NcclCall], timeout: float) -> Work:
        for call in calls:
            self._tracker.hazards.add_nccl(call)
        outputs = [tensor for call in calls for tensor in call.outputs]
        record = Record(getattr(_OP_TYPES, kind), self._tracker.sequence, timeout)
        return Work(all_of([]), outputs, record, on_nccl=calls)

    def _run(
        self,
        kind: str,
        inputs: Tensors,
        outputs: Tensors,
        timeout: float,
        start: "Callable[[], Future[Any]]",
        written: Tensors | None = None,
    ) -> dist.Work:
        """`written` is given where this rank does not write the outputs that its work returns."""
        if self._compares_calls:
            self._compare(kind, inputs if kind in _SYMMETRIC else [], timeout)

        def start_and_note() -> "Future[Any]":
            self._tracker.hazards.add(
                call := start(), inputs, outputs if written is None else written
            )
            return call

        done, record = self._tracker.track(kind, inputs, timeout, start_and_note)
        self._tracker.unfinished.add(done)
        done.add_done_callback(self._tracker.unfinished.discard)
        interrupt = self._own.abort_if_unwinding
        return self._batched(Work(done, outputs, record, on_interrupt=interrupt))

    def _batched(self, work: Work) -> Work:
        if self._batch is not None:
            self._batch.append(work)
        return work

    def _compare(self, kind: str, inputs: Tensors, timeout: float) -> None:
        shapes = json.dumps([[str(each.dtype), *each.shape] for each in inputs])
        text = f"{kind.strip('_')} of {shapes}".encode()[:_DESCRIPTION_BYTES]
        own = torch.tensor(list(text.ljust(_DESCRIPTION_BYTES)), dtype=torch.uint8, device="cpu")
        everyone = own.new_empty(self._own.size, _DESCRIPTION_BYTES)
        call = self._call("allgather", [own], [everyone])
        call.timeout = timeout
        self._own.engine.submit(call).result()
        for rank, theirs in enumerate(everyone):
            if not torch.equal(theirs, own):
                raise MismatchError(
                    f"Detected mismatch between collectives on ranks: rank {self._own.rank} called "
                    f"{text.decode()}, and rank {rank} {bytes(theirs.tolist()).decode().rstrip()}"
                )
