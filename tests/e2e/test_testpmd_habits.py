"""A switch that is started and driven as testpmd is."""

import json
import os
import re

import pytest

NULLS = "--vdev net_null0,no-rx=1 --vdev=net_null1,no-rx=1"


def checked(run, line):
    return json.loads(run("weir", "switch", *line.split(), "--check", "--json").stdout)


def test_devices_become_ports(run):
    one = checked(run, "-l 2-3 -n 4 -a 0000:3b:00.0,x=1 -- -i -a --address 10.0.0.1/24 --rxd 512")
    assert one["cores"] == [2, 3]
    (port,) = one["ports"].values()
    wanted = {"device": "0000:3b:00.0,x=1", "mode": "endpoint", "address": "10.0.0.1/24"}
    assert port.items() >= (wanted | {"rx_descriptors": 512}).items()

    own = "--address 10.0.0.1/24 --address=10.0.1.1/24 --gateway 10.0.1.9 --mtu 9000"
    rails = checked(run, f"-a3b:00.0 --allow=3b:00.1 -- {own}")["ports"].values()
    assert [(port.get("gateway"), port["mtu"]) for port in rails] == [
        (None, 9000),
        ("10.0.1.9", 9000),
    ]

    bridge = checked(run, f"{NULLS} --address 10.0.0.1/24 --gateway 10.0.0.9")
    assert [port["mode"] for port in bridge["ports"].values()] == ["bridge", "bridge"]
    assert bridge["routes"] == [{"to": "0.0.0.0/0", "via": ["10.0.0.9"]}]

    members = "-a 0000:3b:00.0 -a 0000:3b:00.1"
    bond = "net_bonding0,mode=1,member=0000:3b:00.0,member=0000:3b:00.1"
    ports = checked(run, f"{members} --vdev {bond} -- --address 10.0.0.1/24")["ports"]
    assert [port["device"] for port in ports.values()] == [bond]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "give a switch file with -c, or devices"),
        ("-l 0 -- -i", "or devices"),
        ("--confg f", "did you mean '--config'"),
        ("-c 0x3", "give the cores with -l"),
        ("-c f --mtu 9000", "take the place of -c"),
        ("-a 3b:00.0 -- -i", "give the address"),
        ("-a 3b:00.0 -- --address 10.0.0.1", "needs a prefix length"),
        ("-a 3b:00.0 -- --address 10.0.0.1/24 --address 10.0.1.1/24", "for each of the 1 devices"),
        ("-a 3b:00.0 -- --address 10.0.0.1/24 --gateway 10.9.0.1", "on the network of no"),
        (
            "-a 3b:00.0 -- --address 10.0.0.1/24 --gateway 10.0.0.8 --gateway 10.0.0.9",
            "10.0.0.1/24 has 10.0.0.8 already",
        ),
        ("-a 3b:00.0 -- --rxq=4", "--rxq is testpmd's. Here, a NIC gets a queue for each core"),
        ("-a 3b:00.0 -- --adress 10.0.0.1/24", "did you mean '--address'"),
        ("-- -i -a", "or devices"),
    ],
)
def test_a_wrong_start(run, line, words):
    assert words in run("weir", "switch", *line.split(), status=2).stderr


def test_a_session_with_no_file(run, tmp_path, runtime_dir):
    cpu = min(os.sched_getaffinity(0))
    start = f"weir switch -l {cpu} --no-huge {NULLS} -- -i --name habits{os.getpid()}".split()
    script = tmp_path / "commands"
    script.write_text("port stop all\nset promisc 1 on\nport start 0\n")

    def session(lines, **options):
        env = {"RUNTIME_DIRECTORY": runtime_dir}
        return run(*start, "--cmdline-file", script, input=lines, env=env, **options)

    shown = session("show config fwd\nshow port info all\nshow rxq info 0 0\nflow list 0").stdout
    assert f"cores=1 - streams=2\nCore 0 (CPU {cpu}) forwards packets on 2 streams:" in shown
    assert "RX P=1/Q=0 (p1) -> bridge" in shown
    assert re.findall(r"Link status: (\w+)\nStarted: (\w+)", shown) == [
        ("up", "yes"),
        ("down", "no"),
    ]
    assert "Polled by core: 0" in shown
    assert "No rule steers packets on port 0" in shown
    assert "started with no file" in session("reload", status=1).stderr

    script.write_text("set fwd io\n")
    refused = session("", status=2).stderr
    assert (
        f"{script}:1: Command not found: that is testpmd's. Here, each port has a `mode`" in refused
    )
    assert "is ready" not in refused


@pytest.mark.parametrize("memif", [False, True], ids=["socket", "memif"])
def test_a_stopped_port_moves_nothing_until_it_starts(managed, memif):
    switch = managed(aggregation={"lease": "100s"}).start()
    job = switch.start_job(memif=memif).joined().sum()
    name = "m0" if memif else "udp"
    switch.do(f"port stop {name}", "clear fwd stats all")
    job.tell("s")
    switch.start_job("other", world=1, memif=not memif).joined().sum().finish()
    assert not switch.get(f"/v1/ports/{name}")["ports"][0]["link_up"]
    (counts,) = switch.get(f"/v1/ports/{name}/stats")["ports"]
    assert (counts["rx_packets"], counts["tx_packets"]) == (0, 0)
    assert all("summed 2" not in rank.stdout for rank in job.ranks)

    switch.do("port start all")
    for rank in job.ranks:
        rank.wait_for("summed 2")
    job.finish()
    switch.wait_for_no_jobs()
    *each, total = map(int, re.findall(r"RX-packets: (\d+)", switch.do("show fwd stats all")))
    assert len(each) == 3
    assert sum(each) == total > 0


def test_the_logs_level(managed):
    switch = managed().start()
    switch.do("set log global warning")
    switch.start_job("unheard").joined().finish()
    switch.wait_for_no_jobs()
    switch.do("set log global 8", "set log lib.eal debug")
    switch.start_job("heard", memif=True).joined()
    switch.process.wait_for("debug: port m0 is up")
    assert "job 'heard' started" in switch.process.stderr
    assert "unheard" not in switch.process.stderr
    assert "matches none of DPDK's" in switch.do("set log nothing 8", status=1)
    assert "is not a log level" in switch.do("set log global 9", status=2)
    assert "has a promiscuous mode" in switch.do("set promisc all on", status=1)
