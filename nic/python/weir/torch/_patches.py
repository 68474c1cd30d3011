"""The places where PyTorch does not ask a backend in Python, and what is done about each.

Every patch leaves the groups and works of other backends to PyTorch's own code.
"""

import functools
import types
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel

from weir.torch._backend import WeirBackend, register_for_all_devices, splitting
from weir.torch._compiler import never_compiled
from weir.torch._compress import Options
from weir.torch._group import WeirGroup
from weir.torch._stock import has_default_group_fallen_back
from weir.torch._work import Work, last_asked

_c10d = torch._C._distributed_c10d


def _patch(name: str, owner: Any) -> Callable[[Callable[..., Any]], None]:
    """The replacement gets the original as its first argument."""

    def replace(replacement: Callable[..., Any]) -> None:
        found = getattr(owner, name, None)
        if found is None:
            return  # A later release has dropped it.
        original: Any = found.fget if isinstance(found, property) else found

        @functools.wraps(original)
        @never_compiled
        def patched(*arguments: Any, **options: Any) -> Any:
            return replacement(original, *arguments, **options)

        setattr(owner, name, property(patched) if isinstance(found, property) else patched)

    return replace


def _trampoline(*arguments: Any, _patched: Any, **options: Any) -> Any:
    return _patched(*arguments, **options)


def _patch_in_place(function: Any) -> Callable[[Callable[..., Any]], None]:
    """For a public function, which a script may have imported by name before it imported Weir."""

    def replace(replacement: Callable[..., Any]) -> None:
        original = types.FunctionType(function.__code__, function.__globals__)
        original.__defaults__ = function.__defaults__
        original.__kwdefaults__ = function.__kwdefaults__
        function.__code__, function.__wrapped__ = _trampoline.__code__, original
        function.__defaults__ = None
        function.__kwdefaults__ = {"_patched": functools.partial(replacement, original)}

    return replace


@never_compiled
def _work_inside(wrapper: dist.Work) -> Work | None:
    """PyTorch hands a work out in a wrapper of its own, which passes on only some methods."""
    last_asked.works = []
    try:
        wrapper.is_completed()
        return next(iter(last_asked.works), None)
    finally:
        del last_asked.works


def _pass_on(name: str) -> None:
    @_patch(name, dist.Work)
    def ask(original: Callable[..., Any], wrapper: dist.Work) -> Any:
        work = _work_inside(wrapper) if type(wrapper) is dist.Work else None
        if work is None:
            return original(wrapper)
        answer = getattr(work, name)
        return answer() if callable(answer) else answer


def _is_weirs(group: dist.ProcessGroup, device: torch.device | None = None) -> bool:
    """For that device, or for any."""
    backends = (
        group._get_backend(each)
        for each in getattr(group, "_device_types", ())
        if device is None or each.type == device.type
    )
    return isinstance(group, WeirGroup) or any(map(_is_weir_backend, backends))


def _is_weir_backend(backend: Any) -> bool:
    return isinstance(getattr(backend, "wrapped_pg", backend), WeirBackend)


def install(has_python_backends: bool) -> None:
    (_for_backends if has_python_backends else _for_groups)()

    # This hook's C++ cannot read a future that Python has completed. PyTorch has it in Python too.
    @_patch("_register_builtin_comm_hook", DistributedDataParallel)
    def register(original: Callable[..., None], model: Any, comm_hook_type: Any) -> None:
        group = model.process_group
        if _is_weirs(group) and comm_hook_type == dist.BuiltinCommHookType.FP16_COMPRESS:

            @functools.wraps(default_hooks.fp16_compress_hook)
            def hook(*arguments: Any) -> Any:
                return default_hooks.fp16_compress_hook(*arguments)

            hook.__qualname__ = str(comm_hook_type)  # For DDP's log.
            model.register_comm_hook(group, hook)
        else:
            original(model, comm_hook_type)

    # NCCL can deadlock unless a batch is coalesced, and callers of Gloo expect a work for each op.
    # PyTorch asks once for both devices, and in older releases only its own class of group.
    @_patch_in_place(dist.batch_isend_irecv)
    def batch(original: Callable[..., list[Any]], p2p_op_list: list[Any]) -> list[Any]:
        distributed_c10d._check_p2p_op_list(p2p_op_list)
        group, device = p2p_op_list[0].group or dist.group.WORLD, p2p_op_list[0].tensor.device
        if not _is_weirs(group, device):
            return original(p2p_op_list)

        def start(each: Any) -> Any:
            peer = {"group_dst" if each.op is dist.isend else "group_src": each.group_peer}
            return each.op(each.tensor, group=group, tag=each.tag, **peer)

        if device.type == "cpu":
            return list(map(start, p2p_op_list))
        group._start_coalescing(device)
        try:
            for each in p2p_op_list:
                start(each)
        finally:
            work = group._end_coalescing(device)
        return [work]

    # A new group takes the default group's backend. After a fallback, plain Gloo would listen at
    # the host's name.
    @_patch("_new_process_group_helper", distributed_c10d)
    def create(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if has_default_group_fallen_back() and arguments[3:4] == (dist.get_backend(),):
            arguments = (*arguments[:3], "weir", *arguments[4:])
        return original(*arguments, **options)


def _for_backends() -> None:
    for name in ("is_success", "exception", "timeout"):
        _pass_on(name)
    for name in ("_get_op_type", "_get_duration", "_get_sequence_number"):
        _pass_on(name)

    # PyTorch calls every backend but its own "custom".
    def name_of(original: Callable[..., str], group: dist.ProcessGroup) -> str:
        name = original(group)
        return "weir" if name == "custom" and _is_weirs(group) else name

    _patch("name", dist.ProcessGroup)(name_of)
    _patch("_get_backend_name", dist.ProcessGroup)(name_of)

    @_patch("_get_ddp_logging_data", DistributedDataParallel)
    def logging_data(original: Callable[..., dict[str, Any]], model: Any) -> dict[str, Any]:
        data = original(model)
        if data.get("backend_name") == "custom":
            data["backend_name"] = model.process_group.name()
        return data

    # PyTorch's C++ gives the backend a copy of the options, which lacks what Python added to them.
    @_patch("split_group", dist.ProcessGroup)
    def split(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        given = (*arguments, *options.values())
        splitting.options = next((each for each in given if isinstance(each, Options)), None)
        try:
            return original(*arguments, **options)
        finally:
            del splitting.options

    # PyTorch registers a shrunk backend as Gloo or NCCL, and its C++ then casts it to that class.
    @_patch("_create_shrunk_process_group", distributed_c10d)
    def shrunk(original: Callable[..., Any], backend: Any, *arguments: Any) -> Any:
        made = original(backend, *arguments)
        if not _is_weirs(made):
            return made
        distributed_c10d._world.pg_backend_config.pop(made, None)
        group = dist.ProcessGroup(made.get_group_store(), made.rank(), made.size())
        group.bound_device_id = made.bound_device_id
        register_for_all_devices(group, backend)
        group._set_group_name(made.group_name)
        group._set_group_desc(made.group_desc)
        return group


def _for_groups() -> None:
    # PyTorch gives `device_id` to a group that it then drops for Weir's. split_group needs it.
    @_patch("_new_process_group_helper", distributed_c10d)
    def create(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        group, store = original(*arguments, **options)
        if isinstance(group, WeirGroup) and hasattr(dist.ProcessGroup, "split_group"):
            group.bound_device_id = options.get("device_id")
        return group, store

    # DDP's join keeps only the C++ half of a work, and reads its result from there.
    @_patch("_set_forward_pass_work_handle", dist.Reducer)
    def keep(original: Callable[..., None], reducer: Any, work: Any, is_static: bool) -> None:
        if isinstance(work, Work):
            work = _c10d._create_work_from_future(work.get_future())
        original(reducer, work, is_static)

    # PyTorch refuses this for every backend but Gloo.
    @_patch_in_place(dist.monitored_barrier)
    def barrier(
        original: Callable[..., None],
        group: Any = None,
        timeout: Any = None,
        wait_all_ranks: bool = False,
    ) -> None:
        own = dist.group.WORLD if group is None else group
        if not isinstance(own, WeirGroup):
            return original(group, timeout, wait_all_ranks)
        is_number = isinstance(timeout, float)
        return own.monitored_barrier(
            timedelta(seconds=timeout) if is_number else timeout, wait_all_ranks
        )
