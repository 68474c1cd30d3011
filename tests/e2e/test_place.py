"""`weir place`, as a user calls it."""

import json
import random
from collections import Counter

import pytest

from tests.support.tree import TOP
from tools.comparisons.placement import Hardware, leaf_spine

HEADER = "runtime,inst_num,plan_cpu,plan_gpu,net_read"


@pytest.fixture
def fabric(tmp_path):
    path = tmp_path / "fabric.json"
    path.write_text(json.dumps(leaf_spine(Hardware(leaves=3, per_leaf=4))))
    return path


@pytest.fixture
def trace(tmp_path):
    def write(rows, header=HEADER):
        path = tmp_path / "trace.csv"
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        return path

    return write


@pytest.fixture
def replay(run, fabric):
    def runs(trace, *words):
        done = run("weir", "place", fabric, "--trace", trace, "--json", *words)
        return json.loads(done.stdout)["runs"]

    return runs


def random_rows(count):
    draw = random.Random(1)
    choices = (range(100, 5000), range(2, 17), (200, 600, 1800), (25, 50, 100), range(1, 12))
    return [[draw.choice(each) for each in choices] for _ in range(count)]


def test_no_replay_overfills_a_host_and_its_figures_follow_from_its_jobs(replay, trace):
    rows = random_rows(80)
    words = (trace(rows), "--policy", "all", "--seeds", 2, "--load", "150%")
    runs = replay(*words)
    assert len(runs) == (4 * 2 + 1) * 2
    assert replay(*words) == runs
    for run in runs:
        changes = []
        for (runtime, slots, cpus, gpus, gbit), job in zip(rows, run["jobs"], strict=True):
            assert sum(job["hosts"].values()) == slots
            assert job["arrival_seconds"] <= job["start_seconds"]
            ran = job["end_seconds"] - job["start_seconds"]
            assert runtime - 1e-3 < ran < runtime * gbit * 1e9 / job["rate_bps"] + 1e-3
            link = job["rate_bps"] if len(job["hosts"]) > 1 else 0
            for host, count in job["hosts"].items():
                for kind, amount in {
                    "cpu": count * cpus,
                    "gpu": count * gpus,
                    "link": link,
                }.items():
                    changes.append((job["start_seconds"], amount, host, kind))
                    changes.append((job["end_seconds"], -amount, host, kind))
        used = Counter()
        for _, amount, host, kind in sorted(changes):
            used[host, kind] += amount
            assert used[host, kind] <= {"cpu": 9600, "gpu": 800, "link": 10e9}[kind]

        times = sorted(job["end_seconds"] - job["arrival_seconds"] for job in run["jobs"])
        assert run["mean_completion_seconds"] == pytest.approx(sum(times) / 80)
        assert run["p95_completion_seconds"] == pytest.approx(times[75])
        assert run["failed_allocations"] == sum(job["failed_allocations"] for job in run["jobs"])
        assert run["mean_wait_seconds"] > 0
        assert (run["bid_messages"] == 0) == (run["policy"] == "central")
    arrivals = {tuple(job["arrival_seconds"] for job in run["jobs"]) for run in runs}
    assert len(arrivals) == 2


def test_a_job_runs_at_the_share_of_its_rate_that_it_gets(replay, trace):
    # Two whole hosts each, on links of 10 Gbit/s. The last job fits on one, and needs no link.
    rows = [[1000, 2, 100, 800, 5, 0], [1000, 2, 100, 800, 20, 5000], [1000, 8, 100, 100, 99, 9000]]
    (run,) = replay(trace(rows, HEADER + ",arrival"), "--policy", "packing", "--weights", "both")
    ran = [job["end_seconds"] - job["start_seconds"] for job in run["jobs"]]
    assert ran == pytest.approx([1000, 2000, 1000])
    carried = 2 * (5 * 1000 + 10 * 2000)
    assert run["host_link_use"] == pytest.approx(carried / (12 * 10 * 9000))
    assert run["uplink_use"] == 0


def test_a_spreadsheets_file_gives_the_same_table(run, fabric, trace, tmp_path):
    rows = [[1500.5, 8, 600, 50, 7.25], [200.25, 16, 1800, 100, 3.5]]
    saved = tmp_path / "saved.csv"
    lines = [";".join(str(cell).replace(".", ",") for cell in row) for row in rows]
    text = ["Jobs;;;;", "", HEADER.upper().replace(",", ";"), lines[0], ";;;;", lines[1], ""]
    saved.write_text("\r\n".join(text), encoding="utf-8-sig")
    table = run("weir", "place", fabric, "--trace", trace(rows)).stdout
    assert [line.split()[:3] for line in table.splitlines()[1:]] == [
        [policy, weights, "2"] for policy in ("packing",) for weights in ("none", "both")
    ]
    assert run("weir", "place", fabric, "--trace", saved).stdout == table


def test_what_cannot_be_read_or_placed_is_named(run, fabric, trace):
    def complaint(rows, status):
        return run("weir", "place", fabric, "--trace", trace(rows), status=status).stderr

    fine, large = [10, 1, 100, 100, 1], [10, 1, 100, 900, 1]
    assert "row 3: plan_gpu 'all' is not a number" in complaint([fine, [10, 1, 1, "all", 1]], 1)
    assert "row 3: it can never fit" in complaint([fine, large], 0)
    assert "no job was placed" in complaint([large], 1)
    assert "more than 40 years" in complaint([[1e8, 96, 100, 100, 1]] * 20, 1)


def test_the_comparison_runs_on_any_trace(run, trace):
    command = (TOP / "tools/compare", "placement", "--no-build", "--json", "--main")
    report = json.loads(run(*command, "--trace", trace(random_rows(12))).stdout)
    assert len(report["cases"][0]["weir_runs"]) == 10
    assert "--trace" in run(*command, status=2).stderr
