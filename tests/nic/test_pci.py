"""DPDK's drivers on emulated PCI NICs, with vfio-pci, an IOMMU and real DMA."""

import contextlib
import hashlib
import sys

import pytest

from tests.nic.jobs import counters_of, dpdk_rank, sum_exactly, switch_file
from tests.nic.server import Server, qemu_has

MODELS = ["virtio", "virtio-offload", "e1000e", "vmxnet3", *["igb"] * qemu_has("igb")]
DAMAGE = ("bad_udp_checksum", "bad_ip_checksum", "truncated", "oversize", "malformed", "no_buffer")
PAYLOAD = bytes(range(251)) * 2000
RECEIVE = """
import hashlib, socket
listener = socket.create_server(("", 5001))
print("listening", flush=True)
print(hashlib.sha256(listener.accept()[0].makefile("rb").read()).hexdigest())
"""
SEND = """
import socket, sys
socket.create_connection((sys.argv[1], 5001), 60).sendall(bytes(range(251)) * 2000)
"""


@pytest.fixture(scope="module")
def server(lasting, environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pci")
    booting = Server(lasting, folder, environment, MODELS, ["-m", 2048], has_iommu=True)
    booting.await_boot()
    return booting


@contextlib.contextmanager
def running(server, text):
    assert not server.doctor(text)
    switch = server.start_switch(text)
    try:
        yield switch
    finally:
        switch.stop()


def send_by_tcp(sender, receiver):
    listener = receiver.far_end.spawn(sys.executable, "-c", RECEIVE)
    listener.wait_for("listening")
    sender.far_end.run(sys.executable, "-c", SEND, receiver.far_address)
    listener.wait_for(hashlib.sha256(PAYLOAD).hexdigest())


def test_with_an_iommu_a_switch_needs_no_hugepages(server):
    # QEMU's other NICs drop a frame whose buffer lies in two pages that are apart in the guest.
    nic = server.nics[MODELS.index("virtio-offload")]
    nic.far_end.ip("link set eth0 mtu 9000")
    server.reserve_hugepages(0)
    port = {"device": nic.pci, "address": f"{nic.address}/24", "mtu": 9000}
    with running(server, switch_file({"p0": port})) as switch:
        assert "running on ordinary memory" in switch.output
        sum_exactly([nic.far_end] * 2, nic.address)


def test_virtio_is_not_believed_about_the_size_of_its_rings(server):
    server.reserve_hugepages(400)
    port = {"device": server.nics[0].pci, "address": "10.0.0.1/24", "rx_descriptors": 1024}
    file = server.write(switch_file({"p0": port}))
    assert "takes 256 RX descriptors" in server.run(
        "weir", "switch", "-c", f"/mnt/{file}", status=1
    )


def test_the_shell_shows_a_ring_as_its_driver_describes_it(server):
    server.reserve_hugepages(400)
    nic = server.nics[MODELS.index("e1000e")]
    port = {"device": nic.pci, "address": f"{nic.address}/24", "rx_descriptors": 512}
    management = {"socket": "/run/switch.sock", "telemetry": "off"}
    switch = server.start_switch(switch_file({"p0": port}, management=management))
    try:
        shown = server.run("weir", "cli", "-s", management["socket"], "-c", "show rxq info p0 0")
    finally:
        switch.stop()
    for line in ("Number of RXDs: 512", "Mempool: ", "RX scattered packets: no"):
        assert line in shown
    assert "does not describe" not in shown


def test_a_bridge_sums_and_carries_tcp(server):
    server.reserve_hugepages(400)
    ports = {nic.name: {"device": nic.pci, "mode": "bridge"} for nic in server.nics}
    for nic in server.nics:
        nic.far_end.ip("link set eth0 mtu 1500")
    text = switch_file(ports, hugepages="on", bridge={"addresses": ["10.0.0.1/24"]})
    with running(server, text) as switch:
        sum_exactly([nic.far_end for nic in server.nics], "10.0.0.1")
        for sender, receiver in zip(server.nics, server.nics[1:] + server.nics[:1], strict=True):
            send_by_tcp(sender, receiver)
        counters = counters_of(switch)
    assert counters["checksum_finished"] > 100, "those that virtio-offload's far end left undone"
    assert not any(counters[reason] for reason in DAMAGE), counters


def test_endpoints_on_two_cores_sum_jumbo_chunks(server):
    server.reserve_hugepages(400)
    ports = {}
    for number, nic in enumerate(server.nics):
        nic.far_end.ip("link set eth0 mtu 9000")
        ports[nic.name] = {"device": nic.pci, "address": f"{nic.address}/24", "mtu": 9000}
        ports[nic.name]["mac"] = f"02:00:00:00:00:{number + 1:02x}"
    with running(server, switch_file(ports, cores=2, hugepages="on")) as switch:
        for nic in server.nics:
            ranks = sum_exactly([nic.far_end] * 2, nic.address)
            assert "8192-byte chunks" in ranks[0].output, nic.model
        counters = counters_of(switch)
    assert not any(counters[reason] for reason in DAMAGE), counters


@pytest.mark.parametrize("model", MODELS)
def test_a_dpdk_rank_sums_jumbo_chunks(server, switch_in, model):
    server.reserve_hugepages(400)
    nic = server.nics[MODELS.index(model)]
    nic.far_end.ip("link set eth0 mtu 9000")
    nic.far_end.ip("neighbour flush all")
    switch = switch_in(nic.far_end, {"udp": {"socket": nic.far_address}})
    # The variable repeats options that the library would give.
    rank = dpdk_rank(nic.pci, f"{nic.address}/24", 9000, WEIR_DPDK_EAL="-l 0 --in-memory")
    try:
        ranks = sum_exactly([(server, rank), nic.far_end], nic.far_address)
    finally:
        switch.stop()
    assert "8192-byte chunks" in ranks[0].output
