"""Real programs on tests/ethdev's fake NIC, for the rules of drivers that QEMU has no NIC for."""

import json

import pytest

from tests.nic.jobs import counters_of, dpdk_rank, finish, start_job, sum_exactly
from tests.support.guest import Namespace
from tests.support.process import wait_until
from tests.support.tree import BUILD

DEVICE = "net_null_fake0"


class Lan:
    """A bridge, at 10.0.0.2, and machines with a fake NIC on it."""

    def __init__(self, processes):
        self._processes = processes
        self.hub = Namespace(processes)
        self.hub.ip("link add name br0 mtu 9000 up type bridge")
        self.hub.ip("address add 10.0.0.2/24 dev br0")

    def add_host(self, address=None):
        """Returns a namespace whose interface `wire` is on the bridge."""
        machine = Namespace(self._processes)
        end = f"to{machine.pid}"
        self.hub.ip(
            f"link add {end} mtu 9000 type veth peer name wire mtu 9000 netns {machine.pid}"
        )
        self.hub.ip(f"link set {end} master br0 up")
        machine.ip("link set wire up")
        if address:
            machine.ip(f"address add {address}/24 dev wire")
        return machine

    def add(self, model, address=None, mtu=1500):
        """Returns a namespace, and the variables that give one of its programs the NIC.

        A shared NIC is ens1 to the kernel, with the address and the MTU."""
        machine = self.add_host()
        machine.ip("tuntap add cable mode tap")
        machine.ip("link add name jack arp off up type bridge")
        for name in ("wire", "cable"):
            machine.ip(f"link set {name} mtu 9000 arp off master jack up")
        if address:
            machine.ip("tuntap add ens1 mode tap")
            machine.ip(f"address add {address}/24 dev ens1")
            machine.ip(f"link set ens1 mtu {mtu} up")
        setting = f"{model} cable {'ens1' if address else ''}"
        return machine, {"LD_PRELOAD": BUILD / "tests/ethdev/libfake_nic.so", "FAKE_NIC": setting}


@pytest.fixture
def lan(processes):
    return Lan(processes)


def endpoint(address, **keys):
    return {"p0": {"device": DEVICE, "mode": "endpoint", "address": f"{address}/24"} | keys}


def kernel_answers(lan, address):
    """Whether the machine's kernel still refuses a TCP connection, which takes ARP too."""
    attempt = lan.hub.run("busybox", "nc", "-w", 30, address, 1, status=1)
    return "refused" in attempt.stderr


def test_a_tree_of_two_levels_on_isolated_ports_keeps_packets_on_their_cores(
    lan, switch_in, runtime_dir
):
    addresses = {f"h{number}": f"10.0.0.{3 + number}" for number in range(3)}
    nodes = {name: {"role": "host", "address": each} for name, each in addresses.items()}
    switches = []
    for name, address in (("leaf", "10.0.0.11"), ("root", "10.0.0.12")):
        machine, nic = lan.add("mlx5", address, 9000)
        socket = str(runtime_dir / f"{name}.sock")
        settings = {"cores": 3, "management": {"socket": socket, "telemetry": "off"}}
        switches.append(switch_in(machine, endpoint(address, mtu=9000), env=nic, **settings))
        nodes[name] = {
            "role": "switch",
            "address": address,
            "memory": "16MiB",
            "management": socket,
        }
    ends = (["h0", "leaf"], ["h1", "leaf"], ["leaf", "root"], ["h2", "root"])
    fabric = {
        "version": 1,
        "nodes": nodes,
        "links": [{"ends": pair, "rate": "1Gbit", "mtu": 9000} for pair in ends],
        "jobs": {"tree": {"workers": list(addresses), "root": "root"}},
        "controller": {"management": {"socket": str(runtime_dir / "controller.sock")}},
    }
    (file := runtime_dir / "fabric.yaml").write_text(json.dumps(fabric))
    lan.hub.spawn("weir", "controller", "-c", file).wait_for("is ready")
    sum_exactly(
        [(lan.add_host(each), {"WEIR_JOB": "tree"}) for each in addresses.values()], "10.0.0.2"
    )
    for counters in map(counters_of, switches):
        assert counters["p0"] > 300, "each switch sums two children"
        assert counters["steered"] <= 0.05 * counters["p0"]


@pytest.mark.parametrize(
    ("model", "kernels", "ports"), [("mlx5", 9000, 1500), ("old-mlx5", 1500, 9000)]
)
def test_a_shared_nic_has_the_larger_of_the_two_mtus(lan, switch_in, model, kernels, ports):
    machine, nic = lan.add(model, "10.0.0.1", kernels)
    switch = switch_in(machine, endpoint("10.0.0.1", mtu=ports), env=nic)
    assert "mtu 9000 " in machine.ip("link show ens1")
    sum_exactly([lan.hub] * 2, "10.0.0.1")
    assert kernel_answers(lan, "10.0.0.1")
    assert switch.stop() == 0
    assert f"mtu {kernels} " in machine.ip("link show ens1")


def test_a_rank_gives_the_kernel_its_mtu_back(lan, switch_in):
    switch_in(lan.hub, {"udp": {"socket": "10.0.0.2"}})
    machine, nic = lan.add("mlx5", "10.0.0.1", 1500)
    settings = nic | dpdk_rank(DEVICE, "10.0.0.1/24", 9000)
    assert "8192-byte chunks" in sum_exactly([(machine, settings), lan.hub], "10.0.0.2")[0].output
    assert "mtu 1500 " in machine.ip("link show ens1")


def test_a_stopped_port_leaves_the_kernel_its_link(lan, switch_in, shell):
    machine, nic = lan.add("mlx5", "10.0.0.1")
    switch_in(machine, endpoint("10.0.0.1"), env=nic, management=shell.management)
    assert "Started: no\nLink cut: no" in shell.do("port stop p0", "show port info p0")
    assert kernel_answers(lan, "10.0.0.1")


def test_a_shared_port_warns_of_what_the_kernel_would_get_wrong(lan, switch_in):
    machine, nic = lan.add("mlx5", "10.0.0.1")
    machine.ip("address add 10.0.0.3/24 dev jack")
    switch = switch_in(machine, endpoint("10.0.0.4"), env=nic)
    assert "ip address add 10.0.0.4/24 dev ens1" in switch.stderr
    assert "jack is on the network of port p0" in switch.stderr
    switch.stop()
    router = switch_in(machine, endpoint("10.0.0.4", mode="routed"), env=nic)
    assert "the kernel is cut off at 10.0.0.1" in router.stderr


def test_a_rank_shares_its_nic_with_the_kernel(lan, switch_in):
    switch_in(lan.hub, {"udp": {"socket": "10.0.0.2"}}, cores=2)
    machine, nic = lan.add("mlx5", "10.0.0.1", 9000)
    settings = nic | dpdk_rank(DEVICE, "10.0.0.1/24", WEIR_THREADS=2)
    sum_exactly([(machine, settings), lan.hub], "10.0.0.2")
    assert "mtu 9000 " in machine.ip("link show ens1")

    endless = ("weir", "bench", "allreduce", "-b", 4, "-e", 4, "-n", 10**6)
    (running,) = start_job([(machine, settings)], "10.0.0.2", endless)
    running.wait_for("net_null_fake0 as 10.0.0.1")
    assert kernel_answers(lan, "10.0.0.1")
    assert running.returncode is None
    running.stop()

    # With an address of its own, it takes the whole NIC.
    own = {"WEIR_DPDK_ADDRESS": "10.0.0.9/24", "WEIR_THREADS": 1}
    sum_exactly([(machine, settings | own), lan.hub], "10.0.0.2")


def test_a_rank_outlasts_a_stale_entry_of_the_kernels(lan, switch_in):
    switch_in(lan.hub, {"udp": {"socket": "10.0.0.2"}})
    machine, nic = lan.add("mlx5", "10.0.0.1")
    machine.ip("neighbour add 10.0.0.2 lladdr 02:00:00:00:00:99 dev ens1")
    ranks = start_job([(machine, nic | dpdk_rank(DEVICE, "10.0.0.1/24"))], "10.0.0.2")

    def frames_sent():
        return json.loads(machine.ip("-json -stats link show cable"))[0]["stats64"]["rx"]["packets"]

    wait_until(lambda: frames_sent() > 3, "joins to the wrong address")
    machine.ip("neighbour delete 10.0.0.2 dev ens1")
    finish(ranks)


@pytest.mark.parametrize("model", ["ena", "vf", "e1000"])
def test_a_rank_gets_jumbo_results(lan, switch_in, model):
    switch_in(lan.hub, {"udp": {"socket": "10.0.0.2"}})
    machine, nic = lan.add(model)
    ranks = sum_exactly(
        [(machine, nic | dpdk_rank(DEVICE, "10.0.0.1/24", 9000)), lan.hub], "10.0.0.2"
    )
    assert "8192-byte chunks" in ranks[0].output
