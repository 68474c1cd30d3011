"""A trace replayed through the agents' auction, with and without bandwidth in the bids."""

import json
import os
import time
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tools.comparisons.commands import WEIR, output_of
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round

SEEDS = 10
SPINES = 2
OVERSUBSCRIPTION = 4
JOB_MEBIBYTES = 16  # What `weir place` gives a job at each aggregator.


@dataclass(frozen=True)
class Hardware:
    leaves: int = 10
    per_leaf: int = 10
    link_gbit: int = 10
    gpus: int = 8
    jobs_per_switch: int = 8
    aggregating_every: int = 1  # The spines aggregate, and one leaf in so many.


def leaf_spine(hardware: Hardware) -> dict[str, Any]:
    per_leaf, link_gbit = hardware.per_leaf, hardware.link_gbit
    aggregator = {"role": "switch", "memory": f"{hardware.jobs_per_switch * JOB_MEBIBYTES}MiB"}
    spines = [f"spine{number}" for number in range(SPINES)]
    nodes: dict[str, Any] = dict.fromkeys(spines, aggregator)
    links = []
    uplink_gbit = per_leaf * link_gbit / OVERSUBSCRIPTION / SPINES
    for number in range(hardware.leaves):
        leaf = f"leaf{number}"
        nodes[leaf] = {"role": "switch"} if number % hardware.aggregating_every else aggregator
        links += [{"ends": [leaf, spine], "rate": f"{uplink_gbit}Gbit"} for spine in spines]
        for host in range(number * per_leaf, (number + 1) * per_leaf):
            nodes[f"h{host}"] = {"role": "host", "gpus": hardware.gpus, "cpus": 96}
            links.append({"ends": [f"h{host}", leaf], "rate": f"{link_gbit}Gbit"})
    return {"version": 1, "nodes": nodes, "links": links}


@dataclass(frozen=True)
class Side:
    policy: str
    weights: str
    hardware: Hardware = Hardware()
    load: float = 0.9
    min_share: float = 0.75


OURS = Side("packing", "both")
# Without bandwidth, every other policy scatters jobs and does far worse.
BLIND = Side("packing", "none")


def against_no_term(hardware: Hardware, min_share: float = OURS.min_share) -> tuple[Side, Side]:
    ours = replace(OURS, hardware=hardware)
    return ours, replace(ours, weights="bandwidth", min_share=min_share)


# The peer does best if it admits four hosts on their ranks' trees, at two thirds of a link.
SCARCE = against_no_term(Hardware(gpus=2, jobs_per_switch=1), min_share=0.66)
TARGETS = {(OURS, BLIND): 1.25, SCARCE: 1.1}
PAIRS = {
    "10G links, 90% load": (OURS, BLIND),
    "  peer: central greedy": (OURS, Side("central", "both")),
    "  peer: no aggregation term": against_no_term(Hardware()),
    "10G links, 20% load": (replace(OURS, load=0.2), replace(BLIND, load=0.2)),
    "25G, half the leaves aggregate; peer: no term": against_no_term(
        Hardware(link_gbit=25, aggregating_every=2)
    ),
    "Scarce memory, 2 GPUs a host; peer: no term": SCARCE,
    "  scarce, 4 GPUs a host": against_no_term(Hardware(gpus=4, jobs_per_switch=1)),
    "  scarce, 8 GPUs a host": against_no_term(Hardware(jobs_per_switch=1)),
}


def replay(fabric: Path, trace: Path, side: Side, seed: int) -> dict[str, Any]:
    options = ("--policy", side.policy, "--weights", side.weights, "--load", side.load)
    more = ("--min-share", side.min_share, "--seed", seed)
    command = (WEIR, "place", fabric, "--trace", trace, *options, *more)
    run: dict[str, Any] = json.loads(output_of(*command, "--json", "--summary"))["runs"][0]
    return run


class Replays:
    """Runs each replay once, on as many cores as there are."""

    def __init__(self, folder: Path, trace: Path, pool: ThreadPoolExecutor) -> None:
        self._folder, self._trace, self._pool = folder, trace, pool
        self._runs: dict[tuple[Side, int], Future[dict[str, Any]]] = {}

    def start(self, side: Side, seed: int) -> Future[dict[str, Any]]:
        fabric = self._folder / f"{'-'.join(map(str, astuple(side.hardware)))}.json"
        if not fabric.exists():
            fabric.write_text(json.dumps(leaf_spine(side.hardware)))
        if (side, seed) not in self._runs:
            self._runs[side, seed] = self._pool.submit(replay, fabric, self._trace, side, seed)
        return self._runs[side, seed]

    def measure(self, pair: tuple[Side, Side], seeds: Iterator[int], _: Order) -> Round:
        """The order of two simulations has no bearing on their results."""
        seed = next(seeds)
        for later, side in product(range(seed, SEEDS + 1), pair):
            self.start(side, later)
        ours, peer = [run.result() for run in [self.start(side, seed) for side in pair]]
        if ours["completed"] != peer["completed"]:
            raise ComparisonError(
                f"the sides placed {ours['completed']} and {peer['completed']} jobs with seed "
                f"{seed}, so their means cannot be compared"
            )
        figures = {
            "wait s": ours["mean_wait_seconds"],
            "peer's wait s": peer["mean_wait_seconds"],
            "uplinks %": 100 * ours["uplink_use"],
            "peer's uplinks %": 100 * peer["uplink_use"],
            "jobs left out": ours["unplaced"],
        }
        return Round(ours["mean_completion_seconds"], peer["mean_completion_seconds"], figures)


def time_large_auction(folder: Path, order: Order) -> Round:
    """The whole program's time, for one job that needs 16 hosts."""
    fabric, trace = folder / "large.json", folder / "one.csv"
    fabric.write_text(json.dumps(leaf_spine(Hardware(leaves=40, per_leaf=25, link_gbit=25))))
    trace.write_text("runtime,inst_num,plan_cpu,plan_gpu,net_read\n100,16,600,800,5\n")

    def seconds(side: Side) -> float:
        start = time.monotonic()
        replay(fabric, trace, side, 1)
        return time.monotonic() - start

    return Round(*order.run(partial(seconds, OURS), partial(seconds, BLIND)))


def cases(trace: Path) -> Generator[Case, None, None]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        stack.callback(pool.shutdown, cancel_futures=True)
        replays = Replays(folder, trace, pool)
        for name, pair in PAIRS.items():
            measure = partial(replays.measure, pair, count(1))
            yield Case(name, "s", measure, TARGETS.get(pair), more_is_better=False)
        large = partial(time_large_auction, folder)
        yield Case("One auction of 1000 agents", "real s", large, more_is_better=False)


COMPARISON = Comparison(
    summary="Jobs' mean completion time on a trace, against a bandwidth-blind auction",
    peer="blind",
    cases=cases,
    note="A simulation of 100 hosts on a leaf-spine, oversubscribed 4 to 1; each run is a seed. "
    "Both sides use packing, and have the same queue, reservations and aggregators. "
    "docs/placement.md has the model.",
    takes_trace=True,
    seeds=SEEDS,
)
