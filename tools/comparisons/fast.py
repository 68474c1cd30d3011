"""A tree against a ring on fast links, where the CPUs become the limit."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.bridged import GIGABITS, HOSTS, NOTE, SIZE, UDP, bridged_lab
from tools.comparisons.driven import Ranks
from tools.comparisons.lab import Lab
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.pytorch import python, torch_ranks

# By MTU, the rates of the hosts' links in Gbit/s. None is unshaped.
RATES: dict[int, list[float | None]] = {1500: [4, 1, 2.5, 5, 6, None], 9000: [4, None]}


def shape(lab: Lab, gigabits: float | None) -> None:
    """Shapes each host's link both ways, with a queue deep enough that TCP loses nothing."""
    burst_bytes = int(250_000 * (gigabits or 0))  # 2 ms of tokens, as on any link of the lab.
    bucket = ["rate", f"{gigabits}gbit", "burst", burst_bytes, "latency", "15ms"]
    verb, qdisc = ("replace", ["tbf", *bucket]) if gigabits else ("delete", [])
    for link in lab.status["links"]:
        if "server" not in link["ends"]:
            for node, interface in zip(link["ends"], link["interfaces"], strict=True):
                lab.exec(node, "tc", "qdisc", verb, "dev", interface, "root", *qdisc)


def measure(ranks: Ranks, order: Order) -> Round:
    weir, gloo = order.run(
        partial(ranks.time, "weir", "allreduce", SIZE),
        partial(ranks.time, "gloo", "allreduce", SIZE),
    )
    figures = {
        "CPUs that Weir's ranks use": len(HOSTS) * weir.cpu_seconds / weir.seconds,
        "Gloo's": len(HOSTS) * gloo.cpu_seconds / gloo.seconds,
    }
    return Round(GIGABITS / weir.seconds, GIGABITS / gloo.seconds, figures)


def cases() -> Generator[Case, None, None]:
    python()  # Install PyTorch, if need be, before any lab is up.
    for mtu, rates in RATES.items():
        with bridged_lab(mtu) as lab, torch_ranks(len(HOSTS), lab.launcher("all"), UDP) as ranks:
            for gigabits in rates:
                shape(lab, gigabits)
                links = f"Links of {gigabits} Gbit/s" if gigabits else "Unshaped links"
                target = 1.15 if (gigabits, mtu) == (4, 1500) else None
                yield Case(f"{links}, MTU {mtu}", "Gbit/s", partial(measure, ranks), target)


COMPARISON = Comparison(
    summary="dist.all_reduce of 32 MiB among 4 hosts on links of 1 Gbit/s and more, against Gloo",
    peer="Gloo",
    cases=cases,
    note=NOTE + " The server's link is never shaped. A ring of 4 sends 1.5 times a tree's bytes.",
    packages=["ethtool"],
    uses_lab=True,
)
