"""CUDA tensors and NCCL's kernels, in processes that share one GPU."""

import os

import pytest

from tests.support.tree import TOP
from tests.torch.conftest import (  # noqa: F401
    LAUNCH_DEADLINE,
    RANKS,
    environment,
    launch,
    python_with,
)

ON_GPU = {"TEST_DEVICE": "cuda", "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
NO_SWITCH = ["--no-switch"], {"WEIR_RANK_TREES": None}
# A rank with a boot id of its own is another host to Weir.
APART = 'echo $RANK >$0.$RANK && mount --bind $0.$RANK /proc/sys/kernel/random/boot_id && exec "$@"'
# Each rank is the only one on its node, as far as frameworks know, so that all take GPU 0.
AS_NODES = 'GROUP_RANK=$RANK LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 TORCHELASTIC_RUN_ID=test exec "$@"'


@pytest.fixture
def python():
    return python_with("frameworks")


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("way", ["shared memory", "hosts", "udp", "dpdk"])
def test_the_example(run, python, tmp_path, way, ranks):
    options, env = ([], {"WEIR_TRANSPORT": way}) if way in ("udp", "dpdk") else NO_SWITCH
    prefix = ["unshare", "--mount", "sh", "-c", APART, tmp_path / "id"] if way == "hosts" else []
    if prefix and os.geteuid() != 0:
        pytest.skip("a mount namespace needs root")
    command = ["weir", "run", "-n", ranks, *options, "--", *prefix, python]
    env = ON_GPU | env | {"WEIR_DEBUG": 1}
    job = run(*command, TOP / "examples/check_cuda.py", env=env, timeout=LAUNCH_DEADLINE)
    assert "all passed" in job.stdout
    assert ("no two ranks share a host" in job.stderr) == (way == "hosts")


@pytest.mark.parametrize(
    ("ranks", "module"),
    [
        (2, "against_gloo"),
        (3, "semantics"),
        (3, "on_gpu"),
        (2, "tooling"),
        (4, "training"),
        (4, "compressed"),
        (3, "quorum"),
        (3, "overlap"),
    ],
)
def test_the_checks_of_cpu_tensors(launch, python, ranks, module):  # noqa: F811
    job = launch(ranks, python, RANKS / "checks.py", module, env=ON_GPU)
    assert job.stdout.count("all checks passed") == ranks


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_script_for_nccl(launch, python, ranks):  # noqa: F811
    job = launch(ranks, python, "-m", "weir.torch", RANKS / "checks.py", "for_nccl", env=ON_GPU)
    assert job.stdout.count("all checks passed") == ranks


def test_trainer_accelerate_and_lightning(launch, python, tmp_path):  # noqa: F811
    script = ["-m", "weir.torch", RANKS / "frameworks.py", tmp_path]
    env = ON_GPU | {"HF_HUB_OFFLINE": 1}
    job = launch(2, "sh", "-c", AS_NODES, "sh", python, *script, env=env)
    for framework in ("trainer", "accelerate", "lightning"):
        assert job.stdout.count(f"with_{framework} on weir\n") == 2, job


def test_nccl_through_the_plugin(run, python):
    job = run(python, TOP / "examples/nccl_one_gpu.py", timeout=LAUNCH_DEADLINE)
    assert "All checks have passed" in job.stdout
