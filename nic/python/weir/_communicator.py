"""Collectives on buffers."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Literal, TypeVar

from weir._buffer import Buffer
from weir._compress import Format, with_format
from weir._driver import Driver, running_future, settle
from weir._errors import ArgumentError, Error
from weir._library import DTYPES, OPS, DtypeName, check_choice, checked_int
from weir._quorum import Lateness, Quorum, RawTurnout, Turnout, raw_quorum
from weir._signals import TreeSignals

T = TypeVar("T")
Op = Literal["sum", "avg", "min", "max", "prod"]


def _element_type(buffer: Buffer, op: str | None, dtype: str | None) -> str:
    if dtype is not None:
        check_choice("dtype", dtype, DTYPES)
        return dtype
    if buffer.dtype is not None:
        return buffer.dtype
    if op is None:
        return "u8"
    if buffer.complex_part is not None and op in ("sum", "avg"):
        return buffer.complex_part
    raise ArgumentError(
        f"cannot take the {op} of elements of format {buffer.format!r}: "
        f"the types are {', '.join(DTYPES)} in native byte order, and complex for sum and avg"
    )


class Communicator:
    """One rank's part in a job. Every rank makes the same calls in the same order.

    A collective returns the buffer that it filled. Its form with a leading `i` returns a future
    at once; leave the buffers alone until the future is done. `dtype` gives the element type where
    the buffers' format cannot name it, as for bf16. `compress` is the format in which a float sum
    travels, whatever its size and the job's setting.
    """

    def __init__(
        self,
        rank: int,
        size: int,
        job: str | None = None,
        *,
        switches: str | None = None,
        token: str | None = None,
        transport: str | None = None,
        timeout: float | None = None,
        reproducible: bool | None = None,
        quorum: Quorum | None = None,
        threads: int | None = None,
        rank_trees: Literal["auto", "off"] | None = None,
        rendezvous: str | None = None,
        compress: Format | None = None,
    ) -> None:
        """Returns once every rank has joined. The environment supplies arguments that are None."""
        self._adopt(
            Driver.join(
                rank,
                size,
                job,
                switches=switches,
                token=token,
                transport=transport,
                timeout=timeout,
                reproducible=reproducible,
                quorum=quorum,
                threads=threads,
                rank_trees=rank_trees,
                rendezvous=rendezvous,
                compress=compress,
            )
        )

    @classmethod
    def from_env(cls) -> "Communicator":
        """Joins the job that `weir run`, torchrun, mpirun or srun started this process in."""
        return cls._of(Driver.from_env())

    def regroup(
        self, members: Sequence[int | None], job: str | None = None, **options: Any
    ) -> "Communicator":
        """Makes a communicator from this one, which may be broken, and which stays as it is.

        `members[i]` is the old rank that becomes rank i, or None for a process that joins with
        `Communicator(i, len(members), job)`. Each old rank in the list makes this call. `options`
        are the constructor's, and what they leave open is as in this job, but for its quorum.
        """
        return self._of(self._driver.regroup(members, job, **options))

    @classmethod
    def _of(cls, driver: Driver) -> "Communicator":
        communicator = cls.__new__(cls)
        communicator._adopt(driver)
        return communicator

    def _adopt(self, driver: Driver) -> None:
        self._driver = driver
        weakref.finalize(self, driver.close)

    @property
    def rank(self) -> int:
        return self._driver.rank

    @property
    def size(self) -> int:
        return self._driver.size

    @property
    def transport(self) -> str:
        return self._driver.transport

    @property
    def compress(self) -> str:
        return self._driver.compress

    def __repr__(self) -> str:
        return f"<weir.Communicator: rank {self.rank} of {self.size}, over {self.transport}>"

    def __enter__(self) -> "Communicator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Finishes the calls in flight, or aborts them during an exception, and leaves the job."""
        self._driver.close()

    def abort(self, reason: str = "no reason given") -> None:
        """Fails every call in flight and all later ones, on every rank."""
        self._driver.abort(reason)

    def register(self, buffer: Any) -> None:
        """Lets the verbs transport send from the buffer, or any part of it, with no copy.

        The communicator keeps the buffer alive until it is deregistered or the communicator closes.
        Like `deregister`, this involves no other rank, but waits for the calls in flight.
        """
        held = Buffer("buffer", buffer, writable=False)
        if held.is_copy:
            raise ArgumentError("only a contiguous buffer can be registered")
        self._driver.register(held)

    def deregister(self, buffer: Any) -> None:
        self._driver.deregister(Buffer("buffer", buffer, writable=False).address)

    def signals(self) -> list[TreeSignals]:
        """This rank's recent measurements of each of the job's trees. The call is local."""
        return self._driver.signals()

    def lateness(self) -> Lateness:
        """How late this rank is, and the job's latest rank. The call is local."""
        return self._driver.lateness()

    def allreduce(
        self,
        send: Any,
        recv: Any = None,
        *,
        op: Op = "sum",
        dtype: DtypeName | None = None,
        compress: Format | None = None,
    ) -> Any:
        """Reduces all ranks' `send` into every rank's `recv`, which is `send` by default."""
        return self._block(self.iallreduce(send, recv, op=op, dtype=dtype, compress=compress))

    def iallreduce(
        self,
        send: Any,
        recv: Any = None,
        *,
        op: Op = "sum",
        dtype: DtypeName | None = None,
        compress: Format | None = None,
    ) -> "Future[Any]":
        return self._start(
            "allreduce", send, send if recv is None else recv, op=op, dtype=dtype, compress=compress
        )

    def allreduce_quorum(
        self,
        send: Any,
        recv: Any = None,
        *,
        op: Literal["sum", "avg"] = "sum",
        dtype: DtypeName | None = None,
        compress: Format | None = None,
        quorum: Quorum | None = None,
        tag: int = 0,
    ) -> Turnout:
        """An allreduce that goes on without late ranks. `send` may be None for no new input.

        A late input joins this rank's next call with the same tag, length, type and operation.
        """
        return self._block(
            self.iallreduce_quorum(
                send, recv, op=op, dtype=dtype, compress=compress, quorum=quorum, tag=tag
            )
        )

    def iallreduce_quorum(
        self,
        send: Any,
        recv: Any = None,
        *,
        op: Literal["sum", "avg"] = "sum",
        dtype: DtypeName | None = None,
        compress: Format | None = None,
        quorum: Quorum | None = None,
        tag: int = 0,
    ) -> "Future[Turnout]":
        params, turnout = raw_quorum(quorum, tag), RawTurnout(size=ctypes.sizeof(RawTurnout))
        return self._start(
            "allreduce_quorum",
            recv if send is None else send,
            send if recv is None else recv,
            op=op,
            dtype=dtype,
            compress=compress,
            sends=send is not None,
            trailing=(ctypes.addressof(params), ctypes.addressof(turnout)),
            outcome=turnout.read,
        )

    def broadcast(self, buffer: T, *, root: int = 0) -> T:
        """Copies the root's buffer to every other rank's."""
        return self._block(self.ibroadcast(buffer, root=root))

    def ibroadcast(self, buffer: T, *, root: int = 0) -> "Future[T]":
        return self._start("broadcast", buffer, buffer, root=root, receives=root != self.rank)

    def reduce(
        self,
        send: Any,
        recv: Any = None,
        *,
        op: Op = "sum",
        root: int = 0,
        dtype: DtypeName | None = None,
        compress: Format | None = None,
    ) -> Any:
        """As allreduce, but only the root's `recv` changes."""
        return self._block(
            self.ireduce(send, recv, op=op, root=root, dtype=dtype, compress=compress)
        )

    def ireduce(
        self,
        send: Any,
        recv: Any = None,
        *,
        op: Op = "sum",
        root: int = 0,
        dtype: DtypeName | None = None,
        compress: Format | None = None,
    ) -> "Future[Any]":
        recv = send if recv is None else recv
        return self._start(
            "reduce",
            send,
            recv,
            op=op,
            root=root,
            dtype=dtype,
            compress=compress,
            receives=root == self.rank,
        )

    def allgather(self, send: Any, recv: T) -> T:
        """Fills `recv` with all ranks' `send`, in rank order."""
        return self._block(self.iallgather(send, recv))

    def iallgather(self, send: Any, recv: T) -> "Future[T]":
        return self._start("allgather", send, recv)

    def reduce_scatter(
        self,
        send: Any,
        recv: T,
        *,
        op: Op = "sum",
        dtype: DtypeName | None = None,
        compress: Format | None = None,
    ) -> T:
        """Reduces all ranks' `send`, and gives rank r the r-th of its equal parts."""
        return self._block(self.ireduce_scatter(send, recv, op=op, dtype=dtype, compress=compress))

    def ireduce_scatter(
        self,
        send: Any,
        recv: T,
        *,
        op: Op = "sum",
        dtype: DtypeName | None = None,
        compress: Format | None = None,
    ) -> "Future[T]":
        return self._start("reduce_scatter", send, recv, op=op, dtype=dtype, compress=compress)

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        self._block(self.ibarrier())

    def ibarrier(self) -> "Future[None]":
        future = running_future()
        self._driver.start("barrier", (), lambda error: settle(future, error, lambda: None))
        self._driver.finish_if_nested(future)
        return future

    def _block(self, future: "Future[T]") -> T:
        try:
            return future.result()
        except BaseException:
            if not future.done():  # The caller takes its buffers back, so the call must end.
                self._driver.abort_if_unwinding()
            raise

    def _start(
        self,
        collective: str,
        send: Any,
        recv: Any,
        *,
        op: str | None = None,
        root: int | None = None,
        dtype: str | None = None,
        compress: str | None = None,
        sends: bool = True,
        receives: bool = True,
        trailing: Sequence[int] = (),
        outcome: Callable[[], Any] | None = None,
    ) -> "Future[Any]":
        extras = []
        if collective not in ("broadcast", "allgather"):
            check_choice("op", str(op), OPS)
            extras.append(with_format(OPS[str(op)], compress))
        if root is not None:
            extras.append(checked_int("root", root))
        source = Buffer("send", send, writable=receives and recv is send)
        target = source if recv is send or not receives else Buffer("recv", recv, writable=True)
        if dtype is None and (source.dtype or source.format) != (target.dtype or target.format):
            raise ArgumentError(
                f"send has elements of format {source.format!r}, and recv of {target.format!r}"
            )
        element = DTYPES[_element_type(source, op, dtype)]
        count = self._count(collective, source, target, element.size)
        future = running_future()

        def finish(_held: Buffer = source) -> Any:
            if receives:
                target.write_back()
            return recv if outcome is None else outcome()

        def done(error: Error | None) -> None:
            settle(future, error, finish)

        address = source.address if sends else None
        arguments = (address, target.address, count, element.code, *extras, *trailing)
        self._driver.start(collective, arguments, done)
        self._driver.finish_if_nested(future)
        return future

    def _count(self, collective: str, source: Buffer, target: Buffer, element_bytes: int) -> int:
        send_parts = self.size if collective == "reduce_scatter" else 1
        recv_parts = self.size if collective == "allgather" else 1
        if source.nbytes * recv_parts != target.nbytes * send_parts:
            raise ArgumentError(
                f"{collective} on {self.size} ranks needs send and recv in the ratio "
                f"{send_parts}:{recv_parts}, but got {source.nbytes} and {target.nbytes} bytes"
            )
        count, rest = divmod(source.nbytes // send_parts, element_bytes)
        if rest != 0:
            raise ArgumentError(
                f"{source.nbytes // send_parts} bytes are no whole number of "
                f"{element_bytes}-byte elements"
            )
        return count
