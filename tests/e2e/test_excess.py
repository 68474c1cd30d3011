"""Input past a limit is refused in little memory, and a daemon that lacks descriptors says so."""

import contextlib
import json
import os
import resource
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.managed import request
from tests.support.process import free_udp_port

MOST_MIB = 100
HEAD = "version: 1\nports: {u: {socket: 127.0.0.1}}\n"
CHECK = "weir switch --check -c"
STEPS = "weir bench allreduce --step-times"
TIMES = "rank,step,step_time\n"


def named(count, form, separator=""):
    return separator.join(form.replace("N", str(number)) for number in range(count))


@pytest.fixture
def refuse(environment, tmp_path):
    """Runs a shell line that must fail, checks its peak memory, and returns its errors."""

    def run(line):
        # A child's peak starts at its parent's size, so a small process has to measure it.
        peak = tmp_path / "peak"
        done = subprocess.run(
            ["time", "-q", "-f", "%M %U %S", "-o", peak, "sh", "-c", line],
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
            check=False,
        )
        assert done.returncode in (1, 2), done
        print("KiB, user and system seconds:", peak.read_text())  # Shown by pytest -rP.
        assert int(peak.read_text().split()[0]) >> 10 < MOST_MIB
        return done.stderr

    return run


FILES = {
    "flow list": (CHECK, lambda: HEAD + "x-a:\n  - [" + "1," * 4_000_000 + "]", "1000000 values"),
    "block list": (CHECK, lambda: HEAD + "x-a:\n" + "- 1\n" * 2_000_000, "1000000 values"),
    "JSON": ("weir plan", lambda: "{" + named(600_000, '"N":1', ",") + "}", "1000000 values"),
    "alias": (CHECK, lambda: "- &a [" + "1," * 600_000 + "]\n- *a\n", "1000000 values"),
    "alias of text": (CHECK, lambda: f"a: &a {'b' * 4000}\nc: [{'*a,' * 9000}]", "32 MiB of text"),
    "deep at the end": (CHECK, lambda: "[" + "1," * 900_000 + "[" * 40, "32 levels"),
    "long value": (CHECK, lambda: "[" + "1," * 900_000 + "a" * 6_000_000, "4096 bytes"),
    "stray anchors": (CHECK, lambda: "[" + "&a " * 2_000_000, "not YAML"),
    "ports": (
        CHECK,
        lambda: '{"ports":{' + named(200_000, '"N":{"interface":"e"}', ",") + "}}",
        "ports: more than the limit of 256",
    ),
    "ports by alias": (
        CHECK,
        lambda: "version: 1\nx-p: &p {interface: e, vlans: 1-4094}\nx-a: &a\n"
        + named(30_000, "  pN: *p\n")
        + "ports: *a",
        "limit of 256",
    ),
    "ranks": (
        "weir plan",
        lambda: "version: 1\nnodes: {h: {role: host}}\nx-j: &j {workers: h, ranks_per_host: 4096}\n"
        + "jobs:\n"
        + named(20_000, "  jN: *j\n"),
        "4000000 ranks",
    ),
    "rows": (STEPS, lambda: TIMES + "1,2,3.5\n" * 8_000_000, "at most 1000000"),
    "wide rows": (STEPS, lambda: TIMES + f"1,2,3.{'5' * 55}\n" * 1_050_000, "at most 1000000"),
    "cells": (STEPS, lambda: TIMES + "," * 60_000_000, "16384 cells"),
    "open quote": (STEPS, lambda: TIMES + '"' + "1,2,3\n" * 10_000_000, "never closed"),
    "commands": ("weir cli -s /none -f", lambda: "quit\n" * 200_000, "100000 commands"),
    "words": ("weir cli -s /none -f", lambda: "a " * 500_000, "a line is longer"),
    "loads": ("weir cli -s /none -f", lambda: "#\n" * 500_000 + "load input", "limit of 4 MiB"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_file(refuse, tmp_path, case):
    command, make, cause = FILES[case]
    (tmp_path / "input").write_text(make())
    assert cause in refuse(f"{command} {tmp_path}/input")
    (tmp_path / "input").unlink()


@pytest.mark.parametrize("command", [CHECK, STEPS, "weir cli -s /none -f"])
@pytest.mark.parametrize("source", ["yes", "cat /dev/zero"])
def test_an_endless_pipe(refuse, command, source):
    assert "larger than the limit" in refuse(f"{source} | {command} /dev/stdin")


FABRIC = {
    "version": 1,
    "nodes": {
        "h": {"role": "host", "gpus": 1, "address": "127.0.0.1"},
        "s": {"role": "switch", "memory": "8MiB", "management": "absent.sock"},
    },
    "links": [{"ends": ["h", "s"]}],
    "controller": {"listen": "127.0.0.1:0", "management": {"socket": "api.sock"}},
}


def fabric_in(folder):
    agents = {"port": free_udp_port(), "token": "secret"}
    (folder / "fabric.json").write_text(json.dumps(FABRIC | {"agents": agents}))
    return folder / "fabric.json"


@pytest.mark.parametrize(("start", "size"), [(b"", 1 << 29), (b"12345678WeirSt1\0", 1 << 33)])
def test_an_agents_state(refuse, runtime_dir, start, size):
    (runtime_dir / "h.leases").write_bytes(start)
    os.truncate(runtime_dir / "h.leases", size)
    line = f"weir agent -c {fabric_in(runtime_dir)} --host h --state {runtime_dir}"
    assert "is damaged" in refuse(line)


def test_bodies(managed):
    switch = managed().start()
    status = Path(f"/proc/{switch.process.pid}/status")

    def peak_mib():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) >> 10

    before = peak_mib()
    for method, path, body, cause in [
        ("POST", "/v1/trees", "[" * (4 << 20), "32 levels"),
        ("POST", "/v1/trees", '{"a":' * 800_000, "32 levels"),
        ("POST", "/v1/trees", "[" + "{}," * 1_300_000 + "{}]", "200000 keys and values"),
        ("PUT", "/v1/pins/1", '{"pins":[' + "0," * 2_000_000 + "0]}", "600000 keys and values"),
        ("PATCH", "/v1/switch", "[" * 60_000, "32 levels"),
    ]:
        answer = switch.request(method, path, body)
        assert answer.status == 400
        assert cause in answer.json["error"]
    assert peak_mib() - before < 30


@pytest.mark.parametrize(
    ("header", "piece", "cause"),
    [
        ("Content-Length: 900000000", b"[" * 65536, "is not Weir's"),
        ("Weir-Api-Version: 1", b"[" * 65536, "is not Weir's"),
        ("Weir-Api-Version: 1\r\nContent-Length: 2000000000", b"[" * 65536, "over the limit"),
        ("Weir-Api-Version: 1\r\nContent-Length: 8000000", b"[" * 65536, "32 levels"),
    ],
    ids=["another server", "no length", "too long", "too deep"],
)
def test_an_answer(refuse, runtime_dir, header, piece, cause):
    def serve():
        with listener.accept()[0] as client, contextlib.suppress(OSError):
            client.recv(4096)
            client.sendall(f"HTTP/1.1 200 OK\r\n{header}\r\n\r\n".encode())
            for _ in range(4096):
                client.sendall(piece)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(runtime_dir / "other.sock"))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        assert cause in refuse(f"weir cli -s {runtime_dir}/other.sock -c 'show jobs'")


@pytest.mark.parametrize("daemon", ["switch", "controller", "agent"])
def test_a_daemon_is_ready_only_with_enough_descriptors(spawn, managed, runtime_dir, daemon):
    switch = managed(management={"socket": str(runtime_dir / "api.sock")})
    arguments = ["-c", switch.file if daemon == "switch" else fabric_in(runtime_dir)]
    arguments += ["--host", "h", "--state", runtime_dir] if daemon == "agent" else []

    def is_ready(soft, hard):
        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

        process = spawn("weir", daemon, *arguments, preexec_fn=limit, env=switch.env)
        if not process.wait_for("(is ready)|open files")[1]:
            assert process.wait() == 1, process
            return False
        if daemon != "agent":
            assert request(runtime_dir / "api.sock", "GET", "/v1/jobs").status == 200
        assert process.stop() == 0, process
        return True

    outcomes = [is_ready(most, most) for most in (8, 16, 44, 50, 56, 64, 128)]
    assert outcomes == sorted(outcomes)
    assert not outcomes[0]
    assert outcomes[-1]
    assert is_ready(16, 256)
