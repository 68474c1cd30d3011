"""A tree against a ring, where links are the limit."""

from collections.abc import Generator
from functools import partial
from typing import Any

from tools.comparisons.allreduce import MIB, Workload, read_microseconds
from tools.comparisons.commands import WEIR
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, Round
from tools.comparisons.pytorch import seconds_of

WORKLOAD = Workload(ranks=8, size=16 * MIB, warm_ups=1, iterations=2)
HOSTS = [f"h{rank}" for rank in range(WORKLOAD.ranks)]
LINK_MBPS = 50


def star(centre: dict[str, str]) -> dict[str, Any]:
    return {
        "version": 1,
        "nodes": {"centre": centre} | {host: {"role": "host"} for host in HOSTS},
        "links": [{"ends": [host, "centre"], "rate": f"{LINK_MBPS}Mbit"} for host in HOSTS],
        "jobs": {"all": {"workers": HOSTS}},
    }


def use_cubic(lab: Lab) -> None:
    """It is Linux's usual choice. Where the default is BBR, a ring is slower."""
    for host in HOSTS:
        route = lab.exec(host, "ip", "route").split()
        lab.exec(host, "ip", "route", "change", *route, "congctl", "cubic")


def measure(switched: Lab, bridged: Lab) -> Round:
    megabits = 8 * WORKLOAD.size / 1e6
    weir = megabits * 1e6 / read_microseconds(switched.run("all", *WORKLOAD.bench_command()))
    launcher = [WEIR, "lab", "run", "all", "--name", bridged.name]
    counts = [WORKLOAD.size, WORKLOAD.warm_ups, WORKLOAD.iterations]
    gloo = megabits / seconds_of("gloo", launcher, "allreduce", *counts)["gloo"]

    ring_factor = 2 * (WORKLOAD.ranks - 1) / WORKLOAD.ranks
    figures = {
        "Weir payload % of link": 100 * weir / LINK_MBPS,
        # If this is far below Weir's, Gloo lost more than a ring must.
        "Gloo payload % of link": 100 * gloo * ring_factor / LINK_MBPS,
    }
    return Round(weir, gloo, figures)


def cases() -> Generator[Case, None, None]:
    # TCP is slower through a switch that shares its CPUs with the ranks, so Gloo gets a bridge.
    with (
        lab_of(star({"role": "switch", "memory": "64MiB"})) as switched,
        lab_of(star({"role": "bridge"})) as bridged,
    ):
        use_cubic(bridged)
        yield Case(str(WORKLOAD), "Mbit/s", partial(measure, switched, bridged))


COMPARISON = Comparison(
    summary="Allreduce of f32 among lab hosts on shaped links, against Gloo's ring",
    peer="Gloo",
    target=1.6,
    cases=cases,
    note=f"Network namespaces of one machine, on {LINK_MBPS} Mbit/s links: to a Weir switch for "
    "Weir, and to a Linux bridge for Gloo. A ring of 8 sends 1.75 times the bytes of a tree.",
    packages=["iproute2"],
    needs_root=True,
)
