"""Plans that real switches carry out."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.lab.fabrics import EXAMPLES, bench, exact, nodes_in_use, star, trees_in_use
from tests.support.process import wait_until

MODEL_BYTES = 12 * 112_000  # Of parts.yaml.


@pytest.fixture
def stop(tmp_path):
    return tmp_path / "stop"


def fabric_of(aggregators, forwarders, links, **jobs):
    """`links` is as in "a-b b-c". Every node that is not named as a switch is a host."""
    ends = [link.split("-") for link in links.split()]
    nodes = {name: {"role": "host"} for pair in ends for name in pair}
    nodes |= {name: {"role": "switch", "memory": "16MiB"} for name in aggregators.split()}
    nodes |= {name: {"role": "switch"} for name in forwarders.split()}
    rated = [{"ends": pair, "rate": "20Mbit"} for pair in ends]
    return {"version": 1, "nodes": nodes, "links": rated, "jobs": jobs}


def two_spines(aggregators, forwarders):
    links = "h0-leaf0 h1-leaf0 h2-leaf1 h3-leaf1"
    links += " leaf0-spine0 leaf0-spine1 leaf1-spine0 leaf1-spine1"
    return fabric_of(aggregators, forwarders, links, all={"workers": ["h0", "h1", "h2", "h3"]})


def await_more_sums(lab, node):
    before = lab.bytes_summed(node)
    wait_until(lambda: lab.bytes_summed(node) > before + 500_000, f"sums at {node}")


def finish(job, stop):
    stop.touch()
    assert job.wait() == 0, job


def test_three_levels_are_exact_with_loss_on_every_hop(planned, summer, stop):
    links = "h0-a h1-a h2-b h3-b h4-c h5-c a-middle b-middle middle-top c-top"
    job = {"workers": ["h4", "h0", "h2", "h5", "h1", "h3"], "root": "top"}
    lab = planned(fabric_of("a b c middle top", "", links, all=job), "--loss", "3%")
    running = lab.start_job("all", summer, stop)
    (tree,) = wait_until(lambda: trees_in_use(lab), "the job to run")
    parents = {each["node"]: each["parent"] for each in tree["aggregators"]}
    assert parents == {"a": "middle", "b": "middle", "middle": "top", "c": "top", "top": None}
    await_more_sums(lab, "top")
    await_more_sums(lab, "top")
    shown = lab.exec("middle", "weir", "cli", "-c", "show job all").stdout
    assert "Parent: 198.18." in shown
    finish(running, stop)

    for node in parents:
        for port in lab.get(node, "/v1/ports/all/xstats")["ports"]:
            assert sum(count for name, count in port["xstats"].items() if "injected" in name) > 0
        wait_until(lambda at=node: lab.get(at, "/v1/memory")["slot_bytes_reserved"] == 0, "memory")


def test_flows_keep_to_their_pinned_paths_both_ways(planned):
    # ECMP would send half of the 16 flows' directions over the slow spine.
    workers = [f"h{number}" for number in range(8)]
    links = "leaf-slow leaf-fast slow-far fast-far far-root "
    links += " ".join(f"{worker}-leaf" for worker in workers)
    fabric = fabric_of("root", "leaf slow fast far", links, all={"workers": workers})
    for link in fabric["links"][:5]:
        link["rate"] = "100Kbit" if "slow" in link["ends"] else "1Gbit"
    lab = planned(fabric)
    exact(lab.start_job("all", *bench("128K", 1)))
    assert min(lab.port_counts("fast", "rx_bytes")) > 8 * 4 * (128 << 10)
    # Only the standby tree's probes and heartbeats go that way.
    assert max(lab.port_counts("slow", "rx_bytes")) < 2 * (128 << 10)
    wait_until(lambda: not lab.get("leaf", "/v1/aggregator")["pinned"], "the pins to go")


def test_one_copy_leaves_a_host(planned):
    lab = planned(EXAMPLES / "ranks-per-host.yaml")
    assert exact(lab.start_job("all", *bench("256K", 1)))["ranks"] == 8
    one_copy = lab.bytes_summed("h0") / 4
    assert one_copy >= 4 * (256 << 10)
    assert all(one_copy < sent < 1.5 * one_copy for sent in lab.port_counts("s0", "rx_bytes"))


def test_hosts_with_unequal_numbers_of_ranks_sum_them_too(planned, tmp_path):
    text = (EXAMPLES / "ranks-per-host.yaml").read_text()
    (tmp_path / "uneven.yaml").write_text(text.replace("per_host: 4", "per_host: [4, 2]"))
    lab = planned(tmp_path / "uneven.yaml")
    assert exact(lab.start_job("all", *bench("256K", 1)))["ranks"] == 6
    assert lab.bytes_summed("h0") == pytest.approx(2 * lab.bytes_summed("h1"), rel=0.1)
    assert lab.bytes_summed("h1") >= 2 * (256 << 10)


def test_trees_are_rooted_on_both_spare_ports_and_on_the_workers(planned):
    lab = planned(EXAMPLES / "spare-and-workers.yaml")
    exact(lab.start_job("all", *bench("256K", 1)))
    assert min(lab.port_counts("spare", "rx_bytes")) > 256 << 10
    assert all(lab.bytes_summed(f"h{number}") > 100_000 for number in range(8))


def copies_at_the_server(lab, job):
    exact(lab.start_job(job, *bench(MODEL_BYTES, 1)))
    return lab.bytes_summed("server") / (4 * MODEL_BYTES)


def test_one_copy_of_each_part_reaches_the_root(planned):
    lab = planned(EXAMPLES / "parts.yaml")
    assert copies_at_the_server(lab, "reserved") == pytest.approx(1, abs=0.02)
    assert all(lab.bytes_summed(node) > 0 for node in ("leaf0", "leaf1", "top"))
    # A leaf's uplink is as fast as its four workers' links. With no help from the leaves for parts
    # that they do not hold, it would carry 13/3 copies, and with no free slot there 10/3.
    for leaf in ("leaf0", "leaf1"):
        to_a_worker, *_, upwards = lab.port_counts(leaf, "tx_bytes")
        assert upwards < 3.6 * to_a_worker


def test_a_full_pool_passes_chunks_on_and_they_count_once(planned):
    job = {"workers": ["h0", "h1"], "root": "server", "parts": [MODEL_BYTES], "memory": "shared"}
    fabric = fabric_of("s0", "", "h0-s0 h1-s0 server-s0", all=job)
    fabric["nodes"]["s0"]["memory"] = "1MiB"
    for link in fabric["links"]:
        link["rate"] = "100Mbit"
    lab = planned(fabric)
    # h0 gets further ahead than the pool holds.
    lab.command("link", "h1", "s0", "--rate", "15Mbit")
    assert 1.1 < copies_at_the_server(lab, "all") <= 2


def test_a_refusal_by_one_switch_leaves_no_tree_on_any(planned):
    links = "h0-a h1-a h2-b h3-b a-between between-top b-top"
    job = {"workers": ["h0", "h1", "h2", "h3"], "root": "top"}
    lab = planned(fabric_of("a b top", "between", links, all=job))
    file = Path(lab.status()["controller"]["config"])
    fabric = json.loads(file.read_text())
    # The controller now takes b for a, so that switch is asked for one tree twice.
    fabric["nodes"]["b"]["management"] = fabric["nodes"]["a"]["management"]
    file.write_text(json.dumps(fabric))
    lab.restart_controller()
    refused = lab.start_job("all", *bench())
    assert refused.wait() == 1
    assert refused.stderr.count("switch 'b': a tree with this key is installed already") == 4
    assert lab.get("top", "/v1/jobs")["totals"]["jobs_admitted"] > 0
    for node in ("a", "b", "top"):
        assert lab.get(node, "/v1/trees")["trees"] == []
        assert lab.get(node, "/v1/memory")["slot_bytes_reserved"] == 0


def test_a_running_job_leaves_a_dead_link_comes_back_and_outlives_a_switch(planned, summer, stop):
    fabric = two_spines("leaf0 leaf1 spine0 spine1", "")
    fabric["jobs"]["all"]["root"] = ["spine0", "spine1"]
    for link in fabric["links"][4:]:
        link["rate"] = "10Mbit"
    lab = planned(fabric)
    running = lab.start_job("all", summer, stop)

    def await_spines(*spines):
        def has_moved():
            assert running.returncode is None, running
            return {node for node in nodes_in_use(lab) if "spine" in node} == set(spines)

        wait_until(has_moved, f"the job to use {spines}")
        await_more_sums(lab, spines[0])

    await_spines("spine0", "spine1")
    lab.command("link", "leaf0", "spine0", "--down")
    await_spines("spine1")
    lab.command("link", "leaf0", "spine0", "--up")
    await_spines("spine0", "spine1")
    lab.command("kill", "spine1")
    await_spines("spine0")
    wait_until(lambda: len(lab.get("leaf0", "/v1/trees")["trees"]) == 1, "the old trees to go")
    finish(running, stop)


def test_a_job_outlives_its_controller_and_the_next_one_takes_it_over(planned, summer, stop):
    lab = planned(two_spines("leaf0 leaf1", "spine0 spine1"))
    running = lab.start_job("all", summer, stop, env={"WEIR_REPRODUCIBLE": 1})
    (before,) = wait_until(lambda: trees_in_use(lab), "the job to run")
    controller = lab.status()["controller"]
    os.kill(controller["pid"], signal.SIGHUP)
    log = Path(controller["log"])
    wait_until(lambda: "reloaded" in log.read_text(), "the reload")
    assert wait_until(lambda: trees_in_use(lab), "the job to be kept") == [before]

    lab.command("kill", "controller")
    await_more_sums(lab, "leaf0")

    lab.restart_controller()
    (after,) = wait_until(lambda: trees_in_use(lab), "the job to be recovered")
    assert after == before

    (spine,) = nodes_in_use(lab) & {"spine0", "spine1"}
    lab.command("kill", spine)
    wait_until(lambda: (nodes := nodes_in_use(lab)) and spine not in nodes, "a new path")
    (moved,) = wait_until(lambda: trees_in_use(lab))
    assert [each["node"] for each in moved["aggregators"]] == [
        each["node"] for each in before["aggregators"]
    ]
    await_more_sums(lab, "leaf0")
    finish(running, stop)


def test_each_rail_gets_a_tree(planned):
    lab = planned(EXAMPLES / "dual-rail.yaml")
    exact(lab.start_job("all", *bench("512K", 1), env={"WEIR_BALANCE": "static"}))
    assert lab.bytes_summed("rail0") == pytest.approx(lab.bytes_summed("rail1"), rel=0.1)


def test_jobs_outlive_a_rail_and_the_controller_after_the_other_rail_restarts(
    planned, summer, stop
):
    lab = planned(EXAMPLES / "dual-rail.yaml")
    jobs = [lab.start_job("all", "env", f"WEIR_JOB={name}", summer, stop) for name in "ab"]

    def await_roots(*rails):
        def roots():
            in_use = {
                job["id"]: job.get("plan_in_use") for job in lab.ask_controller("/v1/jobs")["jobs"]
            }
            trees = lab.ask_controller("/v1/trees")["trees"]
            return {
                (tree["job"], tree["root"])
                for tree in trees
                if tree["plan"] == in_use.get(tree["job_id"])
            }

        wanted = {(name, rail) for name in "ab" for rail in rails}
        wait_until(lambda: roots() == wanted, f"both jobs to have {rails}")

    await_roots("rail0", "rail1")
    lab.command("kill", "rail0")
    await_roots("rail1")
    config = lab.status()["nodes"]["rail0"]["switch"]["config"]
    lab.start("exec", "rail0", "--", "weir", "switch", "-c", config)
    await_roots("rail0", "rail1")
    lab.command("kill", "controller")
    lab.command("kill", "rail1")
    for job in jobs:
        finish(job, stop)


def test_tokens_and_a_switch_that_is_gone(planned):
    fabric = star(2)
    fabric["controller"] = {
        "tenants": {"team": {"token": "ranks"}},
        "management": {"listen": "127.0.0.1:9480", "token": "operator"},
    }
    lab = planned(fabric)
    stranger = lab.start_job("all", *bench())
    assert stranger.wait() == 1
    assert "set WEIR_TOKEN" in stranger.stderr
    exact(lab.start_job("all", *bench(), env={"WEIR_TOKEN": "ranks"}))

    ask = ("curl", "-s", "--noproxy", "*", "http://127.0.0.1:9480/v1/fabric")
    assert "token is needed" in lab.exec("controller", *ask).stdout
    answer = lab.exec("controller", *ask, "-H", "Authorization: Bearer operator").stdout
    assert json.loads(answer)["nodes"][0]["answers"]

    lab.command("kill", "s0")
    refused = lab.start_job("all", *bench(), env={"WEIR_TOKEN": "ranks"})
    assert refused.wait() == 1
    assert "switch 's0' is silent" in refused.stderr
