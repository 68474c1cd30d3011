"""A real switch, packet by packet, against Scapy."""

import os
from pathlib import Path

import pytest
from scapy.contrib.roce import cnp
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

from tests.roce import frames
from tests.roce.scripted import (
    ACK,
    CNP,
    HEADER_BYTES,
    ONLY,
    QUEUE_PAIR,
    RC,
    RING,
    RING_KEY,
    UC,
    ScriptedRank,
)
from tests.roce.testbed import Switch
from tests.support.process import wait_until

PORT = {"k0": {"mode": "endpoint", "address": "10.0.0.1/24"}}
FLAGS_OFFSET, CONGESTED = 24, 1


@pytest.fixture
def link(namespace):
    with namespace.packet_socket("own0") as opened:
        yield opened


@pytest.fixture
def start(switch_on):
    return lambda **settings: switch_on(PORT, aggregation={"lease": "5min"}, **settings)


def await_counters(switch, **counts):
    def found():
        counters = switch.counters()
        return {name: counters[name] for name in counts}

    wait_until(lambda: all(count >= counts[name] for name, count in found().items()), counts, 30)
    assert found() == counts


@pytest.mark.parametrize("service", [RC, UC], ids=["rc", "uc"])
def test_messages_of_one_packet_and_of_several_come_back(start, link, service, run, tmp_path):
    switch = start(cores=2, telemetry={"node": 7})
    rank = ScriptedRank(link, service, lane=1)
    for size in (600, 1, 301, 302, 303, 432, 433, 440, 441):
        payload = os.urandom(size)
        rank.send(*rank.packets(rank.contribution(payload)))
        result = rank.result()
        assert result[HEADER_BYTES:] == payload
        assert result[60:62] == (7).to_bytes(2, "little"), "the hop's stamp"
    assert switch.counters()["steered"] > 0

    fields = [
        f"infiniband.{name}" for name in ("bth.opcode", "bth.destqp", "reth.va", "reth.r_key")
    ]
    rows = frames.decode(run, rank.heard, tmp_path, "ip.dsfield", *fields)
    assert {(int(row[0], 0), int(row[2], 0)) for row in rows} == {(26 << 2 | 2, QUEUE_PAIR)}
    expected = {service | opcode for opcode in (6, 9, ONLY)} | ({ACK} if service == RC else set())
    assert {int(row[1]) for row in rows} == expected
    assert next((int(row[3], 0), int(row[4], 0)) for row in rows if row[3]) == (RING, RING_KEY)


def test_rc_mends_loss_both_ways_and_counts_a_duplicate_once(start, link):
    switch = start()
    rank = ScriptedRank(link)
    first, last = rank.packets(rank.contribution(b"x" * 600))
    rank.send(last, last)
    assert rank.answer() == (0x60, 0xFFFFFE)
    rank.send(first, last)
    psn = rank.peer_psn
    result = rank.result(acknowledge=False)
    rank.peer_psn = psn  # As if it had been lost, so that the timeout brings its first packet.
    assert int.from_bytes(rank.receive(6)[51:54]) == psn
    rank.send(rank.packet(ACK, b"\x60\0\0\0", psn))
    assert rank.result()[HEADER_BYTES:] == result[HEADER_BYTES:] == b"x" * 600
    rank.send(first)
    assert rank.answer() == (0x1F, 0xFFFFFF)
    await_counters(switch, roce_message_in=1, roce_duplicate=1, roce_out_of_sequence=2)


def test_bad_packets_get_their_answers_and_touch_no_slot(start, link):
    switch = start()
    rank = ScriptedRank(link)
    message = rank.contribution(b"y" * 600)

    def refusal(make):
        psn = rank.psn
        rank.send(*make())
        syndrome, refused = rank.answer()
        assert refused == psn
        rank.connect()
        return syndrome

    assert refusal(lambda: rank.packets(message, key=rank.key ^ 1)) == 0x62
    assert refusal(lambda: rank.packets(message, length=5000)) == 0x62
    assert refusal(lambda: rank.packets(message[:300], length=304)) == 0x61
    assert refusal(lambda: [rank.packet(7, message[:512], rank.psn)]) == 0x61

    heard, psn = len(rank.heard), rank.psn
    first, last = rank.packets(message)
    rank.psn = psn
    rank.send(first[:100] + bytes([first[100] ^ 1]) + first[101:])
    rank.send(first[:43] + b"\x01" + first[44:], first[:44] + b"\x80\x01" + first[46:])
    rank.send(rank.packet(UC | ONLY, bytes(20), psn))
    rank.send(rank.packets(message, src="10.0.0.51")[0])
    await_counters(switch, bad_icrc=1, bad_roce_header=3, unknown_queue_pair=1, roce_message_in=0)
    (job,) = switch.get("jobs")["jobs"]
    assert (job["bytes_in"], job["slots_open"], job["chunks_closed"]) == (0, 0, 0)

    rank.send(first, last)
    assert rank.result()[HEADER_BYTES:] == b"y" * 600
    assert all(frame[42] != ACK or frame[54] == 0x1F for frame in rank.heard[heard:])


def test_a_mark_draws_a_cnp_and_a_cnp_reaches_the_ranks_window(start, link):
    switch = start(roce={"dscp": 10, "cnp_dscp": 46})
    rank = ScriptedRank(link, UC)

    def is_congested(**ip):
        rank.send(*rank.packets(rank.contribution(b"z" * 300), **ip))
        return rank.result()[FLAGS_OFFSET] & CONGESTED != 0

    assert [is_congested(), is_congested(tos=3), is_congested()] == [False, True, False]
    (notification,) = (frame for frame in rank.heard if frame[42] == CNP)
    assert notification[42:-4] == bytes(rank.frame(4791) / cnp(QUEUE_PAIR))[42:-4]
    assert [frame[15] >> 2 for frame in rank.heard] == [10, 46, 10, 10]

    rank.send(bytes(rank.frame(4791) / cnp(rank.peer)))
    assert [is_congested(), is_congested()] == [True, False]
    await_counters(switch, cnp_sent=1, cnp_received=1)


def test_int_is_taken_out_before_the_icrc_is_checked(start, link):
    start(telemetry={"int": {"udp_port": 5555}})
    rank = ScriptedRank(link)
    (frame,) = rank.packets(rank.contribution(b"i" * 300))
    # The old port, and two hops' node and queue.
    stack = bytes.fromhex("140712b7200002069000000000000000") + bytes(range(16))
    rank.send(bytes(rank.frame(5555) / (stack + frame[42:])))
    assert rank.result()[HEADER_BYTES:] == b"i" * 300


def test_the_icrcs_of_linuxs_own_packets_are_accepted(switch_on, link):
    capture = RawPcapReader(str(Path(__file__).with_name("soft-roce-rc-uc.pcap")))
    packets = [Ether(frame) for frame, _ in capture]
    assert len(packets) == 40
    for address in {packet[IP].dst for packet in packets}:
        switch = switch_on({"k0": {"mode": "endpoint", "address": f"{address}/24"}})
        mac = bytes.fromhex(Switch.mac_of("k0").replace(":", ""))
        own = [mac + packet.original[6:] for packet in packets if packet[IP].dst == address]
        for frame in own:
            assert Ether(frame)[UDP].dport == 4791
            link.send(frame)
        await_counters(switch, unknown_queue_pair=len(own), bad_icrc=0)
        for frame in own:
            link.send(frame[:-1] + bytes([frame[-1] ^ 1]))
        await_counters(switch, unknown_queue_pair=len(own), bad_icrc=len(own))
        switch.process.stop()
