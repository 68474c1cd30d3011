"""The work of `ring` over numbers of hosts, through a switch and through a one-port server."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial

from tools.comparisons import ring, stars
from tools.comparisons.allreduce import MIB, Workload, read_microseconds
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Round

SIZE = 2 * MIB
THROUGH_A_SERVER = "through a one-port server"


def measure(switched: Lab, served: Lab, bridged: Lab, hosts: int) -> Round:
    job = stars.job_of(hosts)
    bench = Workload(hosts, SIZE, warm_ups=1, iterations=1).bench_command()
    switch, server = (
        8 * SIZE / read_microseconds(lab.run(job, *bench)) for lab in (switched, served)
    )
    gloo = 8e-6 * SIZE / stars.torch_seconds("gloo", bridged, "allreduce", SIZE, 1, 2, job=job)
    return Round(switch, gloo, {THROUGH_A_SERVER: server})


def cases() -> Generator[Case, None, None]:
    with (
        stars.switched_and_bridged() as (switched, bridged),
        lab_of(stars.star(stars.BRIDGE, server=stars.SWITCH)) as served,
    ):
        for hosts in stars.JOB_SIZES:
            yield Case(
                f"{hosts} hosts", "Mbit/s", partial(measure, switched, served, bridged, hosts)
            )


COMPARISON = replace(
    ring.COMPARISON,
    summary="The same as ring, with 2 MiB on 2, 4 and 8 hosts, and through a one-port server too",
    target=None,
    cases=cases,
)
