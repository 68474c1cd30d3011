"""Ranks on a released library get exact results from today's switch and controller."""

import contextlib
import re
import signal
from subprocess import PIPE

import pytest

from tests.released.fabric import Fabric
from tests.support.process import wait_until

FAULTS = {"loss": 0.02, "duplicate": 0.02, "reorder": 0.05}
FAULT_FLAGS = [f"--{name}={share}" for name, share in FAULTS.items()]
TENANTS = {"vision": {"token": "secret"}}
PROMPTED_BYTES = 4 * 30001  # Of one sum of prompted_rank.c.

each_transport = pytest.mark.parametrize("transport", ["udp", "dpdk"])
each_port = pytest.mark.parametrize("memif", [False, True], ids=["udp", "memif"])


@pytest.fixture
def lossy_fabric(processes, runtime_dir, managed):
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            Fabric(processes, runtime_dir, managed, faults=FAULTS, **settings)
        )


def assert_lost_packets(switch):
    drops = switch.get("/v1/drops")["drops"]
    assert drops["injected_loss_in"] + drops["injected_loss_out"] > 0


@each_transport
@pytest.mark.parametrize(
    ("world", "case", "env"),
    [
        pytest.param(4, "collectives.c", {}, id="every collective"),
        pytest.param(3, "collectives.c", {"WEIR_REPRODUCIBLE": 1}, id="reproducible collectives"),
        pytest.param(3, "values.c arrival_orders", {"WEIR_REPRODUCIBLE": 1}, id="rank order"),
        pytest.param(2, "values.c edges", {}, id="counts at every edge"),
        pytest.param(3, "values.c in_background", {}, id="calls in flight"),
        pytest.param(3, "quorum.c all", {}, id="quorum with a late rank"),
    ],
)
def test_exact_results_from_a_switch(release, launch, program, world, case, env, transport):
    name, *arguments = case.split()
    env = release.library | env | {"WEIR_TRANSPORT": transport}
    ranks = launch(world, [program(name), *arguments], env, *FAULT_FLAGS, "--counters")
    assert ranks.stdout.count(f"passed on {transport}") == world, ranks
    assert re.search(r"injected_loss_(in|out)\D+[1-9]", ranks.stdout), ranks


def test_the_released_python_package(release, python_checks):
    python_checks(release.source, release.library, *FAULT_FLAGS)


def test_an_abort_reaches_the_other_ranks(release, launch, program):
    ranks = launch(3, [program("conduct.c"), "aborted"], release.library)
    assert ranks.stdout.count("passed on") == 3, ranks


@each_port
def test_a_token_admits_a_job_to_a_switch_of_two_cores(release, managed, memif):
    switch = managed(tenants=TENANTS, faults=FAULTS, cores=2).start()
    for error in switch.start_job(memif=memif, WEIR_TOKEN="wrong", **release.library).errors():
        assert "token" in error
    job = switch.start_job(memif=memif, WEIR_TOKEN="secret", **release.library).joined().sum()
    assert [each["tenant"] for each in switch.jobs()] == ["vision"]
    job.sum().finish()
    switch.wait_for_no_jobs()


def test_a_dead_rank_is_named(release, managed):
    job = managed().start().start_job(memif=True, **release.library).joined().sum()
    survivor, victim = job.ranks
    victim.send_signal(signal.SIGKILL)
    job.tell("s", [survivor])
    assert survivor.wait() == 1
    assert "rank 1 " in survivor.stderr


@pytest.mark.parametrize("victim", [0, 1])
def test_a_job_on_two_trees_fails_over_during_its_calls(release, managed, victim):
    switches = [managed(faults=FAULTS).start() for _ in range(2)]
    both = ",".join(switch.address for switch in switches)
    job = switches[0].start_job(world=3, WEIR_SWITCH=both, **release.library).joined()

    def wait_for_sums(switch):
        enough = switch.get("/v1/jobs")["totals"]["bytes_in"] + 30 * PROMPTED_BYTES
        wait_until(lambda: switch.get("/v1/jobs")["totals"]["bytes_in"] > enough, job.ranks)

    job.tell("l")
    wait_for_sums(switches[victim])
    switches[victim].process.send_signal(signal.SIGKILL)
    wait_for_sums(switches[1 - victim])
    job.finish()


@pytest.mark.parametrize(
    ("job", "env"),
    [
        pytest.param({}, {}, id="reserved"),
        pytest.param({}, {"WEIR_REPRODUCIBLE": 1}, id="reproducible"),
        pytest.param({"memory": "shared"}, {}, id="shared"),
    ],
)
def test_every_collective_on_two_levels(release, lossy_fabric, program, spawn, job, env):
    fabric = lossy_fabric().start_controller(job=job, tenants=TENANTS)
    env = release.library | env | {"WEIR_TOKEN": "secret"}
    ranks = [spawn(program("collectives.c"), env=fabric.rank_env(rank) | env) for rank in range(4)]
    assert [rank.wait() for rank in ranks] == [0] * 4, ranks
    for switch in fabric.switches.values():
        assert switch.get("/v1/jobs")["totals"]["chunks_closed"] > 0
        assert_lost_packets(switch)


def test_a_quorum_on_two_levels_loses_no_input(release, lossy_fabric, program, spawn):
    fabric = lossy_fabric().start_controller()
    env = release.library | {"WEIR_QUORUM": 3}
    ranks = [
        spawn(program("late.c"), env=fabric.rank_env(rank) | env, stdin=PIPE) for rank in range(4)
    ]
    for rank in ranks[:3]:
        rank.popen.stdin.close()
    for rank in ranks[:3]:
        rank.wait_for("3 contributors")
    ranks[3].popen.stdin.close()
    assert [rank.wait() for rank in ranks] == [0] * 4, ranks


def test_the_controller_refuses_a_wrong_token(release, lossy_fabric):
    fabric = lossy_fabric().start_controller(tenants=TENANTS)
    for error in fabric.start_job(WEIR_TOKEN="wrong", **release.library).errors():
        assert "token" in error


def test_acks_let_a_rank_send_a_whole_reserved_part(release, lossy_fabric):
    fabric = lossy_fabric(aggregation={"max_chunk": 256})
    fabric.start_controller("--objective", "traffic", job={"parts": [PROMPTED_BYTES]}, mtu=576)
    job = fabric.start_job(**release.library).joined()
    (tree,) = fabric.get("/v1/trees")["trees"]
    assert [each["memory"] for each in tree["aggregators"]] == ["reserved", "part", "part"]

    # No result can come while rank 0 sends alone, so only ACKs take it past this limit.
    chunks = -(-PROMPTED_BYTES // 256)
    assert 0 < tree["max_in_flight"] < chunks
    job.tell("s", job.ranks[:1])
    leaf = fabric.switches["leaf0"]
    wait_until(lambda: leaf.jobs()[0]["slots_open"] >= chunks, "the leaf to hold the part")
    job.tell("s", job.ranks[1:])
    job.tell("s")
    job.finish()
    assert_lost_packets(leaf)


def test_a_job_moves_to_new_trees_after_a_switch_restarts(release, lossy_fabric):
    fabric = lossy_fabric().start_controller()
    job = fabric.start_job(**release.library).joined().sum()
    spine = fabric.switches["spine"]
    spine.process.send_signal(signal.SIGKILL)
    spine.process.wait()
    spine.start()
    job.sum().sum()
    assert fabric.get("/v1/jobs")["jobs"][0]["plan"] > 1
    job.finish()


def test_a_job_outlives_its_controller(release, lossy_fabric):
    fabric = lossy_fabric().start_controller()
    job = fabric.start_job(**release.library).joined().sum()
    fabric.controller.stop()
    job.sum()
    fabric.start_controller().controller.wait_for("job 'job' was recovered")
    job.sum().finish()
    wait_until(lambda: fabric.get("/v1/jobs")["jobs"][0]["state"] == "finished", "the job's end")
