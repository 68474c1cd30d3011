"""What a rank holds for one set of ranks. Reconfiguring a group replaces it."""

import socket
import weakref
from typing import Any

from weir._driver import unwinding
from weir._errors import ArgumentError
from weir._serial import Serial, pool
from weir.torch._alone import LoneEngine
from weir.torch._compress import own_options
from weir.torch._engine import Engine
from weir.torch._links import Links
from weir.torch._nccl import NcclSide
from weir.torch._poller import Address
from weir.torch._rendezvous import Rendezvous
from weir.torch._side import Side


class Membership:
    """All ranks make it together. It raises FellBackError only if it may fall back."""

    def __init__(
        self,
        rendezvous: Rendezvous,
        label: str,
        *,
        options: Any = None,
        may_fall_back: bool = False,
    ) -> None:
        self.options = own_options(options)
        self.store, self.rank, self.size = rendezvous.store, rendezvous.rank, rendezvous.size
        self.engine: Engine | LoneEngine = LoneEngine()
        listener, address = _listen(rendezvous)
        self.host = None if isinstance(address, str) else address[0]
        try:
            addresses = rendezvous.exchange("links", address)
            if self.size > 1:
                driver = rendezvous.join(
                    label,
                    list(range(self.size)),
                    may_fall_back=may_fall_back,
                    compress=self.options.compress,
                )
                assert driver is not None
                self.engine = Engine(driver)
        except BaseException:
            if listener is not None:
                listener.close()
            raise
        links = Links(listener, self.rank, addresses, rendezvous.secret)
        self.side = Side(links, self.rank, self.size)
        self.nccl = NcclSide(self.store, self.rank, self.size, self.options.nccl)
        weakref.finalize(self, _close, self.engine, links)

    def abort(self, reason: str) -> None:
        self.engine.abort(reason)
        self.side.links.abort(reason)
        self.nccl.abort()

    def abort_if_unwinding(self) -> None:
        if error := unwinding():
            self.abort(f"it raised {error!r}")

    def close(self) -> None:
        _close(self.engine, self.side.links)
        self.nccl.close()

    def abandon(self, reason: str) -> None:
        """Ends the calls in flight, and waits for no rank, since some may be dead.

        With none in flight it leaves in the background: others may still need its last results.
        """
        if self.engine.has_calls:
            self.engine.abort(reason)
        self.side.links.abort(reason)
        self.nccl.abort()
        pool().add_user()
        background = Serial()
        background.put(self.engine.close)
        background.put(pool().remove_user)


def _listen(rendezvous: Rendezvous) -> tuple[socket.socket | None, Address]:
    """A fault here is kept for the first message, so that it stops no job that sends none."""
    if rendezvous.size == 1:
        return None, "it is alone"
    try:
        host = rendezvous.own_address()
        listener = socket.create_server((host, 0), backlog=socket.SOMAXCONN)
    except (ArgumentError, OSError) as error:
        return None, str(error)
    listener.setblocking(False)
    return listener, [host, str(listener.getsockname()[1])]


def _close(engine: Engine | LoneEngine, links: Links) -> None:
    if error := unwinding():
        links.abort(f"it raised {error!r}")
    links.close()
    engine.close()
