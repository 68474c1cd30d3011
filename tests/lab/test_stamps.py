"""Results tell each rank of the worst hop that any part of them met."""

import struct
import sys
from collections import Counter, namedtuple

import pytest

from tests.lab import frames
from tests.lab.fabrics import bench, exact

Stamp = namedtuple("Stamp", "node port utilisation queue_bytes latency_us marked stalls")


def chain(slow, **telemetry):
    """Only `root` sums. `near` and `far` forward, and h1 is behind both."""
    links = [("h0", "root"), ("root", "near"), ("near", "far"), ("far", "h1")]
    nodes = {"root": {"role": "switch", "memory": "32MiB"}}
    nodes |= {name: {"role": "switch"} for name in ("near", "far")}
    return {
        "version": 1,
        "nodes": nodes | {name: {"role": "host"} for name in ("h0", "h1")},
        "links": [{"ends": ends, "rate": "10Mbit" if ends == slow else "1Gbit"} for ends in links],
        "jobs": {"all": {"workers": ["h0", "h1"]}},
        "telemetry": telemetry,
    }


def is_contended(stamp):
    return stamp.queue_bytes % 2 == 1


def stamps_at_h0(lab):
    sniffer = lab.start("exec", "h0", "--", sys.executable, frames.__file__, "sniff", "eth0")
    sniffer.wait_for("listening")
    # The hosts' kernels would drop a result whose checksum a stamp had spoiled.
    exact(lab.start_job("all", *bench("256K", 1)))
    sniffer.stop()
    datagrams = [bytes.fromhex(line)[42:] for line in sniffer.stdout.split("\n")[:-1]]
    results = [data for data in datagrams if data[:3] == b"W\x02\x02" and len(data) > 1000]
    assert len(results) > 100
    return [Stamp(*struct.unpack_from("<HBBIHBB", data, 60)) for data in results]


@pytest.mark.parametrize("watch", [[], [{"protocol": "udp"}]], ids=["alone", "beside INT"])
def test_the_slow_hop_of_one_rank_reaches_the_other(up, watch):
    lab = up(chain(slow=("near", "far"), watch=watch))
    stamps = stamps_at_h0(lab)

    # On the way up, h1's contributions leave `far` by its first port.
    slow = (lab.status()["nodes"]["far"]["id"], 0)
    assert Counter(stamp[:2] for stamp in stamps).most_common(1)[0][0] == slow == (3, 0)
    there = [stamp for stamp in stamps if stamp[:2] == slow]
    assert max(stamp.utilisation for stamp in there) > 200
    assert max(stamp.queue_bytes for stamp in there) > 3000
    assert max(stamp.latency_us for stamp in there) > 2400  # What those bytes take at 10 Mbit/s.
    assert all(stamp.node != 0 for stamp in stamps)
    assert not any(map(is_contended, stamps))


def test_a_port_says_that_others_contend_for_it(up):
    lab = up(chain(slow=("near", "far")))
    lab.start_iperf("h1", "h0", "--udp", "--bitrate", "6M", "--time", "30")
    assert any(map(is_contended, stamps_at_h0(lab)))


def test_stamping_can_be_turned_off(up):
    assert set(stamps_at_h0(up(chain(slow=None, stamp=False)))) == {Stamp(0, 0, 0, 0, 0, 0, 0)}
