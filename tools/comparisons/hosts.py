"""The work of `ring` over numbers of hosts, through a switch and through a one-port server."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial

from tools.comparisons import ring, stars
from tools.comparisons.allreduce import MIB, Workload
from tools.comparisons.commands import compiled
from tools.comparisons.driven import Ranks, driven
from tools.comparisons.lab import lab_of
from tools.comparisons.model import Case, Order, Round
from tools.comparisons.pytorch import torch_ranks

THROUGH_A_SERVER = "through a one-port server"


def measure(workload: Workload, switch: Ranks, server: Ranks, gloo: Ranks, order: Order) -> Round:
    rate = workload.megabits
    weir, peer = order.run(partial(rate, switch), partial(rate, gloo, "gloo", "allreduce"))
    return Round(weir, peer, {THROUGH_A_SERVER: rate(server)})


def cases() -> Generator[Case, None, None]:
    with (
        compiled("sum_rank.c") as rank,
        stars.switched_and_bridged() as (switched, bridged),
        lab_of(stars.star(stars.BRIDGE, server=stars.SWITCH)) as served,
    ):
        for hosts in stars.JOB_SIZES:
            job = stars.job_of(hosts)
            with (
                driven(hosts, *switched.launcher(job), rank) as switch,
                driven(hosts, *served.launcher(job), rank) as server,
                torch_ranks(hosts, bridged.launcher(job)) as gloo,
            ):
                run = partial(measure, Workload(hosts, 2 * MIB, calls=1), switch, server, gloo)
                yield Case(f"{hosts} hosts", "Mbit/s", run)


COMPARISON = replace(
    ring.COMPARISON,
    summary="The same as ring, with 2 MiB on 2, 4 and 8 hosts, and through a one-port server too",
    cases=cases,
)
