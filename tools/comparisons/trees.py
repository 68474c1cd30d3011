"""What a second tree or a controller costs a blocking call, where the round trip is long."""

from collections.abc import Generator
from functools import partial
from typing import Any

from tools.comparisons.allreduce import MIB, Workload
from tools.comparisons.commands import compiled
from tools.comparisons.driven import Ranks, driven
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round

HOSTS = ["h0", "h1"]
WORKLOAD = Workload(len(HOSTS), MIB, calls=10)


def fabric(rails: int) -> dict[str, Any]:
    """Each rail is a bridge with a server. A host's link takes 10 ms each way."""
    nodes: dict[str, Any] = {host: {"role": "host"} for host in HOSTS}
    links: list[dict[str, Any]] = []
    for number in range(rails):
        rail, server = f"rail{number}", f"server{number}"
        nodes |= {rail: {"role": "bridge"}, server: {"role": "host", "memory": "128MiB"}}
        links += [{"ends": [host, rail], "mtu": 9000, "delay": "10ms"} for host in HOSTS]
        links.append({"ends": [server, rail], "mtu": 9000})
    roots = [f"server{number}" for number in range(rails)]
    jobs = {"all": {"workers": HOSTS, "root": roots}}
    return {"version": 1, "nodes": nodes, "links": links, "jobs": jobs}


def measure(lab: Lab, ranks: Ranks, one_tree: Ranks, order: Order) -> Round:
    time = WORKLOAD.microseconds
    ours, theirs = order.run(partial(time, ranks), partial(time, one_tree))
    for name, node in lab.status["nodes"].items():
        if "switch" in node and not lab.get(name, "/v1/jobs")["totals"]["bytes_in"]:
            raise ComparisonError(f"the job has no tree on {name}")
    return Round(ours / 1e3, theirs / 1e3)


def cases() -> Generator[Case, None, None]:
    with (
        compiled("sum_rank.c") as rank,
        lab_of(fabric(1), "--no-controller") as plain,
        driven(len(HOSTS), *plain.launcher("all"), rank) as one_tree,
    ):
        for name, rails, options in (
            ("Two trees", 2, ["--no-controller"]),
            ("One tree from a controller", 1, []),
            ("Two trees from a controller", 2, []),
        ):
            with (
                lab_of(fabric(rails), *options) as lab,
                driven(len(HOSTS), *lab.launcher("all"), rank) as ranks,
            ):
                run = partial(measure, lab, ranks, one_tree)
                yield Case(name, "ms", run, target=0.95, more_is_better=False)


COMPARISON = Comparison(
    summary="Blocking 1 MiB calls at a round trip of 20 ms, with two trees or a controller",
    peer="one tree",
    cases=cases,
    note=f"A lab on one machine: {len(HOSTS)} hosts, unshaped links with an MTU of 9000, UDP and "
    "socket ports. The peer has one tree and no controller.",
    uses_lab=True,
)
