"""Labs in which every worker is on two rails, and the job has a tree on each."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

from tools.comparisons.commands import in_background
from tools.comparisons.lab import Lab
from tools.comparisons.model import ComparisonError
from tools.comparisons.paced import Moment

WORKERS = [f"h{rank}" for rank in range(4)]
LINK_MBPS = 40
# A new job's windows overflow its host's queue once, unless segments limit what is in flight.
WARM_UP_SECONDS = 1.25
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


def megabits(size: int, moments: list[Moment]) -> float:
    """The rate of the calls that started after the warm-up."""
    warm = [each.time for each in moments if each.time >= moments[0].time + WARM_UP_SECONDS]
    return 8e-6 * size * (len(warm) - 1) / (warm[-1] - warm[0])


@contextmanager
def cross_traffic(lab: Lab, period: float = 1) -> Iterator[list[tuple[float, float]]]:
    """Has iperf3 send UDP to h0 over rail1, in every other period. Gives its bursts' times."""
    megabits = 0.75 * LINK_MBPS
    # iperf3 takes only whole seconds.
    length = (
        ("--time", int(period)) if period % 1 == 0 else ("--bytes", int(period * megabits * 125e3))
    )
    client = ("--client", "stranger", "--reverse", "--udp", "--bitrate", f"{megabits}M", *length)
    bursts: list[tuple[float, float]] = []
    failures: list[ComparisonError] = []
    stop = Event()

    def come_and_go() -> None:
        try:
            stop.wait(WARM_UP_SECONDS)
            while not stop.wait(period):
                start = time.monotonic()
                lab.exec("h0", "iperf3", *client)
                bursts.append((start, time.monotonic()))
        except ComparisonError as error:
            failures.append(error)

    sender = Thread(target=come_and_go)
    with in_background(*lab.on("stranger"), "iperf3", "--server"):
        sender.start()
        try:
            yield bursts
        finally:
            stop.set()
            sender.join()
    if failures:
        raise failures[0]
