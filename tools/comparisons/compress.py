"""Sums that travel as int8, against Gloo's."""

from collections.abc import Generator
from functools import partial

from tools.comparisons import bridged, fast
from tools.comparisons.allreduce import MIB, Workload
from tools.comparisons.driven import Ranks
from tools.comparisons.model import Case, Comparison, in_turn
from tools.comparisons.pytorch import torch_ranks
from tools.comparisons.stars import HOSTS, LINK_MBPS, RANK_TREES, switched_and_bridged

INT8 = {"WEIR_COMPRESS": "int8"}
SLOW = Workload(len(HOSTS), 16 * MIB, calls=1)
FAST = Workload(len(bridged.HOSTS), bridged.SIZE, calls=1)
GIGABITS = 4


def against_gloo(
    name: str, workload: Workload, own: Ranks, ring: Ranks, target: float
) -> Generator[Case, None, None]:
    weir = partial(workload.megabits, own, "weir", "rounded")
    for peer, work, aim in (("f32", "allreduce", target), ("bf16 hook", "as-bf16", None)):
        measure = in_turn(weir, partial(workload.megabits, ring, "gloo", work))
        yield Case(f"{name}, against Gloo's {peer}", "Mbit/s", measure, aim)


def cases() -> Generator[Case, None, None]:
    count, env = len(HOSTS), RANK_TREES | INT8
    with (
        switched_and_bridged() as (switched, plain),
        torch_ranks(count, switched.launcher("all"), env) as tree,
        torch_ranks(count, [*plain.launcher("all"), "env", "WEIR_SWITCH="], env) as both,
    ):
        yield from against_gloo("A switch", SLOW, tree, both, target=5.5)
        yield from against_gloo("No switch", SLOW, both, both, target=3.2)
    with (
        bridged.bridged_lab() as lab,
        torch_ranks(FAST.ranks, lab.launcher("all"), bridged.UDP | INT8) as both,
    ):
        fast.shape(lab, GIGABITS)
        yield from against_gloo(f"Links of {GIGABITS} Gbit/s", FAST, both, both, target=2.0)


COMPARISON = Comparison(
    summary="dist.all_reduce of f32 that Weir sends as int8, against Gloo",
    peer="Gloo",
    cases=cases,
    note=f"Network namespaces of one machine, with an MTU of 1500. The first cases sum {SLOW} on "
    f"the {LINK_MBPS} Mbit/s links of `ring` and `alone`, and the last {FAST} on those of `fast`. "
    "Rates count the bytes of f32.",
    packages=["ethtool"],
    uses_lab=True,
)
