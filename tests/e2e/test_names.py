"""Ranks choose any bytes for a name or a reason, and those stay text. Other names are plain."""

import json
import os
import re
import sys

import pytest

from tests.support.managed import request
from tests.support.tree import TOP

MARKUP = "\"'\\<script>{}%n"
ODD = os.fsdecode(MARKUP.encode() + b"\n\x1b[2J\xc2\x9b\xff\xc3\xa9")
ODD_AS_TEXT = MARKUP + "??[2J\\xC2\\x9B\\xFF\u00e9"
# Every one of a name's 128 bytes is used.
PADDING = 128 - len(os.fsencode(ODD))
NAME, NAME_AS_TEXT = ODD + "\udcfe" * PADDING, ODD_AS_TEXT + "\\xFE" * PADDING
ABORTING_RANK = "import sys, weir; c = weir.Communicator.from_env(); input(); c.abort(sys.argv[1])"


def assert_printable(text):
    """A Process shows bytes that are not UTF-8 as U+FFFD."""
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffd]", text), repr(text)


def fabric(switch="s0", host="h0", job="j", **more):
    return {
        "version": 1,
        "nodes": {switch: {"role": "switch", "memory": "8MiB"}, host: {"role": "host", "gpus": 1}},
        "links": [{"ends": [host, switch]}],
        "jobs": {job: {"workers": [host], "root": switch}},
    } | more


@pytest.fixture
def write(tmp_path):
    def write_file(content):
        (tmp_path / "file.json").write_text(json.dumps(content))
        return tmp_path / "file.json"

    return write_file


def test_a_name_and_a_reason_in_a_switchs_log_and_tables(managed, run):
    switch = managed().start()
    job = switch.start_job(NAME, ranks=[0])
    env = {"WEIR_SWITCH": switch.address, "WEIR_JOB": NAME, "WEIR_RANK": 1, "WEIR_WORLD_SIZE": 2}
    env["PYTHONPATH"] = TOP / "nic/python"
    run(sys.executable, "-c", ABORTING_RANK, ODD, env=env, input="\n")
    reason = "rank 1 aborted the job: " + ODD_AS_TEXT.replace("\\xFF", "?")  # Python sends UTF-8.
    switch.process.wait_for(re.escape(f"job '{NAME_AS_TEXT}' failed: {reason}\n"))
    job.joined().tell("s")
    (error,) = job.errors()
    assert reason in error

    switch.start_job(NAME).joined().sum()
    for command in ("show jobs", "show job all", "show slots"):
        assert NAME_AS_TEXT in switch.do(command), command
    switch.process.stop()
    assert_printable(switch.process.output + error)


def test_a_name_and_a_reason_at_a_controller_and_its_successor(managed, spawn, write, runtime_dir):
    switch = managed(ports={"udp": {"socket": "127.0.0.2:0"}}).start()
    socket = runtime_dir / "controller.sock"
    file = fabric(controller={"listen": "127.0.0.1:0", "management": {"socket": str(socket)}})
    file["nodes"]["s0"] |= {"address": "127.0.0.2", "management": str(switch.socket)}
    file["nodes"]["h0"]["address"] = "127.0.0.1"
    first = spawn("weir", "controller", "-c", write(file))
    file["controller"]["listen"] = address = first.wait_for(r"ready: UDP (\S+)\n")[1]
    switch.start_job(NAME, WEIR_SWITCH=address).joined().sum()
    assert {job["name"] for job in switch.jobs()} == {NAME_AS_TEXT}
    first.stop()

    second = spawn("weir", "controller", "-c", write(file))
    second.wait_for(re.escape(f"job '{NAME_AS_TEXT}' was recovered"))
    second.wait_for("is ready")
    (job,) = request(socket, "GET", "/v1/jobs").json["jobs"]
    assert job["name"] == NAME_AS_TEXT
    assert {tree["job"] for tree in request(socket, "GET", "/v1/trees").json["trees"]} == {
        NAME_AS_TEXT
    }
    request(socket, "DELETE", f"/v1/jobs/{job['id']}", {"reason": "{}\n\x1b\x9b"})
    second.wait_for(re.escape("aborted the job: {}\\x0A\\x1B\\xC2\\x9B\n"))
    assert_printable(first.output + second.output + switch.process.output)


SWITCH = {"version": 1, "ports": {"p": {"socket": "127.0.0.1"}}}


@pytest.mark.parametrize(
    "name", ['a"b', "a\\b", "a\nb", "a\x1b[2J", "a\x9b", "<script>", "{}", "-o", "a b;c"]
)
def test_other_names_must_be_plain(run, write, name):
    def refuses(*command, status=1):
        said = run("weir", *command, status=status).stderr
        assert re.search("is not a name|has a control character", said)
        assert_printable(said)
        assert said.count("\n") == status  # A wrong call adds the usage.

    for change in (
        {"name": name},
        {"ports": {name: SWITCH["ports"]["p"]}},
        {"tenants": {name: {}}},
    ):
        refuses("switch", "--check", "-c", write(SWITCH | change))
    for file in (fabric(host=name), fabric(job=name)):
        refuses("plan", "--dot", write(file))
    if not name.startswith("-"):
        refuses("submit", "-c", write(fabric()), "-n", 1, name, status=2)


def test_errors_quote_what_they_were_given(run, write, tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text('runtime,inst_num,plan_cpu,plan_gpu,net_read\n"\x9b[2J",1,1,1,1\n')
    file = write(fabric())
    for command in (
        ("place", file, "--trace", trace),
        ("agent", "-c", file, "--host", ODD, "--state", tmp_path),
        ("doctor", "--switch", f"127.0.0.1:{ODD}"),
        ("plan", file, "--objective", ODD),
        ("bench", ODD),
        (ODD,),
    ):
        said = run("weir", *command, status=None)
        assert said.returncode in (1, 2) and "[2J" in said.stderr, said
        assert_printable(said.output)


def test_keywords_of_graphviz_and_yaml_stay_names(run, write):
    file = write(fabric(switch="subgraph", host="1.5e-3", job="null"))
    labels = re.findall(r'label="(.*?)"', run("weir", "plan", "--dot", file).stdout)
    assert {"subgraph", "1.5e-3"} < set(labels) and labels[0].startswith("null: ")

    ports = {name: {"interface": f"eth{n}"} for n, name in enumerate(["null", "no", "1e3"])}
    shown = run("weir", "switch", "--check", "-c", write(SWITCH | {"name": "NULL", "ports": ports}))
    file.write_text(shown.stdout)
    again = json.loads(run("weir", "switch", "--check", "--json", "-c", file).stdout)
    assert (again["name"], list(again["ports"])) == ("NULL", list(ports))
