"""DPUs between hosts and their uplinks, and what becomes of a host when Weir leaves its DPU."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
from pathlib import Path

import pytest

from tests.lab.fabrics import EXAMPLES, bench, exact, received
from tests.support.tree import TOP, WEIR

UNIT = TOP / "conf/weir-dpu@.service"


def cabled(*between):
    """Hosts a and b, at the ends of a line of nodes whose names start with their roles."""
    names = ["a", *between, "b"]
    roles = {"d": {"role": "dpu", "memory": "16MiB"}, "s": {"role": "switch", "memory": "16MiB"}}
    return {
        "version": 1,
        "nodes": {name: roles.get(name[0], {"role": "host"}) for name in names},
        "links": [{"ends": names[at : at + 2], "rate": "200Mbit"} for at in range(len(names) - 1)],
        "jobs": {"all": {"workers": ["a", "b"], "ranks_per_host": 2}},
    }


def link(lab, node, interface):
    shown = lab.exec(node, "ip", "-json", "-details", "-stats", "link", "show", "dev", interface)
    return json.loads(shown.stdout)[0]


def test_each_uplink_carries_one_ranks_bytes(planned):
    lab = planned(EXAMPLES / "dpus.yaml")
    assert exact(lab.start_job("all", *bench("512K", 2)))["ranks"] == 8
    for host, dpu in (("h0", "d0"), ("h1", "d1")):
        assert "switch" not in lab.status()["nodes"][host]
        payload = lab.bytes_summed(dpu) / 4
        assert payload >= 4 * (512 << 10)
        # By the kernel's count, with every header and every repeat.
        one_rank = link(lab, host, "eth0")["stats64"]["tx"]["bytes"] / 4
        uplink = link(lab, dpu, "eth1")["stats64"]
        for way in ("tx", "rx"):
            carried = uplink[way]["bytes"]
            print(f"{dpu} {way}: {carried / one_rank:.3f} of what one rank sends,", end=" ")
            print(f"{carried / payload:.3f} of its tensors")
            assert payload < carried <= 1.1 * one_rank < 1.5 * payload


def test_two_dpus_on_one_cable_need_no_switch_and_pass_other_traffic(planned):
    lab = planned(cabled("d0", "d1"))
    exact(lab.start_job("all", *bench(), env={"WEIR_REPRODUCIBLE": 1}))
    assert min(lab.bytes_summed("d0"), lab.bytes_summed("d1")) > 0
    assert "master" not in link(lab, "d0", "eth0")
    assert received(lab.start_iperf("a", "b", "--bytes", "4M"))["bytes"] > 1 << 20
    assert lab.port_counts("d0", "rx_bytes")[0] > 3 << 20


def test_hosts_stay_connected_and_jobs_run_once_weir_has_left_their_dpus(planned):
    lab = planned(cabled("d0", "s0", "s1", "s2", "d1"))
    exact(lab.start_job("all", *bench()))
    crashed = lab.status()["nodes"]["d0"]["switch"]["pid"]
    assert crashed > 1
    os.kill(crashed, signal.SIGKILL)
    lab.command("kill", "d1")
    lab.ping("a", "b")
    assert {link(lab, dpu, "eth1")["master"] for dpu in ("d0", "d1")} == {"br0"}
    exact(lab.start_job("all", *bench()))


class Service:
    """Runs the unit's commands on node d, in the order that systemd does."""

    def __init__(self, lab, folder):
        self.lab = lab
        self.env = {"OVS_RUNDIR": folder, "OVS_LOGDIR": folder, "OVS_DBDIR": folder}
        self.file = folder / "p0.yaml"
        self.record = folder / "p0.ports"
        text = re.sub("/(etc|var/lib)/weir/%i", f"{folder}/p0", UNIT.read_text())
        self._steps = {key: shlex.split(line) for key, line in re.findall(r"(Exec\w+)=(.*)", text)}
        self.file.write_text(Path(lab.status()["nodes"]["d"]["switch"]["config"]).read_text())
        lab.command("kill", "d")

    def on_dpu(self, line, **options):
        return self.lab.exec("d", *shlex.split(line), env=self.env, **options)

    def step(self, name, **options):
        return self.on_dpu(shlex.join(self._steps[name]), **options)

    def start(self, **env):
        self.step("ExecStartPre")
        switch = self.lab.start("exec", "d", "--", *self._steps["ExecStart"], env=env)
        switch.wait_for("is ready")
        return switch


@pytest.fixture
def service(up, runtime_dir):
    fabric = cabled("d", "bridge")
    fabric["nodes"]["bridge"] = {"role": "bridge"}
    return Service(up(fabric), runtime_dir)


def use_linux_bridge(service):
    service.on_dpu("ip link set dev eth0 type bridge_slave cost 77 fastleave on")
    service.on_dpu("bridge fdb add 02:00:00:00:00:77 dev eth0 master static")

    def settings():
        port = link(service.lab, "d", "eth0")
        shown = port["linkinfo"]["info_slave_data"]
        static = service.on_dpu("bridge fdb show dev eth0 state static").stdout
        return port["mtu"], port["flags"], shown["cost"], shown["fastleave"], "00:77" in static

    assert settings()[2:] == (77, True, True)
    return settings


def use_open_vswitch(service):
    """With its userspace datapath, which needs no kernel module."""
    service.on_dpu("ip link delete br0")
    service.on_dpu("ovsdb-tool create")
    folder = service.env["OVS_RUNDIR"]
    service.on_dpu(f"ovsdb-server --remote=punix:{folder}/db.sock --detach")
    service.on_dpu("ovs-vswitchd --detach")
    service.on_dpu(
        "ovs-vsctl add-br ovsbr1 -- set Bridge ovsbr1 datapath_type=netdev fail_mode=secure"
        " -- add-port ovsbr1 eth0 other_config:note=kept -- add-port ovsbr1 eth1"
    )
    for way in ("in_port=eth0,actions=eth1", "in_port=eth1,actions=eth0"):
        service.on_dpu(f"ovs-ofctl add-flow ovsbr1 {way}")
    listing = (
        "ovs-vsctl --columns=name,type,ofport,ofport_request list Interface eth0 eth1"
        " -- get Port eth0 other_config"
    )
    return lambda: service.on_dpu(listing).stdout


@pytest.mark.parametrize("use_earlier_forwarding", [use_linux_bridge, use_open_vswitch])
def test_the_service_gives_the_ports_back_after_a_stop_and_a_crash(service, use_earlier_forwarding):
    lab = service.lab
    settings = use_earlier_forwarding(service)
    before = settings()
    for end in (signal.SIGTERM, signal.SIGKILL):
        switch = service.start()
        lab.ping("a", "b")
        switch.send_signal(end)
        switch.wait()
        assert lab.cannot_ping("a", "b"), "Weir alone must have been forwarding"
        service.step("ExecStopPost")
        lab.ping("a", "b")
        assert settings() == before

    # As after a power cut, where no step followed the first.
    service.step("ExecStartPre")
    service.step("ExecStartPre")
    service.step("ExecStopPost")
    assert "no ports were taken" in service.step("ExecStopPost").stderr
    assert settings() == before


def test_what_cannot_be_taken_or_given_back_is_named_and_nothing_is_lost(service):
    lab = service.lab
    sound = service.file.read_text()
    for text, cause in (
        (sound.replace("interface: eth1", "interface: eth7"), "there is no interface 'eth7'"),
        (sound + "colour: red\n", "unknown key 'colour'"),
    ):
        service.file.write_text(text)
        assert cause in service.step("ExecStartPre", status=1).stderr
        assert link(lab, "d", "eth0")["master"] == "br0"

    service.file.write_text(sound)
    service.step("ExecStartPre")
    service.file.unlink()
    service.on_dpu("ip link delete br0")
    assert "master br0 failed" in service.step("ExecStopPost", status=1).stderr
    service.on_dpu("ip link add br0 up type bridge")
    service.step("ExecStopPost")
    lab.ping("a", "b")

    service.record.write_text("{")
    assert "is not a record of taken ports" in service.step("ExecStopPost", status=1).stderr


def test_no_port_is_taken_while_open_vswitch_does_not_answer(service, tmp_path):
    service.on_dpu("ip link delete br0")
    (tmp_path / "ovs-vsctl").write_text("#!/bin/sh\nkill -ALRM $$\n")  # As its --timeout does.
    (tmp_path / "ovs-vsctl").chmod(0o755)
    service.env["PATH"] = f"{tmp_path}:{WEIR.parent}:{os.environ['PATH']}"
    errors = service.step("ExecStartPre", status=1).stderr
    assert re.search("ovs-vsctl .* was ended by SIGALRM", errors)
    assert not service.record.exists()


def test_a_bridge_that_filters_vlans_is_told_of_them_again(service, tmp_path):
    """Not every kernel can, so stand-ins speak for the bridge and note what they are told."""
    vlans = [{"vlan": 5, "flags": ["PVID", "Egress Untagged"]}, {"vlan": 10, "vlanEnd": 19}]
    filters = r'"vlan_filtering":1,"vlan_default_pvid":1,"mcast_snooping"'
    for name, text in {
        "ip": f"""{shutil.which("ip")} "$@" | sed 's/"mcast_snooping"/{filters}/'""",
        "bridge": f"""case "$*" in
            *vlan\\ show*) echo '{json.dumps([{"vlans": vlans}])}' ;;
            *show*) echo [] ;;
            *eth0*) echo "$*" >>{tmp_path}/told ;;
            esac""",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    service.env["PATH"] = f"{tmp_path}:{WEIR.parent}:{os.environ['PATH']}"
    service.step("ExecStartPre")
    service.step("ExecStopPost")
    assert (tmp_path / "told").read_text().splitlines() == [
        "vlan del dev eth0 vid 1",
        "vlan add dev eth0 vid 5 pvid untagged",
        "vlan add dev eth0 vid 10-19",
    ]


def test_a_running_switch_feeds_the_watchdog(service, runtime_dir):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(runtime_dir / "notify"))
        manager.settimeout(60)
        service.start(NOTIFY_SOCKET=runtime_dir / "notify", WATCHDOG_USEC=100_000)
        assert [manager.recv(64) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
