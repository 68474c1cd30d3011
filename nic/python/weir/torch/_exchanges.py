"""PyTorch's calls that go straight from rank to rank: over the side's links, or through NCCL."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from weir._errors import ArgumentError
from weir.torch._arguments import Tensors, check_alike, listed, only, options_of, tensors_in
from weir.torch._compiler import never_compiled
from weir.torch._nccl import NcclCall
from weir.torch._runner import Runner
from weir.torch._side import Parts, Transfer
from weir.torch._work import Batch, Record, Work, all_of

_OP_TYPES = torch._C._distributed_c10d.OpType


@never_compiled
class Exchanges(Runner):
    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        """PyTorch's C++ passes options in the place of the timeout."""
        timeout = getattr(timeout, "timeout", timeout)
        is_set = timeout is not None and timeout >= timedelta(0)
        seconds = timeout.total_seconds() if is_set else self._tracker.timeout_for(None)
        self._own.side.monitored_barrier(seconds, self._tracker.timeout, wait_all_ranks)

    def gather(
        self, output_tensors: Any, input_tensors: Any, opts: Any = None, root: int | None = None
    ) -> dist.Work:
        opts = options_of(dist.GatherOptions, opts, root=root)
        own, parts = only(input_tensors), listed(output_tensors)
        self._check_rooted("gather", own, parts, opts.rootRank)
        if own.is_cuda:
            return self._on_nccl("gather", [parts] if parts else [], [own], opts)
        return self._exchange("GATHER", {opts.rootRank: own}, dict(enumerate(parts)), opts)

    def gather_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        opts, size = options_of(dist.GatherOptions, opts), self._own.size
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
        opts = options_of(dist.ScatterOptions, opts, root=root)
        own, parts = only(output_tensors), listed(input_tensors)
        self._check_rooted("scatter", own, parts, opts.rootRank)
        if own.is_cuda:
            return self._on_nccl("scatter", [own], [parts] if parts else [], opts)
        return self._exchange("SCATTER", dict(enumerate(parts)), {opts.rootRank: own}, opts)

    def alltoall(
        self, output_tensors: Tensors, input_tensors: Tensors, opts: Any = None
    ) -> dist.Work:
        opts = options_of(dist.AllToAllOptions, opts)
        outputs, inputs = list(output_tensors), list(input_tensors)
        self._check_count("all_to_all", outputs)
        self._check_count("all_to_all", inputs)
        check_alike("all_to_all", inputs[0], inputs + outputs)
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
        opts = options_of(dist.AllToAllOptions, opts)
        check_alike("all_to_all", input, [output])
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

    def _check_rooted(self, call: str, own: torch.Tensor, parts: Tensors, root: int) -> None:
        if not 0 <= root < self._own.size:
            last = self._own.size - 1
            raise ArgumentError(f"the root of {call} must be from 0 to {last}, not {root}")
        if root == self._own.rank:
            self._check_count(call, parts)
        elif parts:
            raise ArgumentError(f"only the root of {call} gives a list of tensors")
        check_alike(call, own, parts)

    def _check_transfer(self, call: str, tensors: Any, peer: int | None, tag: int) -> torch.Tensor:
        tensor, own = only(tensors), self._own
        check_alike(call, tensor, [])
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
        self._tracker.hazards.wait(tensors_in(inputs), tensors_in(outputs), own.engine.await_call)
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
