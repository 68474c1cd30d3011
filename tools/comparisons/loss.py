"""What packet loss costs."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import MIB, Workload, weir_microseconds
from tools.comparisons.model import Case, Comparison, in_turn


def goodput(workload: Workload, loss: float) -> float:
    return workload.gigabytes_per_second(weir_microseconds(workload, ["--loss", loss]))


def cases() -> Generator[Case, None, None]:
    large = Workload(ranks=4, size=64 * MIB, warm_ups=2, iterations=10)
    small = Workload(ranks=4, size=MIB, warm_ups=20, iterations=300)
    for workload, loss in ((large, 0.01), (large, 0.001), (large, 0.05), (small, 0.01)):
        measure = in_turn(partial(goodput, workload, loss), partial(goodput, workload, 0))
        yield Case(f"{workload}, {loss:.1%} loss", "GB/s", measure)


COMPARISON = Comparison(
    summary="Allreduce goodput at 1% loss each way, against goodput at none",
    peer="no loss",
    target=0.7,
    cases=cases,
    note="One machine, with virtual ports; the switch drops packets at random.",
)
