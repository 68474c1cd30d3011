"""The calls that no aggregator can make, for CPU tensors: they go straight from rank to rank."""

import ctypes
import functools
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

import torch

from weir import _errors as errors
from weir._driver import running_future, settle
from weir._serial import Serial, pool
from weir.torch._call import as_plain, is_usable_as_is
from weir.torch._links import Links
from weir.torch._messages import Message

T = TypeVar("T")
Parts = Mapping[int, torch.Tensor]  # By the other rank.

_VERDICT_SECONDS = 10.0  # The least that rank 0 has to answer a monitored barrier.


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    """The view keeps the tensor's memory alive."""
    array = (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())
    array.owner = tensor
    return memoryview(array).cast("B")


def _outgoing(peer: int, tag: int, tensor: torch.Tensor) -> Message:
    return Message(True, peer, tag, _bytes_of(as_plain(tensor)))


def _incoming(
    peer: int | None, tag: int, tensor: torch.Tensor, copies: list[tuple[torch.Tensor, ...]]
) -> Message:
    target = as_plain(tensor)
    if not is_usable_as_is([tensor], tensor.dtype):
        copies.append((tensor.data, target))
    return Message(False, peer, tag, _bytes_of(target))


def _copy_all(copies: Sequence[tuple[torch.Tensor, ...]]) -> None:
    with torch.inference_mode():  # Inference tensors can be written only in this mode.
        for target, source in copies:
            target.copy_(source.reshape(target.shape))


def _tensor_of(message: Message, dtype: torch.dtype) -> torch.Tensor:
    if not message.data:
        return torch.empty(0, dtype=dtype, device="cpu")
    return torch.frombuffer(message.data, dtype=dtype)


@dataclass
class Transfer:
    """A send or receive. As with Gloo, its timeout starts when someone waits for it."""

    done: "Future[int | None]"  # Gives the sender, for a receive.
    start_timeout: Callable[[float], None]


class Side:
    """Collectives take the negative tags, in the order in which all ranks call them."""

    def __init__(self, links: Links, rank: int, size: int) -> None:
        self.links = links
        self._rank = rank
        self._size = size
        self._others = [peer for peer in range(size) if peer != rank]
        self._tags = itertools.count(-1, -1)

    def send(self, tensor: torch.Tensor, peer: int, tag: int) -> Transfer:
        message = _outgoing(peer, tag, tensor)
        done: Future[int | None] = self._post([message], lambda: None)
        return Transfer(done, functools.partial(self.links.limit, [message]))

    def receive(self, tensor: torch.Tensor, peer: int | None, tag: int) -> Transfer:
        copies: list[tuple[torch.Tensor, ...]] = []
        message = _incoming(peer, tag, tensor, copies)
        message.may_be_short = True

        def finish() -> int | None:
            _copy_all(copies)
            return message.peer

        done = self._post([message], finish)
        return Transfer(done, functools.partial(self.links.limit, [message]))

    def exchange(self, inputs: Parts, outputs: Parts, timeout: float) -> "Future[None]":
        """Gather, scatter and all-to-all differ only in the ranks that they name."""
        tag = next(self._tags)
        copies: list[tuple[torch.Tensor, ...]] = []
        if self._rank in inputs:
            _copy_all([(outputs[self._rank].data, inputs[self._rank].detach())])
        # Each rank starts with its neighbour, so that no receiver is everyone's first.
        peers = self._others[self._rank :] + self._others[: self._rank]
        messages = [
            _incoming(peer, tag, outputs[peer], copies) for peer in peers if peer in outputs
        ]
        messages += [_outgoing(peer, tag, inputs[peer]) for peer in peers if peer in inputs]
        return self._collective(messages, lambda: _copy_all(copies), timeout)

    def sum_sparse(self, tensor: torch.Tensor, timeout: float) -> "Future[None]":
        """Every rank adds all ranks' entries in rank order, and so gets the same bits."""
        tag = next(self._tags)
        own = tensor.detach().cpu().coalesce()
        form = f"{own.dtype}{list(own.shape)} with {own.sparse_dim()} sparse dimensions".encode()
        parts = (torch.frombuffer(bytearray(form), dtype=torch.uint8), own.indices(), own.values())
        received = {peer: [Message(False, peer, tag, None) for _ in parts] for peer in self._others}
        sent = [_outgoing(peer, tag, part) for peer in self._others for part in parts]

        def entries_of(rank: int) -> tuple[torch.Tensor, torch.Tensor]:
            if rank == self._rank:
                return own.indices(), own.values()
            theirs = bytes(received[rank][0].data or b"")
            if theirs != form:
                raise errors.MismatchError(
                    f"rank {rank} sums a sparse tensor of {theirs.decode()}, "
                    f"and rank {self._rank} one of {form.decode()}"
                )
            indices = _tensor_of(received[rank][1], torch.int64)
            count = len(indices) // own.sparse_dim()
            values = _tensor_of(received[rank][2], own.dtype)
            return indices.view(own.sparse_dim(), count), values.view(count, *parts[2].shape[1:])

        def finish() -> None:
            indices, values = zip(*map(entries_of, range(self._size)), strict=True)
            entries = torch.cat(indices, 1), torch.cat(values)
            total = torch.sparse_coo_tensor(
                *entries, own.shape, device="cpu", check_invariants=False
            ).coalesce()
            with torch.inference_mode(tensor.is_inference()), torch.no_grad():
                tensor.copy_(total)
            if tensor.is_cuda:
                torch.cuda.current_stream(tensor.device).synchronize()

        return self._collective([*itertools.chain(*received.values()), *sent], finish, timeout)

    def monitored_barrier(self, timeout: float, of_group: float, waits_for_all: bool) -> None:
        """Rank 0 waits for every rank until `timeout`, and answers with its error or with nothing.

        The other ranks give rank 0 the group's timeout. That and the errors' words are Gloo's.
        """
        tag = next(self._tags)

        def send(peer: int, text: str, seconds: float) -> "Future[None]":
            message = Message(True, peer, tag, memoryview(text.encode()))
            return self._collective([message], lambda: None, seconds)

        def receive(peer: int, seconds: float) -> "Future[None]":
            message = Message(False, peer, tag, None)

            def check() -> None:
                if message.data:
                    raise errors.PeerError(bytes(message.data).decode(errors="replace"))

            return self._collective([message], check, seconds)

        if self._rank != 0:
            send(0, "", timeout + of_group)
            if error := receive(0, timeout + of_group).exception():
                raise type(error)(
                    f"Rank {self._rank} successfully reached monitoredBarrier, but received errors "
                    f"while waiting for send/recv from rank 0: {error}"
                )
            return
        failures = {}
        for peer, arrival in [(peer, receive(peer, timeout)) for peer in self._others]:
            if error := arrival.exception():
                failures[peer] = error
                if not waits_for_all:
                    break
        first, verdict = next(iter(failures.values()), None), ""
        if first is not None:
            ranks = f"Rank{'s' * waits_for_all} {', '.join(map(str, failures))}"
            verdict = f"{ranks} failed to pass monitoredBarrier in {1000 * timeout:.0f} ms: {first}"
            verdict = verdict if timeout else "Rank 0 timed out in monitoredBarrier after 0 ms"
        answers = [send(peer, verdict, max(timeout, _VERDICT_SECONDS)) for peer in self._others]
        if first is not None:
            raise type(first)(verdict)
        for answer in answers:
            answer.result()

    def _collective(
        self, messages: list[Message], finish: Callable[[], None], timeout: float
    ) -> "Future[None]":
        for message in messages:
            message.timeout, message.deadline = timeout, time.monotonic() + timeout
        return self._post(messages, finish)

    def _post(self, messages: list[Message], finish: Callable[[], T]) -> "Future[T]":
        """The future ends once no message can touch its memory, with the first error if any."""
        future: Future[T] = running_future()
        if not messages:
            settle(future, None, finish)
            return future
        outcomes: list[Exception | None] = []
        count = len(messages)

        def complete() -> None:
            settle(future, next(filter(None, outcomes), None), finish)
            pool().remove_user()

        def done(error: Exception | None) -> None:
            outcomes.append(error)
            if len(outcomes) == count:
                # The future's callbacks may wait for other messages, so not on the poller's thread.
                Serial().put(complete)

        for message in messages:
            message.done = done
        pool().add_user()
        try:
            self.links.post(messages)
        except errors.Error:
            pool().remove_user()
            raise
        return future
