"""What scripts for NCCL do on a GPU. This one knows nothing of Weir."""

import copy
import os
import tempfile
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import parallel
from torch.nn.parallel import DistributedDataParallel

# NCCL lets ranks share a GPU only if it takes them for different hosts.
os.environ["NCCL_HOSTID"] = f"rank{os.environ['RANK']}"
GPU = torch.device("cuda", 0)
torch.cuda.set_device(GPU)
dist.init_process_group("nccl", timeout=timedelta(seconds=120), device_id=GPU)
RANK, SIZE = dist.get_rank(), dist.get_world_size()
TOTAL = SIZE * (SIZE + 1) // 2


def mine(length=3):
    return torch.full([length], RANK + 1.0, device=GPU)


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 64), *middle, nn.Tanh(), nn.Linear(64, 16)).to(GPU)


def batches():
    return torch.randn(SIZE, 8, 16, generator=torch.Generator().manual_seed(1)).to(GPU)


def trained(model, batch, optimizer=None):
    """The output after some steps."""
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(4):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch).float(), batch).backward()
        optimizer.step()
    return model(batch).float()


def assert_trains_as_alone(model, *middle, optimizer=None, tolerance=1e-4):
    alone = trained(network(*middle), batches().flatten(0, 1)).view(SIZE, 8, 16)
    found = trained(model, batches()[RANK], optimizer)
    torch.testing.assert_close(found, alone[RANK], rtol=0, atol=tolerance)


def check_the_backend():
    assert dist.get_backend() == os.environ.get("EXPECTED_BACKEND", "weir")
    dist.barrier(device_ids=[0])
    dist.all_gather_object(objects := [None] * SIZE, mine())
    assert [each[0] for each in objects] == list(range(1, SIZE + 1))


def check_subgroups_of_a_group_that_has_a_device():
    for ranks in ([0], [0, SIZE - 1], list(range(SIZE))):
        group = dist.new_group(ranks, backend="nccl")
        if RANK in ranks:
            dist.all_reduce(found := mine(), group=group)
            assert found[0] == sum(ranks) + len(ranks)
    options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
    group = dist.new_group(pg_options=options)
    dist.all_to_all_single(found := mine(SIZE), mine(SIZE), group=group)
    assert found.sum() == TOTAL


def check_split_groups():
    halves = [list(range(first, SIZE, 2)) for first in range(2)]
    dist.all_reduce(found := mine(), group=dist.split_group(split_ranks=halves))
    assert found[0] == sum(rank + 1 for rank in halves[RANK % 2])


def check_a_factor_on_the_gpu():
    dist.all_reduce(found := mine(), dist._make_nccl_premul_sum(torch.tensor([2.0], device=GPU)))
    assert found[0] == 2 * TOTAL


def check_synchronised_batch_norm():
    model = nn.SyncBatchNorm.convert_sync_batchnorm(network(nn.BatchNorm1d(64)))
    assert_trains_as_alone(DistributedDataParallel(model, device_ids=[0]), nn.BatchNorm1d(64))


def check_sharded_optimiser_state():
    model = DistributedDataParallel(network(), device_ids=[0])
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.5)
    assert_trains_as_alone(model, optimizer=optimizer)
    optimizer.consolidate_state_dict()


def check_fsdp_in_bf16_and_its_checkpoint():
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    models = [fully_shard(network(), mp_policy=policy) for _ in range(2)]
    assert_trains_as_alone(models[0], tolerance=0.05)
    with tempfile.TemporaryDirectory() as own:
        dist.broadcast_object_list(folder := [own])
        checkpoint.save(models[0].state_dict(), checkpoint_id=folder[0])
        checkpoint.load(models[1].state_dict(), checkpoint_id=folder[0])
        dist.barrier()
    assert torch.equal(*(model(batches()[RANK]) for model in models))


def check_tensor_parallelism():
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    model = parallel.parallelize_module(network(), init_device_mesh("cuda", (SIZE,)), plan)
    torch.testing.assert_close(trained(model, batches()[0]), trained(network(), batches()[0]))


def check_a_pipeline():
    torch.manual_seed(0)
    whole = nn.Sequential(*(nn.Linear(16, 16) for _ in range(SIZE))).to(GPU)
    own, batch = copy.deepcopy(whole[RANK]), batches().flatten(0, 1)
    stage = pipelining.PipelineStage(own, RANK, SIZE, GPU)
    schedule = pipelining.Schedule1F1B(stage, SIZE, nn.functional.mse_loss)
    schedule.step(*([batch] if RANK == 0 else []), target=batch if RANK == SIZE - 1 else None)
    nn.functional.mse_loss(whole(batch), batch).backward()
    torch.testing.assert_close(own.weight.grad, whole[RANK].weight.grad)


def check_compiled_kernels():
    @torch.compile(fullgraph=True)
    def twice_the_sum(tensor):
        return 2 * functional.all_reduce(tensor + 1, "sum", dist.group.WORLD)

    for _ in range(3):
        assert (twice_the_sum(mine(1 << 20)) == 2 * (TOTAL + SIZE)).all()
    assert_trains_as_alone(torch.compile(DistributedDataParallel(network(), device_ids=[0])))
