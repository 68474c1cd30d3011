"""libweir, from programs that were built with pkg-config and run under `weir run`."""

import json
import re
from pathlib import Path

import pytest

from tests.support.tree import BUILD

RANKS = Path(__file__).with_name("ranks")
FAULTS = ["--loss", "0.02", "--duplicate", "0.02", "--reorder", "0.05"]

each_transport = pytest.mark.parametrize("transport", ["dpdk", "udp"])


@pytest.fixture(scope="module")
def programs(compile_c):
    return {
        name: compile_c(RANKS / f"{name}.c", "-lm", "-pthread") for name in ("values", "conduct")
    }


@pytest.fixture
def check(run, programs):
    def run_case(case, world, transport="dpdk", *options, **env):
        program, name = case.split(".")
        env["WEIR_TRANSPORT"] = transport
        job = run("weir", "run", "-n", world, *options, "--", programs[program], name, env=env)
        assert job.stdout.count(f"passed on {transport}") == world, job
        return job

    return run_case


@each_transport
@pytest.mark.parametrize("world", [1, 3])
def test_counts_at_every_edge(check, world, transport):
    assert check("values.edges", world, transport).stderr == ""


@each_transport
def test_exact_sums_under_loss_duplication_and_reordering(check, transport):
    counters = check("values.edges", 4, transport, *FAULTS, "--counters").stdout
    assert re.search(r"injected_loss_in\D+[1-9]", counters)
    assert re.search(r"injected_loss_out\D+[1-9]", counters)


@pytest.mark.parametrize(
    "case", ["values.edges", "values.in_background", "values.polled", "conduct.aborted"]
)
def test_lanes_and_trees_on_several_threads(managed, spawn, programs, case):
    faults = {"loss": "2%", "duplicate": "2%", "reorder": "5%"}
    switches = [managed(cores=cores, faults=faults).start() for cores in (2, 1)]
    program, name = case.split(".")
    env = {"WEIR_SWITCH": ",".join(each.address for each in switches), "WEIR_WORLD_SIZE": 3}
    ranks = [
        spawn(programs[program], name, env=env | {"WEIR_RANK": rank, "WEIR_THREADS": rank + 1})
        for rank in range(3)
    ]
    assert [rank.wait() for rank in ranks] == [0] * 3, ranks


@pytest.mark.parametrize("case", ["copies_stay_bounded", "out_of_memory"])
def test_the_memory_of_a_job_that_can_fail_over(managed, run, programs, case):
    switches = ",".join(managed().start().address for _ in range(2))
    env = {"WEIR_SWITCH": switches, "WEIR_WORLD_SIZE": 1, "WEIR_RANK": 0}
    assert "passed" in run(programs["conduct"], case, env=env).stdout


SLURM = {"SLURM_PROCID": 0, "SLURM_NTASKS": 1, "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 2}
TORCHRUN = {"RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "head", "MASTER_PORT": 29500}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 1, "PMIX_NAMESPACE": "run@1"}


def test_a_job_takes_its_name_from_the_launcher_that_gave_the_rank(managed, run):
    env = {"WEIR_SWITCH": managed().start().address, "WEIR_DEBUG": 1}
    for launcher, name in [
        (SLURM, "slurm-7.2"),
        (SLURM | OPEN_MPI, "mpi-run@1"),
        (SLURM | {"PMI_RANK": 0, "PMI_SIZE": 1}, "mpi-7"),
        (SLURM | TORCHRUN | {"TORCHELASTIC_RUN_ID": "none"}, "torchrun-none-29500-head"),
        (TORCHRUN | {"TORCHELASTIC_RUN_ID": "x" * 200}, "torchrun-" + "x" * 119),
        (TORCHRUN, "default"),
        (SLURM | {"WEIR_RANK": 0}, "default"),
        (SLURM | {"WEIR_JOB": "mine"}, "mine"),
    ]:
        job = run("weir", "bench", "barrier", "-n", 1, env=env | launcher)
        assert f"in job '{name}'" in job.stderr


def run_ranks(spawn, switches, world, *command, **env):
    env |= {"WEIR_SWITCH": ",".join(each.address for each in switches), "WEIR_WORLD_SIZE": world}
    ranks = [spawn(*command, env=env | {"WEIR_RANK": rank}) for rank in range(world)]
    assert [rank.wait() for rank in ranks] == [0] * world, ranks


def test_the_option_for_threads(managed, spawn, programs):
    switches = [managed(cores=2).start() for _ in range(2)]
    run_ranks(spawn, switches, 2, programs["conduct"], "threads")


@each_transport
def test_a_thousand_jobs_wake_at_once(check, transport):
    check("conduct.a_thousand_jobs", 2, transport)


def test_long_calls_starve_no_other_communicator(managed, spawn, programs):
    switch = managed(aggregation={"lease": "3s"}).start()
    run_ranks(spawn, [switch], 2, programs["conduct"], "long_calls_starve_nobody")


@pytest.fixture(scope="module")
def no_memory(compile_c):
    return compile_c(RANKS / "no_memory.cpp", "-ldl", "-pthread")


@pytest.mark.parametrize("world", [1, 2])
def test_any_allocation_may_fail(managed, spawn, no_memory, world):
    switches = [managed().start() for _ in range(2)]
    run_ranks(spawn, switches, world, no_memory, "sweep", WEIR_THREADS=2)


def test_any_allocation_may_fail_on_memif(run, no_memory):
    assert "passed on dpdk" in run("weir", "run", "-n", 2, "--", no_memory, "sweep").stdout


def test_a_tensor_beyond_4_gib_in_bounded_memory(check):
    available = re.search(r"MemAvailable:\s+(\d+) kB", Path("/proc/meminfo").read_text())
    if int(available[1]) < 10 << 20:
        pytest.skip("it needs 10 GiB of free memory")
    check("values.beyond_4_gib", 2)


def test_special_values_give_ieee_results(check):
    check("values.specials", 3)


def test_reproducible_sums_ignore_the_order_of_arrival(check):
    check("values.arrival_orders", 3, WEIR_REPRODUCIBLE=1)


@each_transport
def test_calls_progress_in_the_background(check, transport):
    check("values.in_background", 3, transport, *FAULTS)


@each_transport
@pytest.mark.parametrize(
    ("case", "world"),
    [
        ("bad_arguments", 2),
        ("cycles", 2),
        ("several_communicators", 4),
        ("forked_child", 2),
        ("cancelled_after_the_call", 2),
        ("process_is_untouched", 2),
        ("exit_without_destroy", 3),
        ("aborted", 3),
    ],
)
def test_conduct(check, case, world, transport):
    check(f"conduct.{case}", world, transport)


@pytest.mark.parametrize("mode", [[], ["--non-blocking"]])
def test_every_collective_type_and_operation(run, mode):
    bench = [
        "weir",
        "bench",
        "all",
        "-d",
        "all",
        "-o",
        "all",
        "-b",
        "24",
        "-e",
        "30K",
        "-f",
        "1250",
    ]
    job = run("weir", "run", "-n", 3, *FAULTS, "--", *bench, "-n", 1, "-w", 0, "--json", *mode)
    tables = {
        table["collective"]: table["results"] for table in map(json.loads, job.stdout.splitlines())
    }
    assert {name: len(rows) for name, rows in tables.items()} == (
        dict.fromkeys(["allreduce", "reduce", "reduce_scatter"], 2 * 8 * 5)
        | dict.fromkeys(["broadcast", "allgather"], 2 * 8)
        | {"barrier": 1}
    )
    rows = [row for rows in tables.values() for row in rows]
    assert {row[side]["wrong"] for row in rows for side in ("in_place", "out_of_place")} == {0}


def test_ranks_may_mix_transports(run):
    script = (
        "[ $((WEIR_RANK % 2)) = 0 ] || export WEIR_TRANSPORT=udp; exec weir bench allreduce -e 1M"
    )
    job = run("weir", "run", "-n", 4, "--", "sh", "-c", script, env={"WEIR_DEBUG": 1})
    assert job.stderr.count("transport udp") == job.stderr.count("transport dpdk") == 2


def test_signals_during_a_call_and_after_a_failure(check):
    check("conduct.signals", 1)


@pytest.mark.parametrize("transport", ["udp", "dpdk"])
def test_registration(check, transport):
    check("conduct.registration", 1, transport)


def test_the_cpp_layer(run, compile_c):
    job = run("weir", "run", "-n", 2, "--", compile_c(RANKS / "wrapper.cpp"))
    assert job.stdout == "1: broadcast: root is 7, and the ranks are 0 to 1\n"


def test_it_exports_only_its_api_and_needs_no_dpdk(run):
    library = BUILD / "nic/libweir.so"
    symbols = [
        line.split()[-1] for line in run("nm", "-D", "--defined-only", library).stdout.splitlines()
    ]
    assert "weir_allreduce" in symbols
    assert [name for name in symbols if not name.startswith("weir_")] == []
    assert "librte" not in run("ldd", library).stdout


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"WEIR_SWITCH": None}, "WEIR_SWITCH is not set"),
        ({"WEIR_SWITCH": "127.0.0.1:70000"}, "'70000' is not a whole number from 1 to 65535"),
        ({"WEIR_SWITCH": "127.0.1"}, "'127.0.1' is not an IPv4 address"),
        ({"WEIR_RANK": None}, "WEIR_RANK is not set"),
        ({"WEIR_THREADS": 0}, "WEIR_THREADS is '0'"),
        ({"WEIR_RANK": 2}, "WEIR_RANK is '2'"),
        ({"WEIR_RANK": None, "SLURM_PROCID": 5, "SLURM_NTASKS": 2}, "SLURM_PROCID is '5'"),
        ({"WEIR_WORLD_SIZE": "two"}, "WEIR_WORLD_SIZE is 'two'"),
        ({"WEIR_TIMEOUT": "-1"}, "seconds above 0"),
        ({"WEIR_JOB": "j" * 129}, "at most 128 bytes"),
        ({"WEIR_BALANCE": "fair"}, "telemetry, stall or static"),
        ({"WEIR_TRANSPORT": "tcp"}, "the transports are udp, dpdk and verbs"),
        ({"WEIR_TRANSPORT": "verbs", "WEIR_IB_HCA": "absent0"}, "verbs transport cannot start"),
        ({"WEIR_TRANSPORT": "verbs", "WEIR_IB_HCA": "^mlx5_0"}, "by their whole names"),
        ({"WEIR_TRANSPORT": "verbs", "WEIR_IB_TC": 256}, "WEIR_IB_TC is '256'"),
        ({"WEIR_TRANSPORT": "verbs", "WEIR_IB_QP_TYPE": "ud"}, "rc or uc"),
        ({"WEIR_TRANSPORT": "dpdk"}, "set WEIR_DPDK_DEVICE or WEIR_MEMIF"),
        ({"WEIR_TRANSPORT": "dpdk", "WEIR_MEMIF": "/nonexistent/memif"}, "is the switch running?"),
        ({"WEIR_DPDK_DEVICE": "net_null0"}, "WEIR_DPDK_ADDRESS"),
        ({"WEIR_DPDK_DEVICE": "net_nothing0", "WEIR_DPDK_ADDRESS": "127.0.0.2/8"}, "finds no Eth"),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_sent(run, env, words):
    good = {"WEIR_SWITCH": "127.0.0.1", "WEIR_RANK": 0, "WEIR_WORLD_SIZE": 2}
    rank = run("weir", "bench", "barrier", env=good | env, status=1)
    assert words in rank.stderr
    assert rank.stderr.count("\n") == 1


def test_a_program_that_uses_dpdk_keeps_its_log(run, compile_c):
    flags = run("pkg-config", "--cflags", "--libs", "libdpdk").stdout.split()
    program = compile_c(RANKS / "own_eal.c", *flags)
    env = {"WEIR_SWITCH": "127.0.0.1", "WEIR_RANK": 0, "WEIR_WORLD_SIZE": 2}
    env |= {"WEIR_DPDK_DEVICE": "net_nothing0", "WEIR_DPDK_ADDRESS": "127.0.0.2/8"}
    rank = run(program, "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", env=env)
    assert "finds no Eth" in rank.stdout
    assert "the program's own line" in rank.output
