"""What Scapy and tshark make of RoCEv2 frames."""

from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

FIRST_LANE = 4800


def is_roce(frame):
    return frame[12:14] == b"\x08\x00" and frame[23] == 17 and frame[36:38] == (4791).to_bytes(2)


def is_data_over_udp(frame):
    """Of the control messages, only the echoes that probe the MTU are as long as a chunk."""
    return len(frame) > 400 and not is_roce(frame) and frame[42:45] not in (b"W\2\x17", b"W\2\x18")


def is_from_a_lane(frame):
    return is_roce(frame) and int.from_bytes(frame[34:36]) - FIRST_LANE in range(64)


def has_right_icrc(frame):
    return Ether(frame)[BTH].compute_icrc(b"") == frame[-4:]


def decode(run, frames, folder, *fields):
    """tshark's values of the fields, for each frame. It must find none malformed."""
    path = folder / "decoded.pcap"
    wrpcap(str(path), frames, linktype=1)
    # Some payloads look like another protocol by chance, which is not the switch's concern.
    no_guesses = ("--disable-protocol=rpcordma", "--disable-heuristic=eth_over_ib")
    command = ["tshark", "-n", "-r", path, *no_guesses, "-T", "fields"]
    for field in ("_ws.malformed", *fields):
        command += ["-e", field]
    rows = [line.split("\t") for line in run(*command).stdout.splitlines()]
    assert [row[0] for row in rows] == [""] * len(frames)
    return [row[1:] for row in rows]
