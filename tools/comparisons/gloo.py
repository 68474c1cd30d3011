"""PyTorch's all_reduce on one machine, against Gloo."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import KIB, MIB, Workload
from tools.comparisons.commands import WEIR
from tools.comparisons.model import Case, Comparison, Round
from tools.comparisons.pytorch import seconds_of_each

WORKLOADS = [
    Workload(ranks=4, size=64 * MIB, warm_ups=2, iterations=10),
    Workload(ranks=4, size=MIB, warm_ups=20, iterations=200),
    Workload(ranks=4, size=KIB, warm_ups=50, iterations=300),
]


def measure(workload: Workload) -> Round:
    launcher = [WEIR, "run", "-n", workload.ranks]
    counts = [workload.size, workload.warm_ups, workload.iterations]
    weir, gloo = (1e6 * seconds for seconds in seconds_of_each(launcher, "allreduce", *counts))
    rate = workload.gigabytes_per_second
    return Round(rate(weir), rate(gloo), {"Weir us": weir, "Gloo us": gloo})


def cases() -> Generator[Case, None, None]:
    for workload in WORKLOADS:
        yield Case(str(workload), "GB/s", partial(measure, workload))


COMPARISON = Comparison(
    summary="dist.all_reduce of f32 on one machine, against Gloo",
    peer="Gloo",
    target=3.0,
    cases=cases,
    note="Weir's ranks and switch share the same CPUs, and talk through virtual ports; Gloo uses "
    "TCP over loopback. Each time includes the barrier after the call.",
)
