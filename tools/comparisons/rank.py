"""What a rank's share of an allreduce costs in CPU time, against Gloo."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.bridged import GIGABITS, HOSTS, NOTE, SIZE, UDP, bridged_lab
from tools.comparisons.driven import Ranks
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.pytorch import python, torch_ranks


def measure(ranks: Ranks, order: Order) -> Round:
    weir, gloo = order.run(
        partial(ranks.time, "weir", "allreduce", SIZE),
        partial(ranks.time, "gloo", "allreduce", SIZE),
    )
    figures = {"Weir Gbit/s": GIGABITS / weir.seconds, "Gloo Gbit/s": GIGABITS / gloo.seconds}
    return Round(GIGABITS / weir.cpu_seconds, GIGABITS / gloo.cpu_seconds, figures)


def cases() -> Generator[Case, None, None]:
    python()  # Install PyTorch, if need be, before any lab is up.
    with bridged_lab() as lab, torch_ranks(len(HOSTS), lab.launcher("all"), UDP) as ranks:
        yield Case("32 MiB, MTU 1500", "Gbit/CPU s", partial(measure, ranks), target=1.6)


COMPARISON = Comparison(
    summary="Tensor bits of dist.all_reduce for each CPU second of a rank, against Gloo",
    peer="Gloo",
    cases=cases,
    note=NOTE + " A CPU second is the user and system time of all of a rank's threads.",
    packages=["ethtool"],
    uses_lab=True,
)
