"""`weir collect` on reports made by hand, and the switch file's telemetry keys."""

import json
import socket

import pytest
from scapy.layers.inet import IP, UDP

from tests.support.int_decoder import BODY, GROUP, MD, REPORT, SHIM, pack
from tests.support.process import wait_until


def report(sequence, *, source="10.0.0.1", stack_words=2, **fields):
    """Node 9's, with a latency of 500 ns, on a packet that has passed nodes 7 and 8."""
    header = pack(SHIM | MD, type=1, length=3 + stack_words, version=2, hop_ml=1, bitmap=0x8000)
    inner = IP(src=source, dst="10.0.1.1", tos=23 << 2) / UDP(sport=1, dport=2)
    body = pack(BODY, bits=0x2000) + (500).to_bytes(4, "big")
    body += bytes(inner / (header + bytes([0, 0, 0, 8, 0, 0, 0, 7])))
    usual = {"rep_type": 1, "in_type": 4, "length": len(body) // 4, "md_length": 1, "f": 1}
    return pack(GROUP, version=2, sequence=sequence, node=9) + pack(REPORT, **usual | fields) + body


@pytest.fixture
def collect(spawn):
    """`collect(*options)` returns the process, and a socket that is connected to it."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:

        def start(*options):
            collector = spawn("weir", "collect", "--listen", "127.0.0.1:0", *options)
            sender.connect(("127.0.0.1", int(collector.wait_for(r"listening.*:(\d+)\n")[1])))
            return collector, sender

        yield start


def test_counts_what_is_malformed_or_lost_and_reads_the_rest(collect):
    collector, sender = collect("--json", "--count", 3)
    bad = [report(0)[:cut] for cut in range(len(report(0)))]
    bad += [report(0, md_length=0), report(0, md_length=200), report(0, stack_words=3)]
    for datagram in [*bad, report(1, length=255), report(5) + report(0)[8:]]:
        sender.send(datagram)
    assert collector.wait() == 0
    assert f"3 reports, 3 lost, {len(bad)} malformed" in collector.stderr
    hops = [json.loads(line)["hops"] for line in collector.stdout.splitlines()]
    assert hops == [[{"node": 7}, {"node": 8}, {"node": 9, "latency_ns": 500}]] * 3


def test_its_tables_are_bounded(collect, tmp_path):
    log = tmp_path / "log"
    collector, sender = collect("--count", 1100, "--rows", 1, "--output", log)
    for number in range(1100):
        sender.send(report(number, source=f"10.0.{number // 256}.{number % 256}"))
        if number % 100 == 99:  # So that its socket never overflows.
            wait_until(lambda sent=number + 1: log.read_text().count("\n") == sent)
    assert collector.wait() == 0
    last = collector.stdout.rsplit("\n\n")[-1]
    assert "1100 reports, 0 lost, 0 malformed, 1024 paths" in last
    assert last.count(" > 10.0.1.1") == last.count("10.0.4.75 > node 7") == 1


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("node: 0", "telemetry.node"),
        ("int: {edge_ports: [p1]}", "there is no port 'p1'"),
        ("int: {edge_ports: [p0], watch: [{port: 7}]}", "needs 'sinks'"),
        ("int: {sinks: [default], watch: [{port: 7}]}", "needs 'edge_ports'"),
        ("collector: '127.0.0.1:9', int: {udp_port: 9}", "the collector's too"),
    ],
)
def test_a_switch_refuses_settings_that_cannot_work(run, tmp_path, keys, cause):
    file = tmp_path / "switch.yaml"
    file.write_text(f"version: 1\nports: {{p0: {{socket: 127.0.0.1}}}}\ntelemetry: {{{keys}}}\n")
    refused = run("weir", "switch", "-c", file, "--check", status=None)
    assert refused.returncode != 0
    assert "switch.yaml:3" in refused.stderr
    assert cause in refused.stderr


def test_a_switch_with_no_route_reports_through_the_kernel(collect, start_switch, run):
    collector, sender = collect("--json", "--count", 1)
    switch = start_switch(f"""
        version: 1
        hugepages: off
        management: {{socket: off, telemetry: off}}
        ports:
          p0:
            socket: 127.0.0.1:0
            queue: {{rate: 20Mbit, ecn: {{kmin: 1KiB, kmax: 1MiB}}}}
        telemetry: {{node: 42, collector: "127.0.0.1:{sender.getpeername()[1]}"}}
    """)
    address = switch.wait_for(r"127\.0\.0\.1:\d+")[0]
    env = {"WEIR_SWITCH": address, "WEIR_RANK": 0, "WEIR_WORLD_SIZE": 1}
    run("weir", "bench", "allreduce", "-b", "256K", "-e", "256K", "-n", 1, "-w", 0, env=env)
    assert collector.wait(30) == 0
    line = json.loads(collector.stdout)
    assert (line["kind"], line["hops"][0]["node"]) == ("queue", 42)
    assert line["hops"][0]["queue_bytes"] > 1024
