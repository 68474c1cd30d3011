"""tshark reads, with Weir's dissector, what a real switch captured."""

import json
import select
import socket
import struct

import pytest

from tests.support.process import wait_until
from tests.support.tree import TOP

DISSECTOR = TOP / "tools/wireshark/weir.lua"


@pytest.fixture
def dissect(run, tmp_path, no_root):
    """`dissect(path)` returns each Weir packet as {field without "weir.": [values]}."""
    # An installed copy must not load too.
    env = {"WIRESHARK_PLUGIN_DIR": tmp_path, "HOME": tmp_path}

    def read(path):
        # For root, Wireshark 4.4 runs no script that it is given.
        tshark = (*no_root, "tshark", "-X", f"lua_script:{DISSECTOR}", "-r", path)
        shown = run(*tshark, "-T", "ek", env=env)
        assert "Lua" not in shown.output, shown
        packets = []
        for line in shown.stdout.splitlines():
            fields = json.loads(line).get("layers", {}).get("weir")
            if fields:
                packets.append({key.removeprefix("weir_weir_"): v for key, v in fields.items()})
        return packets, run(*tshark, env=env).stdout

    return read


def of_type(packets, number):
    found = [packet for packet in packets if packet["type"] == str(number)]
    assert found, f"no packet of type {number}"
    return found


def test_every_kind_of_packet_of_a_real_job(managed, run, dissect, tmp_path):
    switch = managed(faults={"loss": "20%"}).start()
    switch.do("capture start job.pcapng", cwd=tmp_path)
    job = switch.start_job("résumé", world=3, ranks=[0])
    wait_until(lambda: switch.get("/v1/ports/udp/stats")["ports"][0]["tx_packets"], "an answer")
    job.ranks += switch.start_job("résumé", world=3, ranks=[1, 2]).ranks
    job.joined().sum()
    job.tell("s", job.ranks[:2])
    wait_until(lambda: switch.jobs()[0]["waiting_for"] == [2], "the job to be stuck")
    wait_until(lambda: switch.jobs()[0]["ranks"][0]["calls_started"] == 2, "a heartbeat")
    (view,) = switch.jobs()
    switch.do("job abort résumé reason enough")
    run("weir", "doctor", "--switch", switch.address, status=None)
    host, port = switch.address.split(":")
    with socket.socket(type=socket.SOCK_DGRAM) as stranger:

        def is_answered():
            stranger.sendto(b"W\x09\x17\x00" + bytes(range(12)), (host, int(port)))
            return select.select([stranger], [], [], 0.2)[0]

        wait_until(is_answered, "an answer to another version")
    assert " 0 missed" in switch.do("capture stop")

    packets, summary = dissect(tmp_path / "job.pcapng")
    assert "Malformed" not in summary
    # Away from port 4800, nothing marks the stranger's packets as Weir's.
    assert all(" Weir " in line or line.endswith("Len=16") for line in summary.splitlines())
    assert not any("extra" in packet for packet in packets)

    joins = {(join["job"], join["world"], join["rank"]) for join in of_type(packets, 17)}
    assert joins == {("résumé", "3", rank) for rank in "012"}
    assert of_type(packets, 18)[0]["absent"] == ["1", "2"]
    admit = of_type(packets, 19)[0]
    assert (admit["lease_ms"], admit["window"]) == ("10000", str(view["window"]))

    def first_values(packet):
        return struct.unpack("<3i", bytes.fromhex(packet["payload"].replace(":", ""))[:12])

    for packet in of_type(packets, 1) + of_type(packets, 2):
        assert packet["key"] == admit["key"]
        assert (packet["call_count"], packet["call_dtype"]) == ("30001", "6")
        assert packet["call_chunk_bytes"] == str(view["chunk_bytes"])
        if packet["call_chunk"] == packet["call_number"] == "0":
            assert packet["sequence"] == admit["first_sequence"]
            factor = 6 if packet["type"] == "2" else int(packet["child"]) + 1
            assert first_values(packet) == (0, factor, 2 * factor)
    assert all(result["contributors"] == "3" for result in of_type(packets, 2))
    assert any(result["flags_last_arrival"] for result in of_type(packets, 2))
    assert not all(result["flags_last_arrival"] for result in of_type(packets, 2))
    assert " allreduce i32 sum chunk=0 payload=8192" in summary

    def listed(packet, field):
        values = packet.get(field, [])
        return {values} if isinstance(values, str) else set(values)

    sequences = {packet["sequence"] for packet in of_type(packets, 1)}
    for number, field in ((3, "chunks"), (4, "missing")):
        named = set().union(*(listed(packet, field) for packet in of_type(packets, number)))
        assert named
        assert named <= sequences
    assert "2" in {beat["calls_started"] for beat in of_type(packets, 20)}
    assert {status["nonce"] for status in of_type(packets, 21)} <= {
        join["nonce"] for join in of_type(packets, 17)
    }
    assert of_type(packets, 22)[0]["reason"].endswith("aborted the job: enough")
    assert of_type(packets, 23)[0]["nonce"] == of_type(packets, 24)[0]["nonce"]
    assert of_type(packets, 24)[0]["mtu"] == "9000"
    assert of_type(packets, 16)[0]["quoted"] == bytes(range(12)).hex(":")


def test_both_wire_versions_are_read(run, dissect, tmp_path):
    """The same contribution, in the bytes that the codec's own test pins."""
    start = "02010403 18171615 14131211 05060807 24232221 "
    telemetry = "62616364 68676665 6a696b6c "
    forms = [
        f"57010142 {start}48474645 59000000 32313433 {telemetry}"
        "76757473 72110000 84838281 94939291 a2a1b2b1 02030400",
        f"57020100 {start}09003231 3433b2b1 02030400 "
        f"84838281 76757473 7211a2a1 94939291 48474645 59000000 {telemetry}",
    ]
    (tmp_path / "hex").write_text("".join(f"0000 {bytes.fromhex(f).hex(' ')}\n" for f in forms))
    run("text2pcap", "-u", "5000,4800", tmp_path / "hex", tmp_path / "both.pcapng")
    old, new = dissect(tmp_path / "both.pcapng")[0]
    assert (old["version"], new["version"]) == ("1", "2")
    assert (new["call_count"], new["flags_congested"]) == (str(0x117273747576), True)
    assert old["progress"] == new["received"] == str(0x45464748)
    shared = old.keys() & new.keys() - {"version", "flags"}
    assert {"call_count", "call_chunk", "call_root", "sequence", "telemetry_stalls"} <= shared
    assert {name: old[name] for name in shared} == {name: new[name] for name in shared}


def test_short_and_foreign_packets_break_nothing(run, dissect, tmp_path):
    kinds = (*range(13), *range(16, 27), 40, 41)
    whole = [b"W" + bytes([version, kind]) + b"\xff" * 400 for version in (1, 2) for kind in kinds]
    payloads = [packet[:size] for packet in whole for size in (4, 5, 17, 71, 73, 210, 403)]
    (tmp_path / "hex").write_text(
        "".join(f"0000 {each.hex(' ')}\n" for each in [*payloads, b"other"])
    )
    run("text2pcap", "-u", "5000,4801", tmp_path / "hex", tmp_path / "odd.pcapng")
    packets, summary = dissect(tmp_path / "odd.pcapng")
    assert len(packets) == len(payloads)
    assert "Unknown" in summary

    run("editcap", "-s", "80", tmp_path / "odd.pcapng", tmp_path / "cut.pcapng")
    assert len(dissect(tmp_path / "cut.pcapng")[0]) == len(payloads)
