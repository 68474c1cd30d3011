"""A quorum's step as one call for each of DDP's buckets, started during the backward pass.

The caller may still change the gradients before it asks for their averages. So the last bucket
waits until then, and the ranks end the step with a vote, which says whether what they sent stands.
"""

import array
import dataclasses
import os
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import torch

from weir._communicator import Communicator
from weir._driver import running_future, settle
from weir._errors import AbortedError
from weir._quorum import DEFAULT_MAX_LAG, EVERYONE, MAX_LAG, Quorum, Turnout
from weir._serial import Serial
from weir.torch._gradients import Gradients

# Tag 0 is for steps that are one call, which must not take in what the buckets' calls left behind.
_VOTE_TAG = 1
_FIRST_BUCKET_TAG = 2
_TOO_LATE = (
    "a gradient changed after the backward pass had sent it, and the other ranks went on before "
    "this one could say so; give QuorumOptimizer overlap=False"
)

Started = Future[Future[Turnout]]


class _Bucket:
    def __init__(self, parameters: Sequence[torch.Tensor], dtype: torch.dtype) -> None:
        self.own = Gradients(parameters, dtype)
        self.average = Gradients(parameters, dtype)
        self.call: Started | None = None
        self.missed_steps = 0  # In a row, of those after which the rank was not behind.
        # A copy of the residual in libweir, in case the call that takes it in is discarded.
        self._late: torch.Tensor | None = None
        self.is_stale = False  # Its call or its residual has gradients that have since changed.

    def end_step(self, is_counted: bool, has_gradients: bool, is_behind: bool) -> None:
        self.call = None
        if is_counted:
            self.missed_steps, self._late = 0, None
            return
        self.missed_steps += not is_behind
        if has_gradients:
            if self.is_stale:
                self.own.gather()
            own = self.own.flat.to(
                torch.promote_types(self.own.flat.dtype, torch.float32), copy=True
            )
            self._late = own if self._late is None else own.add_(self._late)

    def take_back(self, has_gradients: bool) -> None:
        if has_gradients:
            self.own.gather()
        else:
            self.own.flat.zero_()
        if self._late is not None:
            self.own.flat.add_(self._late)
        self.own.scatter()


class Overlap:
    """Every rank must compute in its first step, which shows it the buckets and waits for all."""

    def __init__(self, communicator: Communicator, quorum: Quorum, dtype: torch.dtype) -> None:
        self._communicator, self._quorum, self._dtype = communicator, quorum, dtype
        self._max_lag = quorum.max_lag or int(
            os.environ.get("WEIR_QUORUM_MAX_LAG") or DEFAULT_MAX_LAG
        )
        self._buckets: list[_Bucket] = []
        self._starter = Serial()  # It waits for the device, so that the backward pass need not.
        self.needs_everyone = True  # In the step's calls from here on.

    def on_bucket(self, index: int, parameters: Sequence[torch.Tensor], is_last: bool) -> None:
        if index == len(self._buckets):
            self._buckets.append(_Bucket(parameters, self._dtype))
        if not is_last and self._buckets[index].call is None:
            self._send(index, has_gradients=True)

    def average(self, has_gradients: bool, may_wait: bool) -> Turnout | None:
        """Puts the averages in every `grad`, or returns None if some rank changed what it sent.

        Each `grad` then holds all that this rank has yet to contribute, and this object is spent.
        With `may_wait`, the vote is one of all ranks, even if the buckets' calls are not.
        """
        buckets = self._buckets
        early = [bucket for bucket in buckets if bucket.call is not None]
        for index in range(len(early), len(buckets)):
            self._send(index, has_gradients)
        for bucket in early:
            bucket.is_stale |= not bucket.own.is_current()
        # libweir bounds the lag of a rank that misses every call, but not that of one bucket.
        is_overdue = any(bucket.missed_steps >= max(self._max_lag - 1, 1) for bucket in buckets)
        votes = array.array("i", [any(bucket.is_stale for bucket in buckets), is_overdue])
        self.needs_everyone |= may_wait
        voting = self._start([], votes, votes, tag=_VOTE_TAG)
        turnouts = [self._await(bucket.call) for bucket in buckets if bucket.call is not None]
        vote = self._await(voting)

        any_stale, any_overdue = votes
        if any_stale:
            for bucket in buckets:
                bucket.take_back(has_gradients)
            return None
        if has_gradients:  # A rank that was in time for a call after its backward pass keeps up.
            is_behind = not (turnouts[-1].counted or vote.counted)
        else:
            is_behind = not all(turnout.counted for turnout in turnouts)
        for bucket, turnout in zip(buckets, turnouts, strict=True):
            if bucket.is_stale and turnout.counted:
                self._communicator.abort(_TOO_LATE)
                raise AbortedError(_TOO_LATE)
            bucket.end_step(turnout.counted, has_gradients, is_behind)
            bucket.average.scatter()
        self.needs_everyone = any_overdue != 0
        fewest = min(turnout.contributors for turnout in (*turnouts, vote))
        return vote._replace(contributors=fewest, counted=not is_behind)

    def _send(self, index: int, has_gradients: bool) -> None:
        bucket = self._buckets[index]
        bucket.call = self._start(
            bucket.own.start_gathering() if has_gradients else [],
            bucket.own.bytes if has_gradients else None,
            bucket.average.bytes,
            op="avg",
            dtype=bucket.own.dtype,
            tag=_FIRST_BUCKET_TAG + index,
        )

    def _start(self, events: list[Any], send: Any, recv: Any, **options: Any) -> Started:
        lag_in_calls = min(self._max_lag * (len(self._buckets) + 1), MAX_LAG)
        lenient = dataclasses.replace(self._quorum, max_lag=lag_in_calls)
        quorum = EVERYONE if self.needs_everyone else lenient

        def start() -> Future[Turnout]:
            for event in events:
                event.synchronize()
            return self._communicator.iallreduce_quorum(send, recv, quorum=quorum, **options)

        started: Started = running_future()
        self._starter.put(lambda: settle(started, None, start))
        return started

    def _await(self, started: Started) -> Turnout:
        return self._communicator._block(self._communicator._block(started))
