"""Starts and failures, with a switch that runs by itself or with none."""

import re
import runpy

import pytest

from tests.support.process import free_tcp_port
from tests.support.tree import TOP
from tests.torch.conftest import LAUNCH_DEADLINE, RANKS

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
    master = ["--master-addr", "127.0.0.1", "--master-port", free_tcp_port()]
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


def test_mpirun_needs_no_variables(run, python):
    mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", 2]
    ranks = run(*mpirun, python, "-c", SUM, env={"WEIR_RANK_TREES": None})
    assert sorted(re.findall(r"local rank (\d): (\d+)", ranks.stdout)) == [("0", "3"), ("1", "3")]


@pytest.mark.parametrize("python", ["newest"], indirect=True)
@pytest.mark.parametrize("has_switch", [True, False], ids=["switch", "no switch"])
def test_groups_whose_ranks_change(run, python, switch_address, has_switch):
    env = {"WEIR_SWITCH": switch_address("lease: 3s")} if has_switch else {"WEIR_RANK_TREES": None}
    checks = run(python, RANKS / "checks.py", "regrouping", env=env, timeout=LAUNCH_DEADLINE)
    assert checks.stdout.count("all checks passed") == 1


def test_sruns_variables():
    variables = runpy.run_path(TOP / "nic/python/weir/torch/_launchers.py")["torch_variables"]
    batch = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "6", "SLURM_LOCALID": "0", "SLURM_NODEID": "3"}
    step = batch | {
        "SLURM_STEP_ID": "0",
        "SLURM_STEP_TASKS_PER_NODE": "2(x3),1",
        "SLURM_STEP_NODELIST": "rack[1-2]n[07,09],login",
    }
    found = variables(step)
    assert found.pop("MASTER_PORT") != variables(step | {"SLURM_STEP_ID": "1"})["MASTER_PORT"]
    ranks = {"RANK": "6", "WORLD_SIZE": "7", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}
    assert found == ranks | {"MASTER_ADDR": "rack1n07"}
    assert "MASTER_ADDR" not in variables(step | {"MASTER_ADDR": "head"})
    assert variables(batch) == variables(step | {"RANK": "0"}) == {}
