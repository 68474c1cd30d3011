"""Each mix of released and new parts works, or gives an error that names both wire versions."""

import re
import signal

import pytest

from tests.released import version1
from tests.released.fabric import Fabric, name_of, serving, udp_socket
from tests.support.managed import Job
from tests.support.process import wait_until

each_port = pytest.mark.parametrize("memif", [False, True], ids=["udp", "memif"])


@pytest.fixture
def fabric(processes, runtime_dir, managed):
    with Fabric(processes, runtime_dir, managed, faults={"loss": 0.02}) as made:
        yield made


def wire_version_of(switch):
    return switch.get("/v1/switch")["wire_version"]


def assert_names(versions, error):
    named = re.findall(r"versions? (\d+)(?: and (\d+))?", error)
    assert {int(number) for pair in named for number in pair if number} == versions, error


def check_mixed_job(release, switch, jobs):
    job = Job([rank for each in jobs for rank in each.ranks])
    versions = {release.recording("versions")["wire_version"], wire_version_of(switch)}
    if len(versions) == 1:
        job.joined().sum().finish()
        return
    for error in job.errors():
        assert_names(versions, error)


@each_port
@pytest.mark.parametrize("released_rank", [0, 1])
def test_a_job_of_mixed_ranks_at_a_switch(release, managed, released_rank, memif):
    switch = managed().start()
    envs = [release.library if rank == released_rank else {} for rank in range(2)]
    first = switch.start_job(ranks=[0], memif=memif, **envs[0])
    wait_until(lambda: switch.jobs("forming"), "the first rank")
    check_mixed_job(release, switch, [first, switch.start_job(ranks=[1], memif=memif, **envs[1])])
    switch.start_job(memif=memif, **release.library).joined().sum().finish()


def test_a_job_of_mixed_ranks_at_a_controller(release, fabric):
    released = fabric.start_controller().start_job(range(3), **release.library)
    wait_until(
        lambda: [job["waiting_for"] for job in fabric.get("/v1/jobs")["jobs"]] == [[3]],
        "the released ranks",
    )
    check_mixed_job(release, fabric.switches["spine"], [released, fabric.start_job([3])])


def test_a_released_job_and_a_new_one_share_a_switch(release, managed):
    switch = managed(faults={"loss": 0.02, "duplicate": 0.02, "reorder": 0.05}).start()
    jobs = [switch.start_job("old", **release.library).joined(), switch.start_job("new").joined()]
    for job in jobs:
        job.tell("l")
    wait_until(lambda: [job["chunks_closed"] > 500 for job in switch.jobs()] == [True] * 2, jobs)
    for job in jobs:
        job.finish()


def test_the_released_controllers_tree_serves_its_ranks_and_is_taken_over(release, fabric):
    controller = version1.Controller(release.recording("installed_tree"))
    listener = udp_socket()
    fabric.controller_address = listener.getsockname()
    with serving([listener], controller.answer):
        job = fabric.start_job(**release.library)
        controller.install(fabric.switches)
        job.joined().sum().sum()

    # Today's controller reads the plan from the root's note, and later replaces it.
    fabric.start_controller().controller.wait_for("job 'job' was recovered")
    (tree,) = wait_until(lambda: fabric.get("/v1/trees")["trees"], "the tree to be listed")
    assert [each["node"] for each in tree["aggregators"]] == list(fabric.switches)
    job.sum()
    spine = fabric.switches["spine"]
    spine.process.send_signal(signal.SIGKILL)
    spine.process.wait()
    spine.start()
    job.sum().finish()


def test_todays_rank_and_doctor_at_a_version_1_switch(managed, run):
    switch = managed().start()
    versions = {1, wire_version_of(switch)}
    peer = udp_socket()
    with serving([peer], version1.answer_as_a_switch):
        for error in switch.start_job(WEIR_SWITCH=name_of(peer), WEIR_COMPRESS="int8").errors():
            assert_names(versions, error)
            assert name_of(peer) in error
        assert_names(versions, run("weir", "doctor", "--switch", name_of(peer), status=1).stdout)
