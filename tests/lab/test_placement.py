"""Real agents, on real switches' telemetry."""

import json

from tests.lab.fabrics import EXAMPLES, bench, exact
from tests.lab.test_controller import nodes_in_use
from tests.support.process import wait_until

JOB = ("-n", 4, "--per-host", 1, "--rate", "10Mbit", "--min-rate", "8Mbit", "--json")


def test_a_job_is_placed_away_from_a_congested_leaf_and_sums_exactly_there(
    planned, summer, tmp_path
):
    lab = planned(EXAMPLES / "placement.yaml")
    fabric = lab.status()["controller"]["config"]
    agents = [
        lab.start("exec", host, "--", "weir", "agent", "-c", fabric, "--host", host, *options)
        for host in (f"h{number}" for number in range(6))
        for options in [("--state", tmp_path, "--round", "50ms")]
    ]
    for agent in agents:
        agent.wait_for("switch '.*' answers")

    def submit(*words, status=0):
        return lab.exec("h5", "weir", "submit", "-c", fabric, *words, status=status)

    def try_blindly():
        job = json.loads(submit("blind", *JOB, "--weights", "none", status=None).stdout)
        submit("blind", "--release")
        return job

    def hosts_of(job):
        return sorted(host["name"] for host in job.get("hosts", []))

    # While all is idle, the first hosts win. No lease and no agent's own link shows the traffic.
    wait_until(lambda: hosts_of(try_blindly()) == ["h0", "h1", "h2", "h3"], "the first racks")
    lab.start_iperf("store", "archive", "--udp", "--bitrate", "17M", "--time", "120")
    full = "the link between 'leaf0' and 'spine' leaves it"
    wait_until(lambda: full in try_blindly().get("reason", ""), "the congestion to show")

    job = json.loads(submit("sum", *JOB, "--wait", "60s", "--agent", "h0").stdout)
    assert hosts_of(job) == ["h2", "h3", "h4", "h5"]
    assert {"leaf1", "leaf2"} <= set(job["aggregators"])

    def start_ranks(*command):
        settings = {"WEIR_SWITCH": "192.0.2.1", "WEIR_JOB": "sum", "WEIR_WORLD_SIZE": 4}
        return [
            lab.start("exec", host, "--", *command, env=settings | {"WEIR_RANK": rank})
            for rank, host in enumerate(job["fabric_job"]["workers"])
        ]

    stop = tmp_path / "stop"
    ranks = start_ranks(summer, stop)
    used = wait_until(lambda: nodes_in_use(lab), "the controller's trees")
    assert used == {"h2", "h3", "h4", "h5", "leaf1", "leaf2", "spine"}
    wait_until(lambda: lab.bytes_summed("leaf1") and lab.bytes_summed("leaf2"), "sums")
    stop.touch()
    assert [rank.wait() for rank in ranks] == [0] * 4, ranks

    ranks = start_ranks(*bench("64K", 1))
    assert exact(ranks[0])["ranks"] == 4
    assert [rank.wait() for rank in ranks] == [0] * 4, ranks
    assert lab.bytes_summed("leaf0") == 0
