"""Groups whose ranks change. Ranks are forked, as in faults.py."""

import os
import signal
import tempfile
from datetime import timedelta

import torch
import torch.distributed as dist
import weir.torch
from checks import raises
from faults import SIZE, run_ranks
from torch.nn.parallel import DistributedDataParallel

KILLED = -signal.SIGKILL


def train(layer, rank, members):
    """Each step moves the weight by the mean of the members' numbers."""
    model = DistributedDataParallel(layer)
    if len(members) == 3:
        model.register_comm_hook(weir.torch.HookState(), weir.torch.allreduce_hook)
    for _ in range(3):
        layer.zero_grad()
        model(torch.tensor([float(rank)])).backward()
        assert abs(layer.weight.grad.item() - sum(members) / len(members)) < 1e-6
        layer.weight.data += layer.weight.grad
    dist.all_gather_object(weights := [None] * len(members), layer.weight.item())
    assert len(set(weights)) == 1 and dist.get_rank() == members.index(rank)


def check_survivors_drop_rank_0_take_a_new_rank_and_train_on():
    """Rank 0 takes PyTorch's store with it, and the new rank has never known that store."""

    def body(rank):
        if rank < SIZE:
            dist.init_process_group("weir", enable_reconfigure=True)
        else:
            alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1}
            dist.init_process_group("weir", enable_reconfigure=True, **alone)
        assert dist._supports_reconfigure()
        with raises(weir.ArgumentError, "until it has been reconfigured"):
            dist.barrier()
        board = dist.FileStore(f"{folder}/handles", -1)
        board.set(str(rank), dist._get_reconfigure_handle())
        handles = [board.get(str(each)).decode() for each in range(SIZE + 1)]
        layer = torch.nn.Linear(1, 1, bias=False)

        if rank < SIZE:
            dist._reconfigure(1, set(handles[:SIZE])).wait()
            train(layer, rank, [0, 1, 2])
            board.set(f"trained{rank}", "")
            if rank == 0:
                board.wait(["trained1", "trained2"])
                os.kill(os.getpid(), signal.SIGKILL)
            with raises(weir.PeerError, "rank 0"):
                dist.barrier()
            dist._reconfigure(2, [handles[2], handles[1]]).wait()
            dist.barrier(dist.new_group())
            train(layer, rank, [2, 1])
            dist.irecv(torch.zeros(1), 1 - dist.get_rank())  # It must not take a later message.
        members = [1, 3, 2]
        dist._reconfigure(3, [handles[each] for each in members]).wait()
        train(layer, rank, members)
        assert dist.get_process_group_ranks(None) == [0, 1, 2]
        dist.barrier(dist.new_group())
        dist.barrier(dist.split_group(split_ranks=[[0, 1], [2]]))
        dist.gather_object(rank, found := [None] * 3 if rank == 1 else None)
        assert rank != 1 or found == members
        dist.barrier()
        dist.destroy_process_group()

    with tempfile.TemporaryDirectory() as folder:
        run_ranks(body, ranks=range(SIZE + 1), statuses=[KILLED, 0, 0, 0])


def check_a_wrong_reconfiguration_changes_nothing_and_a_failed_one_can_be_repeated():
    def body(rank):
        store = dist.FileStore(f"{folder}/store", -1)
        dist.init_process_group("weir", None, None, 2, rank, store, enable_reconfigure=True)
        store.set(str(rank), own := dist._get_reconfigure_handle())
        handles = [store.get(str(each)).decode() for each in range(2)]
        if rank == 0:
            with raises(weir.TimeoutError, "rank 1 did not arrive"):
                dist._reconfigure(1, handles, timeout=timedelta(seconds=0.5))
        dist._reconfigure(2, handles).wait()
        for uuid, given, hints, words in [
            (2, handles, None, "has been used"),
            (3, [own, own], None, "twice"),
            (3, [handles[1 - rank]], None, "own"),
            (3, [own, "weir:[1]"], None, "not a reconfigure handle"),
            (3, handles, {"speed": "high"}, "no hints"),
        ]:
            with raises(weir.ArgumentError, words):
                dist._reconfigure(uuid, given, hints=hints)
        dist.all_reduce(total := torch.ones(1))
        assert total == 2

    with tempfile.TemporaryDirectory() as folder:
        run_ranks(body, ranks=[0, 1])


def check_shrinking():
    def body(rank):
        dist.init_process_group("weir")
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with raises(weir.PeerError, "rank 1"):
            dist.barrier()
        group = dist.shrink_group([1], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
        assert dist.get_backend() == "weir" and group.size() == 2
        train(torch.nn.Linear(1, 1, bias=False), rank, [0, 2])
        dist.destroy_process_group()

    run_ranks(body, statuses=[0, KILLED, 0])


def check_a_group_with_a_device_and_a_check_for_nans():
    """With a device, PyTorch also calls the ranks that a new group leaves out."""

    def body(rank):
        dist.init_process_group("weir", device_id=torch.device("cpu", 0))
        pair = dist.new_group([0, 2])
        if rank != 1:
            dist.all_reduce(total := torch.tensor(rank), group=pair)
            assert total == 2
        with raises(RuntimeError, "NaN"):
            dist.all_reduce(torch.tensor([torch.nan]))
        dist.barrier()

    run_ranks(body, TORCH_DIST_NAN_CHECK=1)


def check_merging():
    def body(rank):
        dist.init_process_group("weir", store=dist.HashStore(), rank=0, world_size=1)
        store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]), SIZE, rank == 0)
        merged = dist.group.WORLD.merge_remote_group(store, SIZE, group_name="merged")
        merged.allreduce([total := torch.tensor(rank)]).wait()
        assert total == 3 and merged.name() == "weir"

    run_ranks(body)
