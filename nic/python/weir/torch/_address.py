"""The address at which the other ranks can reach this one.

A host's name is a poor guide: Debian and Ubuntu resolve it to 127.0.1.1. The kernel's route to a
peer is a good one.
"""

import contextlib
import fcntl
import os
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch.distributed as dist

from weir._errors import ArgumentError

LOOPBACK = "127.0.0.1"
_SIOCGIFADDR = 0x8915


def this_machine() -> str:
    """Equal for processes that share a loopback interface. Containers may share a host name."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{os.stat('/proc/self/ns/net').st_ino}"


def address_towards_store(store: dist.Store) -> str | None:
    """None unless the store is on the network, under an address other than loopback."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return _first_routable(_routes([store.host])) if isinstance(store, dist.TCPStore) else None


def chosen_address() -> str | None:
    """The address of the interface that the user has named, if any."""
    name = os.environ.get("GLOO_SOCKET_IFNAME", "").partition(",")[0]
    if not name:
        return None
    for address in _addresses_of([name]):
        return address
    raise ArgumentError(f"GLOO_SOCKET_IFNAME names {name!r}, which has no IPv4 address here")


def address_towards(peers: Iterable[str | None]) -> str:
    """Tries the peers, then the switches, this host's name and its interfaces."""
    switches = (each.partition(":")[0] for each in os.environ.get("WEIR_SWITCH", "").split(","))
    return (
        _first_routable(_routes([*peers, *switches, socket.gethostname()]))
        or _first_routable(_addresses_of(name for _, name in socket.if_nameindex()))
        or LOOPBACK
    )


def _first_routable(addresses: Iterable[str]) -> str | None:
    return next((each for each in addresses if not each.startswith("127.")), None)


def _routes(hosts: Iterable[str | None]) -> Iterator[str]:
    for host in filter(None, hosts):
        with contextlib.suppress(OSError, UnicodeError), _probe() as probe:
            probe.connect((host.strip(), 9))  # This picks a route, and sends nothing.
            yield probe.getsockname()[0]


def _addresses_of(interfaces: Iterable[str]) -> Iterator[str]:
    for name in interfaces:
        with contextlib.suppress(OSError), _probe() as probe:
            request = os.fsencode(name)[:16].ljust(40, b"\0")
            yield socket.inet_ntoa(fcntl.ioctl(probe, _SIOCGIFADDR, request)[20:24])


def _probe() -> socket.socket:
    return socket.socket(type=socket.SOCK_DGRAM)
