"""One host floods a switch and its controller, while each has a job that checks its sums."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from tests.lab.fabrics import bench, buffers_in_use, exact, resident_bytes, star
from tests.support.process import wait_until

FLOODER = "h2"
TENANTS = {"team": {"token": "only-the-team-knows"}}
# The rendezvous tables, and buffers that are touched for the first time. If the flood's names were
# all kept, they would take over 150 MiB.
MOST_GROWTH = 40 << 20


def give_tenants_to_switch(lab, file):
    config = yaml.safe_load(Path(lab.status()["nodes"]["s0"]["switch"]["config"]).read_text())
    file.write_text(json.dumps(config | {"tenants": TENANTS}))
    lab.command("kill", "s0")
    lab.start("exec", "s0", "--", "weir", "switch", "-c", file).wait_for(r"\bready\b")
    wait_until(lambda: lab.ask_controller("/v1/fabric")["nodes"][0]["answers"], "the switch")


def forming(jobs):
    return [job for job in jobs["jobs"] if job["state"] == "forming"]


@pytest.mark.parametrize("has_token", [False, True])
def test_a_flood_neither_grows_memory_nor_harms_a_job(planned, summer, tmp_path, has_token):
    fabric = star(3, jobs={name: ["h0", "h1"] for name in ("old", "new")})
    for link in fabric["links"][:2]:
        link["rate"] = "50Mbit"  # So that the jobs leave some CPU time.
    fabric["controller"] = {"tenants": TENANTS} if has_token else {}
    lab = planned(fabric)
    if has_token:
        give_tenants_to_switch(lab, tmp_path / "switch.json")
    token = TENANTS["team"]["token"] if has_token else None
    addresses = [lab.address("s0"), lab.address("controller")]
    envs = [{"WEIR_SWITCH": address, "WEIR_TOKEN": token} for address in addresses]
    pids = [lab.get("s0", "/v1/switch")["pid"], lab.status()["controller"]["pid"]]

    def summed():
        return {
            job["id"]: job["bytes_in"]
            for job in lab.get("s0", "/v1/jobs")["jobs"]
            if job["name"] == "old"
        }

    def reserved():
        return lab.get("s0", "/v1/memory")["slot_bytes_reserved"]

    idle = buffers_in_use(lab, "s0")
    running = [lab.start_job("old", summer, tmp_path / "end", env=env) for env in envs]
    wait_until(lambda: sum(map(bool, summed().values())) == 2, "both jobs to sum")
    resident, reserved_before = [resident_bytes(pid) for pid in pids], reserved()

    script = Path(__file__).with_name("flood.py")
    flood = lab.start("exec", FLOODER, "--", sys.executable, script, *addresses, tmp_path / "stop")
    flood.wait_for("flooding")
    before = summed()
    assert reserved() == reserved_before
    for jobs in (lab.get("s0", "/v1/jobs"), lab.ask_controller("/v1/jobs")):
        assert len(forming(jobs)) <= (0 if has_token else 128)
        assert sum(len(job["waiting_for"]) for job in forming(jobs)) <= 16384
    for job in [lab.start_job("new", *bench("16K"), env=env) for env in envs]:
        exact(job)
    wait_until(lambda: all(summed()[id] > before[id] for id in before), "sums during the flood")
    assert flood.returncode is None, "the new jobs started only after the flood"
    (tmp_path / "stop").touch()
    assert flood.wait() == 0, flood

    growth = [resident_bytes(pid) - old for pid, old in zip(pids, resident, strict=True)]
    print(f"the switch and the controller grew by {growth} bytes in {flood.stdout}")
    assert max(growth) < MOST_GROWTH
    counts, drops = json.loads(flood.stdout), lab.get("s0", "/v1/drops")["drops"]
    for told in counts.values():
        assert told["bytes_received"] <= told["bytes_sent"]
        if has_token:
            assert told["refused"] > 0.9 * told["joins"] and "pending" not in told
        else:
            assert 1000 < told["pending"] < 0.9 * told["joins"] and "refused" not in told
    sent = counts["switch"]
    turned_away = drops["wrong_token" if has_token else "too_many_joins"]
    assert 0.9 * sent["joins"] < turned_away + sent.get("pending", 0) <= sent["joins"]
    assert drops["wrong_key"] == pytest.approx(sent["keys"], rel=0.1)

    (tmp_path / "end").touch()
    assert [job.wait() for job in running] == [0, 0], running
    wait_until(lambda: buffers_in_use(lab, "s0") == idle, "every buffer and slot to return")
    wait_until(lambda: not forming(lab.get("s0", "/v1/jobs")), "the switch to forget the flood")
    wait_until(lambda: not forming(lab.ask_controller("/v1/jobs")), "the controller to forget it")
