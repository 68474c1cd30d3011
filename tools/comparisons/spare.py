"""A cluster with only an ordinary switch and a spare server, against Gloo's ring."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import MIB, Workload
from tools.comparisons.commands import TOP
from tools.comparisons.driven import Ranks
from tools.comparisons.lab import lab_of
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.pytorch import python, torch_ranks

WORKLOAD = Workload(ranks=8, size=4 * MIB, calls=1)
LINK_MEGABITS = 25  # As in the fabric file.


def measure(ranks: Ranks, order: Order) -> Round:
    rate = partial(WORKLOAD.megabits, ranks)
    weir, gloo = order.run(partial(rate, "weir", "allreduce"), partial(rate, "gloo", "allreduce"))
    shares = {"Weir % of a link": weir, "Gloo % of a link": gloo}
    return Round(weir, gloo, {name: 100 * rate / LINK_MEGABITS for name, rate in shares.items()})


def cases() -> Generator[Case, None, None]:
    python()  # Install PyTorch, if need be, before any lab is up.
    with lab_of(TOP / "conf/fabrics/spare-and-workers.yaml") as lab:
        lab.use_cubic(lab.status["jobs"]["all"]["workers"])
        with torch_ranks(WORKLOAD.ranks, lab.launcher("all")) as ranks:
            name = "4 MiB, 8 workers, two spare ports"
            yield Case(name, "Mbit/s", partial(measure, ranks), target=1.1)


COMPARISON = Comparison(
    summary="dist.all_reduce behind a plain bridge with a two-port spare server, against Gloo",
    peer="Gloo",
    cases=cases,
    note="A lab on one machine, conf/fabrics/spare-and-workers.yaml, with equal links. Trees are "
    "rooted on the spare's ports and on the workers; before headers, their limit is 1.19 rings.",
    uses_lab=True,
)
