"""The kernel's routes, addresses and interfaces change under a running switch."""

import itertools
import json

import pytest

from tests.lab.test_kernel_peers import Network
from tests.support.managed import request
from tests.support.process import wait_until

_jobs = itertools.count()


@pytest.fixture
def network(processes, tmp_path):
    return Network(processes, tmp_path)


class Switch:
    def __init__(self, network, folder, ports, **settings):
        self._network = network
        self.socket = folder / "api.sock"
        management = {"socket": str(self.socket), "telemetry": False}
        config = {"version": 1, "hugepages": "off", "ports": ports, "management": management}
        (folder / "switch.json").write_text(json.dumps(config | settings))
        self.process = network.spawn("s", "weir", "switch", "-c", folder / "switch.json")
        self.process.wait_for("ready")

    def port(self, name, part=""):
        return request(self.socket, "GET", f"/v1/ports/{name}{part}").json["ports"][0]

    def wait_for_link(self, name, is_up):
        wait_until(lambda: self.port(name)["link_up"] == is_up, f"{name}'s link to be {is_up}")

    def start_job(self, host, address, *options):
        env = {"WEIR_SWITCH": address, "WEIR_JOB": next(_jobs), "WEIR_RANK_TREES": "off"}
        env |= {"WEIR_RANK": 0, "WEIR_WORLD_SIZE": 1}
        bench = ("weir", "bench", "allreduce", "-n", 2, "-w", 0)
        return self._network.spawn(host, *bench, *options, env=env)

    def serve_job(self, host, address, size="16K"):
        rank = self.start_job(host, address, "-e", size)
        assert rank.wait() == 0, rank


def number_hosts(network):
    for number, host in enumerate(("a", "b")):
        network.ip("s", f"address add 10.0.{number}.1/24 dev {host}")
        network.ip(host, f"address add 10.0.{number}.2/24 dev eth0")


def test_a_route_that_refuses_gso_costs_only_its_own_peer_and_only_meanwhile(network, runtime_dir):
    number_hosts(network)
    switch = Switch(network, runtime_dir, {"udp": {"socket": "0.0.0.0"}})

    def sends():
        lines = network.run("s", "cat", "/proc/net/snmp").stdout.splitlines()
        names, counts = (line.split() for line in lines if line.startswith("Udp:"))
        return int(counts[names.index("OutDatagrams")])

    def counts():
        refused = switch.port("udp", "/xstats")["xstats"]["tx_gso_refused"]
        return refused, sends(), switch.port("udp", "/stats")["tx_packets"]

    # The route narrows after the job has chosen its chunks, so the kernel cannot segment for it.
    odd = switch.start_job("b", "10.0.1.1", "-e", "1M", "-N", 0)
    odd.wait_for("float")
    network.ip("s", "route replace 10.0.1.0/24 dev b mtu 1000")
    wait_until(lambda: counts()[0], "a train to be refused")
    odd.stop()
    network.ip("s", "route replace 10.0.1.0/24 dev b")
    for host, address in (("a", "10.0.0.1"), ("b", "10.0.1.1")):
        before = counts()
        switch.serve_job(host, address, "1M")
        refused, messages, packets = (now - old for now, old in zip(counts(), before, strict=True))
        assert refused == 0
        assert messages < packets / 2


@pytest.mark.parametrize(
    "port", [{"interface": "a"}, {"device": "net_af_packet0,iface=a"}], ids=str
)
@pytest.mark.parametrize("mode", ["bridge", "routed"])
def test_a_port_reopens_when_its_interface_is_made_again(network, runtime_dir, port, mode):
    own = "10.0.0.1/24"
    settings = {"bridge": {"addresses": own}} if mode == "bridge" else {}
    ports = {"a": port if settings else port | {"address": own}, "b": {"interface": "b"}}
    switch = Switch(network, runtime_dir, ports, **settings)
    mac = switch.port("a")["mac"]
    for _ in range(2):
        network.ip("s", "link delete dev a")
        switch.wait_for_link("a", False)
        assert switch.port("b")["link_up"]
        network.connect("a")
        network.ip("a", "address add 10.0.0.2/24 dev eth0")
        switch.wait_for_link("a", True)
        switch.serve_job("a", "10.0.0.1")
    assert switch.port("a")["mac"] == mac
    assert switch.process.stderr.count("port a has reopened interface a") == 2
    assert switch.process.stop() == 0


def test_a_reopened_port_keeps_its_mtu_and_promiscuous_mode_reaches_the_kernel(
    network, runtime_dir
):
    switch = Switch(network, runtime_dir, {"a": {"interface": "a"}})
    assert request(switch.socket, "PATCH", "/v1/ports/a", {"mtu": 4000}).status == 200
    network.ip("s", "link delete dev a")
    network.connect("a")
    switch.process.wait_for("has reopened")

    def link():
        return json.loads(network.run("s", "ip", "-json", "link", "show", "dev", "a").stdout)[0]

    assert link()["mtu"] == 4000
    for is_on in (False, True):
        assert request(switch.socket, "PATCH", "/v1/ports/a", {"promiscuous": is_on}).status == 200
        assert ("PROMISC" in link()["flags"]) == switch.port("a")["promiscuous"] == is_on


def test_a_socket_port_is_down_while_its_address_is_gone(network, runtime_dir):
    number_hosts(network)
    switch = Switch(network, runtime_dir, {"udp": {"socket": "10.0.0.1"}})
    network.ip("s", "address del 10.0.0.1/24 dev a")
    switch.wait_for_link("udp", False)
    network.ip("s", "address add 10.0.0.1/24 dev a")
    switch.wait_for_link("udp", True)
    switch.serve_job("a", "10.0.0.1")
