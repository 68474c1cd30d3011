"""weir doctor on this machine, and on loopback. tests/lab has the broken paths."""

import json
import socket

from tests.support.process import DEADLINE


def findings_of(process):
    report = json.loads(process.stdout)
    assert report["ok"] == (process.returncode == 0)
    assert all(bool(each["remedy"]) == (each["level"] != "ok") for each in report["findings"])
    return {finding["check"]: finding for finding in report["findings"]}


def test_with_no_switch_it_checks_only_the_machine(run):
    findings = findings_of(run("weir", "doctor", "--json"))
    assert {"hugepages", "devices", "drivers", "permissions", "numa"} <= findings.keys()
    assert "reach" not in findings
    assert "0 failures" in run("weir", "doctor").stdout


def test_a_good_path(managed, run):
    ports = {"udp": {"socket": "127.0.0.1:0", "mtu": 4200}}
    switch = managed(cores=2, ports=ports).start()
    env = {"WEIR_SWITCH": switch.address.replace("127.0.0.1", "localhost")}
    findings = findings_of(run("weir", "doctor", "--json", "-c", switch.file, env=env))
    assert all(findings[check]["level"] == "ok" for check in ("reach", "version", "lanes", "mtu"))
    assert "all 2 lanes" in findings["lanes"]["message"]
    assert "up to 4200 bytes pass, for chunks of 4096" in findings["mtu"]["message"]


def test_a_switch_of_another_version_is_named_with_ours(spawn):
    with socket.socket(type=socket.SOCK_DGRAM) as newer:
        newer.settimeout(DEADLINE)
        newer.bind(("127.0.0.1", 0))
        doctor = spawn("weir", "doctor", "--json", "--switch", "{}:{}".format(*newer.getsockname()))
        echo, sender = newer.recvfrom(100)
        newer.sendto(b"W\x08\x10\x00" + bytes(12), sender)  # It does not quote the nonce.
        newer.sendto(b"W\x07\x10\x00" + echo[4:16], sender)
        assert doctor.wait() == 1
    assert "wire version 7, and this machine version 2" in findings_of(doctor)["version"]["message"]


def test_a_file_that_cannot_run_here_fails(managed, run, tmp_path):
    file = managed(ports={"p0": {"device": "fffe:ff:1f.7", "address": "10.0.0.1/24"}}).file
    findings = findings_of(run("weir", "doctor", "--json", "-c", file, status=1))
    assert "no PCI device fffe:ff:1f.7" in findings["devices"]["message"]
    assert "cannot read" in run("weir", "doctor", "-c", tmp_path / "absent", status=1).stdout


def test_a_malformed_address_is_a_wrong_call(run):
    for address in ("127.0.0.1:0", "127.0.0.1:65536", "127.1", ":4800", "http://localhost:1"):
        assert "--switch: " in run("weir", "doctor", "--switch", address, status=2).stderr
