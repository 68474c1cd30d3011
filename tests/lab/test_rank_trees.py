"""Ranks' own trees across hosts: alone, behind firewalls, and under a controller."""

import json

from tests.lab.fabrics import bench, exact, nodes_in_use, star
from tests.support.process import wait_until

AUTO = {"WEIR_RANK_TREES": "auto"}
NO_SWITCH = ("env", "WEIR_SWITCH=")


def traffic(report):
    return {each["through"].partition(":")[0]: each["share"] for each in report["traffic"]}


def admit_only(lab, host, rule):
    rules = "add table ip t; add chain ip t c { type filter hook input priority 0; }; "
    rules += f"add rule ip t c iif lo accept; add rule ip t c {rule} accept; "
    lab.exec(host, "nft", rules + "add rule ip t c meta l4proto udp drop")


def test_more_hosts_than_roots_sum_with_no_switch(up):
    lab = up(star(34, role="bridge"))
    job = lab.start_job("all", *NO_SWITCH, *bench(), env=AUTO | {"WEIR_DEBUG": 1})
    assert traffic(exact(job)) == {"ranks": 1}
    assert "tree 31 in rank" in job.stderr
    assert "tree 32" not in job.stderr


def test_every_hosts_link_carries_what_a_ring_would(up):
    lab = up(star(4, role="bridge"))

    def sent(host):
        (link,) = json.loads(lab.exec(host, "ip", "-json", "-stats", "link", "show", "eth0").stdout)
        return link["stats64"]["tx"]["bytes"]

    exact(lab.start_job("all", *NO_SWITCH, *bench("4M", 2), env=AUTO))
    calls = 6  # Two timed and one checked, in place and out of place.
    for host in ("h0", "h1", "h2", "h3"):
        assert 1.5 < sent(host) / (calls * 4 * 2**20) < 1.75


def test_a_firewall_is_named_and_can_be_opened(up):
    lab = up(star(3, role="bridge"))
    admit_only(lab, "h2", "udp sport { 5000-5009, 6000 }")
    env = AUTO | {"WEIR_RENDEZVOUS": "h0:6000", "WEIR_TIMEOUT": 3}
    blocked = lab.start_job("all", *NO_SWITCH, *bench(), env=env)
    assert blocked.wait() != 0
    assert "the aggregator of rank" in blocked.stderr
    assert "a firewall or NAT keeps UDP from it; WEIR_RANK_PORTS" in blocked.stderr

    lab.exec("h2", "nft", "insert rule ip t c udp dport 5000-5009 accept")
    env |= {"WEIR_RANK_PORTS": "5000-5009", "WEIR_TIMEOUT": 60}
    exact(lab.start_job("all", *NO_SWITCH, *bench(), env=env))


def test_a_rendezvous_on_another_host_than_rank_0s_is_named(up):
    lab = up(star(2, role="bridge"))
    env = AUTO | {"WEIR_RENDEZVOUS": "h1:6000", "WEIR_TIMEOUT": 1}
    env |= {"WEIR_RANK": 0, "WEIR_WORLD_SIZE": 2}
    first = lab.exec("h0", *bench(), env=env, status=1)
    assert "this process listens on that port, so the address is not its host's" in first.stderr


def test_rank_0_may_know_its_own_host_as_loopback(up):
    lab = up(star(2, role="bridge"))
    env = AUTO | {"WEIR_WORLD_SIZE": 2}
    first, second = (
        lab.start("exec", f"h{rank}", "--", *bench(), env=env | own | {"WEIR_RANK": rank})
        for rank, own in enumerate({"WEIR_RENDEZVOUS": f"{at}:6000"} for at in ("127.0.0.1", "h0"))
    )
    exact(first)
    assert second.wait() == 0, second


def test_ranks_that_cannot_reach_each_other_use_the_switch_alone(up):
    lab = up(star(3))
    for host in ("h0", "h1", "h2"):
        admit_only(lab, host, "udp sport 4800-4863")
    (share,) = [
        share
        for name, share in traffic(exact(lab.start_job("all", *bench("1M", 8), env=AUTO))).items()
        if name != "ranks"
    ]
    assert share == 1


def test_ranks_take_work_from_a_server_with_one_port(up):
    fabric = star(5, role="bridge", rate="100Mbit")
    fabric["jobs"] = {"all": {"workers": ["h0", "h1", "h2", "h3"], "root": "h4"}}
    lab = up(fabric)
    shares = traffic(exact(lab.start_job("all", *bench("1M", 10), env=AUTO)))
    assert shares["ranks"] > 0.2
    assert shares[lab.address("h4")] > 0.1


def test_a_planned_job_outlives_its_only_switch(planned, summer, tmp_path):
    fabric = star(4, role="bridge")
    fabric["nodes"]["h3"] = {"role": "switch", "memory": "16MiB"}
    fabric["jobs"] = {"all": {"workers": ["h0", "h1", "h2"]}}
    lab = planned(fabric)
    job = lab.start_job("all", summer, tmp_path / "stop", "verbose", env=AUTO | {"WEIR_LEASE": 2})

    def rounds():
        assert job.returncode is None, job
        return job.stderr.count("\n")

    wait_until(lambda: rounds() > 30 and lab.bytes_summed("h3") > 0)
    lab.command("kill", "h3")
    # The controller gives up on that switch, and plans with the ranks alone.
    wait_until(lambda: (nodes := nodes_in_use(lab)) and "h3" not in nodes, "a plan without it")
    before = rounds()
    wait_until(lambda: rounds() > before + 1000)
    (tmp_path / "stop").touch()
    assert job.wait() == 0, job
