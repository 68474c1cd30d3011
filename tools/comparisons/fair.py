"""How two jobs, or a job and TCP, share one bottleneck."""

import time
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from tools.comparisons.allreduce import MIB
from tools.comparisons.commands import WEIR
from tools.comparisons.drop_tail import Path, cases_on
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round

BOTTLENECK_BPS = 100_000_000
LEAST_LOAD = 0.85
HEAD_START_SECONDS = 1  # The second job meets a link that the first has filled.
MEASURED_SECONDS = 3  # Counted from the second job's first bytes.


def dumbbell(workers: dict[str, int], bps: int = BOTTLENECK_BPS) -> dict[str, Any]:
    """The workers' switch only forwards, and one link leads from it to their aggregator."""
    jobs = {job: [f"{job}{rank}" for rank in range(count)] for job, count in workers.items()}
    hosts = [host for names in jobs.values() for host in names]
    return {
        "version": 1,
        "nodes": {"leaf": {"role": "switch"}, "core": {"role": "switch", "memory": "64MiB"}}
        | {host: {"role": "host"} for host in hosts},
        "links": [{"ends": [node, "leaf"], "rate": bps} for node in ["core", *hosts]],
        "jobs": {job: {"workers": names} for job, names in jobs.items()},
    }


@dataclass(frozen=True)
class Sample:
    seconds: float
    link_bytes: int
    tensor_bytes: dict[str, float]  # By job.


def sample(lab: Lab) -> Sample:
    stats = lab.get("core", "/v1/ports/eth0/stats")
    jobs = [job for job in lab.get("core", "/v1/jobs")["jobs"] if job["state"] == "running"]
    summed = {job["name"]: job["bytes_in"] / job["world"] for job in jobs}
    return Sample(stats["uptime_seconds"], stats["ports"][0]["rx_bytes"], summed)


def start(lab: Lab, pool: ThreadPoolExecutor, job: str) -> Future[str]:
    sizes = ["-b", 6 * MIB, "-e", 6 * MIB]
    run = pool.submit(lab.run, job, WEIR, "bench", "allreduce", *sizes, "-w", 0, "-n", 1)
    while not run.done() and not sample(lab).tensor_bytes.get(job):
        time.sleep(0.05)
    return run


def measure(workers: dict[str, int], _: Order) -> Round:
    """Both sides run at once, so they have no order."""
    # The lab goes down first, which ends any ranks that the pool would wait for.
    with ThreadPoolExecutor() as pool, lab_of(dumbbell(workers)) as lab:
        runs = [start(lab, pool, "early")]
        time.sleep(HEAD_START_SECONDS)
        runs.append(start(lab, pool, "late"))
        first = sample(lab)
        time.sleep(MEASURED_SECONDS)
        last = sample(lab)
        for run in runs:
            run.result()  # Raises if any value was wrong.
        queue = lab.get("leaf", "/v1/ports/eth0/queue")["ports"][0]

    if len(first.tensor_bytes) != len(workers) or len(last.tensor_bytes) != len(workers):
        raise ComparisonError("one job ended before both had been measured")
    seconds = last.seconds - first.seconds
    bps = {job: 8 * (last.tensor_bytes[job] - first.tensor_bytes[job]) / seconds for job in workers}
    load = 8 * (last.link_bytes - first.link_bytes) / seconds / BOTTLENECK_BPS
    if load < LEAST_LOAD:
        raise ComparisonError(f"the link was {load:.0%} full, and it takes {LEAST_LOAD:.0%}")
    figures = {
        "link full %": 100 * load,
        "payload % of link": 100 * sum(bps[job] * workers[job] for job in workers) / BOTTLENECK_BPS,
        "the early job's %": 100 * bps["early"] * workers["early"] / BOTTLENECK_BPS,
        "packets marked": queue["marked"],
        "packets dropped": queue["dropped"],
    }
    return Round(min(bps.values()) / 1e6, max(bps.values()) / 1e6, figures)


def cases() -> Generator[Case, None, None]:
    for early, late in ((2, 2), (3, 1)):
        workers = {"early": early, "late": late}
        yield Case(f"jobs of {early} and {late} ranks", "Mbit/s", partial(measure, workers), 0.8)
    yield from cases_on(
        Path(100, round_trip_ms=0, queue_packets=170, ranks=1),
        Path(100, round_trip_ms=0, queue_packets=64),
        Path(50, round_trip_ms=10, queue_packets=42),
        Path(50, round_trip_ms=10, queue_packets=170),
        Path(50, round_trip_ms=40, queue_packets=84),
        Path(50, round_trip_ms=10, queue_packets=84, ranks=4),
        Path(50, round_trip_ms=10, queue_packets=42, is_downward=True),
    )


COMPARISON = Comparison(
    summary="Two jobs, or a job and TCP, on one bottleneck: the rate of the side that gets less",
    peer="faster job, or fair share",
    cases=cases,
    note="A lab on one machine. Two jobs share 100 Mbit/s in a switch's queue, which marks. A job "
    "and as many CUBIC flows as it has ranks share a Linux bridge's tbf queue, which only drops.",
    packages=["iperf3"],
    uses_lab=True,
)
