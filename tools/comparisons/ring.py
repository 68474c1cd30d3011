"""A tree against a ring, where links are the limit."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import MIB, Workload
from tools.comparisons.commands import compiled
from tools.comparisons.driven import Ranks, driven
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.pytorch import torch_ranks
from tools.comparisons.stars import HOSTS, LINK_MBPS, RANK_TREES, switched_and_bridged

WORKLOAD = Workload(ranks=len(HOSTS), size=16 * MIB, calls=1)


def measure(tree: Ranks, ring: Ranks, order: Order) -> Round:
    rate = WORKLOAD.megabits
    weir, gloo = order.run(partial(rate, tree), partial(rate, ring, "gloo", "allreduce"))
    ring_factor = 2 * (WORKLOAD.ranks - 1) / WORKLOAD.ranks
    figures = {
        "Weir payload % of link": 100 * weir / LINK_MBPS,
        # If Gloo's figure is far below Weir's, Gloo fell short of a perfect ring.
        "Gloo payload % of link": 100 * gloo * ring_factor / LINK_MBPS,
    }
    return Round(weir, gloo, figures)


def cases() -> Generator[Case, None, None]:
    with (
        compiled("sum_rank.c") as rank,
        switched_and_bridged() as (switched, bridged),
        driven(len(HOSTS), *switched.launcher("all"), rank, env=RANK_TREES) as tree,
        torch_ranks(len(HOSTS), bridged.launcher("all")) as ring,
    ):
        yield Case(str(WORKLOAD), "Mbit/s", partial(measure, tree, ring), target=1.65)


COMPARISON = Comparison(
    summary="Allreduce of f32 among lab hosts on shaped links, against Gloo's ring",
    peer="Gloo",
    cases=cases,
    note=f"Network namespaces of one machine, on {LINK_MBPS} Mbit/s links: to a Weir switch for "
    "Weir, and to a Linux bridge for Gloo. A ring of 8 sends 1.75 times the bytes of a tree. "
    "The ranks' own trees are on, and the rounds include the job's search for its split.",
    uses_lab=True,
)
