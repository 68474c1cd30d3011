"""INT through a source, a transit hop and a sink: h0, leaf0, spine, leaf1, h1. h2 collects."""

import json
import sys
import time
from pathlib import Path

import pytest
import yaml
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

from tests.lab import frames
from tests.lab.fabrics import EXAMPLES, received
from tests.support.int_decoder import MD, SHIM, decode_int, decode_report, pack
from tests.support.process import wait_until

EXAMPLE = EXAMPLES / "telemetry.yaml"
LEAF0, SPINE, LEAF1 = 1, 2, 3
DSCP = 23


class Sniffer:
    def __init__(self, lab, node, interface, keep):
        command = (sys.executable, frames.__file__, "sniff", interface)
        self._process = lab.start("exec", node, "--", *command)
        self._keep = keep
        self._process.wait_for("listening")

    def packets(self):
        packets = (bytes.fromhex(line)[14:] for line in self._process.stdout.split("\n")[:-1])
        return [packet for packet in packets if self._keep(packet)]

    def first(self, count):
        wait_until(lambda: len(self.packets()) >= count, f"{count} packets", timeout=30)
        return self.packets()[:count]


class Chain:
    """The example, where `changes` go into each named switch's `int` keys."""

    def __init__(self, up, **changes):
        self.lab = lab = up(EXAMPLE)
        status = lab.status()
        for node, keys in changes.items():
            file = Path(status["nodes"][node]["switch"]["config"])
            config = yaml.safe_load(file.read_text())
            config["telemetry"]["int"] |= keys
            file.write_text(json.dumps(config))
            lab.command("kill", node)
            lab.start("exec", node, "--", "weir", "switch", "-c", file).wait_for("ready")
        for host in ("h0", "h2"):  # A packet that waits for ARP loses its INT.
            lab.ping(host, "h1")
        self.addresses = {"src": lab.address("h0"), "dst": lab.address("h1")}
        (gateway,) = json.loads(lab.exec("h0", "ip", "-j", "-4", "neigh").stdout)
        self._link = Ether(src="02:00:00:00:00:99", dst=gateway["lladdr"])

        def is_ours(packet):
            return packet[9] != 1

        self.at_host = Sniffer(lab, "h1", "eth0", is_ours)
        self.at_sink = Sniffer(lab, "leaf1", status["links"][-1]["interfaces"][1], is_ours)
        self.reports = Sniffer(lab, "h2", "eth0", lambda packet: packet[22:24] == b"\x7f\xfe")

    def ip(self, **fields):
        return IP(**(self.addresses | fields))

    def send(self, packets):
        lines = "".join(
            (bytes(self._link / IP())[:14] + bytes(one)).hex() + "\n" for one in packets
        )
        self.lab.exec("h0", sys.executable, frames.__file__, "send", "eth0", input=lines)

    def collect(self, *options):
        collector = self.lab.start("exec", "h2", "--", "weir", "collect", "-c", EXAMPLE, *options)
        collector.wait_for("listening")
        return collector

    def counts(self, node):
        counts = self.lab.get(node, "/v1/drops")
        return counts["drops"] | counts["events"]


def with_fresh_checksums(data):
    packet = IP(data)
    del packet.chksum
    if TCP in packet or packet[UDP].chksum:
        del packet.payload.chksum
    return bytes(packet)


def routed(packet):
    """As three routers leave it."""
    packet = IP(bytes(packet))
    packet.ttl -= 3
    del packet.chksum
    return bytes(packet)


def int_in(packet):
    return decode_int(packet[28:] if packet[9] == 17 else packet[20 + 4 * (packet[32] >> 4) :])


@pytest.mark.parametrize("port", [None, 5555], ids=["by DSCP", "by port"])
def test_roce_and_tcp_arrive_unchanged_and_are_reported(up, port):
    changes = {node: {"udp_port": port} for node in ("leaf0", "spine", "leaf1") if port}
    path = Chain(up, **changes)
    collector = path.collect("--json", "-n", 7, "--udp-port", port or 0)
    roce = [
        path.ip(tos=26 << 2 | 2, id=size, flags="DF")
        / UDP(sport=50000, dport=4791, chksum=checksum)
        / BTH(opcode=4, dqpn=17, psn=size)
        / bytes(index % 251 for index in range(size))
        for size in (0, 1024, 1456)  # The last fills the hosts' MTU.
        for checksum in (0, None)
    ]
    sent = [*roce, path.ip() / TCP(dport=9, flags="R", options=[("MSS", 1000)]) / b"odd"]
    began = time.time_ns()
    path.send(sent)

    arrived = path.at_host.first(len(sent))
    assert arrived == [routed(packet) for packet in sent]
    for data in arrived[: len(roce)]:
        packet = IP(data)
        packet[BTH].icrc = None
        assert bytes(packet)[-4:] == data[-4:]

    carried = path.at_sink.first(len(sent))
    reports = [decode_report(packet[28:]) for packet in path.reports.first(len(sent))]
    assert collector.wait() == 0
    lines = [json.loads(line) for line in collector.stdout.splitlines()]
    assert [report.sequence for report in reports] == list(range(len(sent)))
    for original, data, report, line in zip(arrived, carried, reports, lines, strict=True):
        assert data == with_fresh_checksums(data)
        found = int_in(data)
        assert original.endswith(found.rest)
        assert len(data) == len(original) + 16 + 2 * 36
        if port and data[9] == 17:
            assert (found.npt, found.saved, IP(data).dport, data[1]) == (1, 4791, port, original[1])
        else:
            assert (found.npt, found.saved, data[1] >> 2) == (0, original[1] & 0xFC, DSCP)
        assert (found.remaining, found.e, found.m) == (6, 0, 0)

        assert (report.f, report.d, report.q) == (1, 0, 0)
        assert (int_in(report.inner).hops, int_in(report.inner).rest) == (found.hops, b"")
        hops = [*found.hops, report.hop]
        places = [(hop["node"], hop["ingress_port"], hop["egress_port"]) for hop in hops]
        assert places == [(LEAF0, 0, 2), (SPINE, 0, 1), (LEAF1, 1, 0)]
        for hop, shown in zip(hops, line["hops"], strict=True):
            assert began - 10**8 < hop["ingress_ns"] < hop["egress_ns"] < time.time_ns() + 10**8
            assert hop["latency_ns"] == hop["egress_ns"] - hop["ingress_ns"]
            assert hop.pop("queue_id") == 0
            name = ["leaf0", "spine", "leaf1"][hop["node"] - 1]
            assert shown == hop | {"name": name, "utilisation": hop["utilisation"] / 10000}
        assert line["destination_port"] == IP(original).dport


def test_kernels_talk_through_it_and_the_slow_hop_shows(up, tmp_path):
    path = Chain(up)
    log = tmp_path / "reports.jsonl"
    collector = path.collect("-o", log)
    began = time.monotonic()
    assert received(path.lab.start_iperf("h0", "h1", "-n", "2M"))["bytes"] > 1 << 19
    path.lab.command("link", "spine", "leaf1", "--rate", "5Mbit")
    flood = path.lab.start_iperf("h0", "h1", "--udp", "-b", "40M", "-t", 1)
    assert received(flood)["bytes"] > 1 << 17
    for shown in ("[0-9.]+ > leaf0:2 > spine:1 > leaf1:0", "Congested at spine:1", "queue_full"):
        collector.wait_for(shown)
    assert collector.stop() == 0
    assert " 0 malformed" in collector.stdout.rsplit("\n\n")[-1]

    lines = [json.loads(line) for line in log.read_text().splitlines()]
    paths = [line for line in lines if line["kind"] == "path"]
    assert {line["protocol"] for line in paths} == {6, 17}
    worst = max((hop for line in paths for hop in line["hops"]), key=lambda hop: hop["latency_ns"])
    assert (worst["name"], worst["egress_port"]) == ("spine", 1)
    assert worst["queue_bytes"] > 10000
    assert max(line["hops"][1]["utilisation"] for line in paths) > 0.9
    drops = [line for line in lines if line["kind"] == "drop" and line["hops"][-1]["node"] == SPINE]
    assert 0 < len(drops) < 64 + 1000 * (time.monotonic() - began)
    assert path.counts("spine")["report_suppressed"] > 0
    decoded = [decode_report(packet[28:]) for packet in path.reports.packets()]
    assert any(report.q and report.hop["queue_bytes"] > 0 for report in decoded)
    assert any(report.d and report.hop["drop_reason"] == 1 for report in decoded)
    for host in ("h0", "h1"):
        snmp = path.lab.exec(host, "nstat", "-asz", "--json", "*CsumErrors").stdout
        assert set(json.loads(snmp)["kernel"].values()) == {0}


def test_a_source_samples_watched_flows_towards_declared_sinks_only(up):
    watch = [{"protocol": "udp", "port": 7, "every": 3}]
    path = Chain(up, leaf0={"watch": watch, "max_hops": 1}, leaf1={"sinks": ["192.0.2.0/24"]})
    sent = [path.ip() / UDP(sport=9, dport=port) / b"data" for port in [7] * 6 + [8]]
    path.send(sent)
    carried = path.at_sink.first(len(sent))
    assert [data[1] >> 2 for data in carried] == [DSCP, 0, 0, DSCP, 0, 0, 0]
    found = int_in(carried[0])
    assert ([hop["node"] for hop in found.hops], found.remaining, found.e) == ([LEAF0], 0, 1)
    assert path.at_host.first(len(sent)) == [routed(packet) for packet in sent]

    received(path.lab.start_iperf("h1", "h0", "--udp", "-n", "16K"))
    assert path.counts("leaf1")["int_begun"] == 0

    path.send([path.ip(ttl=2) / UDP(sport=9, dport=8)])
    (drop,) = wait_until(
        lambda: [one for data in path.reports.packets() if (one := decode_report(data[28:])).d]
    )
    assert (drop.node, drop.hop["drop_reason"], len(drop.inner)) == (SPINE, 5, 28)


def test_headers_from_another_source_sound_and_not(up):
    path = Chain(up)

    def packet(stack=b"", data=b"data", cut=None, udp=None, **fields):
        usual = {"type": 1, "length": 3 + len(stack) // 4, "version": 2, "remaining": 9}
        header = pack(SHIM | MD, **(usual | {"hop_ml": 1, "bitmap": 0x8000} | fields))
        return (
            path.ip(tos=DSCP << 2) / UDP(sport=9, dport=7, len=udp) / (header + stack + data)[:cut]
        )

    bad = [packet(cut=cut) for cut in (0, 3, 15)]
    bad += [packet(length=length) for length in (0, 2, 5, 255)]
    bad += [packet(version=1), packet(type=2), packet(npt=2), packet(udp=999)]
    bad += [packet(hop_ml=0), packet(hop_ml=2), packet(bitmap=0xFFFF)]
    bad += [packet(bytes(4), hop_ml=2, bitmap=0xC000)]
    every_bit, full_stack = packet(hop_ml=19, bitmap=0xFFFF), packet(bytes(1004))
    path.send([*bad, packet(d=1), every_bit, full_stack])

    plain = routed(path.ip() / UDP(sport=9, dport=7) / b"data")
    carried = path.at_sink.first(len(bad) + 3)
    assert [data[20:] for data in carried[: len(bad)]] == [bytes(one)[20:] for one in bad]
    assert path.at_host.first(2) == [plain, plain]
    assert path.counts("spine")["int_malformed"] == path.counts("leaf1")["bad_int"] == len(bad)
    assert path.counts("leaf1")["int_probe"] == 1
    for data in carried[len(bad) :]:
        assert data == with_fresh_checksums(data)
    hop = int_in(carried[-2]).hops[0]
    assert hop["node"] == LEAF0
    assert hop["level2_egress"] == hop["reserved9"] == hop["complement"] == 0xFFFFFFFF
    found = int_in(carried[-1])
    assert (found.length, found.hops[-1], found.remaining, found.m) == (255, {"node": LEAF0}, 8, 1)


def test_int_never_outgrows_the_mtu(up):
    fabric = yaml.safe_load(EXAMPLE.read_text())
    fabric["links"][-2]["mtu"], fabric["links"][-1]["mtu"] = 1500, 1490
    path = Chain(lambda _: up(fabric))
    # For each length, what the sink gets: its growth, its hops, and the M flag.
    cases = {1402: (88, 2, 0), 1403: (52, 1, 1), 1449: (16, 0, 1), 1480: None, 1485: None}
    sent = [path.ip(flags="DF") / UDP(sport=9, dport=7) / bytes(size - 28) for size in cases]
    path.send(sent)
    assert path.at_host.first(len(sent)) == [routed(packet) for packet in sent]
    for (size, expected), data in zip(cases.items(), path.at_sink.first(len(sent)), strict=True):
        found = int_in(data) if data[1] else None
        assert (found and (len(data) - size, len(found.hops), found.m)) == expected
