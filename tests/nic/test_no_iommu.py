"""A server with no IOMMU and two NUMA nodes, whose NICs are far from its CPU."""

import re

import pytest
import yaml

from tests.nic.jobs import counters_of, finish, start_job, sum_exactly, switch_file
from tests.nic.server import VIRTIO, Server
from tests.support.guest import Namespace
from tests.support.process import wait_until
from tests.support.tree import TOP

FILES = sorted((TOP / "conf/switches").iterdir())
DEVICE = re.compile(r"0000:\w\w:00\.\d(,representor=\[\d+\])?")


@pytest.fixture(scope="module")
def server(lasting, environment, tmp_path_factory):
    hardware = ["-m", "6G", "-smp", "2,sockets=2"]
    for node in (0, 1):
        hardware += ["-object", f"memory-backend-ram,id=ram{node},size=3G"]
        hardware += ["-numa", f"node,nodeid={node},memdev=ram{node},cpus={node}"]
    for cable in (0, 1):  # Each joins two more of the guest's NICs: one for DPDK, one for Linux.
        for name, slot in ((f"dpdk{cable}", 10 + cable), (f"linux{cable}", 12 + cable)):
            hardware += ["-netdev", f"hubport,id={name},hubid={cable}", "-device"]
            hardware += [f"{VIRTIO},netdev={name},addr={slot},speed=1000,duplex=full,romfile="]
    folder = tmp_path_factory.mktemp("uio")
    booting = Server(lasting, folder, environment, ["virtio"] * 4, hardware, has_iommu=False)
    booting.await_boot()
    booting.script(*(f"echo 1 >/sys/bus/pci/devices/{nic.pci}/numa_node" for nic in booting.nics))
    return booting


def follow_the_doctor(server, text):
    """Does what it says about hugepages, after which it must pass. Returns whether it said any."""
    failures = server.doctor(text)
    for failure in failures:
        assert failure["check"] == "hugepages", failure
        server.script(failure["remedy"].removeprefix("as root: "))
    assert not failures or not server.doctor(text)
    return bool(failures)


def fitted(server, text):
    """An example with the guest's NICs, and as many cores, pinned if the guest has the CPUs."""
    nics = iter(server.nics)
    config = yaml.safe_load(DEVICE.sub(lambda _: f"<{next(nics).pci}>", text))
    if isinstance(cores := config.get("cores"), list):
        ranges = [[int(cpu) for cpu in str(each).split("-")] for each in cores]
        count = sum(each[-1] - each[0] + 1 for each in ranges)
        config["cores"] = [0] if count == 1 else count
    for port in config["ports"].values():
        if "memif" in port:
            port["memif"]["socket"] = "/run/memif.sock"
        if "device" in port:
            port["device"] = re.sub("[<>]", "", port["device"])
    return yaml.safe_dump(config, sort_keys=False)


def test_it_needs_hugepages_on_the_nics_node_and_then_sums(server):
    nic = server.nics[0]
    text = switch_file({"p0": {"device": nic.pci, "address": f"{nic.address}/24"}})
    server.reserve_hugepages(0)
    server.script(
        "echo 200 >/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages"
    )
    refusal = server.run("weir", "switch", "-c", "/mnt/" + server.write(text), status=1)
    assert re.search("p0 has no IOMMU.*hugepages on NUMA node 1.*node1/", refusal)
    server.reserve_hugepages(0)
    assert follow_the_doctor(server, text)
    switch = server.start_switch(text)
    try:
        sum_exactly([nic.far_end] * 2, nic.address)
    finally:
        switch.stop()


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_an_example_starts_once_the_doctor_passes_it(server, file):
    text = fitted(server, file.read_text())
    server.reserve_hugepages(0)
    has_nic = follow_the_doctor(server, text)
    assert has_nic == ("device:" in text)
    switch = server.start_switch(text)
    assert switch.stop() == 0
    assert "another's memory" not in switch.output
    assert ("ordinary memory" in switch.output) != has_nic


def keep_summing(places, switch, program, flag):
    """Returns ranks that sum until the flag's file exists, and a wait for more of their sums."""
    ranks = start_job(places, switch, (program, flag, "--verbose"))

    def await_sums():
        seen = ranks[0].output.count("\n")
        wait_until(lambda: ranks[0].output.count("\n") > seen + 3, "more sums")

    return ranks, await_sums


@pytest.fixture(scope="module")
def sum_until(compile_c):
    return compile_c(TOP / "tests/lab/sum_until.c")


def test_a_job_outlives_each_member_of_an_active_backup_bond(
    server, processes, sum_until, tmp_path
):
    members = server.nics[2:]
    network = Namespace(processes)
    network.ip("link add name br0 up type bridge")
    network.ip("address add 10.0.0.2/24 dev br0")
    for nic in members:
        nic.far_end.ip(f"link set eth0 netns {network.pid} name {nic.name}")
        network.ip(f"link set {nic.name} master br0 up")
    device = "net_bonding0,mode=1" + "".join(f",member={nic.pci}" for nic in members)
    text = switch_file({"p0": {"device": device, "mode": "endpoint", "address": "10.0.0.1/24"}})
    server.reserve_hugepages(400)
    switch = server.start_switch(text)
    try:
        ranks, await_sums = keep_summing([network] * 2, "10.0.0.1", sum_until, tmp_path / "stop")
        await_sums()
        for nic in members:
            for state in ("down", "up"):
                server.set_link(nic.name, state == "up")
                network.ip(f"link set {nic.name} {state}")
                switch.wait_for(f"member {nic.pci} of port p0 is {state}")
                await_sums()
        (tmp_path / "stop").touch()
        finish(ranks)
        assert counters_of(switch)["bad_udp_checksum"] == 0
    finally:
        switch.stop()


def test_a_job_outlives_a_member_of_an_lacp_bond_with_linux(server, sum_until):
    members = ["0000:00:10.0", "0000:00:11.0"]
    server.bind(members)
    server.script(
        "/bin/ip link add name lacp type bond mode 802.3ad miimon 100 lacp_rate fast",
        "for path in /sys/bus/pci/devices/0000:00:1[23].0/virtio*/net/*; do",
        "  /bin/ip link set ${path##*/} master lacp",
        "done",
        "/bin/ip address add 10.0.0.2/24 dev lacp; /bin/ip link set lacp up",
    )
    device = "net_bonding0,mode=4,xmit_policy=l34" + "".join(f",slave={each}" for each in members)
    text = switch_file({"p0": {"device": device, "mode": "endpoint", "address": "10.0.0.1/24"}})
    server.reserve_hugepages(400)
    switch = server.start_switch(text)

    def are_both_distributing():
        states = server.script("cat /sys/class/net/*/bonding_slave/ad_partner_oper_port_state")
        return [int(state) & 0x20 != 0 for state in states.split()] == [True, True]

    try:
        wait_until(are_both_distributing, "LACP")
        ranks, await_sums = keep_summing([server] * 2, "10.0.0.1", sum_until, "/run/stop")
        await_sums()
        for end in ("dpdk0", "linux0"):
            server.set_link(end, False)
        switch.wait_for(f"member {members[0]} of port p0 is down")
        await_sums()
        server.script("touch /run/stop")
        finish(ranks)
    finally:
        switch.stop()
