"""Admission, quotas, leases and the operator's hold on jobs, through a real switch."""

import re
import signal
import time
from pathlib import Path

import pytest

from tests.support.process import wait_until

TENANTS = {"vision": {"token": "v-secret", "max_jobs": 1}, "speech": {"token": "s-secret"}}


def all_say(job, cause):
    errors = job.errors()
    assert all(cause in error for error in errors), errors


def reserved(switch):
    return switch.get("/v1/memory")["slot_bytes_reserved"]


def test_tokens_admit_and_keep_names_apart(managed):
    switch = managed(tenants=TENANTS).start()
    all_say(switch.start_job(), "the switch needs a token")
    all_say(switch.start_job(WEIR_TOKEN="guess"), "no such token")
    assert switch.get("/v1/drops")["drops"]["wrong_token"] >= 4

    vision = switch.start_job("train", WEIR_TOKEN="v-secret").joined()
    speech = switch.start_job("train", world=3, WEIR_TOKEN="s-secret").joined()
    vision.sum()
    speech.sum()
    assert {job["tenant"]: job["world"] for job in switch.jobs()} == {"vision": 2, "speech": 3}
    assert "give one of their numbers" in switch.do("job abort train", status=1)
    assert "secret" not in switch.do("show config", "show job all") + switch.process.output


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tenants": TENANTS}, "tenant 'vision' is at its quota of 1 job"),
        (
            {"cores": 2, "tenants": {"vision": {"token": "v-secret", "memory": "64KiB"}}},
            "of its quota left",
        ),
        ({"aggregation": {"max_jobs": 1}}, "the switch is full"),
    ],
)
def test_a_job_over_a_limit_is_told_why_and_fits_later(managed, settings, cause):
    switch = managed(**settings).start()
    first = switch.start_job("first", WEIR_TOKEN="v-secret").joined()
    all_say(switch.start_job("second", WEIR_TOKEN="v-secret"), cause)
    assert switch.get("/v1/jobs")["totals"]["jobs_refused"] == 1
    first.sum().finish()
    switch.wait_for_no_jobs()
    switch.start_job("second", WEIR_TOKEN="v-secret").joined().sum().finish()


def test_a_stopped_ranks_lease_returns_the_memory_and_spares_other_jobs(managed):
    switch = managed(aggregation={"lease": "4s"}).start()
    healthy = switch.start_job("healthy").joined()
    alone = reserved(switch)
    doomed = switch.start_job("doomed").joined().sum()
    assert reserved(switch) > alone > 0

    doomed.ranks.pop().send_signal(signal.SIGSTOP)
    doomed.tell("s")
    all_say(doomed, "rank 1 has been silent")
    wait_until(lambda: reserved(switch) == alone, "the memory to return")
    healthy.sum().finish()
    wait_until(lambda: switch.get("/v1/memory")["slot_bytes_in_use"] == reserved(switch) == 0)


def test_show_job_says_whom_it_waits_for(managed):
    switch = managed().start()
    job = switch.start_job("slow", world=4, ranks=[0])
    wait_until(lambda: switch.jobs("forming"), "rank 0 to join")
    assert "Waiting for ranks 1-3 to join" in switch.do("show job slow")

    job.ranks += switch.start_job("slow", world=4, ranks=[1, 2, 3]).ranks
    job.joined().sum()
    assert "Waiting" not in switch.do("show job slow")
    late = job.ranks[2]
    job.tell("s", [rank for rank in job.ranks if rank is not late])
    wait_until(lambda: switch.jobs()[0]["waiting_for"] == [2], "the job to be stuck")
    shown = switch.do("show job slow")
    assert re.search(r"Waiting for rank 2 to contribute\n  rank 2 at 127.0.0.1:\d+ was last", shown)
    assert switch.jobs()[0]["slots_open"] > 0

    job.tell("s", [late])
    job.finish()


def test_a_word_with_two_meanings_aborts_nothing(managed):
    switch = managed().start()
    first = switch.start_job("other", world=1).joined()
    number = switch.jobs()[0]["id"]
    named = switch.start_job(number, world=1).joined()
    prefixed = switch.start_job(f"id:{number}", world=1).joined()
    refusal = switch.do(f"job abort {number}", status=1)
    assert f"give id:0{number} for 'other', or name:{number} for" in refusal
    assert switch.request("DELETE", f"/v1/jobs/id:{number}").status == 409
    assert switch.request("GET", f"/v1/jobs/{number}").status == 409
    assert len(switch.jobs()) == 3

    for word, job in (
        (f"id:0{number}", first),
        (f"name:id:{number}", prefixed),
        (f"name:{number}", named),
    ):
        job.sum().tell("l")
        switch.do(f"job abort {word}")
        all_say(job, "operator aborted the job")


def test_a_port_may_be_named_like_the_number_of_another(managed):
    switch = managed(ports={name: {"socket": "127.0.0.1:0"} for name in ("1", "B", "2")}).start()
    assert "give id:1 for 'b', or name:1" in switch.do("port config mtu 1 2000", status=1)
    switch.do("port config mtu name:1 3000", "port config mtu id:1 4000", "port config mtu 2 5000")
    assert [port["mtu"] for port in switch.get("/v1/ports")["ports"]] == [3000, 4000, 5000]


def test_aborting_a_job_tells_its_ranks_and_no_others(managed):
    switch = managed().start()
    kept = switch.start_job("kept").joined()
    job = switch.start_job("runaway").joined()
    job.tell("l")
    switch.do('job abort runaway reason "over its time"')
    all_say(job, "operator aborted the job: over its time")
    assert [job["name"] for job in switch.jobs()] == ["kept"]
    kept.sum().finish()


def test_drain_refuses_new_jobs_and_stops_after_the_last(managed):
    switch = managed().start()
    job = switch.start_job("last").joined()
    assert "1 running" in switch.do("drain")
    all_say(switch.start_job("late"), "draining")
    job.sum()
    assert switch.process.returncode is None
    job.finish()
    assert switch.process.wait() == 0


def test_changes_under_traffic_lose_nothing(managed, tmp_path):
    switch = managed(cores=2).start()
    job = switch.start_job(memif=True).joined()
    job.tell("l")

    def summed():
        return switch.get("/v1/jobs")["totals"]["chunks_closed"]

    for number in range(3):
        for command in (
            "port config rate m0 2Gbit",
            "port config limit m0 64MiB",
            "port config ecn m1 1MiB 2MiB 50%",
            "port config mtu m1 8500",
            f"capture start {tmp_path}/{number}.pcapng count 500 snaplen 128",
            "port config rate m0 0",
            "port config mtu m1 9000",
            "capture stop",
            "show port xstats all",
        ):
            before = summed()
            switch.do(command)
            wait_until(lambda before=before: summed() > before, "more sums")
    assert "would not fit" in switch.do("port config mtu m0 1500", status=1)

    assert switch.get("/v1/jobs")["totals"]["chunks_requested"] == 0
    for port in switch.get("/v1/ports/all/stats")["ports"]:
        assert port["rx_missed"] == port["tx_dropped"] == 0, switch.do("show drops")
    job.finish()


def test_a_stopped_switch_pauses_a_job_until_it_starts(managed):
    switch = managed().start()
    job = switch.start_job().joined()
    switch.do("stop")
    job.tell("s")
    time.sleep(0.3)
    assert switch.get("/v1/jobs")["totals"]["bytes_in"] == 0
    switch.do("start")
    job.finish()
    assert all("summed 1" in rank.stdout for rank in job.ranks)


def cpu_seconds(pid, thread_name=""):
    threads = Path(f"/proc/{pid}/task").iterdir()
    chosen = [thread for thread in threads if (thread / "comm").read_text().startswith(thread_name)]
    assert chosen
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in chosen) / 1e9


def test_an_idle_switch_sleeps(managed):
    switch = managed(management={"listen": "127.0.0.1:0"}).start()
    switch.start_job(memif=True).joined().sum()
    pid = switch.process.pid

    # CPU time does not grow with the machine's load. The job stays, and sends its heartbeats.
    def is_idle():
        start, before, api_before = time.monotonic(), cpu_seconds(pid), cpu_seconds(pid, "weir-api")
        time.sleep(2)
        share = (cpu_seconds(pid) - before) / (time.monotonic() - start)
        print(f"the switch used {share:.2%} of a core")
        return share < 0.03 and cpu_seconds(pid, "weir-api") == api_before

    wait_until(is_idle, "the switch to sleep", timeout=20)
