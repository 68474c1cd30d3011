"""What only a real GPU can show."""

import time
from datetime import timedelta

import torch
import torch.distributed as dist
import weir
from checks import raises
from device import DEVICE
from groups import GLOO, RANK, SIZE
from semantics import TOTAL, is_all, mine


def check_a_call_in_a_cuda_graph_is_refused():
    tensor = mine(1000)
    dist.all_reduce(tensor.clone())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor *= 2
        with raises(weir.ArgumentError, "CUDA graph"):
            dist.all_reduce(tensor)
    graph.replay()
    dist.all_reduce(tensor)
    assert is_all(tensor, 2 * TOTAL)


def check_a_graph_may_be_captured_beside_a_call():
    tensor, other, graph = mine(20 << 20), mine(1), torch.cuda.CUDAGraph()
    if RANK != 0:
        dist.barrier(GLOO)
    work = dist.all_reduce(tensor, async_op=True)
    with torch.cuda.graph(graph):
        other *= 2
        if RANK == 0:
            dist.barrier(GLOO)
        while not work.is_completed():
            time.sleep(0.01)
    graph.replay()
    assert work.wait() and is_all(tensor, TOTAL) and is_all(other, 2 * RANK + 2)


def check_a_sum_follows_an_all_to_all_into_its_input():
    found, sent = torch.zeros(SIZE << 20), mine(SIZE << 20)
    for _ in range(2):  # The first call waits for NCCL to connect.
        found.zero_()
        time.sleep(0.2 * RANK)
        dist.all_to_all_single(found, sent, async_op=True)
        dist.all_reduce(found)
        assert is_all(found.view(SIZE, -1), SIZE * torch.arange(1, SIZE + 1).unsqueeze(1))


def check_a_strided_receive_holds_up_no_other_call():
    table = torch.zeros(1000, 2)
    for has_sum in (False, True):  # The first call waits for NCCL to connect.
        receive = dist.irecv(table.zero_()[:, 0], 1) if RANK == 0 else None
        if has_sum:
            dist.all_reduce(mine(5))
        if RANK == 1:
            dist.send(mine(1000), 0)
        if RANK == 0:
            assert is_all(receive.get_future().wait()[0], 2)


def check_a_batch_with_many_peers_has_a_future_and_matches_plain_calls():
    if RANK != 0:
        torch.cuda._sleep(100_000_000)
        dist.send(mine(1 << 20), 0)
        return
    ops = [dist.P2POp(dist.irecv, torch.zeros(1 << 20), peer) for peer in range(1, SIZE)]
    (work,) = dist.batch_isend_irecv(ops)
    assert [int(each[-1]) for each in work.get_future().wait()] == list(range(2, SIZE + 1))
    assert work.get_future_result().wait() == 0 and work.is_completed()


def check_an_abort_ends_a_call_with_pieces_left():
    group = dist.new_group()
    if RANK == 0:
        dist.barrier(GLOO)
        group.abort()
    else:
        work = dist.all_reduce(mine(20 << 20), group=group, async_op=True)
        dist.barrier(GLOO)
        with raises(weir.PeerError, "aborted"):
            work.wait()
    dist.destroy_process_group(group)


def check_a_timeout_names_the_absent_rank():
    group = dist.new_group()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=1), group)
    if RANK != 0:
        with raises(weir.Error, "rank 0"):
            dist.all_reduce(mine(20 << 20), group=group)
    dist.barrier()
    dist.destroy_process_group(group)


def check_a_barrier_follows_the_stream():
    """Scripts for NCCL time their steps between barriers."""
    torch.cuda._sleep(500_000_000)
    dist.barrier(device_ids=[0])
    assert torch.cuda.current_stream().query()


def check_calls_leave_no_memory_behind():
    def in_use():
        for _ in range(20):
            dist.all_reduce(mine(1 << 20, 2)[:, 0])
            dist.all_reduce(mine(1 << 20), async_op=True).get_future().wait()
        dist.barrier()
        return torch.cuda.memory_allocated(DEVICE)

    assert in_use() + (16 << 20) >= in_use()
