"""Kernels on veth pairs with the offloads that they come with, on both sides of a switch."""

import json
import os
import sys

import pytest

PYTHON = (sys.executable, "-S", "-c")
# Sends random bytes, and prints the digest at both ends.
TRANSFER = """
import hashlib, os, socket, sys
role, address, kind, size = sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4])
family = socket.AF_INET6 if ":" in address else socket.AF_INET
link = socket.socket(family, socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM)
link.settimeout(100)
if role == "send":
    data = os.urandom(size)
    link.connect((address, 5000))
    link.sendall(data)
else:
    link.bind((address, 5000))
    if kind == "tcp":
        link.listen()
    print("listening", file=sys.stderr, flush=True)
    data = link.accept()[0].makefile("rb").read() if kind == "tcp" else link.recv(65536)
print(hashlib.sha256(data).hexdigest())
"""


class Network:
    """Hosts a and b, each in a namespace, joined by a switch in a third."""

    def __init__(self, processes, tmp_path):
        self._processes = processes
        self._folder = tmp_path
        self._pids = {}
        # Namespaces with no name, which go with the processes that hold them.
        for node in ("s", "a", "b"):
            holder = processes.spawn("unshare", "--net", "sh", "-c", "echo in; exec sleep 600")
            holder.wait_for("in")
            self._pids[node] = holder.pid
        for host in ("a", "b"):
            self.connect(host)

    def connect(self, host):
        peer = f"peer name eth0 netns {self._pids[host]}"
        self.ip("s", f"link add name {host} up type veth {peer}")
        self.ip(host, "link set eth0 up")

    def spawn(self, node, *command, **options):
        return self._processes.spawn("nsenter", "-n", "-t", self._pids[node], *command, **options)

    def run(self, node, *command):
        process = self.spawn(node, *command)
        assert process.wait() == 0, process
        return process

    def ip(self, node, words):
        self.run(node, "ip", *words.split())

    def start_switch(self, a, b, **settings):
        ports = {"a": {"interface": "a"} | a, "b": {"interface": "b"} | b}
        path = self._folder / "switch.yaml"
        config = {"version": 1, "name": f"peers{os.getpid()}", "ports": ports}
        path.write_text(json.dumps(config | settings))
        switch = self.spawn("s", "weir", "switch", "-c", path, "--json")
        switch.wait_for("ready")
        return switch

    def bridged(self):
        for number, host in enumerate(("a", "b"), start=2):
            self.ip(host, f"address add 10.0.0.{number}/24 dev eth0")
            self.ip(host, f"address add fd00::{number}/64 dev eth0 nodad")
        return self.start_switch({}, {}, bridge={"addresses": ["10.0.0.1/24"]})

    def transfer(self, address, kind, size):
        receiver = self.spawn("b", *PYTHON, TRANSFER, "receive", address, kind, size)
        receiver.wait_for("listening")
        sender = self.run("a", *PYTHON, TRANSFER, "send", address, kind, size)
        assert receiver.wait() == 0, receiver
        assert receiver.stdout == sender.stdout


@pytest.fixture
def network(processes, tmp_path):
    return Network(processes, tmp_path)


def last_counters(switch):
    assert switch.stop() == 0, switch
    return json.loads(switch.stdout)


def test_unfinished_checksums_and_fragments_cross_the_bridge(network):
    switch = network.bridged()
    for address in ("10.0.0.3", "fd00::3"):
        network.transfer(address, "udp", 1001)
        network.transfer(address, "tcp", 1001)
    network.transfer("10.0.0.3", "udp", 8000)
    for address in ("10.0.0.3", "10.0.0.1"):
        network.run("a", "ping", "-c", "1", "-w", "60", "-s", "4000", address)
    assert last_counters(switch)["events"]["checksum_finished"] > 4


def test_super_frames_are_named_with_a_remedy_that_works(network):
    switch = network.bridged()
    network.transfer("10.0.0.3", "tcp", 8000)
    remedy = switch.wait_for(r"super_frame.*?`(ethtool[^`]*)` on the peer")[1]
    network.run("a", *remedy.replace("IF", "eth0").split())
    network.transfer("10.0.0.3", "tcp", 4_000_000)
    assert last_counters(switch)["drops"]["super_frame"] > 0
    assert switch.stderr.count("super_frame") == 1


def test_tcp_finds_the_smaller_mtu_beyond_a_route(network):
    for number, host in enumerate(("a", "b")):
        network.ip(host, "link set eth0 mtu 9000")
        network.ip(host, f"address add 10.0.{number}.2/24 dev eth0")
        network.ip(host, f"route add default via 10.0.{number}.1")
        network.run(host, "ethtool", "-K", "eth0", "tso", "off", "gso", "off")
    switch = network.start_switch(
        {"address": "10.0.0.1/24", "mtu": 9000}, {"address": "10.0.1.1/24", "mtu": 1400}
    )
    network.transfer("10.0.1.2", "tcp", 1_000_000)
    assert "mtu 1400" in network.run("a", "ip", "route", "get", "10.0.1.2").stdout
    assert last_counters(switch)["drops"]["fragmentation_needed"] > 0


def test_ranks_with_default_offloads_get_exact_sums(network):
    switch = network.bridged()
    job = {"WEIR_SWITCH": "10.0.0.1", "WEIR_WORLD_SIZE": 2, "WEIR_TRANSPORT": "udp"}
    bench = (
        "weir",
        "bench",
        "allreduce",
        "-b",
        "4",
        "-e",
        "256K",
        "-f",
        "256",
        "-n",
        "1",
        "-w",
        "0",
    )
    ranks = [network.spawn(host, *bench, env=job | {"WEIR_RANK": n}) for n, host in enumerate("ab")]
    for rank in ranks:
        assert rank.wait() == 0, rank
    assert last_counters(switch)["drops"]["bad_udp_checksum"] == 0
