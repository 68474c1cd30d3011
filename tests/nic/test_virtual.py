"""DPDK's virtual devices, which need no guest."""

import re

import pytest

from tests.nic.jobs import counters_of, dpdk_rank, finish, start_job, sum_exactly, switch_file
from tests.support.guest import Namespace

ENDPOINT = {"mode": "endpoint", "address": "10.0.0.1/24"}


@pytest.fixture
def peer(host, processes):
    """A namespace at 10.0.0.2, behind the host's eth0."""
    other = Namespace(processes)
    host.ip(f"link add eth0 up type veth peer name eth0 netns {other.pid}")
    other.ip("address add 10.0.0.2/24 dev eth0")
    other.ip("link set eth0 up")
    other.run("ethtool", "-K", "eth0", "tx-udp-segmentation", "off")
    return other


@pytest.mark.parametrize("cores", [1, 2])
def test_tap(host, switch_in, cores):
    switch = switch_in(host, {"p0": {"device": "net_tap0,iface=tap0"} | ENDPOINT}, cores=cores)
    host.ip("address add 10.0.0.2/24 dev tap0")
    sum_exactly([host] * 2, "10.0.0.1")
    assert counters_of(switch)["bad_udp_checksum"] == 0


def test_tap_carries_the_largest_mtu_that_it_shows(host, switch_in, shell):
    port = {"device": "net_tap0,iface=tap0"} | ENDPOINT
    switch = switch_in(host, {"p0": port}, management=shell.management)
    largest = int(re.search(r"Maximum MTU\D*(\d+)", shell.do("show port info p0"))[1])
    switch.stop()
    if largest < 9216:
        refused = switch_in(host, {"p0": port | {"mtu": largest + 1}}, status=1)
        assert f"an MTU of at most {largest}" in refused.stderr
    switch_in(host, {"p0": port | {"mtu": largest}})
    assert f"mtu {largest} " in host.ip("link show tap0")
    host.ip("address add 10.0.0.2/24 dev tap0")
    sum_exactly([host] * 2, "10.0.0.1")


def test_af_xdp(host, peer, switch_in):
    switch = switch_in(host, {"p0": {"device": "net_af_xdp0,iface=eth0"} | ENDPOINT})
    sum_exactly([peer] * 2, "10.0.0.1")
    assert counters_of(switch)["p0"] > 1000


ON_ETH0 = pytest.mark.parametrize(
    "port",
    [{"interface": "eth0"}, {"device": "net_af_xdp0,iface=eth0"}],
    ids=["interface", "af_xdp"],
)


@ON_ETH0
def test_a_raised_mtu_goes_back_when_the_switch_stops(host, peer, switch_in, shell, port):
    peer.ip("link set eth0 mtu 3000")
    switch = switch_in(host, {"p0": port | ENDPOINT | {"mtu": 2000}}, management=shell.management)
    assert "mtu 2000 " in host.ip("link show eth0")
    shell.do("port config mtu p0 3000")
    assert "mtu 3000 " in host.ip("link show eth0")
    assert switch.stop() == 0
    assert "mtu 1500 " in host.ip("link show eth0")


def test_an_mtu_that_another_needs_or_has_set_stays(host, peer, switch_in):
    ports = {"p0": {"interface": "eth0", "mtu": 3000} | ENDPOINT}
    first, second = switch_in(host, ports), switch_in(host, ports)
    assert [first.stop(), second.stop()] == [0, 0]
    assert "mtu 3000 " in host.ip("link show eth0")

    host.ip("link set eth0 mtu 1500")
    switch = switch_in(host, ports)
    host.ip("link set eth0 mtu 4000")
    assert switch.stop() == 0
    assert "mtu 4000 " in host.ip("link show eth0")


@ON_ETH0
def test_the_peer_of_a_stopped_port_sees_no_link(host, peer, switch_in, shell, port):
    switch = switch_in(host, {"p0": port | ENDPOINT}, management=shell.management)
    assert "Link cut: yes" in shell.do("port stop p0", "show port info p0")
    assert "LOWER_UP" not in peer.ip("link show eth0")
    assert "Link cut: no" in shell.do("port start p0", "show port info p0")
    sum_exactly([peer] * 2, "10.0.0.1")

    shell.do("port stop p0")
    assert switch.stop() == 0
    assert "LOWER_UP" in peer.ip("link show eth0")


@pytest.mark.parametrize(
    "use",
    [
        "ip address add 192.0.2.1/24 dev eth0",
        "sysctl -q net.ipv6.conf.eth0.disable_ipv6=0; ip address add 2001:db8::1/64 dev eth0",
        "ip link add name br0 type bridge; ip link set eth0 master br0",
    ],
    ids=["IPv4", "IPv6", "bridge"],
)
def test_an_interface_that_the_kernel_uses_stays_up(host, peer, shell, tmp_path, use):
    ports = {"p0": {"interface": "eth0"} | ENDPOINT}
    file = tmp_path / "switch.yaml"
    file.write_text(switch_file(ports, hugepages="off", management=shell.management))
    # As with `ip netns exec`, the switch gets the /sys of its own namespace.
    script = f"{use}; mount -t sysfs sys /sys; exec weir switch -c {file}"
    host.spawn("unshare", "--mount", "sh", "-ec", script).wait_for("is ready")
    assert "Started: no\nLink cut: no" in shell.do("port stop p0", "show port info p0")
    assert "LOWER_UP" in peer.ip("link show eth0")


def test_a_bonds_members_are_taken_down_by_their_driver(host, switch_in, shell):
    taps = ("--vdev", "net_tap0,iface=tap0", "--vdev", "net_tap1,iface=tap1")
    port = {"device": "net_bonding0,mode=1,member=net_tap0,member=net_tap1"} | ENDPOINT
    switch_in(host, {"p0": port}, *taps, management=shell.management)
    shell.do("port stop p0")
    assert "tap" not in host.ip("link show up")
    shell.do("port start p0")
    assert re.findall(r"tap\d", host.ip("link show up")) == ["tap0", "tap1"]


def test_a_rank_on_af_xdp(host, peer, switch_in):
    peer.run("ethtool", "-K", "eth0", "tx", "off")  # The driver cannot vouch for checksums.
    switch_in(peer, {"udp": {"socket": "10.0.0.2"}})
    sum_exactly([(host, dpdk_rank("net_af_xdp0,iface=eth0", "10.0.0.1/24")), peer], "10.0.0.2")


def test_ranks_on_virtio_user_reach_vhost_user_ports(host, switch_in, runtime_dir):
    ports, ranks = {}, []
    for number in (0, 1):
        path = runtime_dir / f"vhost{number}"
        ports[f"p{number}"] = {"device": f"net_vhost{number},iface={path}", "mtu": 9000}
        device = f"net_virtio_user0,path={path},queue_size=1024"
        ranks.append((host, dpdk_rank(device, f"10.0.0.{2 + number}/24", 9000)))
    switch = switch_in(host, ports, bridge={"addresses": ["10.0.0.1/24"]})
    assert "8192-byte chunks" in sum_exactly(ranks, "10.0.0.1")[0].output
    assert counters_of(switch)["bad_udp_checksum"] == 0


def test_a_switch_on_virtio_user_is_reached_through_another(host, peer, switch_in, runtime_dir):
    path = runtime_dir / "vhost"
    switch_in(host, {"p0": {"device": f"net_vhost0,iface={path}"}, "p1": {"interface": "eth0"}})
    switch = switch_in(host, {"p0": {"device": f"net_virtio_user0,path={path}"} | ENDPOINT})
    sum_exactly([peer] * 2, "10.0.0.1")
    assert counters_of(switch)["bad_udp_checksum"] == 0


def test_the_doctor_names_what_would_stop_a_virtual_device(host, tmp_path):
    ports = {
        "p0": {"device": "net_af_xdp0,iface=absent0", "mtu": 9000},
        "p1": {"device": "net_absent0"},
    }
    ports["p2"] = {"socket": "192.0.2.1"}
    (file := tmp_path / "switch.yaml").write_text(switch_file(ports))
    found = host.run("weir", "doctor", "-c", file, status=1).stdout
    for cause in ("no interface absent0", "no driver for net_absent0", "listen on 192.0.2.1"):
        assert cause in found
    assert "af_xdp takes an MTU of at most" in found


def test_hugepages_are_counted_for_the_lcores_that_dpdk_is_given(host, tmp_path):
    port = {"device": "net_null0"}
    text = switch_file({"p0": port}, hugepages="on", aggregation={"memory": "1000GiB"})
    (file := tmp_path / "switch.yaml").write_text(text)

    def needed(*eal):
        refusal = host.run("weir", "switch", "-c", file, "--", *eal, status=1).stderr
        return int(re.search(r"needs (\d+) MiB", refusal)[1])

    assert needed("-l", "0-1") == needed("--lcores=0,1") > needed()


def test_the_report_has_each_host_and_exact_sums(host, peer, switch_in):
    host.ip("address add 10.0.0.1/24 dev eth0")
    # On a slow link it leaves out the largest sizes.
    port = {"socket": "10.0.0.1", "mtu": 1500, "queue": {"rate": "40Mbit"}}
    switch = switch_in(host, {"udp": port})
    command = ("weir", "doctor", "--report")
    first, second = finish(start_job([host, peer], "10.0.0.1", command))
    assert second.stdout == ""
    for part in ("Rank 0, on", "Rank 1, on", "through eth0", "on 2 ranks, by udp", "exact"):
        assert part in first.stdout
    switch.stop()
    (alone,) = start_job([(peer, {"WEIR_TIMEOUT": 1})], "10.0.0.1", command)
    assert alone.wait() == 1
    assert "failure  reach" in alone.stdout
    assert "failure  allreduce" in alone.stdout


def test_a_dpu_keeps_its_ports_if_the_switch_lacks_hugepages(host, peer, tmp_path):
    host.ip("link add name br0 type bridge")
    host.ip("link set eth0 master br0")
    ports = {"p0": {"interface": "eth0"}, "pf0hpf": {"interface": "lo"}}
    settings = {"dpu": {"uplink": "p0", "hosts": ["pf0hpf"]}, "aggregation": {"memory": "1000GiB"}}
    settings["bridge"] = {"addresses": ["10.0.0.1/24"]}
    (file := tmp_path / "p0.yaml").write_text(switch_file(ports, hugepages="on", **settings))
    refused = host.run("weir", "dpu", "take", "-c", file, tmp_path / "record", status=1)
    assert "the file demands hugepages" in refused.stderr
    assert "master br0" in host.ip("link show eth0")
