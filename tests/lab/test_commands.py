"""The lab's own commands."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.lab.fabrics import bench, exact, is_running, received, star, traces
from tests.support.process import wait_until


def switch_pid(lab, node="s0"):
    return lab.status()["nodes"][node]["switch"]["pid"]


def start_sleeper(lab, node):
    sleeper = lab.start("exec", node, "--", "sh", "-c", "echo here; exec sleep 600")
    sleeper.wait_for("here")
    return sleeper


def path_with_tc(folder, script, environment):
    """A PATH on which `tc`, which `up` calls when half done, is this script."""
    (folder / "tc").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "tc").chmod(0o755)
    return {"PATH": f"{folder}:{environment['PATH']}"}


def test_labs_touch_neither_the_machine_nor_each_other(up, run, spawn):
    def machine():
        links = [link["ifname"] for link in json.loads(run("ip", "-j", "link").stdout)]
        return (
            links,
            run("ip", "rule").stdout,
            run("ip", "route").stdout,
            run("cat", "/etc/hosts").stdout,
        )

    before = machine()
    bystander = spawn("sleep", "600")
    first, second = up(star(2)), up(star(2))
    inside, pid = start_sleeper(first, "h0"), switch_pid(first)
    assert machine() == before
    assert traces(first)

    first.command("down")
    assert inside.wait() == -signal.SIGKILL
    assert not is_running(pid)
    assert not traces(first)
    assert bystander.returncode is None
    exact(second.start_job("all", *bench()))
    assert "is not up" in first.command("addr", "h0", status=1).stderr


def test_down_needs_nothing_but_the_namespaces(up):
    lab = up(star(2))
    node = lab.status()["nodes"]["s0"]["switch"]
    os.kill(node["pid"], signal.SIGSTOP)
    shutil.rmtree(Path(node["config"]).parent)
    lab.command("down")
    assert not is_running(node["pid"])
    assert not traces(lab)


def test_a_second_up_is_refused_and_harms_nothing(up, fabric_file):
    lab = up(star(2))
    assert "already there" in lab.command("up", fabric_file(star(3)), status=1).stderr
    lab.ping("h0", "h1")


@pytest.mark.parametrize(
    ("script", "message"),
    [("echo no tbf here; exit 1", "no tbf here"), ("kill -INT $PPID", "interrupted")],
)
def test_an_up_that_fails_leaves_nothing(
    new_lab, fabric_file, tmp_path, environment, script, message
):
    lab, path = new_lab(), path_with_tc(tmp_path, script, environment)
    failed = lab.command("up", fabric_file(star(2, rate="1G")), env=path, status=1)
    assert message in failed.stderr
    assert not traces(lab)


def test_down_clears_an_up_that_crashed(new_lab, fabric_file, tmp_path, environment):
    lab, path = new_lab(), path_with_tc(tmp_path, "kill -KILL $PPID", environment)
    lab.command("up", fabric_file(star(2, rate="1G")), env=path, status=-signal.SIGKILL)
    assert "partly up" in lab.command("status", status=1).stderr
    lab.command("down")
    assert not traces(lab)


def test_a_bad_fabric_makes_nothing(new_lab, fabric_file):
    lab, fabric = new_lab(), star(2)
    fabric["nodes"]["s0"]["memory"] = "3kB"
    assert "node s0 cannot run a switch" in lab.command("up", fabric_file(fabric), status=1).stderr
    assert not traces(lab)


def test_without_root_it_says_so(run):
    refused = run("unshare", "--user", "weir", "lab", "down", "--name", "nobodys", status=1)
    assert "need root" in refused.stderr


def test_wrong_calls(up):
    lab = up(star(2, role="bridge"))
    for words, status, message in [
        (["exec", "h0"], 2, "after --"),
        (["exec", "hh0", "--", "true"], 1, "did you mean 'h0'"),
        (["run", "al", "--", "true"], 1, "did you mean 'all'"),
        (["run", "all", "--", "no-such-program"], 1, "cannot run 'no-such-program'"),
        (["addr", "s0"], 1, "has no address"),
        (["link", "h0", "s0"], 2, "give --rate"),
        (["link", "h0", "s0", "--rate", "fast"], 2, "not a rate"),
        (["link", "h0", "h1", "--down"], 1, "no link joins h0 and h1"),
        (["down", "--name", "../x"], 2, "not a lab's name"),
    ]:
        assert message in lab.command(*words, status=status).stderr


def test_exec_and_run_keep_the_callers_world(up, tmp_path):
    lab = up(star(2, jobs={"j": ["h1", "h0", "h1"]}))
    assert lab.exec("h0", "sh", "-c", "cat; exit 7", input="in", status=7).stdout == "in"
    assert lab.exec("h0", "ls", "/sys/class/net").stdout.split() == ["eth0", "lo"]
    assert "eth1" in lab.exec("s0", "weir", "cli", "-c", "show port info all").stdout

    script = "echo $WEIR_RANK/$WORLD_SIZE $LOCAL_RANK $WEIR_SWITCH $MASTER_ADDR $MINE $PWD"
    ran = lab.command("run", "j", "--", "sh", "-c", script, env={"MINE": "x"}, cwd=tmp_path)
    common = f"{lab.address('s0')} {lab.address('h1')} x {tmp_path}"
    assert sorted(ran.stdout.splitlines()) == [f"{r} {common}" for r in ("0/3 0", "1/3 0", "2/3 1")]

    chosen = lab.command("run", "j", "--", "printenv", "WEIR_SWITCH", env={"WEIR_SWITCH": "mine"})
    assert chosen.stdout.split() == ["mine"] * 3
    failed = lab.command("run", "j", "--", "sh", "-c", "exit $((RANK == 1 ? 5 : 0))", status=1)
    assert "rank 1 exited with status 5" in failed.stderr


@pytest.mark.parametrize("role", ["switch", "bridge"])
def test_links_change_while_it_runs(up, role):
    lab = up(star(2, role=role, rate="1Gbit"))
    lab.command("link", "h1", "s0", "--down")
    assert lab.cannot_ping("h0", "h1")
    lab.command("link", "s0", "h1", "--up", "--rate", "5 Mb/s")
    lab.ping("h0", "h1")
    links = [(link["rate_bps"], link["up"]) for link in lab.status()["links"]]
    assert links == [(10**9, True), (5 * 10**6, True)]
    # A busy machine can only make it slower.
    for source, target in [("h0", "h1"), ("h1", "h0")]:
        assert 0 < received(lab.start_iperf(source, target, "-t", 1))["bits_per_second"] < 6e6


@pytest.mark.parametrize("role", ["switch", "bridge"])
def test_kill_ends_one_node(up, role):
    lab = up(star(2, role=role))
    doomed, spared = start_sleeper(lab, "h0"), start_sleeper(lab, "h1")
    lab.command("kill", "h0")
    assert doomed.wait() == -signal.SIGKILL
    lab.ping("h0", "h1")
    lab.command("kill", "s0")
    assert lab.cannot_ping("h0", "h1")
    assert spared.returncode is None
    if role == "switch":
        wait_until(lambda: switch_pid(lab) is None, "the status to show a dead switch")


def test_a_lower_rate_does_not_leave_a_long_train_blocking_the_link(up):
    lab = up(star(2, rate="40Mbit"))
    send_trains = f"""
import socket, time
with socket.socket(type=socket.SOCK_DGRAM) as udp:
    udp.setsockopt(socket.IPPROTO_UDP, 103, 1400)  # UDP_SEGMENT
    udp.setblocking(False)
    print("sending", flush=True)
    for _ in range(20_000):
        try:
            udp.sendto(bytes(6 * 1400), ("{lab.address("h1")}", 9))
        except OSError:
            pass
        time.sleep(0.0005)
"""
    sender = lab.start("exec", "h0", "--", sys.executable, "-c", send_trains)
    sender.wait_for("sending")
    wait_until(
        lambda: "backlog 0b"
        not in lab.exec("h0", "tc", "-s", "qdisc", "show", "dev", "eth0").stdout
    )
    lab.command("link", "h0", "s0", "--rate", "10Mbit")
    sender.stop()
    lab.exec("h0", "ping", "-c", 1, "-w", 10, lab.address("h1"))
