"""PyTorch under a real Slurm, whose one node is a set of namespaces that ends with the tests."""

import re
import signal
from pathlib import Path

import pytest

from tests.support.process import Processes, wait_until
from tests.support.tree import TOP
from tests.torch.conftest import LAUNCH_DEADLINE, environment, python_with  # noqa: F401

CONFIGURATION = """
ClusterName=test
SlurmctldHost=node0(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=node0 NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=node0 Default=YES
"""
SWITCH = "{version: 1, name: slurm, hugepages: off, ports: {udp: {socket: 127.0.0.1}}}"
BOOT = """
mount -t tmpfs none /run && hostname node0 && ip link set lo up || exit
# Slurm resolves no address unless the host has one besides loopback.
ip link add v0 type veth peer v1 && ip addr add 192.0.2.1/24 dev v0 && ip link set v0 up || exit
printf '127.0.0.1 localhost node0\\n' >/run/hosts && mount --bind /run/hosts /etc/hosts || exit
mkdir /run/munge /run/state /run/spool && mungekey --keyfile /run/key || exit
munged --force --key-file /run/key --log-file /run/munge/log --seed-file /run/munge/seed || exit
slurmctld -D & slurmd -D & weir switch -c "$FOLDER/switch.yaml" &
sleep 3000 & wait
"""
SUM = """
import os, torch, torch.distributed as dist, weir.torch
dist.init_process_group("weir")
dist.all_reduce(total := torch.tensor(dist.get_rank() + int(os.environ["FIRST"])))
os.write(1, f"local rank {os.environ['LOCAL_RANK']}: {total}\\n".encode())
"""


@pytest.fixture(scope="module")
def on_node(environment, tmp_path_factory):  # noqa: F811
    """`on_node("srun", ...)` starts a Process there."""
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION)
    (folder / "switch.yaml").write_text(SWITCH)
    path = f"{Path(python_with('newest')).parent}:{environment['PATH']}:/usr/sbin"
    own = {"PATH": path, "SLURM_CONF": folder / "slurm.conf", "FOLDER": folder}
    with Processes(environment | own | {"WEIR_RANK_TREES": None}) as processes:
        namespaces = ("--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child")
        boot = processes.spawn("unshare", *namespaces, "bash", "-c", BOOT)
        boot.wait_for("is ready")
        files = {"net": "net", "mount": "mnt", "uts": "uts", "pid": "pid_for_children"}
        enter = [f"--{kind}=/proc/{boot.pid}/ns/{file}" for kind, file in files.items()]

        def start(*command, **env):
            return processes.spawn("nsenter", *enter, "env", "-C", TOP, *command, env=env)

        wait_until(lambda: "idle" in ended(start("sinfo")).stdout, "Slurm's node")
        yield start
        boot.send_signal(signal.SIGKILL)


def ended(process):
    assert process.wait(LAUNCH_DEADLINE) == 0, process
    return process


@pytest.mark.parametrize("switch", [None, "127.0.0.1"])
def test_two_jobs_under_srun_need_no_variables_and_keep_apart(on_node, switch):
    srun = ["srun", "-n", 2, "python", "-c", SUM]
    jobs = {first: on_node(*srun, FIRST=first, WEIR_SWITCH=switch) for first in (1, 100)}
    for first, job in jobs.items():
        found = sorted(re.findall(r"local rank (\d): (\d+)", ended(job).stdout))
        assert found == [(rank, str(2 * first + 1)) for rank in "01"]


def test_torchrun_under_srun_numbers_the_ranks_itself(on_node):
    torchrun = ["torchrun", "--standalone", "--nproc-per-node", 2, "--no-python"]
    job = on_node("srun", "-n", 1, *torchrun, "python", "-c", SUM, FIRST=1)
    assert sorted(re.findall(r"rank (\d): 3", ended(job).stdout)) == ["0", "1"]


def test_a_step_of_one_task_is_a_rank_only_if_pytorch_asks(on_node):
    script = SUM.replace("dist.init", "assert 'RANK' not in os.environ\ndist.init")
    job = on_node("srun", "-n", 1, "python", "-m", "weir.torch", "-c", script, FIRST=5)
    assert ended(job).stdout == "local rank 0: 5\n"


def test_the_sbatch_example(on_node, tmp_path):
    log = tmp_path / "log"
    sbatch = ["sbatch", "--wait", "--nodes", 1, "--output", log, "examples/cluster/train.sbatch"]
    ended(on_node(*sbatch, "--epochs", 2, WEIR_DEBUG=1))
    assert "replicas identical: True" in log.read_text()
    assert "weir: " in log.read_text()
