import re

import pytest

from tests.support.tree import TOP
from tests.torch.conftest import RANKS

CHECKS = RANKS / "checks.py"


def test_collectives(launch, python):
    ranks = launch(3, python, CHECKS, "against_gloo", "semantics", "side", "interfaces", "tooling")
    assert ranks.stdout.count("all checks passed") == 3


def test_training(launch, python):
    """The script ends with no destroy_process_group, which must print nothing."""
    ranks = launch(4, python, CHECKS, "training", "compressed", faults=["--loss", "0.005"])
    assert ranks.stdout.count("all checks passed") == 4
    assert not re.search("Traceback|terminate|Exception ignored", ranks.stderr), ranks


def test_quorums_and_the_manuals_examples(launch, python):
    ranks = launch(3, python, CHECKS, "quorum", "overlap", "manual", faults=["--loss", "0.005"])
    assert ranks.stdout.count("all checks passed") == 3


@pytest.mark.parametrize("python", ["newest"], indirect=True)
def test_the_example_learns_with_a_straggler(launch, python):
    options = ["--quorum", 2, "--epochs", 4, "--compute", 0.01]
    output = launch(3, python, TOP / "examples/digits_quorum.py", *options).stdout
    assert float(re.search(r"accuracy ([\d.]+)", output)[1]) > 0.7
    assert "replicas identical: True" in output


def test_the_example_learns_as_it_does_on_gloo(launch, python):
    weir, gloo = (
        launch(3, python, TOP / "examples/digits.py", "--backend", backend, "--epochs", 4).stdout
        for backend in ("weir", "gloo")
    )
    losses, expected = ([*map(float, re.findall(r"loss (\S+)", text))] for text in (weir, gloo))
    assert len(losses) == 4
    assert losses == pytest.approx(expected, rel=1e-4)
    assert float(re.search(r"accuracy ([\d.]+)", weir)[1]) > 0.8
    assert "replicas identical: True" in weir


@pytest.mark.parametrize("python", ["newest"], indirect=True)
def test_the_comparison_with_nccl_runs_on_gloo(launch, python):
    options = ["--device", "cpu", "--sizes", 2, "--steps", 1]
    ranks = launch(2, python, TOP / "examples/compare_nccl.py", *options)
    assert re.search(r"gloo ms +weir ms +ratio\n +2( +[\d.]+){3}\n", ranks.stdout), ranks


@pytest.mark.parametrize("python", ["newest"], indirect=True)
def test_the_check_for_gpus_runs_on_the_cpu(launch, python):
    options = ["--device", "cpu", "--only", "ddp"]
    assert "all passed" in launch(2, python, TOP / "examples/check_cuda.py", *options).stdout
