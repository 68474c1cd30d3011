"""Jobs whose ranks aggregate too: with no switch, beside one, and through its death."""

import contextlib
import json
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.managed import Job
from tests.support.process import free_udp_port, wait_until
from tests.support.tree import TOP

AUTO = {"WEIR_RANK_TREES": "auto"}
# Its ranks do not sum through shared memory, so all data takes the trees.
ON_TREES = AUTO | {"WEIR_REPRODUCIBLE": 1}
COLLECTIVES = ["allreduce", "broadcast", "reduce", "allgather", "reduce_scatter"]
PYTHON = {"PYTHONPATH": TOP / "nic/python"}


@pytest.fixture
def start_ranks(spawn, prompted_rank):
    """`start_ranks(lambda rank: variables)` gives a Job."""

    def start(variables, ranks=(0, 1), command=(prompted_rank,)):
        options = {"stdin": subprocess.PIPE, "bufsize": 0}
        return Job([spawn(*command, env=AUTO | variables(rank), **options) for rank in ranks])

    return start


def meeting_at(address, world=2, **more):
    fixed = {"WEIR_RENDEZVOUS": address, "WEIR_WORLD_SIZE": world} | more
    return lambda rank: fixed | {"WEIR_RANK": rank}


def local_address():
    return f"127.0.0.1:{free_udp_port()}"


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_every_collective_runs_with_no_switch(run, collective):
    bench = (
        "weir",
        "bench",
        collective,
        "-b",
        96,
        "-e",
        "1M",
        "-f",
        20,
        "-n",
        2,
        "-w",
        0,
        "--json",
    )
    ranks = run("weir", "run", "-n", 3, "--no-switch", "--", *bench, env={"WEIR_REPRODUCIBLE": 1})
    report = json.loads(ranks.stdout)
    assert [row["in_place"]["wrong"] for row in report["results"]] == [0] * 4
    assert report["traffic"] == [{"through": "ranks", "share": 1}]


def test_weir_run_keeps_all_data_on_its_switch(run):
    bench = ("weir", "bench", "allreduce", "-b", "1M", "-e", "1M", "-n", 20)
    env = {"WEIR_RANK_TREES": None, "WEIR_TRANSPORT": "udp"}
    ranks = run("weir", "run", "-n", 2, "--", *bench, env=env)
    assert re.findall(r"# Traffic through (.*):\d+ : (.*)", ranks.stdout) == [
        ("127.0.0.1", "100.0%")
    ]


def test_no_switch_refuses_the_switchs_options(run):
    refused = run("weir", "run", "-n", 2, "--no-switch", "--loss", "1%", "--", "true", status=2)
    assert "--no-switch goes only with -n" in refused.stderr


def test_reproducible_bits_are_those_of_one_switch(run):
    script = """
import array, hashlib, random, weir
with weir.Communicator.from_env() as comm:
    random.seed(comm.rank)
    values = array.array("f", (random.gauss(0, 10 ** random.randrange(9)) for _ in range(99999)))
    print(hashlib.sha256(comm.allreduce(values)).hexdigest())
"""
    env = PYTHON | {"WEIR_REPRODUCIBLE": 1}
    digests = [
        run("weir", "run", "-n", 4, *how, "--", sys.executable, "-c", script, env=env).stdout
        for how in ([], ["--no-switch"])
    ]
    found = re.findall(r"\w{64}", "".join(digests))
    assert found == found[:1] * 8 != []


def test_a_quorum_goes_on_without_the_rank_that_roots_the_tree(run, tmp_path):
    script = f"""
import array, os, time, weir
with weir.Communicator.from_env() as comm:
    while comm.rank == 0 and not os.path.exists({str(tmp_path / "done")!r}):
        time.sleep(0.01)
    values = array.array("i", [comm.rank + 1] * 9999)
    turnout = comm.allreduce_quorum(values, quorum=weir.Quorum(ranks=2))
    open({str(tmp_path / "done")!r}, "w").close()
    os.write(1, f"{{values[-1]}} of {{turnout.contributors}}\\n".encode())
"""
    ranks = run(
        "weir", "run", "-n", 3, "--no-switch", "--", sys.executable, "-c", script, env=PYTHON
    )
    assert ranks.stdout == "5 of 2\n" * 3


LAUNCHERS = {
    "torchrun": lambda rank, port: {
        "RANK": rank,
        "WORLD_SIZE": 2,
        "MASTER_ADDR": "localhost",
        "MASTER_PORT": port,
    },
    "Open MPI": lambda rank, port: {
        "OMPI_COMM_WORLD_RANK": rank,
        "OMPI_COMM_WORLD_SIZE": 2,
        "OMPI_COMM_WORLD_LOCAL_SIZE": 2,
        "PMIX_NAMESPACE": port,
    },
    "MPICH": lambda rank, port: {
        "PMI_RANK": rank,
        "PMI_SIZE": 2,
        "MPI_LOCALNRANKS": 2,
        "PMI_KVSNAME": port,
    },
    "srun": lambda rank, port: {
        "SLURM_PROCID": rank,
        "SLURM_NTASKS": 2,
        "SLURM_JOB_ID": port,
        "SLURM_STEP_NODELIST": "127.0.[0-1].[2-3,7],other",
    },
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_launchers_variables_are_enough(start_ranks, launcher):
    port = free_udp_port()
    start_ranks(lambda rank: LAUNCHERS[launcher](rank, port)).joined().sum().finish()


def test_rank_0_may_come_last(start_ranks):
    variables = meeting_at(local_address(), WEIR_REPRODUCIBLE=1)
    early = start_ranks(variables, [1])
    wait_until(lambda: has_socket(early.ranks[0]))
    Job(start_ranks(variables, [0]).ranks + early.ranks).joined().sum().finish()


def has_socket(process):
    with contextlib.suppress(FileNotFoundError):  # The loader's descriptors come and go.
        return "socket" in str([*map(Path.readlink, Path(f"/proc/{process.pid}/fd").iterdir())])
    return False


def test_one_launchs_communicators_share_the_port(run):
    script = """
import array, os, weir
with weir.Communicator.from_env() as all:
    pair, place = divmod(all.rank, 2)
    with weir.Communicator(place, 2, f"pair{pair}") as own:
        total = own.allreduce(array.array("i", [all.rank]))[0]
    os.write(1, f"{total}\\n".encode())
    all.barrier()
"""
    ranks = run(
        "weir", "run", "-n", 4, "--no-switch", "--", sys.executable, "-c", script, env=PYTHON
    )
    assert sorted(ranks.stdout.split()) == ["1", "1", "5", "5"]


def test_a_job_can_start_again_while_rank_0_is_still_leaving(run):
    script = """
import time, weir
for _ in range(5):
    with weir.Communicator.from_env() as comm:
        comm.barrier()
        time.sleep(0.1 * (comm.rank == 0))
"""
    run("weir", "run", "-n", 3, "--no-switch", "--", sys.executable, "-c", script, env=PYTHON)


def test_rank_0_can_open_a_free_port_and_publish_it(spawn):
    script = """
import array, sys, weir
rank = len(sys.argv) - 1
address = sys.argv[1] if rank else weir.open_rendezvous("127.0.0.1")
assert rank or address == weir.open_rendezvous("127.0.0.1")
print(address, flush=True)
with weir.Communicator(rank, 2, rendezvous=address, rank_trees="auto", token="own") as comm:
    print("sum", comm.allreduce(array.array("i", [rank + 1]))[0])
"""
    env = PYTHON | {"WEIR_SWITCH": "127.0.0.1:9"}
    first = spawn(sys.executable, "-c", script, env=env)
    second = spawn(sys.executable, "-c", script, first.wait_for(r"^127.*\d\n")[0], env=env)
    assert [(rank.wait(), rank.stdout.split()[-1]) for rank in (first, second)] == [(0, "3")] * 2


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({}, "neither WEIR_SWITCH nor WEIR_RENDEZVOUS is set"),
        (
            {"WEIR_RENDEZVOUS": "localhost"},
            "WEIR_RENDEZVOUS is 'localhost': it should be HOST:PORT",
        ),
        ({"WEIR_RENDEZVOUS": "127.0.0.1:70000"}, "WEIR_RENDEZVOUS is '127.0.0.1:70000'"),
        ({"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "x"}, "MASTER_PORT is 'x'"),
        ({"WEIR_RANK_TREES": "on"}, "it should be auto or off"),
        ({"WEIR_RANK_TREES": "off"}, "WEIR_SWITCH is not set, and WEIR_RANK_TREES is off"),
        ({"WEIR_TRANSPORT": "verbs"}, "only the udp transport works without a switch"),
        ({"WEIR_WORLD_SIZE": 1025}, "without a switch has at most 1024 ranks"),
        ({"WEIR_RANK_PORTS": "5000"}, "it should be a range"),
        ({"WEIR_RANK_PORTS": "5000-4000"}, "'4000' is not a whole number from 5000"),
    ],
)
def test_a_bad_setting_is_named(start_ranks, variables, cause):
    job = start_ranks(lambda rank: {"WEIR_RANK": rank, "WEIR_WORLD_SIZE": 2} | variables, [0])
    assert cause in job.errors()[0]


def test_a_rendezvous_in_the_options_is_blamed_and_not_the_variable(run):
    script = "import weir; weir.Communicator(0, 2, rendezvous='127.0.0.1:9')"
    failed = run(sys.executable, "-c", script, env=PYTHON | {"WEIR_SWITCH": "127.0.0.1"}, status=1)
    assert "takes the place of a switch, and WEIR_RANK_TREES is off" in failed.stderr


def test_a_wrong_rendezvous_is_named(start_ranks):
    address = local_address()
    (error,) = start_ranks(meeting_at(address, WEIR_TIMEOUT=0.5), [1]).errors()
    assert f"the rendezvous at {address} did not answer" in error
    assert "rank 0 has not started, or listens elsewhere" in error


def test_two_jobs_on_one_port_are_told_so(start_ranks):
    address = local_address()
    first = start_ranks(meeting_at(address, WEIR_JOB="first")).joined()
    zero, one = start_ranks(meeting_at(address, WEIR_JOB="second", WEIR_TIMEOUT=2)).errors()
    assert f"cannot open UDP port {address.split(':')[1]}, since another job" in zero
    assert f"rank 0 never joined; the rendezvous at {address} may be another job's" in one
    first.sum().finish()


def test_the_rendezvous_needs_the_jobs_token(start_ranks):
    address = local_address()
    first = start_ranks(meeting_at(address, WEIR_TOKEN="right"), [0])
    assert "the rendezvous needs a token" in start_ranks(meeting_at(address), [1]).errors()[0]
    second = start_ranks(meeting_at(address, WEIR_TOKEN="right"), [1])
    Job(first.ranks + second.ranks).joined().sum().finish()


def test_an_aggregator_takes_its_port_from_the_range_and_admits_no_other_job(start_ranks):
    port = free_udp_port()
    ports = {"WEIR_RANK_PORTS": f"{port}-{port}"}
    job = start_ranks(meeting_at(local_address(), world=1, **ports), [0]).joined()
    stranger = start_ranks(meeting_at("", world=1, WEIR_SWITCH=f"127.0.0.1:{port}"), [0])
    assert "the aggregator of rank 0 needs a token" in stranger.errors()[0]
    crowded = start_ranks(meeting_at(local_address(), world=1, **ports), [0])
    assert f"any UDP port from {port} to {port}, as WEIR_RANK_PORTS asks" in crowded.errors()[0]
    job.sum().finish()


@pytest.mark.parametrize("victim", [0, 1])
def test_a_dead_rank_is_named_with_no_switch(start_ranks, victim):
    job = start_ranks(meeting_at(local_address(), WEIR_REPRODUCIBLE=1)).joined().sum()
    job.ranks[victim].send_signal(signal.SIGKILL)
    survivor = job.ranks[1 - victim]
    job.tell("s", [survivor])
    assert survivor.wait() == 1
    assert re.search(f"rank {victim} .*its port is closed", survivor.stderr)


def test_a_rank_that_left_is_named_with_the_users_call(start_ranks):
    job = start_ranks(meeting_at(local_address(), WEIR_REPRODUCIBLE=1)).joined().sum()
    job.ranks[1].popen.stdin.close()
    assert job.ranks[1].wait() == 0
    job.tell("s", job.ranks[:1])
    assert job.ranks[0].wait() == 1
    assert "rank 1 left the job, but call 2, allreduce" in job.ranks[0].stderr


@pytest.fixture
def switch(managed):
    """It has the same address when it starts again."""
    switch = managed()
    config = json.loads(switch.file.read_text())
    config["ports"]["udp"]["socket"] = local_address()
    switch.file.write_text(json.dumps(config))
    return switch.start()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("memif", [False, True], ids=["udp", "memif"])
def test_a_job_outlives_its_only_switch_and_takes_it_again(switch, memif, how):
    def has_summed():
        return any(job["chunks_closed"] > 1000 for job in switch.jobs())

    job = switch.start_job(memif=memif, WEIR_BALANCE="static", **ON_TREES).joined()
    job.tell("l")
    wait_until(has_summed, "sums on the switch")
    switch.process.send_signal(how)
    switch.process.wait()
    job.tell("s")
    for rank in job.ranks:
        rank.wait_for(r"(summed \d+\n){2}")
    job.tell("l")
    switch.start()
    wait_until(has_summed, "sums on the new switch")
    job.tell("s")
    job.finish()


def test_the_signals_show_a_lost_switch_and_python_warns_once(switch, start_ranks):
    script = """
import array, sys, weir
with weir.Communicator.from_env() as comm:
    print("joined", flush=True)
    for sums in (1, 2):
        sys.stdin.read(1)
        for _ in range(3):
            comm.allreduce(array.array("f", bytes(9000)))
        print([(tree.rank, tree.share, tree.bytes > 0) for tree in comm.signals()])
        print("summed", sums, flush=True)
"""
    variables = meeting_at("", WEIR_SWITCH=switch.address, **ON_TREES, **PYTHON)
    job = start_ranks(variables, command=(sys.executable, "-W", "always", "-c", script))
    job.joined().sum()
    switch.process.send_signal(signal.SIGKILL)
    switch.process.wait()
    job.sum().finish()
    for rank in job.ranks:
        assert rank.stdout.splitlines()[1::2] == [
            "[(None, 1.0, True), (0, 0.0, False)]",
            "[(None, 0.0, True), (0, 1.0, True)]",
        ]
        assert rank.stderr.count("SwitchWarning") == 1


def test_a_job_that_has_lost_its_switch_can_regroup_without_it(switch, start_ranks):
    script = """
import sys, weir
with weir.Communicator.from_env() as old:
    print("joined", flush=True)
    sys.stdin.read(1)
    with old.regroup([1, 0], switches="") as new:
        new.barrier()
        print("summed 1")
"""
    variables = meeting_at("", WEIR_SWITCH=switch.address, **PYTHON)
    job = start_ranks(variables, command=(sys.executable, "-c", script)).joined()
    switch.process.stop()
    job.sum().finish()


@pytest.mark.parametrize("tasks", [1, 2], ids=["one task", "a batch script"])
def test_ranks_that_a_launchers_one_process_starts_meet_at_their_own_rank_0(spawn, tasks):
    script = "import sys, weir; weir.Communicator(int(sys.argv[1]), 2).barrier()"
    env = AUTO | PYTHON | {"WEIR_RENDEZVOUS": local_address()}
    env |= {"SLURM_PROCID": 0, "SLURM_NTASKS": tasks}
    ranks = [spawn(sys.executable, "-c", script, rank, env=env) for rank in range(2)]
    assert [rank.wait() for rank in ranks] == [0, 0], ranks


def test_the_operator_can_still_abort_a_job(switch):
    job = switch.start_job(**ON_TREES).joined()
    job.tell("l")
    switch.do("job abort job")
    assert all("abort" in error for error in job.errors())


def test_a_job_that_ends_well_has_not_failed_at_its_switch(switch):
    job = switch.start_job(**ON_TREES).joined().sum().sum()
    wait_until(lambda: [rank["calls_finished"] for rank in switch.jobs()[0]["ranks"]] == [2, 2])
    job.ranks[0].popen.stdin.close()
    assert job.ranks[0].wait() == 0
    job.finish()
    switch.process.wait_for("job 'job' finished")


def test_no_switch_that_answers_is_still_an_error(start_ranks):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        job = start_ranks(meeting_at(local_address(), WEIR_SWITCH=address, WEIR_TIMEOUT=0.5))
        assert all(f"the switch at {address} did not answer" in error for error in job.errors())


@pytest.fixture(scope="module")
def regrouper(compile_c):
    return compile_c(Path(__file__).with_name("ranks") / "regroup.cpp")


@pytest.mark.parametrize(("has_switch", "victim"), [(False, 0), (False, 2), (True, 0)])
def test_survivors_regroup_and_take_a_new_rank(request, start_ranks, regrouper, has_switch, victim):
    if has_switch:
        variables = meeting_at("", 3, WEIR_SWITCH=request.getfixturevalue("switch").address)
    else:
        variables = meeting_at(local_address(), 3, JOB_AT=local_address())
    ranks = start_ranks(variables, range(3), (regrouper, victim)).ranks
    survivors = [ranks[(victim + 2) % 3], ranks[(victim + 1) % 3]]
    for rank in survivors:
        rank.wait_for("survivors: ")
    newcomer = start_ranks(variables, [0], (regrouper,)).ranks[0]
    for place, rank in enumerate([newcomer, *survivors]):
        assert rank.wait() == 0, rank
        assert f"grown: rank {place} of 3 has 6\n" in rank.stdout
    for place, rank in enumerate(survivors):
        assert re.search(f"lost 7: .*rank {victim} ", rank.stdout)
        assert f"survivors: rank {place} of 2 has 3\n" in rank.stdout
        refusals = "\n".join(re.findall("refused 1: (.*)", rank.stdout))
        assert re.search(
            "lacks this rank.*\n.*twice\n.*are 0 to 2\n.*needs the job's name", refusals
        )


def test_python_regroups(run):
    script = """
import array, os, weir
with weir.Communicator.from_env() as old:
    side = [rank for rank in reversed(range(4)) if rank % 2 == old.rank % 2]
    with old.regroup(side, timeout=30) as new:
        total = new.allreduce(array.array("i", [old.rank]))[0]
        os.write(1, f"{old.rank}:{new.rank}:{total}\\n".encode())
    old.barrier()
"""
    ranks = run(
        "weir", "run", "-n", 4, "--no-switch", "--", sys.executable, "-c", script, env=PYTHON
    )
    assert sorted(ranks.stdout.split()) == ["0:1:2", "1:1:4", "2:0:2", "3:0:4"]
