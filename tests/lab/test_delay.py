"""Links with a delay. A busy machine only adds to one, so the tests look at the least of many."""

import re

import pytest

from tests.lab.fabrics import bench, exact, is_running, star, traces


def round_trips_ms(lab, source, target, count):
    lab.ping(source, target)
    # With no deadline, ping waits only two round trips for its last reply.
    options = ["-c", count, "-w", 60, "-A", "-s", 8000, "-M", "do"]
    said = lab.exec(source, "ping", *options, target).stdout
    times = [float(each) for each in re.findall(r"time=([\d.]+)", said)]
    assert len(times) >= count
    return times


@pytest.mark.parametrize("role", ["switch", "bridge"])
def test_each_link_delays_each_way(up, role):
    lab = up(star(2, role=role, delay="5ms", mtu=9000, rate="100Mbit"))
    assert min(round_trips_ms(lab, "h0", "h1", 5)) >= 20


def test_jitter_varies_the_delay(up):
    fabric = star(2, role="bridge", mtu=9000)
    fabric["links"][0] |= {"delay": "15ms", "jitter": "10ms"}
    lab = up(fabric)
    times = round_trips_ms(lab, "h0", "h1", 40)
    assert 10 <= min(times) < 30 < max(times)
    links = lab.status()["links"]
    assert [(each["delay_ns"], each["jitter_ns"]) for each in links] == [(15e6, 10e6), (0, 0)]
    assert "15ms +/- 10ms" in lab.command("status").stdout


def test_a_delayed_link_carries_sums_outlives_faults_and_ends_with_the_lab(planned, run):
    lab = planned(star(2, delay="2ms", jitter="1ms"))
    lab.command("link", "h0", "s0", "--down")
    assert lab.cannot_ping("h0", "h1")
    lab.command("link", "h0", "s0", "--up", "--rate", "50Mbit")
    lab.command("kill", "h0")
    lab.ping("h0", "h1")
    exact(lab.start_job("all", *bench()))

    (carrier,) = run("ip", "netns", "pids", f"weir.{lab.name}._link0").stdout.split()
    lab.command("down")
    assert not is_running(carrier)
    assert not traces(lab)
