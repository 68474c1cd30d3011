"""Two labs of 8 hosts on equal links: one for Weir, and one that suits Gloo."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.pytorch import python

HOSTS = [f"h{rank}" for rank in range(8)]
JOB_SIZES = (8, 4, 2)
LINK_MBPS = 50
SWITCH = {"role": "switch", "memory": "64MiB"}
BRIDGE = {"role": "bridge"}
RANK_TREES = {"WEIR_RANK_TREES": "auto"}


def job_of(hosts: int) -> str:
    return "all" if hosts == len(HOSTS) else f"first{hosts}"


def star(centre: dict[str, str], **servers: dict[str, str]) -> dict[str, Any]:
    around = {host: {"role": "host"} for host in HOSTS} | servers
    return {
        "version": 1,
        "nodes": {"centre": centre} | around,
        "links": [{"ends": [node, "centre"], "rate": f"{LINK_MBPS}Mbit"} for node in around],
        "jobs": {job_of(count): {"workers": HOSTS[:count]} for count in JOB_SIZES},
    }


@contextmanager
def switched_and_bridged() -> Iterator[tuple[Lab, Lab]]:
    """TCP is slower through a switch that shares its CPUs with the ranks, so Gloo gets a bridge."""
    python()  # Install PyTorch, if need be, before any lab is up.
    with (
        lab_of(star(SWITCH)) as switched,
        lab_of(star(BRIDGE)) as bridged,
    ):
        bridged.use_cubic(HOSTS)
        yield switched, bridged
