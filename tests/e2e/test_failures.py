"""Ranks and switches that die, stop or disagree: every survivor gets the cause."""

import signal
import socket

import pytest

from tests.support.process import free_udp_port, wait_until

each_port = pytest.mark.parametrize("memif", [False, True], ids=["udp", "memif"])


def errors_of(ranks):
    assert [rank.wait() for rank in ranks] == [1] * len(ranks), ranks
    return [rank.stderr for rank in ranks]


@pytest.mark.parametrize(
    ("odd_call", "words"),
    [
        ("allreduce -e 400000", "allreduce(count=100000, f32, sum)"),
        ("allreduce -e 0", "allreduce(count=0, f32, sum)"),
        ("allreduce -e 400 -d int32", "allreduce(count=100, i32, sum)"),
        ("allreduce -e 400 -o max", "allreduce(count=100, f32, max)"),
        ("broadcast -e 400", "broadcast(count=100, f32, root=0)"),
    ],
)
def test_ranks_that_disagree_see_both_calls(run, odd_call, words):
    script = f"[ $WEIR_RANK = 1 ] && exec weir bench {odd_call}; exec weir bench allreduce -e 400"
    lines = run("weir", "run", "-n", 3, "--", "sh", "-c", script, status=1).stderr.splitlines()
    both = [f"rank 1 called {words}", "called allreduce(count=100, f32, sum)"]
    assert sum(all(call in line for call in both) for line in lines) == 3, lines


def test_an_absent_rank_is_named(managed):
    job = managed().start().start_job(world=3, ranks=[0, 2], WEIR_TIMEOUT=3)
    assert all("rank 1 never joined" in error for error in job.errors())


def test_two_claims_to_one_rank(managed):
    job = managed().start().start_job(world=3, ranks=[0, 1, 1])
    assert all("two processes claim rank 1" in error for error in job.errors())


@each_port
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_lost_rank_is_named_and_the_job_can_run_again(managed, memif, blow):
    switch = managed(aggregation={"lease": "3s"}).start()
    job = switch.start_job(memif=memif).joined().sum()
    survivor, victim = job.ranks
    victim.send_signal(blow)
    job.tell("s", [survivor])
    assert "rank 1 " in errors_of([survivor])[0]
    victim.send_signal(signal.SIGKILL)
    victim.wait()
    switch.start_job(memif=memif).joined().sum().finish()


@each_port
@pytest.mark.parametrize("order", ["", "f"], ids=["alone", "with a forked child"])
def test_a_dead_rank_is_noticed_without_its_lease(managed, order, memif):
    switch = managed(aggregation={"lease": "1h"}).start()
    job = switch.start_job(memif=memif, WEIR_TIMEOUT=3600).joined()
    survivor, victim = job.ranks
    job.tell(order)
    job.sum()
    victim.send_signal(signal.SIGKILL)
    job.tell("s", [survivor])
    assert ("rank 1 " if memif else "rank 1 died or exited") in errors_of([survivor])[0]


def test_a_dead_switch_is_noticed_without_its_lease(managed):
    switch = managed(aggregation={"lease": "1h"}).start()
    job = switch.start_job(WEIR_TIMEOUT=3600).joined().sum()
    address = switch.address
    switch.process.send_signal(signal.SIGKILL)
    job.tell("s")
    assert all(f"the switch at {address} has stopped" in error for error in job.errors())


def test_a_job_outlasts_the_switchs_lease_only_if_it_asks(managed):
    switch = managed(aggregation={"lease": "2s"}).start()
    patient = switch.start_job("patient", WEIR_LEASE=600).joined().sum()
    usual = switch.start_job("usual").joined().sum()
    for rank in (patient.ranks[1], usual.ranks[1]):
        rank.send_signal(signal.SIGSTOP)
    usual.tell("s", usual.ranks[:1])
    assert "WEIR_LEASE can lengthen" in errors_of(usual.ranks[:1])[0]
    patient.ranks[1].send_signal(signal.SIGCONT)
    patient.sum().finish()


@pytest.mark.parametrize(
    ("lease", "words"),
    [(61, "max_lease allows 60 s"), (0.01, "from 0.1 s to"), ("soon", "a number of seconds")],
)
def test_a_lease_that_cannot_be_had_is_an_error(managed, lease, words):
    job = managed(aggregation={"max_lease": "1min"}).start().start_job(WEIR_LEASE=lease)
    assert all("WEIR_LEASE" in error and words in error for error in job.errors())


def give_fixed_address(switch):
    address = f"127.0.0.1:{free_udp_port()}"
    switch.file.write_text(switch.file.read_text().replace("127.0.0.1:0", address))
    return address


def test_a_job_starts_without_one_switch_and_moves_to_it_when_it_comes(managed):
    first, second = managed(), managed().start()
    addresses = f"{give_fixed_address(first)},{second.address}"
    job = second.start_job(WEIR_SWITCH=addresses).joined().sum()
    first.start()
    wait_until(first.jobs, "the job to join the late switch")
    second.process.send_signal(signal.SIGKILL)
    job.sum().sum().finish()


def test_a_rank_that_makes_no_call_is_named(managed):
    job = managed().start().start_job(WEIR_TIMEOUT=3).joined().sum()
    job.tell("s", job.ranks[:1])
    assert "rank 1, which is alive but has not made the call" in errors_of(job.ranks[:1])[0]


def test_a_new_run_need_not_wait_for_the_lease_of_a_dead_one(managed):
    switch = managed(aggregation={"lease": "10min", "max_jobs": 1}).start()
    for rank in switch.start_job().joined().sum().ranks:
        rank.send_signal(signal.SIGKILL)
    switch.start_job().joined().sum().finish()


@each_port
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "ended"])
def test_a_switch_that_restarts(managed, memif, blow):
    switch = managed()
    give_fixed_address(switch)
    job = switch.start().start_job(memif=memif).joined().sum()
    switch.process.send_signal(blow)
    switch.process.wait()
    switch.start()
    job.tell("s")
    assert all("the switch" in error for error in job.errors())
    switch.start_job(memif=memif).joined().sum().finish()


def test_a_switch_that_never_answers(run):
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        env = {"WEIR_SWITCH": address, "WEIR_RANK": 0, "WEIR_WORLD_SIZE": 1, "WEIR_TIMEOUT": 0.5}
        rank = run("weir", "bench", "barrier", env=env, status=1)
    assert f"the switch at {address} did not answer" in rank.stderr


def test_a_job_outlives_one_of_its_two_switches_but_not_both(managed):
    first, second = (managed(aggregation={"lease": "3s"}).start() for _ in range(2))
    job = first.start_job(WEIR_SWITCH=f"{first.address},{second.address}").joined().sum()
    first.process.send_signal(signal.SIGKILL)
    job.sum().sum()
    second.process.send_signal(signal.SIGKILL)
    job.tell("s")
    assert all("no tree is left" in error for error in job.errors())
