"""A controller's trees that sum in the job's own ranks."""

import json

from tests.lab.fabrics import EXAMPLES, bench, exact, nodes_in_use, trees_in_use
from tests.lab.test_controller import fabric_of, finish
from tests.lab.test_rank_trees import AUTO
from tests.support.process import wait_until

RACKS = EXAMPLES / "scarce-uplinks.yaml"


def bytes_sent_up(lab, rack):
    (link,) = json.loads(lab.exec(rack, "ip", "-json", "-stats", "link", "show", "eth3").stdout)
    return link["stats64"]["tx"]["bytes"]


def test_one_copy_crosses_each_scarce_uplink(planned):
    lab = planned(RACKS)
    exact(lab.start_job("all", *bench("1M", 1), env=AUTO))
    tensors = 4 * 2**20  # One timed and one checked, in place and out of place.
    # A ring would send 1.67, a root on each host 3, and the server alone 3.
    for rack in ("rack0", "rack1"):
        assert 1 < bytes_sent_up(lab, rack) / tensors < 1.2


def test_chains_through_switches_outlive_a_spine_and_the_controller(planned, summer, tmp_path):
    links = "h0-leaf0 h1-leaf0 h2-leaf1 h3-leaf1 server-leaf0"
    links += " leaf0-spine0 leaf0-spine1 leaf1-spine0 leaf1-spine1"
    fabric = fabric_of(
        "", "leaf0 leaf1 spine0 spine1", links, all={"workers": ["h0", "h1", "h2", "h3"]}
    )
    fabric["nodes"]["server"]["memory"] = "16MiB"
    for link in fabric["links"][5:]:
        link["rate"] = "5Mbit"
    lab = planned(fabric)
    running = lab.start_job("all", summer, tmp_path / "stop", "verbose", env=AUTO)

    def await_rounds():
        before = running.stderr.count("\n")
        wait_until(lambda: running.stderr.count("\n") > before + 2, "more rounds")
        assert running.returncode is None, running

    trees = wait_until(lambda: trees_in_use(lab), "the job to run")
    assert any(
        each["rank"] is not None and each["parent"]
        for tree in trees
        for each in tree["aggregators"]
    )
    lab.command("kill", "spine0")
    wait_until(lambda: (nodes := nodes_in_use(lab)) and "spine0" not in nodes, "a new plan")
    assert any(tree["in_ranks"] for tree in wait_until(lambda: trees_in_use(lab)))
    await_rounds()
    lab.restart_controller()
    assert any(tree["in_ranks"] for tree in wait_until(lambda: trees_in_use(lab), "the takeover"))
    await_rounds()
    finish(running, tmp_path / "stop")


def test_a_new_controller_learns_of_a_job_that_only_ranks_root(planned, summer, tmp_path):
    workers = {"workers": ["h0", "h1", "h2"]}
    fabric = fabric_of("", "", "h0-hub h1-hub h2-hub server-hub", all=workers)
    fabric["nodes"]["hub"]["role"] = "bridge"
    fabric["nodes"]["server"]["memory"] = "16MiB"
    lab = planned(fabric)
    lab.command("kill", "server")
    running = lab.start_job("all", summer, tmp_path / "stop", env=AUTO)
    before = wait_until(lambda: trees_in_use(lab), "the job to run")
    lab.command("kill", "controller")
    lab.restart_controller()
    after = wait_until(lambda: trees_in_use(lab), "the job to use the new controller's trees")
    assert after[0]["plan"] > before[0]["plan"]
    finish(running, tmp_path / "stop")
