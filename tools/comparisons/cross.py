"""Shares that follow telemetry against those that follow stalls alone, under cross traffic."""

from collections.abc import Callable, Generator
from functools import cache, partial

from tools.comparisons import rails
from tools.comparisons.allreduce import MIB
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.paced import PacedRank, paced_rank

SIZE = 2 * MIB
SECONDS = 4
UDP = ("--udp", "--bitrate", f"{0.75 * rails.LINK_MBPS}M")


def megabits(lab: Lab, rank: PacedRank, balance: str) -> float:
    with rails.cross_traffic(lab, *UDP):
        return rails.megabits(SIZE, rank.moments(lab, SIZE, SECONDS, balance))


def measure(run: Callable[[str], float], static: Callable[[], float], order: Order) -> Round:
    telemetry, stall = order.run(partial(run, "telemetry"), partial(run, "stall"))
    return Round(telemetry, stall, {"static Mbit/s": static()})


def cases() -> Generator[Case, None, None]:
    with paced_rank() as rank, lab_of(rails.dual_rail()) as lab:
        run = partial(megabits, lab, rank)
        once_static = cache(partial(run, "static"))
        yield Case("2 MiB, UDP cross traffic", "Mbit/s", partial(measure, run, once_static), 1.0)


COMPARISON = Comparison(
    summary="Allreduce on two rails while iperf3 comes and goes on one, against stall mode",
    peer="stall",
    cases=cases,
    note=rails.NOTE + " Every other second, iperf3 takes three quarters of one worker's link on "
    "one rail. Rates are over all calls. The static split is measured once.",
    packages=["iperf3"],
    uses_lab=True,
)
