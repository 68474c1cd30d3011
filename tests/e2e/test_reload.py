"""A changed file takes effect under traffic, or not at all."""

import json
import signal

import pytest

from tests.e2e.test_api import parse_metrics
from tests.e2e.test_excess import fabric_in
from tests.support.managed import request


def edit(file, **changes):
    """A key is a path with "__" between its steps, and a value of None removes it."""
    config = json.loads(file.read_text())
    for key, value in changes.items():
        *steps, last = key.split("__")
        place = config
        for step in steps:
            place = place.setdefault(step, {})
        place[last] = value
        if value is None:
            del place[last]
    file.write_text(json.dumps(config))


def reload_failed(switch):
    return parse_metrics(switch.request("GET", "/metrics").text)["weir_last_reload_failed"][0][1]


def routed(managed, runtime_dir, **settings):
    switch = managed(**settings)
    up = {"socket": str(runtime_dir / "up.sock")}
    edit(switch.file, ports__up={"memif": up, "mode": "routed", "address": "10.0.0.1/24"})
    return switch


def test_settings_change_under_a_running_job(managed, runtime_dir, run):
    routes = [{"to": f"10.{number}.0.0/16", "via": "10.0.0.2"} for number in (1, 2)]
    switch = routed(managed, runtime_dir, routes=routes).start()
    job = switch.start_job().joined().sum()
    job.tell("l")
    assert "has the settings in force" in switch.do("reload")

    routes = [{"to": "10.2.0.0/16", "via": "10.0.0.3"}, {"to": "default", "via": "10.0.0.4"}]
    edit(
        switch.file,
        routes=routes,
        ports__udp__queue={"rate": "2Gbit"},
        ports__m0__mtu=2000,
        aggregation={"window": 8, "lease": "20s"},
    )
    switch.process.send_signal(signal.SIGHUP)
    changed = switch.process.wait_for(r"reloaded \S+: (aggregation.*)")[1].split(", ")
    assert {"aggregation.window", "ports.udp.queue.rate", "ports.m0.mtu", "routes"} < set(changed)
    wanted = json.loads(run("weir", "switch", "-c", switch.file, "--check", "--json").stdout)
    wanted["ports"]["udp"]["socket"] = switch.address
    assert switch.get("/v1/config") == wanted
    assert [route["via"] for route in switch.get("/v1/routes")["routes"][1:]] == [
        ["10.0.0.3"],
        ["10.0.0.4"],
    ]

    switch.start_job("later").joined().sum()
    windows = {each["name"]: each["window"] for each in switch.jobs()}
    assert windows["later"] == 8 < windows["job"]
    assert [rank.returncode for rank in job.ranks] == [None, None]

    switch.do("port config mtu m1 3000")
    assert run("weir", "switch", "-c", switch.file, "--reload").stdout.startswith(
        "Changed ports.m1.mtu"
    )


def test_tenants_come_go_and_change_tokens_while_their_jobs_run_on(managed):
    switch = managed(tenants={"a": {"token": "old", "max_jobs": 2}, "b": {"token": "b"}}).start()
    running = [switch.start_job(token, WEIR_TOKEN=token).joined().sum() for token in ("old", "b")]
    edit(switch.file, tenants={"c": {"token": "c"}, "a": {"token": "new", "max_jobs": 1}})
    assert switch.do("reload").split("\n")[:-1] == [
        f"Changed tenants.{key}" for key in ("a.token", "a.max_jobs", "b", "c")
    ]
    for token, cause in (("old", "no such token"), ("b", "no such token"), ("new", "its quota")):
        assert cause in switch.start_job("next", world=1, WEIR_TOKEN=token).errors()[0]
    switch.start_job(WEIR_TOKEN="c").joined().sum().finish()
    assert sorted(job["tenant"] for job in switch.jobs() if job["name"] != "job") == ["a", "b"]
    for job in running:
        job.sum().finish()


def test_a_refused_reload_changes_nothing(managed, runtime_dir, run):
    switch = routed(managed, runtime_dir, aggregation={"max_jobs": 8})
    ports = json.loads(switch.file.read_text())["ports"]
    edit(switch.file, ports={name: ports[name] for name in ("m0", "udp", "m1", "up")})
    job = switch.start().start_job().joined().sum()
    sound, before = switch.file.read_text(), switch.get("/v1/config")
    for changes, cause in (
        ({"cores": 2, "udp_port": 5000}, "a restart is needed for cores, udp_port"),
        ({"aggregation__memory": "64MiB"}, "needed for aggregation.memory"),
        ({"aggregation__max_jobs": 9}, "needed for aggregation.max_jobs"),
        ({"management__token": "secret"}, "needed for management.token"),
        ({"ports__up__address": "10.0.0.9/24"}, "needed for ports.up.address"),
        ({"ports__m1": None}, "needed for ports"),
        ({"faults": {"loss": "1%"}}, "needed for faults"),
        ({"prots": 1}, "did you mean 'ports'"),
        ({"ports__udp__mtu": 1000}, "ports.udp: job job sends chunks"),
    ):
        switch.file.write_text(sound)
        edit(switch.file, ports__m0__mtu=2000, aggregation__window=8, **changes)
        assert cause in switch.do("reload", status=1)
        assert switch.get("/v1/config") == before
    assert reload_failed(switch)
    run("weir", "switch", "-c", switch.file, "--reload", status=1)

    other = switch.file.with_name("other.json")
    other.write_text(sound)
    assert "only its own file" in run("weir", "switch", "-c", other, "--reload", status=1).stderr

    switch.file.unlink()
    switch.process.send_signal(signal.SIGHUP)
    switch.process.wait_for("warning: the reload changed nothing: cannot read")
    switch.file.write_text(sound)
    switch.do("reload")
    assert not reload_failed(switch)
    job.sum().finish()


@pytest.mark.parametrize("daemon", ["controller", "agent"])
def test_the_other_daemons_start_anew_from_a_sound_file_only(spawn, runtime_dir, daemon):
    file = fabric_in(runtime_dir)
    own = ["--host", "h", "--state", runtime_dir] if daemon == "agent" else []
    process = spawn("weir", daemon, "-c", file, *own)
    process.wait_for("is ready")
    sound = file.read_text()
    for changes, line in (
        ({"nodse": 1}, "changed nothing: .*did you mean 'nodes'"),
        # This fails only once the old daemon has gone.
        ({"nodes__s__management": None, "nodes__h__gpus": None}, r"(changed nothing[\s\S]*){2}"),
        ({"nodes__s__management": "other.sock"}, "reloaded"),
    ):
        file.write_text(sound)
        edit(file, **changes)
        process.send_signal(signal.SIGHUP)
        process.wait_for(line)
    process.wait_for("switch 's' is silent.*other.sock")
    if daemon == "controller":
        assert request(runtime_dir / "api.sock", "GET", "/v1/fabric").status == 200
    assert process.stop() == 0
