"""DDP with a quorum. Barriers on the process group decide who is late, so no check is timed."""

import copy
import time

import numpy as np
import torch
import torch.distributed as dist
import weir
import weir.torch
from checks import raises
from device import DEVICE, seeded
from torch import nn
from torch.nn.parallel import DistributedDataParallel

if not dist.is_initialized():
    dist.init_process_group("weir")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
LATE = SIZE - 1
QUORUM = weir.Quorum(SIZE - 1, max_lag=3)


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(20, 300), nn.Tanh(), nn.Linear(300, 2)).double()


def loss_of(model, step, rank):
    inputs = torch.randn(4, 20, generator=seeded(100 * step + rank))
    return model(inputs.double()).square().mean()


def make_optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def weights(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach()


def check_a_late_rank_catches_up_and_its_gradient_counts():
    """The last rank is late for steps 3 to 5 and for step 7, and skips 4 to 6."""
    model = DistributedDataParallel(make_model())
    optimizer = weir.torch.QuorumOptimizer(model, make_optimizer(model), QUORUM)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    history, skipped = [], []
    for step in range(8):
        if optimizer.is_behind:
            skipped.append(step)
        else:
            optimizer.zero_grad()
            loss_of(model, step, RANK).backward()
        if RANK == LATE and step in (3, 7):
            dist.barrier()
        optimizer.synchronize()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        history.append(weights(model))
        if RANK != LATE and step in (5, 7):
            dist.barrier()
    optimizer.flush()
    history.append(weights(model))
    assert skipped == ([4, 5, 6] if RANK == LATE else [])

    theirs = [torch.empty_like(torch.stack(history)) for _ in range(SIZE)]
    dist.all_gather(theirs, torch.stack(history))
    assert all(torch.equal(each, theirs[0]) for each in theirs)

    reference = make_model()
    plain = make_optimizer(reference)
    schedule = torch.optim.lr_scheduler.StepLR(plain, 2, 0.5)
    stale = {}
    for step in range(9):
        stale[step] = copy.deepcopy(reference)
        plain.zero_grad()
        on_time = [] if step == 8 else range(SIZE - (step >= 3))
        for rank in on_time:
            (loss_of(reference, step, rank) / SIZE).backward()
        if origin := {6: 3, 8: 7}.get(step):
            then = stale[origin]
            late = torch.autograd.grad(loss_of(then, origin, LATE) / SIZE, [*then.parameters()])
            for parameter, gradient in zip(reference.parameters(), late, strict=True):
                parameter.grad = gradient + (0 if parameter.grad is None else parameter.grad)
        if step != 8:
            nn.utils.clip_grad_norm_(reference.parameters(), 0.5)
        plain.step()
        schedule.step()
        torch.testing.assert_close(history[step], weights(reference), rtol=1e-9, atol=1e-12)


def check_random_delays_leave_identical_replicas():
    model = DistributedDataParallel(make_model().bfloat16(), gradient_as_bucket_view=True)
    inner = torch.optim.Adam(model.parameters(), lr=0.01)
    optimizer = weir.torch.QuorumOptimizer(model, inner, weir.Quorum(1, grace=0))
    delays = np.random.default_rng(RANK).choice([0, 0, 0.02], size=30)
    before, fewest = weights(model), SIZE
    for delay in delays:
        if not optimizer.is_behind:
            time.sleep(delay)
            optimizer.zero_grad()
            model(torch.randn(4, 20).bfloat16() + RANK).square().mean().backward()
        optimizer.step()
        fewest = min(fewest, optimizer.turnout.contributors)
    optimizer.flush()
    theirs = [torch.empty_like(before) for _ in range(SIZE)]
    dist.all_gather(theirs, weights(model))
    assert all(torch.equal(each, theirs[0]) for each in theirs)
    assert fewest < SIZE
    assert not torch.equal(theirs[0], before)
    assert optimizer.lateness().seconds >= 0
    optimizer.load_state_dict(optimizer.state_dict())
    assert optimizer.param_groups is inner.param_groups


def check_a_scaler_skips_the_same_steps_on_every_rank():
    model = DistributedDataParallel(make_model().float())
    inner = torch.optim.Adam(model.parameters(), lr=0.01, fused=True)
    optimizer = weir.torch.QuorumOptimizer(model, inner, weir.Quorum("all"))
    scaler = torch.amp.GradScaler(DEVICE.type)
    history = []
    for step in range(4):
        optimizer.zero_grad()
        overflow = torch.inf if (step, RANK) == (1, LATE) else 1
        scaler.scale(model(torch.randn(4, 20) + RANK).square().mean() * overflow).backward()
        optimizer.synchronize()
        scaler.step(optimizer)
        scaler.update()
        history.append(weights(model))
    assert torch.equal(history[0], history[1])
    assert not torch.equal(history[1], history[2])
    theirs = [torch.empty_like(history[-1]) for _ in range(SIZE)]
    dist.all_gather(theirs, history[-1])
    assert all(torch.equal(each, theirs[0]) for each in theirs)


def check_what_cannot_work_is_refused():
    def wrap(model, quorum=QUORUM, **options):
        ddp = DistributedDataParallel(model, **options)
        return weir.torch.QuorumOptimizer(ddp, make_optimizer(ddp), quorum)

    with raises(weir.ArgumentError, "broadcast_buffers=False"):
        wrap(nn.BatchNorm1d(3))
    with raises(weir.ArgumentError, "find_unused_parameters=False"):
        wrap(make_model(), find_unused_parameters=True)
    with raises(weir.ArgumentError, f"a quorum of {SIZE + 1} is impossible"):
        wrap(make_model(), weir.Quorum(SIZE + 1))
    with raises(weir.ArgumentError, "WEIR_QUORUM"):
        wrap(make_model(), None)
    with raises(weir.MismatchError, "disagree on the quorum"):
        wrap(make_model(), weir.Quorum(2, max_lag=1 + RANK))
    with raises(weir.ArgumentError, "no backward pass"):
        wrap(make_model()).step()


def check_arrays():
    with weir.Communicator(RANK, SIZE, "arrays") as communicator:
        if RANK == LATE:
            dist.barrier()
        values = np.full((3, 4), 0.25 + RANK, np.float16)
        turnout = communicator.allreduce_quorum(values[:, 1], quorum=QUORUM, tag=7)
        assert turnout == (SIZE - 1, RANK != LATE, SIZE - 1, 0.001)
        assert (values[:, 1] == sum(0.25 + rank for rank in range(LATE))).all()
        assert (values[:, 0] == 0.25 + RANK).all()
        if RANK != LATE:
            dist.barrier()
        rest = np.empty(3, np.float16)
        flush = communicator.iallreduce_quorum(None, rest, quorum=weir.Quorum("all"), tag=7)
        assert flush.result().contributors == SIZE
        assert (rest == 0.25 + LATE).all()
