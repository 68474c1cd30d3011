"""The kernel's routes, addresses and interfaces change under a running switch."""

import json

import pytest

from tests.lab.test_kernel_peers import Network
from tests.support.managed import request
from tests.support.process import wait_until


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

    def serve_job(self, host, address):
        env = {"WEIR_SWITCH": address, "WEIR_RANK": 0, "WEIR_WORLD_SIZE": 1}
        words = ["weir", "bench", "allreduce", "-b", "1M", "-e", "1M", "-n", "2", "-w", "0"]
        rank = self._network.spawn(host, *words, env=env | {"WEIR_RANK_TREES": "off"})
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

    def cost(host, address):
        """The switch's messages to the kernel, and how many trains the kernel refused."""
        before = sends(), switch.port("udp", "/xstats")["xstats"]["tx_gso_refused"]
        switch.serve_job(host, address)
        after = sends(), switch.port("udp", "/xstats")["xstats"]["tx_gso_refused"]
        return after[0] - before[0], after[1] - before[1]

    # The kernel cannot segment for this route, and it fragments single datagrams.
    network.ip("s", "route replace 10.0.1.0/24 dev b mtu 1000")
    singles, refused = cost("b", "10.0.1.1")
    assert refused > 0
    network.ip("s", "route replace 10.0.1.0/24 dev b")
    for host, address in (("a", "10.0.0.1"), ("b", "10.0.1.1")):
        messages, refused = cost(host, address)
        assert refused == 0
        assert messages < singles / 2


def test_a_socket_port_is_down_while_its_address_is_gone(network, runtime_dir):
    number_hosts(network)
    switch = Switch(network, runtime_dir, {"udp": {"socket": "10.0.0.1"}})
    network.ip("s", "address del 10.0.0.1/24 dev a")
    switch.wait_for_link("udp", False)
    network.ip("s", "address add 10.0.0.1/24 dev a")
    switch.wait_for_link("udp", True)
    switch.serve_job("a", "10.0.0.1")
