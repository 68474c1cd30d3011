"""The cases of `fair` in which a job shares a drop-tail link with TCP."""

import math
import re
import time
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from tools.comparisons.allreduce import MIB
from tools.comparisons.commands import WEIR, in_background
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, ComparisonError, Order, Round

FRAME_BYTES = 1514
CHUNK_BYTES = 1400
SEGMENT_BYTES = 1448
CALL_BYTES = 4 * MIB
HEAD_START_SECONDS = 0.5
SETTLING_SECONDS = 3
MEASURED_SECONDS = 15
TCP_PORT = 5201


@dataclass(frozen=True)
class Path:
    mbps: int
    round_trip_ms: int  # With 0, only the machine delays packets.
    queue_packets: int
    ranks: int = 2  # There are as many TCP flows, so each side's fair share is half.
    is_downward: bool = False  # TCP goes the way of the results.

    def __str__(self) -> str:
        return (
            f"{self.ranks} against {self.ranks} of TCP, {self.mbps} Mbit/s, "
            f"{self.round_trip_ms} ms, a queue of {self.queue_packets}"
            + (", towards the ranks" if self.is_downward else "")
        )

    @property
    def fair_packets_per_second(self) -> float:
        """Of each side."""
        return self.mbps * 1e6 / 8 / FRAME_BYTES / 2

    def fabric(self) -> dict[str, Any]:
        """The queue is in a bridge, since a sender's own queue holds TCP back and drops nothing."""
        workers = [f"h{rank}" for rank in range(self.ranks)]
        hosts = [*workers, "client"]
        delay = {"delay": f"{500 * self.round_trip_ms}us"} if self.round_trip_ms else {}
        return {
            "version": 1,
            "nodes": {name: {"role": "bridge"} for name in ("near", "far")}
            | {name: {"role": "host"} for name in [*hosts, "server"]},
            "links": [
                {"ends": ["near", "far"]},
                {"ends": ["far", "server"], **delay},
                *({"ends": [host, "near"]} for host in hosts),
            ],
            "jobs": {"all": {"workers": workers, "root": "server"}},
        }


def packets_so_far(lab: Lab, path: Path) -> tuple[float, float]:
    """Weir's and TCP's, of the data that has crossed the link. A repeat does not count."""
    jobs = lab.get("server", "/v1/jobs")["jobs"]
    sockets = lab.exec("client" if path.is_downward else "server", "ss", "-Htin")
    received = sum(map(int, re.findall(r"bytes_received:(\d+)", sockets)))
    return sum(job["bytes_in"] for job in jobs) / CHUNK_BYTES, received / SEGMENT_BYTES


def start_job(lab: Lab, pool: ThreadPoolExecutor, path: Path) -> Future[str]:
    """Its calls outlast the measurement unless it takes almost the whole link."""
    seconds = 2 * HEAD_START_SECONDS + SETTLING_SECONDS + MEASURED_SECONDS
    most_bytes = 1.7 * seconds * path.fair_packets_per_second * CHUNK_BYTES / path.ranks
    timed = (
        math.ceil(most_bytes / CALL_BYTES / 2) - 1
    )  # In place and not, each with a checked call.
    calls = ["-b", CALL_BYTES, "-e", CALL_BYTES, "-w", 0, "-n", timed]
    return pool.submit(lab.run, "all", WEIR, "bench", "allreduce", *calls)


def start_tcp(lab: Lab, running: ExitStack, path: Path) -> None:
    server = running.enter_context(in_background(*lab.on("server"), "iperf3", "-s", "-p", TCP_PORT))
    while not lab.exec("server", "ss", "-Hltn", f"sport = :{TCP_PORT}"):
        if server.process.poll() is not None:
            raise server.failure()
        time.sleep(0.02)
    flows = ["-p", TCP_PORT, "-C", "cubic", "-P", path.ranks, "-t", 60]
    flows += ["-R"] if path.is_downward else []
    running.enter_context(in_background(*lab.on("client"), "iperf3", "-c", "server", *flows))


def measure(lab: Lab, path: Path, order: Order) -> Round:
    """Gives the rate of the side that got less, and a fair share.

    The side that goes first has filled the link when the other starts.
    """
    with ThreadPoolExecutor() as pool, ExitStack() as tcp:
        if not order.weir_first:
            start_tcp(lab, tcp, path)
            time.sleep(HEAD_START_SECONDS)
        job = start_job(lab, pool, path)
        if order.weir_first:
            time.sleep(HEAD_START_SECONDS)
            start_tcp(lab, tcp, path)
        time.sleep(SETTLING_SECONDS)
        first, began = packets_so_far(lab, path), time.monotonic()
        time.sleep(MEASURED_SECONDS)
        last, seconds = packets_so_far(lab, path), time.monotonic() - began
        ended_early = job.done()
        tcp.close()
        job.result()  # Raises if any value was wrong.
    if ended_early:
        raise ComparisonError("the job ended before it had been measured")
    fair = path.fair_packets_per_second * seconds
    weir_share, tcp_share = ((end - start) / fair for start, end in zip(first, last, strict=True))
    figures = {"Weir's share": weir_share, "TCP's share": tcp_share}
    return Round(min(weir_share, tcp_share) * path.mbps / 2, path.mbps / 2, figures)


def cases_on(*paths: Path) -> Generator[Case, None, None]:
    for path in paths:
        with lab_of(path.fabric(), "--no-controller") as lab:
            rate = ["rate", f"{path.mbps}mbit", "burst", max(250 * path.mbps, 3 * FRAME_BYTES)]
            queue = ["root", "tbf", *rate, "limit", path.queue_packets * FRAME_BYTES]
            link = lab.status["links"][0]
            for node, device in zip(link["ends"], link["interfaces"], strict=True):
                lab.exec(node, "tc", "qdisc", "replace", "dev", device, *queue)
            yield Case(str(path), "Mbit/s", partial(measure, lab, path), 0.8)
