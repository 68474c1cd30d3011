"""Asynchrony, lifetimes, groups, and the other ways into the backend."""

import contextlib
import itertools
import os
import threading
import time
import warnings
import weakref
from datetime import timedelta
from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import weir
from checks import await_threads, count_threads, raises
from device import DEVICE, on_the_cpu
from groups import GLOO, IS_NEW, RANK, SIZE, WEIR, as_if_on_a_gpu, without_side
from torch.nn.parallel import DistributedDataParallel
from weir import _library
from weir.torch import _hazards

TOTAL = SIZE * (SIZE + 1) // 2


def mine(*shape):
    return torch.full(shape, RANK + 1.0)


def is_all(tensor, value):
    return bool((tensor == value).all())


def on_both_paths(check):
    def run_twice():
        for path in (contextlib.nullcontext(), as_if_on_a_gpu(1 << 16)):
            with path, without_side():
                check()

    return run_twice


@on_both_paths
def check_futures_complete_by_themselves():
    tensor = mine(100_000)
    if RANK != 0:
        dist.barrier(GLOO)
    work = dist.all_reduce(tensor, async_op=True)
    has_run = threading.Event()
    doubled = work.get_future().then(lambda done: 2 * done.value()[0])
    doubled.add_done_callback(lambda _: has_run.set())
    if RANK == 0:
        assert not work.is_completed() and not has_run.is_set()
        with raises(weir.TimeoutError, "still in flight"):
            work.wait(timedelta(milliseconds=20))
        dist.barrier(GLOO)
    assert has_run.wait(100) and work.is_completed()
    assert is_all(doubled.value(), 2 * TOTAL) and is_all(work.result()[0], TOTAL)


@on_both_paths
def check_a_callback_may_wait_for_a_call_of_its_own():
    def again(done):
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0]

    if RANK != 0:
        dist.barrier(GLOO)
    future = dist.all_reduce(mine(50_000), async_op=True).get_future().then(again)
    if RANK == 0:
        dist.barrier(GLOO)
    assert is_all(future.wait(), SIZE * TOTAL)


def check_a_callback_may_wait_for_its_own_work():
    if RANK != 0:
        dist.barrier(GLOO)
    work = dist.all_reduce(mine(1), async_op=True)
    waits = [
        each().then(lambda _: work.wait()) for each in (work.get_future, work.get_future_result)
    ]
    if RANK == 0:
        dist.barrier(GLOO)
    assert all(each.wait() for each in waits)


@on_both_paths
def check_temporaries_live_until_done_and_no_longer():
    outputs = [torch.zeros(SIZE * 70_000) for _ in range(12)]
    works = []
    for index, output in enumerate(outputs):
        works.append(dist.all_gather_into_tensor(output, mine(70_000) + index, async_op=True))
        dist.all_reduce(mine(70_000), async_op=True)
        torch.full((70_000,), -1.0)  # This would overwrite the memory if it had been freed.
    for index, (work, output) in enumerate(zip(works, outputs, strict=True)):
        work.wait()
        assert is_all(output.view(SIZE, -1), torch.arange(1.0, SIZE + 1).unsqueeze(1) + index)

    tensor = mine(10)
    storage = weakref.ref(tensor.untyped_storage())
    dist.all_reduce(tensor, async_op=True).get_future().wait()
    del tensor
    deadline = time.monotonic() + 20
    while storage() is not None:  # Weir's threads may be a moment behind.
        assert time.monotonic() < deadline
        time.sleep(0.01)


@on_the_cpu
def check_more_calls_than_libweir_takes_at_once():
    tensors = mine(5000, 1)
    if RANK != 0:
        dist.barrier(GLOO)
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    if RANK == 0:
        dist.barrier(GLOO)
    assert works[-1].wait() and is_all(tensors, TOTAL)


def check_calls_start_in_order_behind_a_staged_one():
    staged, direct = mine(300_000), torch.full((5,), RANK)
    with as_if_on_a_gpu(4096):
        work = dist.all_reduce(staged, async_op=True)
    dist.all_reduce(direct, dist.ReduceOp.MAX)
    assert work.is_completed() and is_all(staged, TOTAL) and is_all(direct, SIZE - 1)


def check_staged_calls_that_share_memory_keep_their_order():
    whole, table = mine(SIZE * 100_000), torch.zeros(100_000, 2)
    with as_if_on_a_gpu(4096):
        dist.reduce_scatter_tensor(table[:, 0], whole, async_op=True)
        dist.all_gather_into_tensor(whole, table[:, 0], async_op=True)
        dist.all_reduce(whole)
    assert is_all(whole, SIZE * TOTAL)


def check_only_views_that_may_share_an_element_are_ordered():
    table = torch.arange(60, device="cpu").view(3, 4, 5)
    picks = [slice(None), 1, slice(2, None), slice(None, None, 2)]
    views = [table[each] for each in itertools.product(picks, repeat=3)]
    views += [table.permute(2, 0, 1)[3], table[1, 1, 1].expand(4)]
    spans = [(_hazards._Span.of(each), set(each.flatten().tolist())) for each in views]
    for (one, its), (other, others) in itertools.product(spans, repeat=2):
        assert one.overlaps(other) or not its & others
    assert not _hazards._Span.of(table[:, 0]).overlaps(_hazards._Span.of(table[:, 1:]))


def check_a_callbacks_call_follows_an_earlier_one_on_its_memory():
    other = dist.new_group()
    with as_if_on_a_gpu(4096):
        for group in (other, WEIR):
            tensor, is_started = mine(100_000), threading.Event()

            def again(_, tensor=tensor, is_started=is_started):
                assert is_started.wait(100)
                dist.all_reduce(tensor)

            if RANK != 0:
                dist.barrier(GLOO)
            first = dist.all_reduce(mine(1), group=group, async_op=True)
            if RANK == 0:  # Only here is the callback sure to run on one of Weir's threads.
                future = first.get_future().then(again)
                dist.barrier(GLOO)
            dist.all_reduce(tensor, async_op=True)
            is_started.set()
            future.wait() if RANK == 0 else again(None)
            assert is_all(tensor, SIZE * TOTAL)
    dist.destroy_process_group(other)


@on_both_paths
def check_odd_tensors():
    with torch.inference_mode():
        dist.all_reduce(inferred := mine(4, 3)[:, 0])
    parameter = torch.nn.Parameter(mine(3, 4).t())
    channels_last = mine(2, 3, 4, 5).to(memory_format=torch.channels_last)
    for tensor in (parameter, channels_last, mine(), mine(0), mine(1, 2)[:, 0]):
        dist.all_reduce(tensor)
        assert is_all(tensor, TOTAL) and tensor._version == 0
    assert is_all(inferred, TOTAL)

    gathered = torch.zeros(SIZE, 2, dtype=torch.complex64)
    dist.all_gather_into_tensor(gathered.view(-1), torch.tensor([1j]).expand(2))
    assert is_all(gathered, 1j)


@on_both_paths
def check_shards_in_place():
    whole = torch.zeros(SIZE, 40_000)
    whole[RANK] = RANK + 1
    dist.all_gather_into_tensor(whole.view(-1), whole[RANK])
    assert is_all(whole, torch.arange(1, SIZE + 1).unsqueeze(1))
    dist.reduce_scatter_tensor(whole[RANK], whole.view(-1))
    assert is_all(whole[RANK], SIZE * (RANK + 1))


@on_both_paths
def check_large_and_uneven_lists():
    for lengths in ([300_000] * SIZE, range(SIZE)):
        parts = [torch.zeros(length) for length in lengths]
        dist.all_gather(parts, mine(lengths[RANK]))
        assert all(is_all(part, rank + 1) for rank, part in enumerate(parts))
        dist.reduce_scatter(own := torch.zeros(lengths[RANK]), parts)
        assert is_all(own, SIZE * (RANK + 1))


@on_both_paths
def check_functional_collectives():
    ranks = torch.arange(1.0, SIZE + 1)
    assert is_all(functional.all_reduce(mine(5), "sum", WEIR), TOTAL)
    assert is_all(functional.broadcast(mine(5), 1, WEIR), 2)
    assert is_all(functional.all_gather_tensor(mine(1), 0, WEIR), ranks)
    assert is_all(functional.reduce_scatter_tensor(ranks, "avg", 0, WEIR), RANK + 1)
    for found in functional.all_reduce_coalesced([mine(2), mine(3)], "max", WEIR):
        assert is_all(found, SIZE)
    for found in functional.all_gather_into_tensor_coalesced([mine(1), mine(1)], WEIR):
        assert is_all(found, ranks)
    dist.all_reduce(wrapped := functional.all_reduce(mine(5), "sum", WEIR))
    assert is_all(wrapped, SIZE * TOTAL)


def check_coalescing_blocks():
    for device in (None, DEVICE):
        tensors = [mine(200_000), mine(3)]
        with dist._coalescing_manager(device=device, async_ops=True) as block:
            for tensor in tensors:
                dist.all_reduce(tensor)
        block.wait()
        assert all(is_all(tensor, TOTAL) for tensor in tensors)


def check_the_short_forms_of_the_methods():
    WEIR.allreduce(tensor := mine(3), op=dist.ReduceOp.MAX).wait()
    assert is_all(tensor, SIZE)
    WEIR.broadcast(tensor := mine(3), 1).wait()
    assert is_all(tensor, 2)
    WEIR.allgather(parts := list(torch.zeros(SIZE, 2)), mine(2)).wait()
    assert is_all(parts[-1], SIZE)
    assert WEIR.name() == dist.get_backend() == "weir"


def check_objects():
    objects = [None] * SIZE
    with without_side():
        dist.all_gather_object(objects, {"rank": "x" * RANK})
        assert objects == [{"rank": "x" * rank} for rank in range(SIZE)]
        dist.broadcast_object_list(objects := [RANK, str(RANK)], src=1)
        assert objects == [1, "1"]
    dist.gather_object(RANK, objects := [None] * SIZE if RANK == 0 else None)
    assert RANK != 0 or objects == list(range(SIZE))
    dist.scatter_object_list(own := [None], [str(rank) for rank in range(SIZE)])
    assert own == [str(RANK)]


def check_subgroups():
    threads = count_threads()
    members = [[0, SIZE - 1], [1, SIZE - 1], [1], list(range(SIZE))]
    groups = [(ranks, dist.new_group(ranks)) for ranks in members]
    joined = [(ranks, group, mine(50_000)) for ranks, group in groups if RANK in ranks]
    works = [dist.all_reduce(tensor, group=group, async_op=True) for _, group, tensor in joined]
    for work, (ranks, group, tensor) in zip(works, joined, strict=True):
        work.wait()
        assert group.name() == "weir" and is_all(tensor, sum(ranks) + len(ranks))
        dist.broadcast(tensor := mine(3), src=ranks[-1], group=group)
        assert is_all(tensor, ranks[-1] + 1)
        dist.destroy_process_group(group)
        with raises(weir.ArgumentError, "closed"):
            group.barrier()
    del groups, joined, works, work, group
    await_threads(threads)


@on_the_cpu
def check_idle_groups_have_no_threads():
    threads = count_threads()
    groups = [dist.new_group() for _ in range(10)]
    for group in groups:
        dist.all_reduce(tensor := mine(3), group=group)
        assert is_all(tensor, TOTAL)
        if RANK < 2:
            (dist.send, dist.recv)[RANK](tensor := mine(3), 1 - RANK, group)
            assert is_all(tensor, 1)
    # Where backends cannot be written in Python, a group's idle Gloo backend has two.
    await_threads(threads + (0 if IS_NEW else 2 * len(groups)))
    for group in groups:
        dist.destroy_process_group(group)


@on_the_cpu
def check_a_groups_first_side_call_blocks_no_rank():
    groups = [dist.new_group() for _ in range(3)]
    ranks = torch.arange(1.0, SIZE + 1)
    if RANK == 1:
        dist.recv(torch.zeros(1), 0, groups[0])
    calls = []
    for group in 2 * (groups[1::-1] if RANK == 1 else groups[:2]):
        output = torch.zeros(SIZE)
        splits = [1] * SIZE
        work = dist.all_to_all_single(output, mine(SIZE), splits, splits, group, async_op=True)
        calls.append((output, work))
        splits[0] = 7  # The call has had its arguments.
    if RANK == 0:
        assert not calls[0][1].is_completed()
        dist.send(mine(1), 1, groups[0])
    calls[0][1].get_future().wait()
    assert is_all(calls[0][0], ranks)
    assert all(work.wait() and is_all(output, ranks) for output, work in calls)
    with torch.inference_mode():
        dist.all_to_all_single(output := torch.zeros(SIZE), mine(SIZE), group=groups[2])
    assert is_all(output, ranks)
    for group in groups:
        dist.destroy_process_group(group)


def check_a_group_of_one_rank_needs_no_switch():
    with mock.patch.dict(os.environ, WEIR_SWITCH="not an address"):
        group = [dist.new_group([rank]) for rank in range(SIZE)][RANK]
        model = DistributedDataParallel(torch.nn.Linear(3, 1), process_group=group)
        model.register_comm_hook(weir.torch.HookState(group), weir.torch.allreduce_hook)
        other = DistributedDataParallel(torch.nn.Linear(3, 1), process_group=group)
        inner = torch.optim.SGD(other.parameters(), 0.1)
        optimizer = weir.torch.QuorumOptimizer(other, inner, weir.Quorum(1))
    for each in (model, other):
        each(mine(1, 3)).sum().backward()
        assert is_all(each.module.weight.grad, RANK + 1)
    optimizer.step()

    for dtype, name in itertools.product(
        (torch.float32, torch.int16, torch.int64), ("SUM", "AVG", "MIN", "PRODUCT")
    ):
        op, values = getattr(dist.ReduceOp, name), torch.arange(12, dtype=dtype).view(3, 4).t()
        dist.all_reduce(tensor := values.clone(), op, group)
        dist.reduce(tensor, RANK, op, group)
        dist.broadcast(tensor, RANK, group)
        dist.reduce_scatter_tensor(scattered := torch.zeros_like(values), tensor, op, group)
        dist.reduce_scatter(listed := torch.zeros(4, 3, dtype=dtype), [scattered], op, group)
        dist.all_gather_into_tensor(gathered := torch.zeros(12, dtype=dtype), listed, group)
        dist.all_gather(parts := [torch.zeros_like(gathered)], gathered, group)
        assert torch.equal(parts[0].view(4, 3), values)
    dist.all_to_all_single(tensor := torch.zeros(3), mine(3), group=group)
    assert is_all(tensor, RANK + 1)
    dist.all_reduce(tensor := mine(3), dist._make_nccl_premul_sum(0.5), group)
    assert is_all(tensor, (RANK + 1) / 2)
    assert is_all(functional.all_reduce(mine(5), "avg", group), RANK + 1)
    assert is_all(
        dist.all_reduce(mine(2), group=group, async_op=True).get_future().wait()[0], RANK + 1
    )
    dist.gather_object(RANK, objects := [None], RANK, group)
    assert objects == [RANK] and dist.get_backend(group) == "weir"
    dist.barrier(group)
    with raises(weir.ArgumentError, "ratio 1:1"):
        dist.all_gather_into_tensor(torch.zeros(5), mine(4), group)
    group.abort()
    with raises(weir.AbortedError, "process group was aborted"):
        group.barrier()


def check_the_warning_of_lost_switches_is_the_callers():
    with mock.patch.dict(os.environ, WEIR_TIMEOUT="100s"):
        group = dist.new_group()
    lost = mock.patch.object(_library.lib, "weir_comm_lost_switches", return_value=1)
    with lost, as_if_on_a_gpu(4096), warnings.catch_warnings():
        warnings.simplefilter("error", weir.SwitchWarning)
        with raises(weir.SwitchWarning):
            dist.all_reduce(mine(1), group=group, async_op=True)
        work = dist.all_reduce(tensor := mine(1), group=group, async_op=True)
    assert work.wait() and is_all(tensor, TOTAL) and work.timeout == timedelta(seconds=100)
    dist.destroy_process_group(group)


def check_bad_calls_change_nothing():
    with raises(weir.ArgumentError, f"ratio 1:{SIZE}", "4 and 5"):
        dist.all_gather_into_tensor(torch.zeros(5), mine(4))
    with raises(weir.ArgumentError, "float32", "float64"):
        dist.reduce_scatter_tensor(torch.zeros(1, dtype=torch.float64), mine(SIZE))
    with raises(weir.ArgumentError, "list of as many"):
        dist.all_gather([mine(1)] * (SIZE + 1), mine(1))
    with raises(weir.ArgumentError, "root"):
        WEIR.broadcast(mine(1), SIZE)
    dist.all_reduce(tensor := mine(1))
    assert is_all(tensor, TOTAL)


def check_ranks_that_disagree():
    group = dist.new_group()
    with raises(weir.MismatchError, "count=10", "count=11"):
        dist.all_reduce(mine(11 if RANK == 1 else 10), group=group)
    dist.destroy_process_group(group)

    group = dist.new_group()
    with as_if_on_a_gpu(4096), raises(weir.Error, "2048", "3072"):
        dist.all_reduce(mine(3072 if RANK == 1 else 2048), group=group)
    dist.destroy_process_group(group)

    group, tensor = dist.new_group(), mine(2048).cpu()
    path, words = (
        (as_if_on_a_gpu(4096), ["GPU on every rank"])
        if RANK == 0
        else (contextlib.nullcontext(), [])
    )
    with path, raises(weir.MismatchError, *words):
        dist.all_reduce(tensor, group=group)
    dist.destroy_process_group(group)
