"""PyTorch's own wrappers train on Weir as they do on Gloo."""

import contextlib
import threading
import warnings
from unittest import mock

import torch
import torch.distributed as dist
import weir.torch
from checks import raises
from device import DEVICE, on_the_cpu, seeded
from groups import GLOO, RANK, SIZE, WEIR, as_if_on_a_gpu, backend_of, without_side
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.nn.parallel import DistributedDataParallel

SMALL_BUCKETS = {"bucket_cap_mb": 0.01}


class Network(nn.Module):
    def __init__(self, has_spare=False):
        super().__init__()
        self.spare = nn.Linear(64, 64) if has_spare else None
        torch.manual_seed(0)
        layers = [nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64)]
        self.layers = nn.Sequential(*layers, nn.BatchNorm1d(64), nn.Linear(64, 8))

    def forward(self, batch):
        return self.layers(batch)


def batches(count=5):
    generator = seeded(RANK)
    return [torch.randn(16, 8, generator=generator) for _ in range(count)]


def train(model, data=None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    losses = []
    for batch in batches() if data is None else data:
        optimizer.zero_grad()
        losses.append(nn.functional.mse_loss(model(batch), batch))
        losses[-1].backward()
        optimizer.step()
    return torch.stack(losses).detach()


def assert_identical_replicas(model):
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().view(torch.int32)
    dist.all_gather(replicas := [torch.empty_like(weights) for _ in range(SIZE)], weights, GLOO)
    assert all(torch.equal(replica, weights) for replica in replicas)


def ddp(group, has_spare=False, **options):
    return DistributedDataParallel(Network(has_spare), process_group=group, **options)


def assert_trains_as_on_gloo(model, tolerance=1e-5):
    torch.testing.assert_close(train(model), train(ddp(GLOO)), rtol=tolerance, atol=0)
    assert_identical_replicas(model)


def check_ddp():
    for options in (
        {},
        SMALL_BUCKETS | {"gradient_as_bucket_view": True},
        SMALL_BUCKETS | {"has_spare": True, "find_unused_parameters": True},
        {"static_graph": True},
    ):
        for path in (contextlib.nullcontext(), as_if_on_a_gpu(4096)):
            with path, without_side():
                assert_trains_as_on_gloo(ddp(WEIR, **options))


def check_buckets_are_summed_while_the_backward_pass_goes_on():
    model = ddp(WEIR, **SMALL_BUCKETS)
    is_summed = threading.Event()

    def hook(_, bucket):
        future = default_hooks.allreduce_hook(WEIR, bucket)
        future.add_done_callback(lambda _: is_summed.set())
        return future

    model.register_comm_hook(None, hook)
    train(model, batches(2))  # DDP now has its buckets in the order of the backward pass.
    is_summed.clear()
    seen = []
    model.module.layers[0].weight.register_hook(lambda _: seen.append(is_summed.wait(100)))
    train(model, batches(1))
    assert seen == [True]


def check_stock_hooks():
    model = ddp(WEIR, **SMALL_BUCKETS)
    model.register_comm_hook(WEIR, default_hooks.fp16_compress_hook)
    assert_trains_as_on_gloo(model, tolerance=1e-2)

    losses = []
    for group in (WEIR, GLOO):  # This hook waits for collectives in its callbacks.
        model = ddp(group)
        state = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        with mock.patch("torch.cuda.is_available", return_value=False):
            losses.append(train(model))
    torch.testing.assert_close(*losses, rtol=1e-4, atol=0)


def check_uneven_inputs():
    model = ddp(WEIR)
    with model.join():
        train(model, batches(2 + RANK))
    assert_identical_replicas(model)


def check_an_overflow_on_one_rank_skips_the_step_on_all():
    model = ddp(WEIR)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    scaler = torch.amp.GradScaler(DEVICE.type, init_scale=1024)
    scales = []
    for step, batch in enumerate(batches(3)):
        optimizer.zero_grad()
        with torch.autocast(DEVICE.type, torch.float16):
            loss = nn.functional.mse_loss(model(batch).float(), batch)
        scaler.scale(loss * (1e30 if (step, RANK) == (1, 1) else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    assert scales == [1024, 512, 512]
    assert all(weight.isfinite().all() for weight in model.parameters())
    assert_identical_replicas(model)


def check_fsdp():
    with without_side(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = train(FullyShardedDataParallel(Network(), device_id=DEVICE))
    torch.testing.assert_close(found, train(ddp(GLOO)), rtol=1e-5, atol=0)


def check_fsdp2():
    flat = DeviceMesh.from_group(WEIR, DEVICE.type)
    hybrid = init_device_mesh(DEVICE.type, (2, SIZE // 2), mesh_dim_names=("replicate", "shard"))
    assert hybrid.get_group("shard").name() == "weir"
    for mesh in (flat, hybrid):
        model = Network()
        fully_shard(model.layers[2], mesh=mesh)
        with without_side():
            found = train(fully_shard(model, mesh=mesh))
            assert model.layers[2].weight.full_tensor().shape == (64, 64)
        torch.testing.assert_close(found, train(ddp(GLOO)), rtol=1e-5, atol=0)


@on_the_cpu
def check_forked_workers():
    def call_from_worker(_):
        with raises(weir.ArgumentError, "forked"):
            dist.barrier()

    loader = torch.utils.data.DataLoader(
        batches(), None, num_workers=1, multiprocessing_context="fork",
        worker_init_fn=call_from_worker,
    )  # fmt: skip
    in_flight = dist.all_reduce(tensor := torch.ones(1 << 20), async_op=True)
    torch.testing.assert_close(train(ddp(WEIR), loader), train(ddp(GLOO)), rtol=1e-5, atol=0)
    assert in_flight.wait() and bool((tensor == SIZE).all())


def hooked(state, **options):
    model = ddp(GLOO, **SMALL_BUCKETS, **options)
    model.register_comm_hook(state, weir.torch.allreduce_hook)
    return model


def check_the_hook():
    for hosts in ("aabb", "abaa", "abcd", [None] * 4):
        for path in (contextlib.nullcontext(), as_if_on_a_gpu(4096)):
            state = weir.torch.HookState(GLOO, host=hosts[RANK])
            if hosts.index(hosts[RANK]) == RANK:
                assert state._engine.driver.size == len(set(hosts))
            else:
                assert state._engine is None
            with path:
                assert_trains_as_on_gloo(hooked(state))


def check_the_hook_with_unused_parameters_and_uneven_inputs():
    state = weir.torch.HookState(GLOO, host="aabb"[RANK])
    unused = {"has_spare": True, "find_unused_parameters": True}
    assert_trains_as_on_gloo(hooked(state, **unused))
    assert_trains_as_on_gloo(hooked(state, **unused, skip_all_reduce_unused_params=True))
    assert_trains_as_on_gloo(hooked(state, static_graph=True))
    model = hooked(state)
    with model.join():
        train(model, batches(2 + RANK))
    assert_identical_replicas(model)


def check_a_failure_reaches_every_backward_pass():
    state = weir.torch.HookState(GLOO, host="aabb"[RANK])
    group = dist.new_group()
    models = [hooked(state), ddp(group, broadcast_buffers=False)]
    for model in models:
        train(model)
    dist.barrier()
    if RANK == 2:
        state._engine.driver.abort("a test says so")
    with raises(RuntimeError, "a test says so"):
        train(models[0])

    if RANK == 2:
        dist.barrier(GLOO)
        backend_of(group)._own.engine.abort("a test says so")
        return

    # The others' calls are in flight by now, so DDP learns of it from their futures.
    def hook(_, bucket):
        future = default_hooks.allreduce_hook(group, bucket)
        dist.barrier(GLOO)
        return future

    models[1].register_comm_hook(None, hook)
    with raises(RuntimeError, "rank 2", "a test says so"):
        train(models[1])
