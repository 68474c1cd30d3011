"""`weir plan`, as a user calls it."""

import json
import os
import re
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

GENERATOR = Path(__file__).parents[2] / "tools/scripts/fabric.py"
RACK = """
version: 1
nodes: {s: {role: switch, memory: 1MB}, a: {role: host}, b: {role: host}, c: {role: host}}
links: [{ends: [a, s], rate: 10Gbit}, {ends: [b, s], rate: 10Gbit}]
"""


@pytest.fixture
def generate(run, tmp_path):
    def write(arguments):
        path = tmp_path / "fabric.yaml"
        path.write_text(run(sys.executable, GENERATOR, *arguments.split()).stdout)
        return path

    return write


@pytest.fixture
def rack(tmp_path):
    def write(job):
        path = tmp_path / "rack.yaml"
        path.write_text(f"{RACK}jobs: {{j: {job}}}\n")
        return path

    return write


@pytest.fixture
def plan(run):
    return lambda *words: json.loads(run("weir", "plan", "--json", *words).stdout)


def check_against_file(fabric, plan):
    """From the generator's text and the JSON alone."""
    text = fabric.read_text()
    links = re.findall(r"ends: \[(\w+), (\w+)\], rate: (\d+)Gbit", text)
    load = Counter()
    for name, workers in re.findall(r"(\w+): \{workers: \[(.*?)\]", text):
        for tree in plan["jobs"][name]["trees"]:
            parent = {flow[0]: flow[-1] for flow in tree["flows"]}
            for worker in workers.split(", "):
                node = worker
                for _ in parent:
                    node = parent.get(node, node)
                assert node == tree["root"]
            for node in set(parent.values()) - set(tree["in_ranks"]):
                assert re.search(rf"{node}: .*memory|root: {node}\b", text)
            assert set(tree["in_ranks"]) <= set(workers.split(", "))
            for flow, numbers in zip(tree["flows"], tree["links"], strict=True):
                for hop, number in zip(pairwise(flow), numbers, strict=True):
                    assert set(hop) == set(links[number][:2])
                    load[number, hop[0] if plan["one_way"] else None] += tree["rate_bps"]
    assert load
    for (number, _), bps in load.items():
        assert bps <= int(links[number][2]) * 1e9 * (1 + 1e-6)


@pytest.mark.parametrize("flags", ["", "--one-way", "--trees 1", "--objective traffic"])
@pytest.mark.parametrize(
    "shape",
    [
        "leaf-spine --uneven --aggregating 0.5 --aggregate-rate 100Gbit",
        "fat-tree --uplinks 2 --no-roots --aggregate-rate 150Gbit",
        "leaf-spine --hosts 32 --jobs 2 --per-rack 4 --parts 6 --aggregating 0.6",
    ],
)
def test_plans_fit_the_fabric_and_their_bounds(generate, plan, shape, flags):
    fabric = generate(shape)
    result = plan(fabric, *flags.split())
    check_against_file(fabric, result)
    assert result["slowest_bps"] > 0
    if "traffic" in flags:
        assert result["traffic_bytes"] >= result["bound_bytes"] - 1
    else:
        assert result["total_bps"] <= result["bound_bps"] * (1 + 1e-6)


@pytest.mark.parametrize("objective", ["rate", "traffic"])
def test_a_thousand_hosts(generate, plan, objective):
    parts = "--parts 8" if objective == "traffic" else ""
    fabric = generate(f"leaf-spine --hosts 1024 --jobs 64 --per-rack 32 --uplinks 8 {parts}")
    check_against_file(fabric, plan(fabric, "--objective", objective))


def test_a_fabric_too_large_for_the_linear_program_beats_rings(generate, plan):
    """It is a quarter of the manual's largest fabric, spines' aggregate rate included."""
    shape = "leaf-spine --hosts 2560 --jobs 160 --per-rack 32 --uplinks 8 --aggregate-rate 100Gbit"
    fabric = generate(shape)
    result = plan(fabric)
    check_against_file(fabric, result)
    assert result["total_bps"] >= 1.15 * result["ring_bps"]
    jobs = result["jobs"].values()
    assert result["slowest_bps"] >= 1.15 * min(job["ring_bps"] for job in jobs)
    for job in jobs:
        passed = ({node for flow in tree["flows"] for node in flow} for tree in job["trees"])
        assert not any("spine" in node for node in set.intersection(*passed))


@pytest.mark.parametrize(("objective", "parts"), [("rate", 0), ("traffic", 5)])
def test_the_same_seed_gives_the_same_plan_on_one_core(generate, run, objective, parts):
    fabric = generate(f"fat-tree --uplinks 2 --uneven --aggregating 0.7 --parts {parts}")
    command = ("weir", "plan", fabric, "--objective", objective, "--seed", "7", "--json")
    one_core = min(os.sched_getaffinity(0))
    assert run(*command).stdout == run("taskset", "-c", one_core, *command).stdout


def test_each_method_does_as_well_as_the_one_before(generate, plan):
    fabric = generate("leaf-spine --hosts 16 --jobs 3 --per-rack 4 --uplinks 2 --uneven")
    ecmp, fast, exact = (
        plan(fabric, "--min-rate", "0", "--trees", "1", "--method", method)["total_bps"]
        for method in ("ecmp", "fast", "exact")
    )
    assert ecmp < fast <= exact


@pytest.mark.parametrize(("objective", "parts"), [("rate", 0), ("traffic", 10)])
def test_the_time_limit_ends_a_search_too_large_to_finish(generate, plan, objective, parts):
    shape = "--hosts 120 --jobs 4 --per-rack 6 --uneven --aggregate-rate 60Gbit --aggregating 0.6"
    fabric = generate(f"leaf-spine {shape} --parts {parts}")
    flags = ("--objective", objective, "--method", "exact", "--time-limit", "1s")
    check_against_file(fabric, plan(fabric, *flags))


def test_text_drawing_and_warning(rack, run):
    fabric = rack("{workers: [a, b]}")
    text = run("weir", "plan", fabric)
    assert "j: 10 Gbit/s on 1 tree (a ring: 10 Gbit/s)" in text.stdout
    assert "optimal" in text.stdout
    assert "disconnected: no path joins 'c'" in text.stderr
    drawing = run("weir", "plan", fabric, "--dot").stdout
    assert drawing.count("->") == 2
    assert 'label="s", shape=box' in drawing


@pytest.mark.parametrize(
    ("job", "flags", "status", "message"),
    [
        ("{workers: [a, b, c]}", "", 1, "disconnected: worker 'c'"),
        ("{workers: [a, z]}", "", 1, "no node 'z'"),
        ("{workers: [a, b, a]}", "", 1, "host 'a' is listed twice"),
        ("{workers: [a, b]}", "--min-rate 11Gbit", 1, "11 Gbit/s is impossible"),
        ("{workers: [a, b], parts: [2MB]}", "--objective traffic", 1, "part 0"),
        ("{workers: [a, b]}", "--objective speed", 2, "rate or traffic"),
        ("{workers: [a, b]}", "--min-rate fast", 2, "--min-rate"),
        ("{workers: [a, b]}", "--trees 61", 2, "--trees"),
        ("{workers: [a, b]}", "--one-level", 2, "needs --objective traffic"),
    ],
)
def test_bad_input_is_named(rack, run, job, flags, status, message):
    refused = run("weir", "plan", rack(job), *flags.split(), status=status)
    assert message in refused.stderr
    assert not refused.stdout
