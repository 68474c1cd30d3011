"""A tree against a ring, where links are the limit."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import MIB, Workload, read_microseconds
from tools.comparisons.lab import Lab
from tools.comparisons.model import Case, Comparison, Round
from tools.comparisons.stars import HOSTS, LINK_MBPS, switched_and_bridged, torch_seconds

WORKLOAD = Workload(ranks=len(HOSTS), size=16 * MIB, warm_ups=1, iterations=2)


def measure(switched: Lab, bridged: Lab) -> Round:
    megabits = 8 * WORKLOAD.size / 1e6
    weir = megabits * 1e6 / read_microseconds(switched.run("all", *WORKLOAD.bench_command()))
    counts = [WORKLOAD.size, WORKLOAD.warm_ups, WORKLOAD.iterations]
    gloo = megabits / torch_seconds("gloo", bridged, "allreduce", *counts)

    ring_factor = 2 * (WORKLOAD.ranks - 1) / WORKLOAD.ranks
    figures = {
        "Weir payload % of link": 100 * weir / LINK_MBPS,
        # If Gloo's figure is far below Weir's, Gloo fell short of a perfect ring.
        "Gloo payload % of link": 100 * gloo * ring_factor / LINK_MBPS,
    }
    return Round(weir, gloo, figures)


def cases() -> Generator[Case, None, None]:
    with switched_and_bridged() as (switched, bridged):
        yield Case(str(WORKLOAD), "Mbit/s", partial(measure, switched, bridged))


COMPARISON = Comparison(
    summary="Allreduce of f32 among lab hosts on shaped links, against Gloo's ring",
    peer="Gloo",
    target=1.6,
    cases=cases,
    note=f"Network namespaces of one machine, on {LINK_MBPS} Mbit/s links: to a Weir switch for "
    "Weir, and to a Linux bridge for Gloo. A ring of 8 sends 1.75 times the bytes of a tree.",
    uses_lab=True,
)
