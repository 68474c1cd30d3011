"""The process group behind init_process_group("weir").

It is a ProcessGroup in Python, not a Backend in C++, so nothing is compiled against PyTorch.
"""

import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from weir._errors import ArgumentError
from weir.torch._alone import LoneEngine
from weir.torch._call import Call, find_reduction, is_dense, make_call
from weir.torch._engine import Engine
from weir.torch._fallback import (
    call_fallback,
    create_fallback_group,
    fallback_reduce_scatter,
    install_backends,
)
from weir.torch._rendezvous import FellBackError, Rendezvous
from weir.torch._side import SideGroup
from weir.torch._work import Batch, Work

Tensors = list[torch.Tensor]

# From this size on, each tensor of a list has a call of its own, which saves copying them into one.
_LARGE_BYTES = 1 << 20

_fallen_back: "weakref.WeakSet[dist.ProcessGroup]" = weakref.WeakSet()


def create_group(request: Any, _backend_options: object) -> dist.ProcessGroup:
    rank, size, timeout = request.group_rank, request.group_size, request.timeout
    rendezvous = Rendezvous(request.store, rank, size, timeout)
    engine: Engine | LoneEngine | None = None
    if not (dist.is_initialized() and dist.group.WORLD in _fallen_back):
        engine = LoneEngine() if size == 1 else _join(rendezvous, request.group_id, size)
    if engine is None:
        fallback = create_fallback_group(rendezvous.store, rank, size, timeout)
        _fallen_back.add(fallback)
        return fallback
    try:
        side = SideGroup(rendezvous.store, rank, size, timeout)
    except BaseException:
        engine.close()
        raise
    return WeirGroup(engine, side, rendezvous.store, rank, size)


def _join(rendezvous: Rendezvous, label: str, size: int) -> Engine | None:
    try:
        driver = rendezvous.join(label, list(range(size)))
    except FellBackError:
        return None
    assert driver is not None
    return Engine(driver)


def _only(tensors: Any) -> Any:
    """PyTorch's methods take a tensor, or a list with one for each device of the process."""
    if isinstance(tensors, torch.Tensor):
        return tensors
    if len(tensors) != 1:
        raise ArgumentError(f"a collective takes one tensor from each rank, not {len(tensors)}")
    return tensors[0]


def _has_cuda(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_cuda, value))
    return isinstance(value, torch.Tensor) and bool(value.is_cuda)


def _with_own_lists(value: Any) -> Any:
    """A call may start later, by when its caller may have changed the lists that it gave."""
    return [_with_own_lists(item) for item in value] if isinstance(value, list) else value


def _options(kind: type, given: Any, op: Any = None, root: int | None = None) -> Any:
    """PyTorch's methods take an object of options, or just the operation or the root."""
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


def _delegated(name: str) -> Callable[..., Any]:
    def method(self: "WeirGroup", *arguments: Any, **options: Any) -> Any:
        return self._delegate(name, *arguments, **options)

    return method


class WeirGroup(dist.ProcessGroup):
    def __init__(
        self, engine: Engine | LoneEngine, side: SideGroup, store: dist.Store, rank: int, size: int
    ) -> None:
        super().__init__(rank, size)
        # PyTorch keeps a group's name in its backends, and some of its code calls them directly.
        install_backends(self, *side.backends)
        self._engine = engine
        self._fallback = side
        self._store = store
        self._rank = rank
        self._size = size
        self._batch: list[dist.Work] | None = None
        weakref.finalize(self, engine.close)

    def getBackendName(self) -> str:
        return "weir"

    def get_group_store(self) -> dist.Store:
        return self._store

    def shutdown(self) -> None:
        self._engine.close()
        self._fallback.shutdown()

    def abort(self) -> None:
        self._engine.abort("its process group was aborted")
        self._fallback.abort()

    def allreduce(self, tensors: Any, opts: Any = None, op: Any = None) -> dist.Work:
        opts = _options(dist.AllreduceOptions, opts, op)
        return self._allreduce("allreduce", [_only(tensors)], opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> dist.Work:
        opts = _options(dist.AllreduceCoalescedOptions, opts)
        return self._allreduce("allreduce_coalesced", list(tensors), opts)

    def _allreduce(self, method: str, tensors: Tensors, opts: Any) -> dist.Work:
        reductions = [find_reduction(tensor.dtype, opts.reduceOp) for tensor in tensors]
        if not all(reductions) or not all(map(is_dense, tensors)):
            return self._delegate(method, tensors, opts)
        calls = []
        for tensor, reduction in zip(tensors, reductions, strict=True):
            in_place = [tensor]
            calls.append(make_call("allreduce", in_place, in_place, self._size, reduction))
        return self._start(calls, tensors, opts)

    def broadcast(self, tensors: Any, opts: Any = None, root: int | None = None) -> dist.Work:
        opts = _options(dist.BroadcastOptions, opts, root=root)
        tensor = [_only(tensors)]
        if not is_dense(tensor[0]):
            return self._delegate("broadcast", tensor, opts)
        inputs, outputs = (tensor, []) if opts.rootRank == self._rank else ([], tensor)
        call = make_call("broadcast", inputs, outputs, self._size, root=opts.rootRank)
        return self._start([call], tensor, opts)

    def reduce(
        self, tensors: Any, opts: Any = None, op: Any = None, root: int | None = None
    ) -> dist.Work:
        opts = _options(dist.ReduceOptions, opts, op, root)
        tensor = [_only(tensors)]
        reduction = find_reduction(tensor[0].dtype, opts.reduceOp)
        if reduction is None or not is_dense(tensor[0]):
            return self._delegate("reduce", tensor, opts)
        outputs = tensor if opts.rootRank == self._rank else []
        call = make_call("reduce", tensor, outputs, self._size, reduction, opts.rootRank)
        return self._start([call], tensor, opts)

    def allgather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> dist.Work:
        opts = _options(dist.distributed_c10d.AllgatherOptions, opts)
        is_nested = not isinstance(input_tensors, torch.Tensor)
        outputs, own = _only(output_tensors) if is_nested else output_tensors, _only(input_tensors)
        if not is_dense(own):
            return self._delegate("allgather", [outputs], [own], opts)
        return self._start(self._gather_list(outputs, own), list(outputs), opts)

    def allgather_coalesced(
        self, output_lists: list[Tensors], input_list: Tensors, opts: Any = None
    ) -> dist.Work:
        if any(len(outputs) != len(input_list) for outputs in output_lists):
            raise ArgumentError(f"each list of outputs must have {len(input_list)} tensors")
        calls = []
        for index, own in enumerate(input_list):
            calls += self._gather_list([outputs[index] for outputs in output_lists], own)
        return self._start(calls, [each for outputs in output_lists for each in outputs], opts)

    def _gather_list(self, outputs: Tensors, own: torch.Tensor) -> list[Call]:
        if self._fits_one_call("allgather", outputs, own):
            return [make_call("allgather", [own], outputs, self._size)]
        return [
            make_call(
                "broadcast", [own] if root == self._rank else [], [output], self._size, None, root
            )
            for root, output in enumerate(outputs)
        ]

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> dist.Work:
        if not all(map(is_dense, inputs)):
            opts = _options(dist.distributed_c10d.AllgatherOptions, opts)
            return self._delegate("allgather_into_tensor_coalesced", outputs, inputs, opts)
        calls = [
            make_call("allgather", [own], [output], self._size)
            for output, own in zip(outputs, inputs, strict=True)
        ]
        return self._start(calls, list(outputs), opts)

    def all_gather_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def reduce_scatter(
        self, output_tensors: Any, input_tensors: Any, opts: Any = None, op: Any = None
    ) -> dist.Work:
        opts = _options(dist.ReduceScatterOptions, opts, op)
        is_nested = not isinstance(output_tensors, torch.Tensor)
        own, inputs = _only(output_tensors), _only(input_tensors) if is_nested else input_tensors
        reduction = find_reduction(own.dtype, opts.reduceOp)
        if reduction is None or not is_dense(own):
            whole = torch.stack(inputs)
            return self._delegate_reduce_scatter([own], [whole], opts.reduceOp)
        if self._fits_one_call("reduce_scatter", inputs, own):
            calls = [make_call("reduce_scatter", inputs, [own], self._size, reduction)]
        else:
            calls = [
                make_call(
                    "reduce",
                    [part],
                    [own] if root == self._rank else [],
                    self._size,
                    reduction,
                    root,
                )
                for root, part in enumerate(inputs)
            ]
        return self._start(calls, [own], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> dist.Work:
        opts = _options(dist.ReduceScatterOptions, opts)
        reductions = [find_reduction(tensor.dtype, opts.reduceOp) for tensor in inputs]
        if not all(reductions) or not all(map(is_dense, inputs)):
            return self._delegate_reduce_scatter(outputs, inputs, opts.reduceOp)
        calls = [
            make_call("reduce_scatter", [whole], [own], self._size, reduction)
            for own, whole, reduction in zip(outputs, inputs, reductions, strict=True)
        ]
        return self._start(calls, list(outputs), opts)

    def reduce_scatter_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def barrier(self, opts: Any = None) -> dist.Work:
        return self._start([Call("barrier")], [], opts)

    # The names of older releases of PyTorch.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    send = _delegated("send")
    recv = _delegated("recv")
    recv_anysource = _delegated("recv_anysource")
    gather = _delegated("gather")
    gather_single = _delegated("gather_single")
    scatter = _delegated("scatter")
    alltoall = _delegated("alltoall")
    all_to_all_single = _delegated("all_to_all_single")
    alltoall_base = _delegated("alltoall_base")

    def _start_coalescing(self, device: torch.device) -> None:
        self._batch = []
        group = self._fallback.first_group
        if group._get_backend(device).supports_coalescing:
            group._start_coalescing(device)

    def _end_coalescing(self, device: torch.device) -> dist.Work:
        works, self._batch = self._batch or [], None
        group = self._fallback.first_group
        if group._get_backend(device).supports_coalescing:
            works.insert(0, group._end_coalescing(device))
        return Batch([work for work in works if work is not None])

    def _fits_one_call(self, collective: str, parts: Tensors, own: torch.Tensor) -> bool:
        if len(parts) != self._size:
            raise ArgumentError(
                f"{collective} on {self._size} ranks needs a list of as many tensors, "
                f"not {len(parts)}"
            )
        return own.nbytes < _LARGE_BYTES and all(part.numel() == own.numel() for part in parts)

    def _start(self, calls: list[Call], outputs: Tensors, opts: Any) -> dist.Work:
        if not calls:
            raise ArgumentError("a coalesced collective needs at least one tensor")
        timeout: timedelta | None = getattr(opts, "timeout", None)
        futures = [self._engine.submit(call) for call in calls]
        return self._record(Work(self._engine, futures, outputs, timeout))

    def _delegate(self, method: str, *arguments: Any, **options: Any) -> dist.Work:
        given = _with_own_lists(list(arguments))
        named = {name: _with_own_lists(value) for name, value in options.items()}

        def start(group: dist.ProcessGroup) -> Any:
            return call_fallback(group, method, *given, **named)

        return self._record(self._fallback.call(method, start, _has_cuda(arguments)))

    def _delegate_reduce_scatter(self, outputs: Tensors, inputs: Tensors, op: Any) -> dist.Work:
        outputs, inputs = list(outputs), list(inputs)

        def start(group: dist.ProcessGroup) -> dist.Work:
            return fallback_reduce_scatter(group, outputs, inputs, op)

        return self._record(self._fallback.call("reduce_scatter", start, _has_cuda(inputs)))

    def _record(self, work: dist.Work) -> dist.Work:
        if self._batch is not None:
            self._batch.append(work)
        return work
