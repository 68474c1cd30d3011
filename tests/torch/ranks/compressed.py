"""Compression of PyTorch's calls, and error feedback."""

import contextlib
import copy
import os
from unittest import mock

import torch
import torch.distributed as dist
import weir
import weir.torch
from checks import raises
from device import DEVICE, seeded
from groups import GLOO, IS_NEW, RANK, SIZE, WEIR, as_if_on_a_gpu, backend_of
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from training import assert_identical_replicas

LEAST = 16384  # The floats in 64 KiB.
INT8 = dist.new_group(pg_options=weir.torch.Options(compress="int8"))


def values(length, rank=RANK):
    """Multiples of 1/256, so that a sum is exact in any order, and longer than a bf16 holds."""
    return torch.randint(-1000, 1000, [length], generator=seeded(rank)) / 256


def rounded(tensor, to):
    """Uses no code of Weir's."""
    if to != "int8":
        return tensor.bfloat16().float() if to == "bf16" else tensor
    blocks = nn.functional.pad(tensor, (0, -len(tensor) % 32)).view(-1, 32)
    scales = (blocks.abs().amax(1, keepdim=True) / 127).bfloat16().float()
    return ((blocks * scales.reciprocal()).round() * scales).view(-1)[: len(tensor)]


def expected(length, to, part=...):
    return rounded(sum(rounded(values(length, rank)[part], to) for rank in range(SIZE)), to)


def format_used(group=None, length=LEAST):
    dist.all_reduce(found := values(length), group=group)
    (to,) = [to for to in ("off", "bf16", "int8") if torch.equal(found, expected(length, to))]
    return to


def check_a_group_a_variable_and_a_block_choose_the_format():
    with mock.patch.dict(os.environ, WEIR_COMPRESS="bf16"):
        plain = dist.new_group()
        off = dist.new_group(pg_options=weir.torch.Options(compress="off"))
    assert [format_used(each) for each in (WEIR, INT8, plain, off)] == [
        "off",
        "int8",
        "bf16",
        "off",
    ]
    with weir.torch.compress("bf16"):
        with weir.torch.compress("off"):
            assert format_used(INT8) == "off"
        assert [format_used(each) for each in (WEIR, INT8)] == ["bf16", "bf16"]
        assert format_used(WEIR, LEAST - 1) == "off"
    assert [format_used(), format_used(INT8, LEAST - 1)] == ["off", "off"]
    for group in (plain, off):
        dist.destroy_process_group(group)


def check_a_part_of_a_group_keeps_its_format():
    if IS_NEW:
        everyone = [list(range(SIZE))]
        assert format_used(dist.split_group(INT8, everyone)) == "int8"
        options = weir.torch.Options(compress="bf16")
        assert format_used(dist.split_group(INT8, everyone, pg_options=options)) == "bf16"
        options = dist.ProcessGroupNCCL.Options()
        assert format_used(dist.split_group(INT8, everyone, pg_options=options)) == "int8"


def check_other_types_and_operations_stay_exact():
    ops = dist.ReduceOp
    for dtype, op in (
        (torch.float32, ops.MAX),
        (torch.float64, ops.SUM),
        (torch.float8_e4m3fn, ops.SUM),
        (torch.int32, ops.SUM),
        (torch.int16, ops.BXOR),
    ):
        found = [(values(4 * LEAST) * 9).to(dtype) for _ in range(2)]
        for tensor, group in zip(found, (INT8, WEIR), strict=True):
            dist.all_reduce(tensor, op, group)
        assert torch.equal(*(each.view(torch.uint8) for each in found)), dtype
    dist.all_gather_into_tensor(gathered := torch.empty(SIZE * LEAST), values(LEAST), INT8)
    assert torch.equal(gathered, torch.cat([values(LEAST, rank) for rank in range(SIZE)]))


def check_a_devices_pieces_have_the_blocks_of_the_whole():
    """Pieces are far under 64 KiB, and no whole number of blocks fills one."""
    length = LEAST // SIZE + 7
    part = slice(RANK * length, (RANK + 1) * length)
    for path in (contextlib.nullcontext(), as_if_on_a_gpu(4 * SIZE * 300)):
        with path, weir.torch.compress("int8"):
            assert format_used(WEIR, LEAST + 7) == "int8"
            dist.reduce(found := values(LEAST + 7), 1)
            assert torch.equal(
                found, expected(LEAST + 7, "int8") if RANK == 1 else values(LEAST + 7)
            )
            dist.reduce_scatter_tensor(found := torch.empty(length), values(SIZE * length))
            assert torch.equal(found, expected(SIZE * length, "int8", part))

    # The pieces of an exact call stay exact, whatever the job's format.
    with as_if_on_a_gpu(8 * LEAST), mock.patch.object(backend_of(INT8)._own.engine, "_stages", {}):
        with weir.torch.compress("off"):
            assert format_used(INT8, 3 * LEAST) == "off"
        assert format_used(INT8, 2 * LEAST + 7) == "int8"


class Weights(nn.Module):
    """The gradient of each of its tensors is the input."""

    def __init__(self, count=1):
        super().__init__()
        self.tensors = nn.ParameterList(torch.zeros(LEAST) for _ in range(count))

    def forward(self, gradient):
        return sum((each * gradient).sum() for each in self.tensors)


def hooked(hosts="abcd", count=1, **options):
    model = DistributedDataParallel(Weights(count), process_group=GLOO, bucket_cap_mb=0.01)
    state = weir.torch.HookState(GLOO, host=hosts[RANK], **options)
    model.register_comm_hook(state, weir.torch.allreduce_hook)
    return model, state


def averaged(model, gradient):
    model.zero_grad()
    model(gradient).backward()
    return model.module.tensors[0].grad.clone()


def check_the_hook_compresses_what_leaves_a_host():
    own = SIZE * values(LEAST)
    assert torch.equal(averaged(hooked(compress="int8")[0], own), expected(LEAST, "int8"))
    assert torch.equal(averaged(hooked("aaaa", compress="int8")[0], own), expected(LEAST, "off"))
    with mock.patch.dict(os.environ, WEIR_COMPRESS="bf16"):
        model, _ = hooked("aabb")
    hosts = [rounded(values(LEAST, rank) + values(LEAST, rank + 1), "bf16") for rank in (0, 2)]
    assert torch.equal(averaged(model, own), rounded(sum(hosts), "bf16"))


def faint():
    """Each block has one large value, on rank 0, and others of a quarter of its step."""
    gradient = torch.full([LEAST], 0.25)
    gradient[::32] = 127
    return gradient * (RANK == 0) * SIZE


def check_feedback_delivers_what_rounding_drops():
    assert averaged(hooked(compress="int8")[0], faint())[1] == 0
    for hosts, path in (("abcd", contextlib.nullcontext()), ("aabb", as_if_on_a_gpu(1200))):
        model, state = hooked(hosts, compress="int8", error_feedback=True)
        with path:
            steps = torch.stack([averaged(model, faint()) for _ in range(8)])
        assert (steps.sum(0).view(-1, 32)[:, 1:] == 2).all()
        assert (steps[:, ::32] == 127).all()

    model = DistributedDataParallel(Weights(), process_group=GLOO)
    model.register_comm_hook(copy.deepcopy(state), weir.torch.allreduce_hook)
    assert [averaged(model, faint())[1] for _ in range(4)] == [0, 0, 1, 0]


def check_feedback_starts_again_with_new_buckets_and_after_an_overflow():
    # DDP's first step has one bucket, and the later ones two. Half a step rounds to even.
    model, _ = hooked(count=2, compress="int8", error_feedback=True)
    assert [averaged(model, faint())[1] for _ in range(5)] == [0, 0, 0, 1, 0]

    assert averaged(model, faint())[1] == 0
    overflow = faint()
    overflow[-1] += torch.inf if RANK == 1 else 0
    assert averaged(model, overflow)[-1].isnan()
    assert [averaged(model, faint())[1] for _ in range(4)] == [0, 0, 1, 0]


def check_a_scaler_sees_an_overflow_on_every_rank():
    for way in ("group", "hook", "quorum"):
        torch.manual_seed(0)
        layers = nn.Sequential(nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 128))
        group = INT8 if way == "group" else GLOO
        model = DistributedDataParallel(layers, process_group=group, bucket_cap_mb=0.06)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        if way == "hook":
            state = weir.torch.HookState(
                GLOO, host="aabb"[RANK], compress="int8", error_feedback=True
            )
            model.register_comm_hook(state, weir.torch.allreduce_hook)
        elif way == "quorum":
            quorum = weir.Quorum("all")
            optimizer = weir.torch.QuorumOptimizer(
                model, optimizer, quorum, overlap=True, compress="int8"
            )
        scaler, scales = torch.amp.GradScaler(DEVICE.type, init_scale=1024), []
        for step in range(5):
            optimizer.zero_grad()
            batch = values(512).view(4, 128)
            with torch.autocast(DEVICE.type, torch.float16):
                loss = nn.functional.mse_loss(model(batch).float(), batch)
            scaler.scale(loss * (1e30 if (step, RANK) == (3, 1) else 1)).backward()
            if way == "quorum":
                optimizer.synchronize()
                assert optimizer.is_overlapping == (step >= 2)
            block = layers[0].weight.grad.view(-1)[32:48]
            assert block.isnan().all() if step == 3 else block.isfinite().all()
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        assert scales == [1024, 1024, 1024, 512, 512]
        assert all(weight.isfinite().all() for weight in model.parameters())
        assert_identical_replicas(model)


def check_the_quorum_optimizer_compresses():
    model = DistributedDataParallel(Weights())
    inner = torch.optim.SGD(model.parameters(), lr=0)
    optimizer = weir.torch.QuorumOptimizer(model, inner, weir.Quorum("all"), compress="int8")
    averaged(model, SIZE * values(LEAST))
    optimizer.step()
    assert torch.equal(model.module.tensors[0].grad, expected(LEAST, "int8"))


def check_join_still_counts_the_ranks():
    model = DistributedDataParallel(Weights(), process_group=INT8)
    with model.join(divide_by_initial_world_size=False):
        for _ in range(1 + RANK):
            found = averaged(model, torch.ones(LEAST))
            torch.testing.assert_close(found, torch.ones(LEAST), rtol=0.01, atol=0)


def check_bad_formats_are_refused():
    model = DistributedDataParallel(Weights())
    inner = torch.optim.SGD(model.parameters(), lr=0)
    for make in (
        weir.torch.Options,
        weir.torch.HookState,
        lambda compress: weir.torch.compress(compress).__enter__(),
        lambda compress: weir.torch.QuorumOptimizer(
            model, inner, weir.Quorum(1), compress=compress
        ),
    ):
        with raises(weir.ArgumentError, "off, bf16, int8, not 'fp8'"):
            make(compress="fp8")
    with raises(weir.ArgumentError, "error_feedback needs compression"):
        weir.torch.HookState(error_feedback=True)
    with raises(weir.ArgumentError, "ProcessGroupNCCL.Options"):
        weir.torch.Options(nccl="fast")

    group = dist.new_group(pg_options=weir.torch.Options(compress="bf16" if RANK else "int8"))
    dist.barrier()
    with raises(weir.MismatchError, "bf16", "int8"):
        dist.all_reduce(values(LEAST), group=group)
