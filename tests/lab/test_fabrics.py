"""Ordinary traffic and jobs through each kind of fabric."""

import os
import re
import signal

import pytest

from tests.lab.fabrics import ENDLESS, EXAMPLES, bench, exact, received, star
from tests.support.process import wait_until

TWO_JOBS = {"a": ["h0", "h1", "h2"], "b": ["h1", "h2", "h3"]}


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_carries_ping_and_all_its_jobs(planned, example):
    lab = planned(example)
    status = lab.status()
    for node in status["nodes"].values():
        for address in node["addresses"]:
            lab.ping("h0", address)
    for name, job in status["jobs"].items():
        assert exact(lab.start_job(name, *bench()))["ranks"] == len(job["workers"])


def test_ping_iperf_and_two_jobs_at_once(up, summer, tmp_path):
    lab = up(star(4, rate="50Mbit", jobs=TWO_JOBS))
    jobs = [lab.start_job(name, summer, tmp_path / "stop") for name in TWO_JOBS]
    wait_until(lambda: len(lab.jobs("s0")) == 2, "both jobs to run")
    before = lab.jobs("s0")

    tcp = lab.start_iperf("h0", "h2", "-t", 2)
    udp = lab.start_iperf("h3", "h1", "-t", 2, "--udp", "-b", "2M")
    lab.ping("h0", "h3")
    assert received(tcp)["bytes"] > 50_000
    assert received(udp)["bytes"] > 50_000

    assert all(lab.jobs("s0")[name]["bytes_in"] > before[name]["bytes_in"] for name in TWO_JOBS)
    (tmp_path / "stop").touch()
    assert [job.wait() for job in jobs] == [0, 0], jobs


def test_killing_a_rank_spares_the_other_job_and_returns_the_memory(up, summer, tmp_path):
    lab = up(star(4, rate="50Mbit", jobs=TWO_JOBS))

    def reserved():
        return lab.get("s0", "/v1/memory")["slot_bytes_reserved"]

    spared = lab.start_job("b", summer, tmp_path / "stop")
    wait_until(lambda: lab.jobs("s0"), "the first job to run")
    for_one = reserved()
    # The shell outlives the rank, so only the switch can tell the others.
    script = '"$@" & echo rank $RANK is $!; wait $! || test $RANK = 1'
    doomed = lab.start_job("a", "sh", "-c", script, "sh", *ENDLESS)
    wait_until(lambda: len(lab.jobs("s0")) == 2, "both jobs to run")
    assert reserved() > for_one > 0

    os.kill(int(doomed.wait_for(r"rank 1 is (\d+)")[1]), signal.SIGKILL)
    assert doomed.wait() == 1
    assert len(re.findall(r"^weir bench: .*\brank 1\b", doomed.stderr, re.MULTILINE)) == 2, doomed
    wait_until(lambda: reserved() == for_one, "the dead job's memory to return")
    exact(lab.start_job("a", *bench()))

    (tmp_path / "stop").touch()
    assert spared.wait() == 0, spared
    wait_until(lambda: reserved() == 0, "all memory to return")


def test_an_endpoint_uses_both_ports_behind_a_bridge_and_makes_no_loop(up):
    lab = up(EXAMPLES / "spare-server.yaml")
    assert [port["mode"] for port in lab.get("spare", "/v1/ports")["ports"]] == ["endpoint"] * 2
    lab.ping("h0", "h1")
    lab.exec(
        "h0",
        "ping",
        "-b",
        "-c",
        20,
        "-i",
        0.01,
        "-W",
        0.1,
        "255.255.255.255",
        "-I",
        "eth0",
        status=1,
    )
    wait_until(lambda: min(lab.port_counts("spare", "rx_packets")) >= 20, "the broadcasts")
    assert max(lab.port_counts("spare", "tx_packets")) < 10

    exact(lab.start_job("all", *bench("1M", 1)))
    assert min(lab.port_counts("spare", "tx_bytes")) > 4 << 20


def test_leaves_route_over_both_spines(up):
    lab = up(EXAMPLES / "leaf-spine.yaml")
    assert "ttl=61" in lab.exec("h0", "ping", "-c", 1, "-w", 60, "h3").stdout
    # 32 flows all take one spine once in two billion runs.
    assert received(lab.start_iperf("h0", "h3", "-t", 2, "-P", 32))["bytes"] > 0
    for spine in ("spine0", "spine1"):
        assert lab.port_counts(spine, "tx_bytes")[1] > 5000

    for job, node in [("rack", "leaf0"), ("all", "spine0"), ("served", "h3")]:
        assert lab.bytes_summed(node) == 0
        exact(lab.start_job(job, *bench()))
        assert lab.bytes_summed(node) > 0


def test_each_rail_takes_half(up):
    lab = up(EXAMPLES / "dual-rail.yaml")
    exact(lab.start_job("all", *bench("1M", 1), env={"WEIR_BALANCE": "static"}))
    assert lab.bytes_summed("rail0") == pytest.approx(lab.bytes_summed("rail1"), rel=0.1)

    lab.command("link", "h0", "rail0", "--down")
    first, second = lab.status()["nodes"]["h1"]["addresses"]
    assert lab.cannot_ping("h0", first)
    lab.ping("h0", second)


def test_a_root_can_be_a_worker_with_two_links(up):
    fabric = star(3, role="bridge")
    fabric["links"].append({"ends": ["h0", "s0"]})
    fabric["jobs"]["all"]["root"] = "h0"
    lab = up(fabric)
    exact(lab.start_job("all", *bench("1M", 1)))
    for interface in ("eth0", "eth1"):
        sent = lab.exec("h0", "cat", f"/sys/class/net/{interface}/statistics/tx_bytes").stdout
        assert int(sent) > 2 << 20


def test_jumbo_frames_and_ipv6_pass(up):
    lab = up(star(2, mtu=9000))
    lab.ping("h0", "h1", "-M", "do", "-s", 8972)
    for number in (0, 1):
        lab.exec(
            f"h{number}", "ip", "address", "add", f"fd00::{number + 1}/64", "dev", "eth0", "nodad"
        )
    lab.ping("h0", "fd00::2")
    exact(lab.start_job("all", *bench()))


def test_a_full_queue_marks_and_the_job_backs_off(up):
    fabric = star(3, jobs={"all": ["h0", "h1"]})
    fabric["nodes"]["s0"] = {"role": "switch"}
    fabric["links"][2]["rate"] = "20Mbit"
    fabric["jobs"]["all"]["root"] = "h2"
    # Stamps would keep the queue below the marks.
    lab = up(fabric | {"telemetry": {"stamp": False}})
    exact(lab.start_job("all", *bench("512K")))
    (queue,) = lab.get("s0", "/v1/ports/eth2/queue")["ports"]
    assert queue["marked"] > 0
    assert queue["dropped"] == 0


def test_the_dpdk_transport_on_a_veth_meets_a_udp_rank(up):
    lab = up(star(3, rate="100Mbit"))
    script = """
        if [ $RANK != 2 ]; then
          export WEIR_TRANSPORT=dpdk WEIR_DPDK_DEVICE=net_af_packet0,iface=eth0
          export WEIR_DPDK_ADDRESS=${WEIR_SWITCH%.*}.$((100 + RANK))/24
        fi
        exec "$@"
    """
    report = exact(lab.start_job("all", "sh", "-c", script, "sh", *bench("1M")))
    assert "dpdk" in report["transport"]
