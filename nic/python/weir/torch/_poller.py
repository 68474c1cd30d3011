"""The sockets of one rank's links, and the messages that wait for them."""

import contextlib
import functools
import hmac
import math
import os
import select
import socket
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future

from weir import _errors as errors
from weir.torch._messages import GREETING, HEADER, Message, Reader, Writer

Address = list[str] | str  # A host and a port, or why that rank has none.

_MAX_STRANGERS = 64  # Beyond one for each rank, connections that have not shown the secret.

_open: "weakref.WeakSet[Poller]" = weakref.WeakSet()


def _close_in_child() -> None:
    """A forked worker's copies of the sockets would hide this rank's death."""
    for poller in list(_open):
        poller.close_sockets()


os.register_at_fork(after_in_child=_close_in_child)


class Poller:
    """Matches messages by sender and tag, in order. One thread at a time.

    It reads from a peer only while a receive waits for that peer, so TCP holds other senders back.
    Messages with another tag that it meets on the way are kept in memory until they are received.
    """

    def __init__(
        self, listener: socket.socket | None, rank: int, addresses: Sequence[Address], secret: bytes
    ) -> None:
        self._listener = listener
        self._rank = rank
        self._addresses = addresses
        self._secret = secret
        self._writers: dict[int, Writer] = {}
        self._readers: list[Reader] = []
        self._unreachable: dict[int, errors.Error] = {}
        self._silent: dict[int, errors.Error] = {}  # Peers from which nothing more can come.
        self._pending: dict[Message, None] = {}
        self._unmatched: dict[int, list[Message]] = {}  # Receives, by tag.
        self._early: dict[int, deque[tuple[int, memoryview]]] = {}  # Senders and data, by tag.
        self._error: errors.Error | None = None
        self._has_news = False
        self._endings: list[Future[None]] = []
        _open.add(self)

    @property
    def is_busy(self) -> bool:
        return bool(self._pending)

    def post(self, messages: Sequence[Message]) -> None:
        self._pending.update(dict.fromkeys(messages))
        for message in messages:
            if self._error is not None:
                self._finish(message, self._error)
            elif message.is_sent:
                self._send(message)
            else:
                self._receive(message)

    def poll(self, bell: int, longest: float) -> bool:
        """Waits for the sockets, the bell or a deadline. Says whether the bell has rung."""
        poll = select.poll()
        poll.register(bell, select.POLLIN)
        actions: dict[int, Callable[[], None]] = {}

        def watch(watched: socket.socket, events: int, action: Callable[[], None]) -> None:
            poll.register(watched, events)
            actions[watched.fileno()] = action

        wanted = {each.peer for waiting in self._unmatched.values() for each in waiting}
        if self._listener is not None and wanted:
            watch(self._listener, select.POLLIN, self._accept)
        for reader in self._readers:
            is_wanted = (
                bool(wanted) if reader.peer is None else not wanted.isdisjoint((reader.peer, None))
            )
            if is_wanted or reader.is_in_message:
                watch(reader.socket, select.POLLIN, functools.partial(self._read, reader))
        for peer, writer in self._writers.items():
            events = select.POLLIN | (select.POLLOUT if writer.has_data else 0)
            watch(writer.socket, events, functools.partial(self._write, peer, checks=True))

        deadline = min((each.deadline for each in self._pending), default=math.inf)
        seconds = max(0, min(deadline - time.monotonic(), longest, 0 if self._has_news else 3600))
        ready = [descriptor for descriptor, _ in poll.poll(math.ceil(1000 * seconds))]
        try:
            for descriptor in ready:
                if descriptor != bell:
                    actions[descriptor]()
            self._note_departures()
        except (OSError, MemoryError, OverflowError) as error:  # A peer's faults do not get here.
            self._stop(errors.ResourceError(f"cannot receive from other ranks: {error!r}"))
        if deadline <= time.monotonic():
            self._expire()
        self._end_if_done()
        return bell in ready

    def end(self, error: errors.Error, at_once: bool, ended: "Future[None]") -> None:
        self._error = self._error or error
        self._endings.append(ended)
        if at_once:
            self._stop(error)
        self._end_if_done()

    def close_sockets(self) -> None:
        for writer in self._writers.values():
            writer.socket.close()
        for reader in self._readers:
            reader.socket.close()
        if self._listener is not None:
            self._listener.close()
        self._listener = None
        self._writers.clear()
        self._readers.clear()

    def _end_if_done(self) -> None:
        if self._endings and not any(each.is_owed for each in self._pending):
            assert self._error is not None
            self._stop(self._error)
            while self._endings:
                self._endings.pop().set_result(None)

    def _stop(self, error: errors.Error) -> None:
        self._error = self._error or error
        self.close_sockets()
        self._early.clear()
        for message in list(self._pending):
            self._finish(message, error)

    def _finish(self, message: Message, error: Exception | None = None) -> None:
        self._withdraw(message)
        del self._pending[message]
        done, message.done = message.done, lambda _: None  # It refers to the message in turn.
        done(error)

    def _withdraw(self, message: Message) -> None:
        if message in (waiting := self._unmatched.get(message.tag, [])):
            waiting.remove(message)
            if not waiting:
                del self._unmatched[message.tag]

    def _expire(self) -> None:
        now = time.monotonic()
        for message in list(self._pending):
            if message.deadline > now or message not in self._pending:
                continue
            peer = "any rank" if message.peer is None else f"rank {message.peer}"
            call = f"a send to {peer}" if message.is_sent else f"a receive from {peer}"
            error = errors.TimeoutError(f"{call} timed out after {message.timeout:g} s")
            if message.peer in self._writers and not self._writers[message.peer].is_connected:
                error = errors.TimeoutError(f"{error}: {self._no_answer(message.peer)}")
            # A stream cannot go on after half a message.
            if message.is_sent:
                assert message.peer is not None
                self._drop_writer(message.peer, error)
            elif reader := next((each for each in self._readers if each.filling is message), None):
                self._drop_reader(reader, error)
            else:
                self._finish(message, error)

    def _no_answer(self, peer: int) -> str:
        host, port = list(self._addresses[peer])
        return f"{host}:{port} does not answer (is there a firewall? see GLOO_SOCKET_IFNAME)"

    def _send(self, message: Message) -> None:
        assert message.peer is not None
        if writer := self._connect(message.peer):
            writer.put(message)
            self._write(message.peer)
        elif message in self._pending:
            self._finish(message, self._unreachable[message.peer])

    def _connect(self, peer: int) -> Writer | None:
        if peer not in self._writers and peer not in self._unreachable:
            for rank in (self._rank, peer):
                if isinstance(reason := self._addresses[rank], str):
                    error = errors.ArgumentError(f"rank {rank} cannot take messages: {reason}")
                    self._unreachable[peer] = self._silent[peer] = error
                    return None
            host, port = list(self._addresses[peer])
            try:
                greeting = GREETING.pack(self._secret, self._rank)
                self._writers[peer] = Writer((host, int(port)), greeting)
            except OSError as error:
                failure = errors.ResourceError(f"cannot connect to rank {peer}: {error}")
                self._unreachable[peer] = self._silent[peer] = failure
        return self._writers.get(peer)

    def _write(self, peer: int, checks: bool = False) -> None:
        writer = self._writers[peer]
        try:
            writer.write(self._finish)
            if checks:
                writer.check()
        except OSError as error:
            self._drop_writer(peer, self._explain(peer, error))

    def _explain(self, peer: int, error: OSError) -> errors.Error:
        if isinstance(error, ConnectionRefusedError):
            host, port = list(self._addresses[peer])
            return errors.PeerError(
                f"rank {peer} died or left the group, or a firewall refuses {host}:{port}"
            )
        if isinstance(error, ConnectionError):
            return errors.PeerError(f"rank {peer} died, left the group, aborted or timed out")
        return errors.PeerError(f"rank {peer} is out of reach: {self._no_answer(peer)}: {error}")

    def _drop_writer(self, peer: int, error: errors.Error) -> None:
        self._writers.pop(peer).socket.close()
        self._unreachable[peer] = error
        for message in [each for each in self._pending if each.is_sent and each.peer == peer]:
            self._finish(message, error)
        self._has_news = True

    def _note_departures(self) -> None:
        """What a peer sent before it left still counts, and its own connection ends in turn."""
        self._has_news = False
        for peer, error in list(self._unreachable.items()):
            if isinstance(error, errors.PeerError) and peer not in self._silent:
                self._accept()
                if all(reader.peer not in (peer, None) for reader in self._readers):
                    self._give_up_on(peer, error)

    def _receive(self, message: Message) -> None:
        early = self._early.get(message.tag, deque())
        for index, (sender, data) in enumerate(early):
            if message.peer in (None, sender):
                del early[index]
                if not early:
                    del self._early[message.tag]
                self._deliver(message, sender, data)
                return
        self._unmatched.setdefault(message.tag, []).append(message)
        # Connect to the senders even so, to learn of their death.
        for peer in self._senders_of(message):
            if peer not in self._writers and self._connect(peer):
                self._write(peer)
        self._fail_if_hopeless(message)

    def _senders_of(self, message: Message) -> list[int]:
        if message.peer is not None:
            return [message.peer]
        return [rank for rank in range(len(self._addresses)) if rank != self._rank]

    def _fail_if_hopeless(self, message: Message) -> None:
        senders = self._senders_of(message)
        if message in self._pending and all(peer in self._silent for peer in senders):
            self._finish(message, self._silent[senders[0]])

    def _give_up_on(self, peer: int, error: errors.Error) -> None:
        self._silent.setdefault(peer, error)
        for message in [each for waiting in self._unmatched.values() for each in waiting]:
            self._fail_if_hopeless(message)

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionAbortedError):
            while self._listener is not None:
                self._readers.append(Reader(self._listener.accept()[0]))
        strangers = [reader for reader in self._readers if reader.peer is None]
        for reader in strangers:
            self._read(reader)
        for reader in strangers[: -_MAX_STRANGERS - len(self._addresses)]:
            if reader.peer is None and reader in self._readers:
                self._drop_reader(reader, None)

    def _read(self, reader: Reader) -> None:
        if reader not in self._readers:
            return
        reader.steps = reader.steps or self._read_messages(reader)
        try:
            next(reader.steps)
        except OSError as error:
            self._drop_reader(
                reader, None if reader.peer is None else self._explain(reader.peer, error)
            )

    def _drop_reader(self, reader: Reader, error: errors.Error | None) -> None:
        self._readers.remove(reader)
        reader.socket.close()
        reader.steps = None
        if reader.peer is not None and error is not None:
            if reader.filling is not None:
                self._finish(reader.filling, error)
            self._give_up_on(reader.peer, error)

    def _read_messages(self, reader: Reader) -> Generator[None, None, None]:
        secret, peer = GREETING.unpack((yield from reader.read(GREETING.size)))
        if not hmac.compare_digest(secret, self._secret) or peer >= len(self._addresses):
            raise ConnectionResetError
        reader.peer = peer
        while True:
            yield
            tag, length = HEADER.unpack((yield from reader.read(HEADER.size)))
            reader.is_in_message = True
            yield from self._read_body(reader, peer, tag, length)
            reader.is_in_message, reader.filling = False, None

    def _read_body(
        self, reader: Reader, peer: int, tag: int, length: int
    ) -> Generator[None, None, None]:
        message = self._match(peer, tag)
        if message is not None and message.data is not None and len(message.data) == length:
            self._withdraw(message)
            message.peer, reader.filling = peer, message
            yield from reader.fill(message.data)
            self._finish(message)
            return
        data = yield from reader.read(length)
        if message := self._match(peer, tag):  # Receives have come and gone meanwhile.
            self._deliver(message, peer, data)
        else:
            self._early.setdefault(tag, deque()).append((peer, data))

    def _match(self, peer: int, tag: int) -> Message | None:
        waiting = self._unmatched.get(tag, ())
        return next((each for each in waiting if each.peer in (None, peer)), None)

    def _deliver(self, message: Message, peer: int, data: memoryview) -> None:
        message.peer, error = peer, None
        if message.data is None:
            message.data = data
        elif len(data) == len(message.data) or (
            message.may_be_short and len(data) < len(message.data)
        ):
            message.data[: len(data)] = data
        else:
            error = errors.MismatchError(
                f"rank {peer} sent {len(data)} bytes, and rank {self._rank} "
                f"expects {len(message.data)}"
            )
        self._finish(message, error)
