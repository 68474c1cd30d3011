"""Tagged messages on non-blocking TCP connections, each of which carries one direction.

A connection starts with the group's secret and the sender's rank. Each message is a tag, a length
and that many bytes.
"""

import contextlib
import math
import socket
import struct
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass

GREETING = struct.Struct("<16sI")
HEADER = struct.Struct("<qQ")


@dataclass(eq=False)
class Message:
    """A send or a receive. `done` is called once, and nothing touches `data` after that."""

    is_sent: bool
    peer: int | None  # None receives from any rank, and becomes the sender.
    tag: int
    data: memoryview | None  # None receives any length, and becomes what arrived.
    may_be_short: bool = False
    done: Callable[[Exception | None], None] = lambda _: None
    timeout: float = math.inf
    deadline: float = math.inf

    @property
    def is_owed(self) -> bool:
        """Part of a collective, or a send that its caller waits for. Closing finishes these."""
        return self.deadline != math.inf and (self.is_sent or self.tag < 0)


def _prepare(connection: socket.socket) -> socket.socket:
    """The kernel probes an idle connection, and ends it once the peer's host is silent for 60 s."""
    connection.setblocking(False)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    probes = {socket.TCP_KEEPIDLE: 10, socket.TCP_KEEPINTVL: 5, socket.TCP_KEEPCNT: 10}
    for option, value in (probes | {socket.TCP_NODELAY: 1}).items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)
    return connection


class Writer:
    """The connection to a peer. Nothing comes back on it, so it is readable only once closed."""

    def __init__(self, address: tuple[str, int], greeting: bytes) -> None:
        self.socket = _prepare(socket.socket())
        self._queue: deque[tuple[Message | None, list[memoryview]]] = deque()
        self._queue.append((None, [memoryview(greeting)]))
        self._address: tuple[str, int] | None = address
        self.is_connected = False

    @property
    def has_data(self) -> bool:
        return bool(self._queue)

    def put(self, message: Message) -> None:
        assert message.data is not None
        header = memoryview(HEADER.pack(message.tag, len(message.data)))
        self._queue.append((message, [header, message.data]))

    def write(self, written: Callable[[Message], None]) -> None:
        """Writes until the socket is full. Raises OSError if the peer is gone."""
        try:
            if self._address is not None:
                address, self._address = self._address, None
                self.socket.connect(address)
            while self._queue:
                message, parts = self._queue[0]
                count = self.socket.sendmsg(parts, (), socket.MSG_NOSIGNAL)
                self.is_connected = True
                while parts and count >= len(parts[0]):
                    count -= len(parts.pop(0))
                if parts:
                    parts[0] = parts[0][count:]
                    return
                self._queue.popleft()
                if message is not None:
                    written(message)
        except BlockingIOError:
            pass

    def check(self) -> None:
        """Raises OSError if the peer is gone."""
        with contextlib.suppress(BlockingIOError):
            self.socket.recv(1)
            raise ConnectionResetError


class Reader:
    """The connection from a peer, whose rank is None until it has shown the secret."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = _prepare(connection)
        self.peer: int | None = None
        self.is_in_message = False
        self.filling: Message | None = None
        self.steps: Generator[None, None, None] | None = None

    def fill(self, room: memoryview) -> Generator[None, None, memoryview]:
        """Yields while the socket is empty. Raises OSError if the peer is gone."""
        rest = room
        while rest:
            try:
                count = self.socket.recv_into(rest)
            except BlockingIOError:
                yield
            else:
                if count == 0:
                    raise ConnectionResetError
                rest = rest[count:]
        return room

    def read(self, length: int) -> Generator[None, None, memoryview]:
        return self.fill(memoryview(bytearray(length)))
