"""`weir run` and `weir bench`, as commands."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.process import wait_until
from tests.support.tree import BUILD

NOBODY = 65534


def test_sixteen_ranks_and_the_table(run):
    job = run(
        "weir",
        "run",
        "-n",
        16,
        "--",
        "weir",
        "bench",
        "allreduce",
        "-b",
        8,
        "-e",
        "2M",
        "-f",
        64,
        "-n",
        2,
    )
    rows = [line.split() for line in job.stdout.splitlines() if not line.startswith("#")]
    assert [row[:5] for row in rows] == [
        [str(size), str(size // 4), "float", "sum", "-1"] for size in (8, 512, 32768, 2097152)
    ]
    assert {(row[8], row[12]) for row in rows} == {("0", "0")}
    assert "16 ranks, transport dpdk" in job.stdout
    assert job.stderr == ""


def test_it_has_more_memif_ports_than_dpdk_has_devices(run):
    job = run(
        "weir",
        "run",
        "-n",
        34,
        "--",
        "weir",
        "bench",
        "allreduce",
        "-e",
        "64K",
        "-n",
        1,
        env={"WEIR_DEBUG": 1},
    )
    assert job.stderr.count("transport dpdk") == 34


def test_an_ordinary_user(run, runtime_dir):
    runtime_dir.chmod(0o777)
    for file in ("tools/weir/weir", "nic/libweir.so.0", "nic/weir/weir-dpdk.so"):
        shutil.copy(BUILD / file, runtime_dir)
    weir = runtime_dir / "weir"
    who = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    env = {"LD_LIBRARY_PATH": runtime_dir, "XDG_RUNTIME_DIR": None, "HOME": "/nonexistent"}
    command = [weir, "run", "-n", 2, "--", weir, "bench", "allreduce", "-e", "1M"]
    assert "transport dpdk" in run(*command, env=env, cwd=runtime_dir, **who).stdout


def test_the_bench_notices_a_wrong_value(run, compile_c):
    spoiler = compile_c(Path(__file__).with_name("ranks") / "spoiler.c", "-shared", "-fPIC", "-ldl")
    command = ["env", f"LD_PRELOAD={spoiler}", "weir", "bench", "allreduce", "-e", "1M"]
    job = run("weir", "run", "-n", 2, "--", *command, status=1)
    assert "values were wrong" in job.stderr
    assert "FAILED" in job.stdout


def test_output_is_passed_on_and_a_failed_rank_fails_the_run(run):
    script = 'echo "out $WEIR_RANK/$WEIR_WORLD_SIZE"; echo "err $RANK" >&2; exit $((7 * RANK))'
    job = run("weir", "run", "-n", 2, "--", "sh", "-c", script, status=1)
    assert sorted(job.stdout.splitlines()) == ["out 0/2", "out 1/2"]
    assert {"err 0", "err 1"} <= set(job.stderr.splitlines())
    assert "rank 1 exited with status 7" in job.stderr


def test_a_failed_rank_is_noticed_under_a_parent_that_ignores_sigchld(run):
    launcher = ["env", "--ignore-signal=CHLD", "weir", "run", "-n", 1, "--"]
    assert "exited with status 7" in run(*launcher, "sh", "-c", "exit 7", status=1).stderr


def test_ctrl_c_leaves_nothing_behind(spawn, runtime_dir):
    script = "echo pid $$; exec weir bench allreduce -e 1M -n 100000000"
    job = spawn("weir", "run", "-n", 4, "--", "sh", "-c", script)
    job.wait_for("out-of-place")
    ranks = re.findall(r"pid (\d+)", job.stdout)
    assert len(ranks) == 4
    os.killpg(job.pid, signal.SIGINT)
    assert job.wait() == 128 + signal.SIGINT
    wait_until(lambda: not any(Path("/proc", pid).exists() for pid in ranks), "the ranks to end")
    assert list(runtime_dir.iterdir()) == []


def bench_rows(run, line):
    job = run("weir", "run", "-n", 3, "--", "weir", "bench", *line.split(), "--json")
    return [row for table in job.stdout.splitlines() for row in json.loads(table)["results"]]


@pytest.mark.parametrize(
    "line",
    [
        "all_reduce_perf -b 8 -e 64 -f 2 -g 1 -t 1 -p 1 -y 0 -G 0 -C 0 -S 0",
        "reduce -e 8 -x 0 -D 0 -V 16 -M 0 -I 0 -K 0 -z 2 -m 2",
        "all -b 1K -e 9K -f 3 -n 2 -m 5 -u 3 -R 1 -a 0 -T 100",
        "allgather -e 1K -n 2 -m 3 -z 1 -a 2",
        "reduce_scatter -b 1K -e 4K -f 4 -n 2 -m 3 -z 3 -a 3",
    ],
)
def test_lines_from_nccl_tests_run(run, line):
    for row in bench_rows(run, line):
        for place in (row["in_place"], row["out_of_place"]):
            assert place["wrong"] == 0
            assert place["time_us"] > 0


def test_cycles_roots_and_a_run_that_only_checks(run):
    rows = bench_rows(run, "broadcast -e 1K -r all -N 2 -n 0 -w 0")
    assert [row["root"] for row in rows] == [0, 0, 1, 1, 2, 2]
    assert {(row["in_place"]["time_us"], row["in_place"]["wrong"]) for row in rows} == {(None, 0)}


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_all_that_the_ranks_started_stops_and_resumes_with_the_launcher(spawn):
    script = "setsid sleep 300 & echo pids $$ $!; exec weir bench allreduce -e 1K -N 0"
    job = spawn("weir", "run", "-n", 2, "--", "sh", "-c", script)
    job.wait_for("out-of-place")
    pids = [pid for pair in re.findall(r"pids (\d+) (\d+)", job.stdout) for pid in pair]
    assert len(pids) == 4
    for _ in range(2):
        job.send_signal(signal.SIGSTOP)
        wait_until(lambda: {state_of(pid) for pid in pids} == {"T"}, "all to stop")
        printed = len(job.stdout)
        job.send_signal(signal.SIGCONT)
        wait_until(lambda: "T" not in {state_of(pid) for pid in pids}, "all to resume")
        wait_until(lambda mark=printed + 500: len(job.stdout) > mark, "more rows")
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: state_of(pids[0]) == "T", "a rank to stop")
    job.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(Path("/proc", pid).exists() for pid in pids), "all to end")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("run -n 0 -- true", "from 1 to 256"),
        ("run -n 2", "command after --"),
        ("run -n 2 --loss 2 -- true", "--loss"),
        ("bench gather", "'gather' is no collective"),
        ("bench allreduce -b 2M -e 1M", "above -e"),
        ("bench allreduce -b lots", "-b"),
        ("bench allreduce -d quad", "'quad' is no type"),
        ("bench allreduce -n -1", "-n must be at least 0"),
        ("bench allreduce -g 8", "-g cannot be '8': a process is one rank"),
        ("bench allreduce --cudagraph=2", "no CUDA graphs"),
        ("bench allreduce -J out.json", "--json"),
        ("bench allreduce -R 2", "symmetric memory"),
        ("bench allreduce -z 4", "-z must be at most 3"),
        ("bench allreduce --compute 1ms -m 2", "take no -m"),
    ],
)
def test_a_wrong_call(run, call, words):
    assert words in run("weir", *call.split(), status=2).stderr


@pytest.mark.parametrize("choice", ["auto", "off"])
def test_the_callers_choice_of_rank_trees_wins(run, choice):
    shown = run(
        "weir", "run", "-n", 1, "--", "printenv", "WEIR_RANK_TREES", env={"WEIR_RANK_TREES": choice}
    )
    assert shown.stdout == f"{choice}\n"


def test_a_limit_on_files_leaves_memif_for_udp(run):
    rank = "ulimit -f 100; exec weir bench allreduce -b 8 -e 8 --json"
    assert (
        json.loads(run("weir", "run", "-n", 1, "--", "sh", "-c", rank).stdout)["transport"] == "udp"
    )


def test_an_option_with_no_effect_is_warned_of(run):
    bench = ("weir", "bench", "allreduce", "-b", 8, "-e", 8, "--seed", 3)
    warned = run("weir", "run", "-n", 1, "--", *bench).stderr
    assert warned == "weir bench: --seed has no effect without --slow-at-random\n"


def test_the_doctors_report_is_exact_under_compression(run):
    job = ("weir", "run", "-n", 2, "--", "weir", "doctor", "--report")
    shown = run(*job, env={"WEIR_COMPRESS": "int8"}, status=None).stdout
    assert shown.count(" exact") >= 2
    assert "WRONG" not in shown
