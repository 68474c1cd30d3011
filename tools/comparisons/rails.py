"""Labs in which every worker is on two rails, and the job has a tree on each."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tools.comparisons.commands import in_background
from tools.comparisons.lab import Lab
from tools.comparisons.model import ComparisonError
from tools.comparisons.paced import Moment

WORKERS = [f"h{rank}" for rank in range(4)]
LINK_MBPS = 40
WARM_UP_SECONDS = 0.2  # A job's first call opens its windows.
LONGEST_CROSS_SECONDS = 60
NOTE = f"A lab on one machine: {len(WORKERS)} workers, each on two rails of {LINK_MBPS} Mbit/s."


def dual_rail(*, bridged: bool = False, stamps: bool = True) -> dict[str, Any]:
    """With `bridged`, each rail is a Linux bridge, with its aggregator on a fast link."""
    aggregator = {"role": "switch", "memory": "32MiB"}
    nodes = {host: {"role": "host"} for host in [*WORKERS, "stranger"]}
    links = [(host, rail, LINK_MBPS) for rail in ("rail0", "rail1") for host in WORKERS]
    links.append(("stranger", "rail1", 2 * LINK_MBPS))
    for rail in ("rail0", "rail1"):
        nodes[rail] = {"role": "bridge"} if bridged else aggregator
        if bridged:
            nodes[f"{rail}-sums"] = aggregator
            links.append((f"{rail}-sums", rail, 2 * len(WORKERS) * LINK_MBPS))
    return {
        "version": 1,
        "nodes": nodes,
        "links": [{"ends": [one, other], "rate": f"{rate}Mbit"} for one, other, rate in links],
        "jobs": {"all": {"workers": WORKERS}},
        "telemetry": {"stamp": stamps},
    }


def set_rate_of_rail1(lab: Lab, megabits: float) -> None:
    for worker in WORKERS:
        lab.change("link", worker, "rail1", "--rate", f"{megabits}Mbit")


def megabits(size: int, moments: list[Moment], seconds: float) -> float:
    """The rate in exactly so many seconds, from the first call's start after the warm-up."""
    times = [each.time for each in moments if each.time >= moments[0].time + WARM_UP_SECONDS]
    end = times[0] + seconds
    last = bisect_left(times, end)
    if last == len(times):
        raise ComparisonError("the job ended before it had been measured")
    calls = last - (times[last] - end) / (times[last] - times[last - 1])
    return 8e-6 * size * calls / seconds


@contextmanager
def cross_traffic(lab: Lab, program: Path, period: float) -> Iterator[None]:
    """Sends UDP to h0 over rail1, in every odd period of the monotonic clock."""
    address = lab.status["nodes"]["h0"]["addresses"][1]
    command = (program, address, LONGEST_CROSS_SECONDS)
    with (
        in_background(*lab.on("h0"), *command) as receiver,
        in_background(*lab.on("stranger"), *command, 0.75 * LINK_MBPS, period) as sender,
    ):
        yield
        for end in (receiver, sender):
            if end.process.poll() is not None:
                raise end.failure()
