"""A quorum on a model with several buckets. Barriers decide who is late, so no check is timed."""

import random
import threading
import time

import torch
import torch.distributed as dist
import weir
import weir.torch
from checks import await_condition, raises
from quorum import LATE, RANK, SIZE, loss_of, weights
from torch import nn
from torch.nn.parallel import DistributedDataParallel

QUORUM = weir.Quorum(SIZE - 1, max_lag=3)
SETTLING_STEPS = 3


def make_model():
    torch.manual_seed(0)
    layers = [nn.Linear(20, 60), nn.Tanh(), nn.Linear(60, 60), nn.Tanh(), nn.Linear(60, 60)]
    return nn.Sequential(*layers).double()


def wrap(quorum=QUORUM, lr=0.1, ddp_options=(), **options):
    model = DistributedDataParallel(make_model(), bucket_cap_mb=0.005, **dict(ddp_options))
    inner = torch.optim.SGD(model.parameters(), lr=lr)
    return model, weir.torch.QuorumOptimizer(model, inner, quorum, **{"overlap": True} | options)


def gradients(model):
    return nn.utils.parameters_to_vector(each.grad for each in model.parameters())


def plain_pass(model, step, rank):
    model.zero_grad()
    loss_of(model, step, rank).backward()


def settled(**options):
    """With no learning rate, each step's gradients are known in advance."""
    model, optimizer = wrap(lr=0, **options)
    for step in range(SETTLING_STEPS):
        plain_pass(model, step, RANK)
        optimizer.step()
    assert optimizer.is_overlapping
    return model, optimizer


def share_of(step, rank, compute=plain_pass):
    compute(model := make_model(), step, rank)
    return gradients(model) / SIZE


def assert_everywhere(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-12)
    dist.all_gather(theirs := [torch.empty_like(found) for _ in range(SIZE)], found)
    assert all(torch.equal(each, found) for each in theirs)


def check_buckets_are_summed_while_the_backward_pass_goes_on():
    model, optimizer = settled(quorum=weir.Quorum("all"))
    first = optimizer._overlap._buckets[0]
    has_waited = threading.Event()

    def wait_for_the_sum(_):
        await_condition(lambda: first.call.done() and first.call.result().done())
        has_waited.set()

    model.module[0].weight.register_hook(wait_for_the_sum)
    plain_pass(model, 3, RANK)
    assert has_waited.is_set()
    assert torch.equal(gradients(model) / SIZE, share_of(3, RANK))
    optimizer.synchronize()
    assert_everywhere(gradients(model), sum(share_of(3, rank) for rank in range(SIZE)))


def accumulate(model, step, rank):
    plain_pass(model, step, rank)
    loss_of(model, step + 50, rank).backward()


def accumulate_without_sync(model, step, rank):
    with model.no_sync() if hasattr(model, "no_sync") else torch.enable_grad():
        plain_pass(model, step, rank)
    loss_of(model, step + 50, rank).backward()


def clip(model, step, rank):
    plain_pass(model, step, rank)
    nn.utils.clip_grad_norm_(model.parameters(), 0.01)


def drop_a_spike(model, step, rank):
    """Only one rank changes its gradients, in one step, and no version counter shows it."""
    model.zero_grad()
    (loss_of(model, step, rank) * (torch.inf if (step, rank) == (4, 0) else 1)).backward()
    for parameter in model.parameters():
        parameter.grad.data.nan_to_num_(0, 0, 0)


def check_gradients_may_change_until_the_step():
    for compute, options, overlaps_until in (
        (plain_pass, {"ddp_options": {"static_graph": True}}, 6),
        (plain_pass, {"overlap": False}, 2),
        (accumulate_without_sync, {"ddp_options": {"gradient_as_bucket_view": True}}, 6),
        (accumulate, {}, 2),
        (clip, {"ddp_options": {"gradient_as_bucket_view": True}}, 2),
        (drop_a_spike, {}, 4),
    ):
        model, optimizer = wrap(weir.Quorum("all"), lr=0, **options)
        for step in range(6):
            compute(model, step, RANK)
            optimizer.step()
            expected = sum(share_of(step, rank, compute) for rank in range(SIZE))
            assert_everywhere(gradients(model), expected)
            assert optimizer.is_overlapping == (2 <= step < overlaps_until), (compute, step)


class Ledger:
    """What this rank has computed, and what the steps have applied."""

    def __init__(self, **options):
        self.model, self.optimizer = settled(**options)
        self.computed = self.applied = torch.zeros_like(weights(self.model))

    def compute(self, step, how=plain_pass, even_if_behind=False):
        if even_if_behind or not self.optimizer.is_behind:
            how(self.model, step, RANK)
            self.computed = self.computed + gradients(self.model) / SIZE

    def step(self):
        self.optimizer.step()
        self.applied = self.applied + gradients(self.model)

    def assert_nothing_is_lost(self):
        self.optimizer.flush(self.step)
        dist.all_reduce(computed := self.computed.clone())
        assert_everywhere(self.applied, computed)


def step_without_the_last_rank(ledger, how=plain_pass):
    if RANK == LATE:
        dist.barrier()
    ledger.compute(3, how)
    ledger.step()
    assert ledger.optimizer.is_behind == (RANK == LATE)
    assert ledger.optimizer.turnout.contributors == SIZE - 1
    if RANK != LATE:
        dist.barrier()


def check_a_late_ranks_buckets_are_flushed():
    step_without_the_last_rank(ledger := Ledger())
    ledger.assert_nothing_is_lost()
    assert ledger.optimizer.is_overlapping

    step_without_the_last_rank(ledger)
    ledger.compute(4)  # A flush in place of this step meets calls that have started.
    ledger.assert_nothing_is_lost()


def check_late_gradients_survive_a_step_that_is_sent_again():
    step_without_the_last_rank(ledger := Ledger(quorum=weir.Quorum(SIZE - 1, max_lag=1)))
    ledger.compute(4, clip)
    ledger.step()
    assert not ledger.optimizer.is_overlapping
    ledger.assert_nothing_is_lost()


def check_a_late_rank_may_change_its_gradients():
    ledger = Ledger(quorum=weir.Quorum(SIZE - 1, max_lag=1))
    step_without_the_last_rank(ledger, clip if RANK == LATE else plain_pass)
    ledger.assert_nothing_is_lost()
    assert not ledger.optimizer.is_overlapping


def check_the_lag_is_counted_in_steps():
    ledger = Ledger()
    if RANK == LATE:
        dist.barrier()
    contributors = []
    for step in range(3, 7):
        if step == 6 and RANK != LATE:
            dist.barrier()
        ledger.compute(step)
        ledger.step()
        contributors.append(ledger.optimizer.turnout.contributors)
    assert contributors[:3] == [SIZE - 1] * 3
    assert ledger.optimizer._overlap._buckets[0]._late is None  # Step 6 waited for it.
    ledger.assert_nothing_is_lost()


def check_a_bucket_that_is_always_late_makes_a_step_wait():
    """The last rank's first bucket misses every step, though the rank is never behind."""
    ledger = Ledger(quorum=weir.Quorum(SIZE - 1, max_lag=2))
    overlap = ledger.optimizer._overlap
    for step in (3, 4):
        if RANK == LATE:
            dist.barrier()
        ledger.compute(step, even_if_behind=True)
        if RANK != LATE:
            overlap._await(overlap._buckets[0].call)
            dist.barrier()
        if RANK == 0:  # The last rank is so needed for the quorum of the step's last calls.
            dist.barrier()
        ledger.step()
        if RANK != 0:
            dist.barrier()
        assert overlap.needs_everyone == (step == 4)
    ledger.assert_nothing_is_lost()


def check_random_delays_lose_nothing():
    ledger = Ledger(quorum=weir.Quorum(1, grace=0, max_lag=2))
    delays = random.Random(RANK)
    for parameter in ledger.model.parameters():
        parameter.register_hook(lambda _: time.sleep(delays.choice([0, 0, 0, 0.003])))
    for step in range(20):
        ledger.compute(step)
        ledger.step()
    ledger.assert_nothing_is_lost()
    assert ledger.optimizer.is_overlapping


def check_a_change_that_comes_too_late_is_an_error():
    ledger = Ledger()
    overlap = ledger.optimizer._overlap
    if RANK == 0:  # The last rank is so needed for the quorum of the first bucket.
        dist.barrier()
    ledger.compute(3, clip if RANK == LATE else plain_pass)
    if RANK != 0:
        overlap._await(overlap._buckets[0].call)
        dist.barrier()
    if RANK == LATE:
        dist.barrier()
        with raises(weir.AbortedError, "overlap=False"):
            ledger.step()
    else:
        ledger.step()
        dist.barrier()
