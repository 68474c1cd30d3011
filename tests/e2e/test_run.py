"""`weir run` and `weir bench`, as commands."""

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
        ("bench allreduce -n 0", "-n must be at least 1"),
    ],
)
def test_a_wrong_call(run, call, words):
    assert words in run("weir", *call.split(), status=2).stderr
