"""How tools/compare orders its rounds and judges them. No test here asserts a speed."""

import json
import math
import random
import sys
from itertools import cycle

import pytest

from tests.support.tree import TOP
from tools.comparisons.commands import WEIR, compiled
from tools.comparisons.driven import driven
from tools.comparisons.model import Case, ComparisonError, Round, in_turn
from tools.comparisons.report import Report, as_text, summarise
from tools.comparisons.rounds import counted_rounds, estimate, timed_rounds


def case_of(weir=None, peer=None, **settings):
    return Case("work", "GB/s", in_turn(weir, peer), **settings)


def rounds_of(*ratios):
    return [Round(10 * ratio, 10) for ratio in ratios]


class Machine:
    """Has a clock that each run moves on by a second."""

    def __init__(self):
        self.runs = []

    def side(self, name, value):
        def run():
            self.runs.append(name)
            return value()

        return run

    def rounds(self, weir, peer, seconds):
        case = case_of(self.side("W", weir), self.side("p", peer))
        return timed_rounds(case, seconds, clock=lambda: len(self.runs))


def test_the_sides_take_turns_to_go_first():
    machine = Machine()
    rounds = counted_rounds(case_of(machine.side("W", lambda: 3), machine.side("p", lambda: 2)), 5)
    assert "".join(machine.runs) == "WppWWppWWp"
    assert rounds == [Round(weir=3, peer=2)] * 5


def test_the_interval_is_students_on_logarithms():
    # The logarithms have a mean of 2.5 and a standard error of 0.6455, and t is 3.182.
    rounds = rounds_of(*map(math.exp, (1, 2, 3, 4)))
    for more_is_better, expected in ((True, [2.5, 0.446, 4.554]), (False, [-2.5, -4.554, -0.446])):
        found = estimate(case_of(more_is_better=more_is_better), rounds)
        logarithms = [math.log(each) for each in (found.ratio, found.low, found.high)]
        assert logarithms == pytest.approx(expected, abs=0.001)


def test_a_machine_that_changes_speed_between_rounds_leaves_the_ratio_alone():
    found = estimate(case_of(), [Round(1.5 * speed, speed) for speed in (1, 2, 2, 1, 2, 1)])
    assert (found.low, found.high) == pytest.approx((1.5, 1.5))


def test_an_advantage_of_going_first_cancels():
    speeds = cycle([2, 1])
    rounds = Machine().rounds(lambda: next(speeds), lambda: next(speeds), seconds=31)
    assert estimate(case_of(), rounds).ratio == pytest.approx(1)


@pytest.mark.parametrize(("noise", "seconds"), [(0.02, 100), (0.04, 100), (0.3, 1), (0.3, 40)])
def test_the_interval_holds_the_true_ratio_19_times_in_20(noise, seconds):
    draw = random.Random(1)
    held = 0
    for _ in range(1000):
        rounds = Machine().rounds(lambda: 3 * draw.lognormvariate(0, noise), lambda: 2, seconds)
        found = estimate(case_of(), rounds)
        held += found.low <= 1.5 <= found.high
    assert 930 <= held <= 970


@pytest.mark.parametrize(
    ("values", "seconds", "count"),
    [([1, 1.001], 1000, 10), ([1, 2], 43, 20), ([1, 2], 1, 4)],
    ids=["tight", "out of time", "too little time"],
)
def test_when_rounds_stop(values, seconds, count):
    assert len(Machine().rounds(cycle(values).__next__, lambda: 1, seconds)) == count


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_a_run_that_measured_nothing_is_an_error(value):
    with pytest.raises(ComparisonError, match="work: a run measured nothing"):
        counted_rounds(case_of(lambda: 1, lambda: value), 3)


def test_only_the_lower_end_meets_a_target():
    rounds = rounds_of(1.6, 2.5, 1.6, 2.5)
    results = [summarise(case_of(target=target), rounds) for target in (1.3, 1.4, None)]
    assert [each.meets_target for each in results] == [True, False, None]
    report = Report("name", "Summary", "Peer", 2, (1.33, 3.01), 1.3, 4, False, "a box", "", results)
    lines = [" ".join(line.split()) for line in as_text(report).splitlines()]
    assert lines[4:7] == [
        "| `name` | work | 20 GB/s | 10 | 2.00 | 1.33 to 3.01 | 1.3 |",
        "| | work | 20 GB/s | 10 | **2.00** | 1.33 to 3.01 | 1.4 |",
        "| | work | 20 GB/s | 10 | 2.00 | 1.33 to 3.01 | |",
    ]
    assert lines[-1] == "work: at least 1.327, which is short of 1.4."


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--seconds", "0"], "--seconds must be a number above 0"),
        (["--seconds", "nan"], "--seconds must be a number above 0"),
        (["--rounds", "2"], "--rounds must be at least 3"),
        (["--rounds", "5", "--seconds", "5"], "not allowed with"),
    ],
)
def test_a_bad_length_is_refused(run, options, complaint):
    assert complaint in run(TOP / "tools/compare", "kernel", *options, status=2).stderr


def test_a_case_is_chosen_by_its_name(run):
    compare = [TOP / "tools/compare", "loss", "--no-build", "--json", "--rounds", 3, "--case"]
    report = json.loads(run(*compare, "1 MiB").stdout)
    (case,) = report["cases"]
    assert (case["name"], len(case["peer_runs"])) == ("1 MiB, 4 ranks, 1.0% loss", 3)
    assert report["interval"][0] <= report["ratio"] <= report["interval"][1]
    assert "no case of loss has 'other'" in run(*compare, "other", status=1).stderr


def test_cpu_time_counts_every_thread_and_only_the_run(tmp_path):
    rank = tmp_path / "rank.py"
    rank.write_text(
        """
import socket, sys, threading, time
def burn(seconds):
    while time.thread_time() < seconds: pass
control = socket.socket(socket.AF_UNIX)
control.connect(sys.argv[1])
for line in control.makefile():
    thread = threading.Thread(target=burn, args=[0.1])
    thread.start()
    thread.join()
    control.sendall(b"5 8\\n")
"""
    )
    with driven(1, sys.executable, rank) as ranks:
        timing = ranks.time("work", calls=2)
    assert timing.seconds == 1.5
    assert 0.05 <= timing.cpu_seconds < 0.1


def test_a_rank_that_fails_is_reported_in_its_own_words():
    with (
        compiled("sum_rank.c") as rank,
        driven(2, WEIR, "run", "-n", 2, "--", rank) as ranks,
        pytest.raises(ComparisonError, match="the sum is wrong"),
    ):
        ranks.time(4096, calls=0)
