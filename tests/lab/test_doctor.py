"""weir doctor finds what is wrong with the path to a real switch."""

import json

import pytest

from tests.lab.fabrics import bench, exact, star


def diagnose(lab, address, status):
    doctor = lab.exec("h0", "weir", "doctor", "--json", "--switch", address, status=status)
    return {finding["check"]: finding for finding in json.loads(doctor.stdout)["findings"]}


def drop(lab, node, hook, match):
    chain = f"chain only {{ type filter hook {hook} priority 0; {match} drop; }}"
    lab.exec(node, "nft", "-f", "-", input=f"table ip filter {{\n{chain}\n}}")


@pytest.mark.parametrize(
    ("hook", "match", "cause"),
    [
        ("input", "udp sport 4800", "no answer from"),
        ("output", "udp dport 4800", "this machine's firewall"),
    ],
)
def test_a_blocked_path(up, hook, match, cause):
    lab = up(star(2))
    assert "up to 1500 bytes pass" in diagnose(lab, lab.address("s0"), 0)["mtu"]["message"]
    drop(lab, "h0", hook, match)
    reach = diagnose(lab, lab.address("s0"), 1)["reach"]
    assert cause in reach["message"]
    assert "allow UDP" in reach["remedy"]


def test_no_switch_and_no_route(up):
    lab = up(star(2, role="bridge"))
    assert "nothing listens there" in diagnose(lab, lab.address("h1"), 1)["reach"]["message"]
    address = lab.address("h1")
    lab.exec("h0", "ip", "link", "set", "eth0", "down")
    assert "no route" in diagnose(lab, address, 1)["reach"]["message"]


def test_one_blocked_lane(up, managed):
    lab = up(star(2, role="bridge"))
    switch = managed(cores=3, ports={"udp": {"socket": lab.address("h1"), "mtu": 1500}})
    lab.start("exec", "h1", "--", "weir", "switch", "-c", switch.file, env=switch.env).wait_for(
        "ready"
    )
    drop(lab, "h1", "input", "udp dport 4801")
    findings = diagnose(lab, lab.address("h1"), 1)
    assert findings["reach"]["level"] == findings["mtu"]["level"] == "ok"
    assert "UDP port 4801 of" in findings["lanes"]["message"]


def test_a_short_mtu_is_measured_and_its_remedy_works(up):
    fabric = star(2, role="bridge", mtu=9000)
    fabric["nodes"] |= {"far": {"role": "bridge"}, "root": {"role": "switch", "memory": "16MiB"}}
    fabric["links"] += [
        {"ends": ["s0", "far"], "mtu": 2345},
        {"ends": ["far", "root"], "mtu": 9000},
    ]
    lab = up(fabric)
    mtu = diagnose(lab, lab.address("root"), 0)["mtu"]
    assert mtu["level"] == "warning"
    assert lab.cannot_ping("h0", "root", "-M", "do", "-s", 2346 - 28)
    assert "up to 2345 bytes pass, but eth0 has an MTU of 9000" in mtu["message"]

    lab.exec("h0", *mtu["remedy"].rpartition(": ")[2].split())
    assert diagnose(lab, lab.address("root"), 0)["mtu"]["level"] == "warning"
    exact(lab.start_job("all", *bench()))


def test_a_routes_own_mtu_counts(up):
    lab = up(star(2, mtu=9000))
    drop(lab, "h0", "input", "ip length > 4000")
    address = lab.address("s0")
    assert "up to 4000 bytes" in diagnose(lab, address, 0)["mtu"]["message"]
    lab.exec("h0", "ip", "route", "add", address, "dev", "eth0", "mtu", "4000")
    assert "the route 4000" in diagnose(lab, address, 0)["mtu"]["message"]
