"""Jobs that are routed together, against the same jobs on hashed paths."""

import time
from bisect import bisect_right
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round
from tools.comparisons.paced import PacedRank, paced_rank

WIDTH = 4  # Leaves, spines, hosts on a leaf, and jobs.
SIZE = 400_000
SECONDS = 3.5


def leaf_spine() -> dict[str, Any]:
    """Each job has a host on every leaf: three workers, and a parameter server as its root."""
    numbers = range(WIDTH)
    switches = [f"{tier}{number}" for tier in ("leaf", "spine") for number in numbers]
    nodes: dict[str, Any] = {name: {"role": "switch", "memory": "16MiB"} for name in switches}
    ends = [[f"leaf{leaf}", f"spine{spine}"] for leaf in numbers for spine in numbers]
    jobs = {}
    for job in numbers:
        hosts = [f"h{leaf}-{job}" for leaf in numbers]
        nodes |= {host: {"role": "host"} for host in hosts}
        ends += [[host, f"leaf{leaf}"] for leaf, host in enumerate(hosts)]
        jobs[f"job{job}"] = {"root": hosts.pop(job), "workers": hosts}
    links = [{"ends": pair, "rate": "10Mbit"} for pair in ends]
    return {"version": 1, "nodes": nodes, "links": links, "jobs": jobs}


@dataclass(frozen=True)
class Outcome:
    measured: list[float]  # Mbit/s, by job.
    planned: list[float]

    def worst_miss_percent(self) -> float:
        pairs = zip(self.measured, self.planned, strict=True)
        return max(100 * abs(measured / planned - 1) for measured, planned in pairs)


def calls_done(times: list[float], moment: float) -> float:
    """A call that is under way counts in part, since a slow job may finish few."""
    call = min(bisect_right(times, moment), len(times) - 1) - 1
    return call + (moment - times[call]) / (times[call + 1] - times[call])


def megabits_while_all_ran(times_by_job: list[list[float]]) -> list[float]:
    last = min(times[-1] for times in times_by_job)
    first = max(times[0] for times in times_by_job)
    if last - first < SECONDS / 2:
        raise ComparisonError("the jobs did not run side by side for long enough")
    calls = (calls_done(times, last) - calls_done(times, first) for times in times_by_job)
    return [8e-6 * SIZE * each / (last - first) for each in calls]


def run_jobs(lab: Lab, rank: PacedRank, method: str, seed: int) -> Outcome:
    names = list(lab.status["jobs"])
    with lab.new_controller("--method", method, "--seed", seed), ThreadPoolExecutor(WIDTH) as pool:
        runs = [pool.submit(rank.times, lab, name, SIZE, SECONDS) for name in names]
        plan: dict[str, Any] = {}
        while not any(run.done() for run in runs):
            latest = lab.ask_controller("/v1/plan")["jobs"]
            plan = latest if len(latest) == len(names) else plan
            time.sleep(0.25)
        measured = megabits_while_all_ran([run.result() for run in runs])
    planned = [sum(tree["rate_bps"] for tree in plan[name]["trees"]) / 1e6 for name in names]
    return Outcome(measured, planned)


def measure(lab: Lab, rank: PacedRank, seeds: Iterator[int], order: Order) -> Round:
    run = partial(run_jobs, lab, rank)
    routed, hashed = order.run(partial(run, "fast", 1), partial(run, "ecmp", next(seeds)))
    figures = {
        "planned Mbit/s": sum(routed.planned),
        "worst job's % from its plan": routed.worst_miss_percent(),
        "ECMP's planned Mbit/s": sum(hashed.planned),
    }
    return Round(sum(routed.measured), sum(hashed.measured), figures)


def cases() -> Generator[Case, None, None]:
    with paced_rank() as rank, lab_of(leaf_spine()) as lab:
        run = partial(measure, lab, rank, count(1))
        yield Case("4 jobs, 4 leaves, 4 spines", "Mbit/s", run, target=1.3)


COMPARISON = Comparison(
    summary="The total rate of several jobs on a leaf-spine, against ECMP",
    peer="ECMP",
    cases=cases,
    note="A lab on one machine, with equal links. Each of ECMP's runs has a new hash "
    "seed, and aggregates wherever its paths meet. Planned rates include headers, which "
    "take 7.5% of a link; measured ones do not. Each call also waits once for the way to the root "
    "and back, which grows when the lab's switches have to wait for a CPU.",
    uses_lab=True,
)
