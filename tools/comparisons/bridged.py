"""Four hosts and a server on a Linux bridge, as in a cluster of ordinary Linux machines."""

from collections.abc import Iterator
from contextlib import contextmanager

from tools.comparisons.allreduce import MIB
from tools.comparisons.lab import Lab, lab_of

HOSTS = [f"h{rank}" for rank in range(4)]
SIZE = 32 * MIB
GIGABITS = 8e-9 * SIZE
UDP = {"WEIR_TRANSPORT": "udp"}
NOTE = (
    f"{len(HOSTS)} hosts and a server in network namespaces on a Linux bridge, with the default "
    "offloads, all on this machine's CPUs. Weir uses UDP and a socket port on the server."
)


@contextmanager
def bridged_lab(mtu: int = 1500) -> Iterator[Lab]:
    """The links are not shaped."""
    machines = [*HOSTS, "server"]
    fabric = {
        "version": 1,
        "nodes": {"bridge": {"role": "bridge"}} | {name: {"role": "host"} for name in machines},
        "links": [{"ends": [name, "bridge"], "mtu": mtu} for name in machines],
        "jobs": {"all": {"workers": HOSTS, "root": "server"}},
    }
    with lab_of(fabric, "--no-controller") as lab:
        # The lab turns these off for the sake of switches on af_packet, and there are none here.
        for link in lab.status["links"]:
            for node, interface in zip(link["ends"], link["interfaces"], strict=True):
                lab.exec(node, "ethtool", "-K", interface, "tx", "on", "tso", "on", "gso", "on")
        lab.use_cubic(HOSTS)
        yield lab
