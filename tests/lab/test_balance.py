"""Ranks see which hop is slow, and move their bytes away from it."""

import json
import sys
from pathlib import Path

from tests.support.process import wait_until
from tests.support.tree import TOP
from tools.comparisons.rails import WORKERS, dual_rail

RANK = Path(__file__).with_name("signals_rank.py")


class Job:
    def __init__(self, lab, stop, aggregator):
        self.stop = stop
        self.address = lab.address(aggregator)
        path = {"PYTHONPATH": TOP / "nic/python"}
        self.process = lab.start_job("all", sys.executable, RANK, stop, env=path)

    def calls(self):
        """For each call that all ranks have reported, their signals of the one tree."""
        calls = {}
        for line in map(json.loads, self.process.stdout.split("\n")[:-1]):
            calls.setdefault(line["call"], {})[line["rank"]] = line["trees"][self.address]
        return [ranks for ranks in calls.values() if len(ranks) == len(WORKERS)]

    def await_call(self, holds, what):
        seen = len(self.calls())

        def has_come():
            assert self.process.returncode is None, self.process
            return next(filter(holds, self.calls()[seen:]), None)

        return wait_until(has_come, what)

    def finish(self):
        self.stop.touch()
        assert self.process.wait() == 0, self.process
        for ranks in self.calls():
            assert len({tree["share"] for tree in ranks.values()}) == 1


def test_signals_name_the_slow_hop_and_its_tree_yields_until_it_recovers(planned, tmp_path):
    lab = planned(dual_rail())
    job = Job(lab, tmp_path / "stop", "rail1")
    job.await_call(lambda ranks: ranks[0]["share"] == 0.5, "equal shares")

    # Only the way down to h2 is slowed. The way up is h2's own link, and stamps nothing.
    port = ("weir", "cli", "-c", "port config rate 2 {}")
    lab.exec("rail1", *port[:-1], port[-1].format("4Mbit"))
    # Stamps keep the queue below the default thresholds.
    lab.exec("rail1", *port[:-1], "port config ecn 2 2KB 30KB 100%")
    hop = (lab.status()["nodes"]["rail1"]["id"], 2)

    def has_yielded(ranks):
        # The signals are running means, which take some calls to get there.
        seen = ranks[2]
        is_slow = seen["utilisation"] > 0.8 and seen["bytes_per_second"] < 1e6
        has_queue = seen["queue_bytes"] > 3000 and seen["queue_seconds"] > 0.006
        return seen["share"] < 0.25 and is_slow and has_queue

    slow = job.await_call(has_yielded, "the tree to yield")[2]
    assert (slow["node"], slow["port"]) == hop
    assert any(ranks[2]["ecn_fraction"] > 0 for ranks in job.calls())

    lab.exec("rail1", *port[:-1], port[-1].format("40Mbit"))
    job.await_call(lambda ranks: ranks[0]["share"] == 0.5, "equal shares again")
    job.finish()


def test_a_tree_yields_behind_a_plain_bridge_too(planned, tmp_path):
    lab = planned(dual_rail(bridged=True, stamps=False))
    lab.command("link", "h1", "rail1", "--rate", "8Mbit")
    job = Job(lab, tmp_path / "stop", "rail1-sums")
    ranks = job.await_call(lambda ranks: ranks[0]["share"] < 0.25, "the tree to yield")
    assert ranks[1]["node"] == 0
    assert ranks[1]["round_trip_seconds"] > 0.001  # One frame at 8 Mbit/s.
    job.finish()
