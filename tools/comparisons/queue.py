"""What a bulk job's queue costs a small job, with windows that follow stamps or only ECN."""

import time
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tools.comparisons.allreduce import MIB
from tools.comparisons.commands import compiled, in_background
from tools.comparisons.fair import dumbbell, sample
from tools.comparisons.lab import lab_of
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round

LEAST_LOAD = 0.9
CALLS = 300
PAUSE_US = 2000
SETTLING_SECONDS = 0.5
BULK = (4 * MIB, 600, 0)  # Bytes a call, seconds and skew. It is stopped long before its end.


@dataclass(frozen=True)
class Outcome:
    median_ms: float
    tail_ms: float
    load: float
    bulk_mbps: float


def run(bulk_rank: Path, small_rank: Path, bps: int, stamps: bool) -> Outcome:
    fabric = dumbbell({"bulk": 2, "small": 2}, bps) | {"telemetry": {"stamp": stamps}}
    with lab_of(fabric) as lab, in_background(*lab.launcher("bulk"), bulk_rank, *BULK) as bulk:
        while not sample(lab).tensor_bytes.get("bulk") and bulk.process.poll() is None:
            time.sleep(0.05)
        time.sleep(SETTLING_SECONDS)
        first = sample(lab)
        median_us, tail_us = map(float, lab.run("small", small_rank).split())
        last = sample(lab)
        if bulk.process.poll() is not None:
            raise bulk.failure()
    seconds = last.seconds - first.seconds
    load = 8 * (last.link_bytes - first.link_bytes) / seconds / bps
    if load < LEAST_LOAD:
        raise ComparisonError(f"the link was {load:.0%} full, and it takes {LEAST_LOAD:.0%}")
    bulk_mbps = 8e-6 * (last.tensor_bytes["bulk"] - first.tensor_bytes["bulk"]) / seconds
    return Outcome(median_us / 1e3, tail_us / 1e3, load, bulk_mbps)


def measure(bulk_rank: Path, small_rank: Path, bps: int, order: Order) -> Round:
    side = partial(run, bulk_rank, small_rank, bps)
    stamped, marked = order.run(partial(side, True), partial(side, False))
    figures = {}
    for name, outcome in (("stamps", stamped), ("ECN", marked)):
        figures[f"median ms, {name}"] = outcome.median_ms
        figures[f"link full %, {name}"] = 100 * outcome.load
        figures[f"bulk Mbit/s, {name}"] = outcome.bulk_mbps
    return Round(stamped.tail_ms, marked.tail_ms, figures)


def cases() -> Generator[Case, None, None]:
    with (
        compiled("paced_rank.c") as bulk_rank,
        compiled("latency_rank.c", f"-DCALLS={CALLS}", f"-DPAUSE_US={PAUSE_US}") as small_rank,
    ):
        for mbps in (40, 100):
            one = partial(measure, bulk_rank, small_rank, mbps * 1_000_000)
            yield Case(f"1 KiB on {mbps} Mbit/s", "ms", one, target=3, more_is_better=False)


COMPARISON = Comparison(
    summary="The 99th percentile of a small job's calls beside a bulk job, against ECN alone",
    peer="ECN alone",
    cases=cases,
    note="A lab on one machine. Two jobs of 2 ranks share one link between two switches, whose "
    "queue has the default settings. The peer is Weir with the switches' stamps off. The bulk job "
    f"makes blocking calls of 4 MiB, and the small one pauses {PAUSE_US} us between its calls.",
    uses_lab=True,
)
