"""The management API of a real switch: its sockets, guards, limits and routes."""

import contextlib
import gzip
import json
import os
import re
import select
import signal
import socket
import stat

import pytest

from tests.support.managed import connect, request
from tests.support.process import DEADLINE

ANY_PORT = {"listen": "127.0.0.1:0"}
ODD_NAME = os.fsdecode(b'a"b\\c{d}/\xc3\xa9 \xff\xc2\x9b')
ODD_NAME_AS_TEXT = 'a"b\\c{d}/\u00e9 \\xFF\\xC2\\x9B'


def refusal(response, status):
    assert response.status == status, response
    return response.json["error"]


def exchange(address, sent):
    with connect(address) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(sent)
        return connection.recv(4096)


def test_the_socket_is_private_and_goes_with_its_switch(managed):
    switch = managed().start()
    assert stat.S_IMODE(switch.socket.stat().st_mode) == 0o600
    assert switch.get("/v1/switch")["pid"] == switch.process.pid
    # A client that says nothing delays neither others nor the end.
    with connect(switch.socket):
        assert switch.get("/v1/switch")["forwarding"]
        assert switch.process.stop() == 0
    assert not switch.socket.exists()


def test_a_second_switch_is_refused_and_a_crashed_one_replaced(managed, run):
    switch = managed().start()
    job = switch.start_job(memif=True).joined()
    second = run("weir", "switch", "-c", switch.file, env=switch.env, status=1)
    assert f"another process already serves {switch.socket}" in second.stderr
    job.sum().finish()

    switch.process.send_signal(signal.SIGKILL)
    switch.process.wait()
    assert "is it running?" in switch.do("show switch", status=1)
    assert switch.start().get("/v1/switch")["pid"] == switch.process.pid


def test_a_file_in_the_sockets_place_is_kept(managed, run):
    switch = managed()
    switch.socket.write_text("precious")
    assert "is not a socket" in run("weir", "switch", "-c", switch.file, status=1).stderr
    assert switch.socket.read_text() == "precious"


def test_a_folder_that_anyone_can_change_is_refused(managed, run, runtime_dir):
    folder = runtime_dir / "open"
    folder.mkdir()
    folder.chmod(0o777)
    switch = managed(management={"socket": str(folder / "api.sock")})
    assert "another user can change" in run("weir", "switch", "-c", switch.file, status=1).stderr


def test_a_token_guards_the_network(managed, run, tmp_path):
    switch = managed(management=ANY_PORT | {"token": "open sesame"}).start()
    for path in ("/v1/switch", "/metrics", "/nothing"):
        assert "token is needed" in refusal(request(switch.tcp, "GET", path), 401)
    for wrong in ("open", "open sesame!", "OPEN SESAME"):
        headers = {"Authorization": f"Bearer {wrong}"}
        response = request(switch.tcp, "PATCH", "/v1/switch", {"forwarding": False}, headers)
        assert "token is wrong" in refusal(response, 401)
    assert switch.get("/v1/switch")["forwarding"]

    cli = ("weir", "cli", "--switch", "http://{}:{}".format(*switch.tcp), "-c", "show config")
    assert "token is needed" in run(*cli, status=1).stderr
    shown = run(*cli, env={"WEIR_MANAGEMENT_TOKEN": "open sesame"}).stdout
    assert "<hidden>" in shown
    assert "sesame" not in shown
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfopen sesame\r\n")
    assert run(*cli, "--token-file", tmp_path / "token").stdout == shown


def test_with_no_token_the_network_serves_no_web_page_and_creates_no_file(managed, tmp_path):
    switch = managed(management=ANY_PORT).start()
    for host in ("localhost", "127.0.0.1:{1}".format(*switch.tcp)):
        own = {"Host": host, "Origin": f"http://{host}"}
        assert request(switch.tcp, "GET", "/metrics", headers=own).status == 200
    for headers in (
        {"Host": "weir.example"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "http://weir.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
    ):
        assert "no token" in refusal(request(switch.tcp, "POST", "/v1/drain", "", headers), 403)
    assert not switch.get("/v1/switch")["draining"]

    capture = {"path": str(tmp_path / "x.pcapng")}
    assert "Unix socket" in refusal(request(switch.tcp, "POST", "/v1/capture", capture), 403)
    assert not (tmp_path / "x.pcapng").exists()


BAD_REQUESTS = [
    ("GET", "/v2/ports", None, 404, "speaks version 1 of the management API, not version 2"),
    ("GET", "/v1/prots", None, 404, "did you mean '/v1/ports'?"),
    ("GET", "/v1/ports/upd", None, 404, "did you mean 'udp'?"),
    ("GET", "/v1/ports/3", None, 404, "there is no port '3'"),
    ("GET", "/v1/jobs/%ff%0a", None, 404, "there is no job '\\xFF\\x0A'"),
    ("GET", "/v1/jobs/%f", None, 400, "two hexadecimal digits"),
    ("GET", "/v1/drain", None, 405, "takes POST"),
    ("PATCH", "/v1/ports/0", "{", 400, "not JSON"),
    ("PATCH", "/v1/ports/0", b'{"mtu": "\xff"}', 400, "not JSON"),
    ("PATCH", "/v1/ports/0", "[]", 400, "must be a JSON object"),
    ("PATCH", "/v1/ports/0", '{"mtu":' + "[" * 30 + "]" * 30 + "}", 400, "mtu: expected"),
    ("PATCH", "/v1/ports/0", {}, 400, "lacks the key 'mtu'"),
    ("PATCH", "/v1/ports/0", {"mut": 1500}, 400, "did you mean 'mtu'?"),
    ("PATCH", "/v1/ports/0", {"mtu": 2**32 + 1500}, 400, "mtu: "),
    ("PATCH", "/v1/ports/0", {"mtu": -1}, 400, "mtu: "),
    ("PATCH", "/v1/ports/all", {"mtu": 1500}, 400, "one port"),
    ("PATCH", "/v1/ports/0/queue", {"rate_bps": "1G", "pmax": 2}, 400, "pmax"),
    ("PATCH", "/v1/ports/0/queue", {"rate_bps": "1G", "limit_bytes": 10}, 400, "limit"),
    ("PATCH", "/v1/ports/0", " " * 70_000, 413, "limit of 65536 bytes"),
    ("PUT", "/v1/routes/10.0.0.0/33", {"via": "10.0.0.1"}, 400, "not an IPv4 prefix"),
    ("POST", "/v1/capture", {"path": "x.pcapng"}, 400, "absolute path"),
]


def test_a_bad_request_is_explained_and_changes_nothing(managed):
    switch = managed().start()
    before = switch.get("/v1/config")
    for method, path, body, status, cause in BAD_REQUESTS:
        response = switch.request(method, path, body)
        assert cause in refusal(response, status), (method, path)
        assert response.headers["Weir-Api-Version"] == "1"

    chunked = iter([b" " * 1000] * 100)
    assert "limit" in refusal(switch.request("PATCH", "/v1/ports/0", chunked), 413)
    packed = gzip.compress(b" " * 10_000_000)
    response = switch.request("PATCH", "/v1/ports/0", packed, {"Content-Encoding": "gzip"})
    assert "not compressed" in refusal(response, 415)
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    assert "not a form" in refusal(switch.request("PATCH", "/v1/ports/0", "--x--", form), 415)
    assert switch.get("/v1/config") == before


def test_requests_are_bounded_in_size_and_time(managed):
    switch = managed().start()
    endless_headers = b"GET /v1/switch HTTP/1.1\r\n" + b"X-Filler: 0123456789\r\n" * 10_000
    for sent in (b"nonsense\r\n\r\n", endless_headers, b"GET /v1/switch HTTP/1.1\r\nHost:"):
        answer = exchange(switch.socket, sent)
        assert answer.startswith(b"HTTP/1.1 400")
        assert b"Weir-Api-Version: 1" in answer
        assert b'{"error":"the request is malformed' in answer
    # The length alone gets the refusal, before any of the body is sent.
    announced = b"PATCH /v1/switch HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n"
    assert exchange(switch.socket, announced).startswith(b"HTTP/1.1 413")
    # As curl -X POST sends it, with no length.
    assert exchange(switch.socket, b"POST /v1/drain HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 200")
    assert switch.process.wait() == 0


def test_a_request_that_trickles_in_is_cut_off(managed):
    switch = managed().start()
    with connect(switch.socket) as connection:
        connection.sendall(b"GET /v1/switch HTTP/1.1\r\nX-Filler: ")
        for _ in range(int(DEADLINE * 5)):
            connection.sendall(b"x")
            if select.select([connection], [], [], 0.2)[0]:
                break
        else:
            pytest.fail("each byte extended the request's time")
        assert b"too slowly" in connection.recv(4096)


def test_head_has_no_body_and_a_client_that_waits_to_send_one_is_told_to(managed):
    switch = managed().start()
    head = exchange(switch.socket, b"HEAD /v1/switch HTTP/1.1\r\n\r\n")
    assert re.fullmatch(rb"HTTP/1.1 200 .*Content-Length: [1-9]\d*\r\n\r\n", head, re.DOTALL)
    body = b'{"forwarding": false}'
    with connect(switch.socket) as connection:
        connection.sendall(b"PATCH /v1/switch HTTP/1.1\r\nExpect: 100-continue\r\n")
        connection.sendall(b"Content-Length: %d\r\n\r\n" % len(body))
        assert connection.recv(4096) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
    assert not switch.get("/v1/switch")["forwarding"]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (
            "Weir-Api-Version: 2",
            "speaks version 2 of the management API, and this program version 1",
        ),
        ("Server: other", "is not Weir's management API"),
    ],
)
def test_the_client_names_a_server_of_another_kind(spawn, runtime_dir, header, cause):
    with socket.socket(socket.AF_UNIX) as server:
        server.settimeout(DEADLINE)
        server.bind(str(runtime_dir / "other.sock"))
        server.listen()
        cli = spawn("weir", "cli", "--switch", runtime_dir / "other.sock", "-c", "show jobs")
        with server.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(f"HTTP/1.1 404 No\r\n{header}\r\nContent-Length: 0\r\n\r\n".encode())
            assert cli.wait() == 1
    assert cause in cli.stderr


def test_a_queues_defaults_follow_its_rate_and_what_was_set_stays(managed):
    switch = managed().start()

    def patch(**body):
        return switch.request("PATCH", "/v1/ports/m0/queue", body).json["ports"][0]

    first = patch()
    faster = patch(rate_bps="400 Gb/s")
    assert faster["rate_bps"] == 400e9
    assert faster["kmax_bytes"] > first["kmax_bytes"]
    assert patch(rate_bps=0) == first

    patch(limit_bytes="3MiB", kmin_bytes=1000, kmax_bytes="1MB", pmax="5%")
    kept = patch(rate_bps=25_000_000_000)
    keys = ("rate_bps", "limit_bytes", "kmin_bytes", "kmax_bytes", "pmax")
    assert [kept[key] for key in keys] == [25e9, 3 << 20, 1000, 1e6, 0.05]


def parse_metrics(text):
    """Checks the exposition format, and returns {name: [(labels, value)]}."""
    label = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'
    samples = {}
    for line in text.removesuffix("\n").split("\n"):
        if declared := re.fullmatch(r"# TYPE (\w+) (counter|gauge)", line):
            assert declared[1] not in samples
            assert declared[1].endswith("_total") == (declared[2] == "counter")
            samples[declared[1]] = []
        elif not line.startswith("# HELP "):
            sample = re.fullmatch(rf"(?P<name>\w+)(\{{({label},?)+\}})? (?P<value>\S+)", line)
            labels = {key: json.loads(f'"{value}"') for key, value in re.findall(label, line)}
            assert labels not in [other for other, _ in samples[sample["name"]]]
            samples[sample["name"]].append((labels, float(sample["value"])))
    return samples


def test_metrics_count_a_job_of_any_name(managed):
    switch = managed().start()
    switch.start_job(ODD_NAME).joined().sum()
    (job,) = switch.jobs()
    assert job["name"] == ODD_NAME_AS_TEXT
    assert job["bytes_in"] == 2 * 4 * 30001

    response = switch.request("GET", "/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    samples = parse_metrics(response.text)
    labels = {"job_id": str(job["id"]), "job_name": ODD_NAME_AS_TEXT, "tenant": job["tenant"]}
    assert samples["weir_job_aggregated_bytes_total"] == [(labels, job["bytes_in"])]
    assert samples["weir_slot_memory_reserved_bytes"] == [({}, job["memory_bytes"])]
    received = {labels["port"]: value for labels, value in samples["weir_port_rx_bytes_total"]}
    assert received["udp"] > job["bytes_in"]
    assert received["m0"] == 0
    assert len(samples["weir_drops_total"]) == len(switch.get("/v1/drops")["drops"]) > 0

    for name in (ODD_NAME, ODD_NAME_AS_TEXT):
        assert ODD_NAME_AS_TEXT in switch.do(f"show job '{name}'")


def test_dpdks_telemetry_socket_has_the_counters(managed, runtime_dir):
    switch = managed().start()
    switch.start_job(ODD_NAME).joined().sum()
    (job,) = switch.jobs()
    (path,) = runtime_dir.glob("dpdk/*/dpdk_telemetry.v2")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as telemetry:
        telemetry.settimeout(DEADLINE)
        telemetry.connect(str(path))
        assert json.loads(telemetry.recv(16384))["pid"] == switch.process.pid

        def ask(command):
            telemetry.send(command.encode())
            return json.loads(telemetry.recv(16384))[command.split(",")[0]]

        assert ask("/weir/ports") == [0, 1, 2]
        assert ask("/weir/port_stats,udp")["rx_bytes"] > job["bytes_in"]
        assert ask("/weir/totals")["bytes_in"] == job["bytes_in"]
        assert ask("/weir/drops").keys() == switch.get("/v1/drops")["drops"].keys()
        assert ask("/weir/jobs") == [job["id"]]
        told = ask(f"/weir/job,{job['id']}")
        assert told["name"] == ODD_NAME_AS_TEXT.replace("\u00e9", "\\xC3\\xA9")
        assert told["chunks_closed"] == job["chunks_closed"]
        for unanswerable in ("/weir/job", "/weir/job,999", "/weir/queue,../..", "/weir/core,1"):
            assert ask(unanswerable) is None
        for command in (command for command in ask("/") if command.startswith("/weir/")):
            assert ask(f"{command},{job['id'] if command == '/weir/job' else 0}"), command
