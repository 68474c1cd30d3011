"""PyTorch's compiler, C++ hooks and tools for watching meet Weir."""

import copy
import io
import json
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import weir.torch
from checks import await_condition, raises
from device import DEVICE  # noqa: F401
from groups import GLOO, IS_NEW, RANK, SIZE, WEIR
from torch.nn.parallel import DistributedDataParallel

C10D = torch._C._distributed_c10d


def ddp(group=None, **options):
    layers = torch.nn.Linear(1, 1, bias=False), torch.nn.BatchNorm1d(1).eval()
    return DistributedDataParallel(torch.nn.Sequential(*layers), process_group=group, **options)


def assert_averages(model, among=None, run=None):
    among = among or range(SIZE)
    model.zero_grad()
    (model if run is None else run)(torch.full((1, 1), float(RANK))).sum().backward()
    mean = torch.tensor([[sum(among) / len(among)]])
    torch.testing.assert_close(model.module[0].weight.grad, mean, rtol=2e-3, atol=0)


def check_a_compiled_model():
    model = ddp()
    compiled = torch.compile(model, backend="eager")
    for _ in range(3):
        assert_averages(model, run=compiled)


def check_collectives_in_a_whole_graph():
    @torch.compile(backend="eager", fullgraph=True)
    def twice(tensor):
        tensor = functional.all_reduce(tensor + 1, "sum", WEIR) + 0
        dist.all_reduce(tensor)
        return tensor

    before = WEIR._get_sequence_number_for_group()
    assert twice(torch.zeros(1)) == SIZE * SIZE
    assert WEIR._get_sequence_number_for_group() == before + 2


def check_a_join_that_divides_by_the_ranks_left():
    model = ddp()
    with model.join(divide_by_initial_world_size=False):
        for step in range(RANK + 1):
            assert_averages(model, range(step, SIZE))


def check_built_in_hooks():
    for kind in dist.BuiltinCommHookType.__members__.values():
        model = ddp()
        model._register_builtin_comm_hook(kind)
        assert_averages(model)
    assert model._get_ddp_logging_data()["backend_name"] == "weir"


def check_the_profiler():
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(2, 3))
        dist.all_to_all_single(torch.ones(SIZE), torch.ones(SIZE))
        dist.all_reduce(torch.ones(4), group=GLOO)
    events = [each for each in profile.function_events if each.name.startswith("weir:")]
    assert [(each.name, each.input_shapes, each.is_async) for each in events] == [
        ("weir:all_reduce", [[2, 3]], True),
        ("weir:all_to_all", [[SIZE]], True),
    ]


def check_the_flight_recorder_and_a_groups_hooks():
    if not IS_NEW:
        return

    def last_entry():
        return json.loads(C10D._dump_fr_trace_json(backend="weir"))["entries"][-1]

    seen = []
    WEIR.register_pre_hook(77, lambda arguments: seen.append(arguments.name))
    WEIR.register_post_hook(77, lambda arguments: seen.append(arguments.name))
    if RANK != 0:
        dist.barrier(GLOO)
    work = dist.all_reduce(torch.ones(5, 7), async_op=True)
    if RANK == 0:
        assert not last_entry()["retired"]
        dist.barrier(GLOO)
    work.wait()
    WEIR.unregister_pre_hook(77)
    WEIR.unregister_post_hook(77)
    await_condition(lambda: last_entry()["state"] == "completed")
    entry = last_entry()
    assert (entry["profiling_name"], entry["input_sizes"]) == ("weir:all_reduce", [[5, 7]])
    assert seen == 2 * [C10D.HookOpName.ALLREDUCE]


def check_debug_detail_compares_shapes():
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    group = dist.new_group()
    dist.set_debug_level(dist.DebugLevel.OFF)
    assert_averages(ddp(group))
    with raises(RuntimeError, "Detected mismatch between collectives", "3, 2"):
        dist.all_reduce(torch.ones((2, 3) if RANK else (3, 2)), group=group)
    assert group.name() == "weir"
    dist.destroy_process_group(group)


def check_the_dispatcher_reaches_weir():
    before = WEIR._get_sequence_number_for_group()
    out = torch.ops._c10d_functional.all_gather_into_tensor_out(
        torch.tensor([RANK]), SIZE, WEIR.group_name, out=torch.zeros(SIZE, dtype=torch.int64)
    )
    assert functional.wait_tensor(out).tolist() == list(range(SIZE))
    assert not IS_NEW or WEIR._get_sequence_number_for_group() == before + 1


def check_splitting():
    if not hasattr(dist.ProcessGroup, "split_group"):
        with raises(RuntimeError, "not safe to split"):
            dist.distributed_c10d.split_group(split_ranks=[[0]])
        return
    timeout = timedelta(seconds=77)
    for ranks in ([SIZE - 1, 0], [1]):
        if IS_NEW:
            group = dist.split_group(split_ranks=[ranks], timeout=timeout)
        else:  # The function asks for a GPU there.
            group = WEIR.split_group(ranks, timeout)
        if RANK in ranks:
            assert (group.name(), group.rank()) == ("weir", ranks.index(RANK))
            work = group.broadcast(found := torch.tensor(RANK), 0)
            assert work.wait() and found == ranks[0] and work.timeout == timeout
            assert_averages(ddp(group), ranks)
            group.shutdown()


def check_weir_for_one_device_only():
    if IS_NEW:
        group = dist.new_group(backend="cuda:gloo,cpu:weir")
        names = [group._get_backend(torch.device(each)).name() for each in ("cpu", "cuda")]
        assert names == ["weir", "gloo"]
        assert_averages(ddp(group))
        dist.destroy_process_group(group)


def check_hooked_models_can_be_copied_and_saved():
    def copies_of(value):
        torch.save(value, saved := io.BytesIO())
        return copy.deepcopy(value), torch.load(io.BytesIO(saved.getvalue()), weights_only=False)

    model = ddp()
    model.register_comm_hook(state := weir.torch.HookState(), weir.torch.allreduce_hook)
    assert_averages(model)
    for other in copies_of(model):
        assert_averages(other)
    for other in copies_of(state):
        model = ddp()
        model.register_comm_hook(other, weir.torch.allreduce_hook)
        assert_averages(model)

    model = ddp(broadcast_buffers=False)
    inner = torch.optim.SGD(model.parameters(), 0.1)
    optimizer = weir.torch.QuorumOptimizer(model, inner, weir.Quorum(SIZE))
    torch.optim.lr_scheduler.StepLR(optimizer, 1)
    for other, its_optimizer in copies_of((model, optimizer)):
        assert_averages(other)
        its_optimizer.step()
        assert other.module[0].weight != model.module[0].weight
