"""A cluster with only an ordinary switch and a spare server, against Gloo's ring."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import MIB, Workload
from tools.comparisons.commands import TOP, compiled
from tools.comparisons.driven import Ranks, driven
from tools.comparisons.lab import lab_of
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.pytorch import python, torch_ranks
from tools.comparisons.stars import BRIDGE, HOSTS, RANK_TREES, job_of, star

WORKLOAD = Workload(ranks=8, size=4 * MIB, calls=1)
LINK_MEGABITS = 25  # As in the fabric file.
UNPLANNED = Workload(ranks=4, size=8 * MIB, calls=1)
SEARCH_CALLS = 7  # In these a new job finds its split. They are reported apart.


def measure(ranks: Ranks, order: Order) -> Round:
    rate = partial(WORKLOAD.megabits, ranks)
    weir, gloo = order.run(partial(rate, "weir", "allreduce"), partial(rate, "gloo", "allreduce"))
    shares = {"Weir % of a link": weir, "Gloo % of a link": gloo}
    return Round(weir, gloo, {name: 100 * rate / LINK_MEGABITS for name, rate in shares.items()})


def measure_unplanned(own: Ranks, ring: Ranks, search: float, order: Order) -> Round:
    rate = UNPLANNED.megabits
    weir, gloo = order.run(partial(rate, own), partial(rate, ring, "gloo", "allreduce"))
    return Round(weir, gloo, {f"Weir's first {SEARCH_CALLS} calls, Mbit/s": search})


def unplanned() -> Generator[Case, None, None]:
    """What a newcomer sets up: a switch on one server, and WEIR_SWITCH."""
    job = job_of(UNPLANNED.ranks)
    fabric = star(BRIDGE, server={"role": "host"})
    fabric["jobs"][job]["root"] = "server"  # The lab starts a switch there, and sets WEIR_SWITCH.
    with compiled("sum_rank.c") as rank, lab_of(fabric, "--no-controller") as lab:
        lab.use_cubic(HOSTS)
        with (
            driven(UNPLANNED.ranks, *lab.launcher(job), rank, env=RANK_TREES) as own,
            torch_ranks(UNPLANNED.ranks, lab.launcher(job)) as ring,
        ):
            seconds = own.time_cold(UNPLANNED.size, calls=SEARCH_CALLS).seconds
            search = 8e-6 * UNPLANNED.size / seconds
            name = f"{UNPLANNED}, a one-port server and no controller"
            yield Case(name, "Mbit/s", partial(measure_unplanned, own, ring, search), target=1.04)


def cases() -> Generator[Case, None, None]:
    python()  # Install PyTorch, if need be, before any lab is up.
    yield from unplanned()
    with lab_of(TOP / "conf/fabrics/spare-and-workers.yaml") as lab:
        lab.use_cubic(lab.status["jobs"]["all"]["workers"])
        with torch_ranks(WORKLOAD.ranks, lab.launcher("all")) as ranks:
            name = "4 MiB, 8 workers, two spare ports"
            yield Case(name, "Mbit/s", partial(measure, ranks), target=1.1)


COMPARISON = Comparison(
    summary="Allreduce of f32 behind a plain bridge with a spare server, against Gloo",
    peer="Gloo",
    cases=cases,
    note="Labs on one machine, with equal links. In the first case the ranks' own trees help the "
    "server, and the limit is 1.125 rings before headers. In the second, a controller roots trees "
    "on the spare's ports and on the workers of conf/fabrics/spare-and-workers.yaml: 1.19 rings.",
    uses_lab=True,
)
