"""Starts and failures, with a switch that runs by itself."""

import re
import socket

from tests.torch.conftest import LAUNCH_DEADLINE, RANKS, free_port

SUM = """
import os, torch, torch.distributed as dist, weir.torch
dist.init_process_group("weir")
dist.all_reduce(total := torch.tensor(dist.get_rank() + 1))
os.write(1, f"local rank {os.environ['LOCAL_RANK']}: {total}\\n".encode())
"""


def test_faults(run, python, switch_address):
    env = {
        "WEIR_SWITCH": switch_address("lease: 3s"),
        "SMALL_SWITCH": switch_address("max_jobs: 1"),
    }
    checks = run(python, RANKS / "checks.py", "faults", env=env, timeout=LAUNCH_DEADLINE)
    assert checks.stdout.count("all checks passed") == 1


def test_torchrun_resumes_after_a_rank_is_killed(run, python, switch_address, tmp_path):
    # With this rendezvous, the second attempt finds the first one's keys in the store.
    master = ["--master-addr", "127.0.0.1", "--master-port", free_port(socket.SOCK_STREAM)]
    torchrun = run(
        *[
            python,
            "-m",
            "torch.distributed.run",
            "--nproc-per-node",
            2,
            "--max-restarts",
            1,
            *master,
        ],
        *[RANKS / "restarting.py", tmp_path / "checkpoint"],
        env={"WEIR_SWITCH": switch_address("lease: 3s")},
        timeout=LAUNCH_DEADLINE,
    )
    assert "rank 1 died or exited" in torchrun.stderr
    assert torchrun.stdout.count("resumed at step 3, ended with 9.0\n") == 2


def test_mpirun_needs_no_more_variables(run, python, switch_address):
    mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", 2]
    ranks = run(*mpirun, python, "-c", SUM, env={"WEIR_SWITCH": switch_address()})
    assert sorted(re.findall(r"local rank (\d): (\d+)", ranks.stdout)) == [("0", "3"), ("1", "3")]
