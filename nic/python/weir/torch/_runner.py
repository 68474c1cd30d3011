"""What all of a backend's calls share: their order, their tracking and their works."""

import json
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import torch
import torch.distributed as dist

from weir._errors import ArgumentError, MismatchError
from weir.torch._arguments import Tensors
from weir.torch._call import Call, Reduction, make_call
from weir.torch._compiler import never_compiled
from weir.torch._compress import format_of_block
from weir.torch._membership import Membership
from weir.torch._tracker import Tracker
from weir.torch._work import Work

_DESCRIPTION_BYTES = 512
# The calls in which every rank's inputs have the same shapes.
_SYMMETRIC = {
    *("ALLREDUCE", "ALLREDUCE_COALESCED", "BROADCAST", "REDUCE", "GATHER"),
    *("_ALLGATHER_BASE", "REDUCE_SCATTER", "_REDUCE_SCATTER_BASE"),
}


@never_compiled
class Runner:
    _membership: Membership | None
    _tracker: Tracker
    _batch: list[Work] | None = None
    _compares_calls = False  # What TORCH_DISTRIBUTED_DEBUG=DETAIL asks for.

    @property
    def _own(self) -> Membership:
        if self._membership is None:
            raise ArgumentError("the group has no ranks until it has been reconfigured")
        return self._membership

    def _check_count(self, collective: str, parts: Tensors) -> None:
        if len(parts) != self._own.size:
            raise ArgumentError(
                f"{collective} on {self._own.size} ranks needs a list of as many tensors, "
                f"not {len(parts)}"
            )

    def _call(
        self,
        collective: str,
        inputs: Tensors,
        outputs: Tensors,
        reduction: Reduction | None = None,
        root: int | None = None,
    ) -> Call:
        own = self._own
        self._tracker.hazards.wait(inputs, outputs, own.engine.await_call)
        compress = format_of_block() or own.engine.compress
        return make_call(collective, inputs, outputs, own.size, reduction, root, compress)

    def _run(
        self,
        kind: str,
        inputs: Tensors,
        outputs: Tensors,
        timeout: float,
        start: "Callable[[], Future[Any]]",
        written: Tensors | None = None,
    ) -> dist.Work:
        """`written` is given where this rank does not write the outputs that its work returns."""
        if self._compares_calls:
            self._compare(kind, inputs if kind in _SYMMETRIC else [], timeout)

        def start_and_note() -> "Future[Any]":
            self._tracker.hazards.add(
                call := start(), inputs, outputs if written is None else written
            )
            return call

        done, record = self._tracker.track(kind, inputs, timeout, start_and_note)
        self._tracker.unfinished.add(done)
        done.add_done_callback(self._tracker.unfinished.discard)
        interrupt = self._own.abort_if_unwinding
        return self._batched(Work(done, outputs, record, on_interrupt=interrupt))

    def _batched(self, work: Work) -> Work:
        if self._batch is not None:
            self._batch.append(work)
        return work

    def _compare(self, kind: str, inputs: Tensors, timeout: float) -> None:
        shapes = json.dumps([[str(each.dtype), *each.shape] for each in inputs])
        text = f"{kind.strip('_')} of {shapes}".encode()[:_DESCRIPTION_BYTES]
        own = torch.tensor(list(text.ljust(_DESCRIPTION_BYTES)), dtype=torch.uint8, device="cpu")
        everyone = own.new_empty(self._own.size, _DESCRIPTION_BYTES)
        call = self._call("allgather", [own], [everyone])
        call.timeout = timeout
        self._own.engine.submit(call).result()
        for rank, theirs in enumerate(everyone):
            if not torch.equal(theirs, own):
                raise MismatchError(
                    f"Detected mismatch between collectives on ranks: rank {self._own.rank} called "
                    f"{text.decode()}, and rank {rank} {bytes(theirs.tolist()).decode().rstrip()}"
                )
