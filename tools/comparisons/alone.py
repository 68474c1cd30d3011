"""Ranks that sum among themselves, with no switch, against Gloo's ring."""

from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tools.comparisons.allreduce import KIB, MIB, Workload
from tools.comparisons.commands import compiled
from tools.comparisons.driven import driven
from tools.comparisons.lab import lab_of
from tools.comparisons.model import Case, Comparison, in_turn
from tools.comparisons.pytorch import python, torch_ranks
from tools.comparisons.stars import BRIDGE, HOSTS, LINK_MBPS, RANK_TREES, job_of, star

LARGE = [Workload(8, 8 * MIB, calls=1), Workload(4, 8 * MIB, calls=1)]
SMALL = Workload(8, KIB, calls=20)
DELAY = "1ms"


def cases_in(
    fabric: dict[str, Any], rank: Path, workloads: Sequence[Workload], remark: str, target: float
) -> Generator[Case, None, None]:
    with lab_of(fabric, "--no-controller") as lab:
        lab.use_cubic(HOSTS)
        for workload in workloads:
            launcher = lab.launcher(job_of(workload.ranks))
            with (
                driven(
                    workload.ranks, *launcher, "env", "WEIR_SWITCH=", rank, env=RANK_TREES
                ) as own,
                torch_ranks(workload.ranks, launcher) as ring,
            ):
                time = workload.microseconds
                measure = in_turn(partial(time, own), partial(time, ring, "gloo", "allreduce"))
                yield Case(f"{workload}{remark}", "µs", measure, target, more_is_better=False)


def cases() -> Generator[Case, None, None]:
    python()  # Install PyTorch, if need be, before any lab is up.
    distant = star(BRIDGE)
    for link in distant["links"]:
        link["delay"] = DELAY
    with compiled("sum_rank.c") as rank:
        yield from cases_in(star(BRIDGE), rank, LARGE, "", target=0.95)
        yield from cases_in(distant, rank, [SMALL], f", {DELAY} of delay", target=2.0)


COMPARISON = Comparison(
    summary="Allreduce of f32 among hosts on a plain bridge with no switch, against Gloo's ring",
    peer="Gloo",
    cases=cases,
    note=f"Network namespaces of one machine, on {LINK_MBPS} Mbit/s links to a Linux bridge. Both "
    "sides put the same payload on each link, and a ring takes 2(N - 1) hops where Weir takes two.",
    uses_lab=True,
)
