"""python -m weir.torch"""

import pytest

from tests.support.process import free_tcp_port
from tests.torch.conftest import LAUNCH_DEADLINE, RANKS


@pytest.mark.parametrize("python", ["frameworks"], indirect=True)
def test_trainer_accelerate_and_lightning(run, python, switch_address, tmp_path):
    master = ["--master-addr", "127.0.0.1", "--master-port", free_tcp_port()]
    torchrun = [python, "-m", "torch.distributed.run", "--nproc-per-node", 2, *master]
    script = ["-m", "weir.torch", RANKS / "frameworks.py", tmp_path]
    env = {"WEIR_SWITCH": switch_address(), "HF_HUB_OFFLINE": 1}
    ranks = run(*torchrun, *script, env=env, timeout=LAUNCH_DEADLINE)
    for framework in ("trainer", "accelerate", "lightning"):
        assert ranks.stdout.count(f"with_{framework} on weir\n") == 2, ranks


@pytest.mark.parametrize("python", ["oldest"], indirect=True)
def test_a_script_that_starts_its_own_ranks(run, python, switch_address, environment, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; os.environ['CUSTOMISED'] = 'too'")
    env = {"WEIR_SWITCH": switch_address(), "PYTHONPATH": f"{environment['PYTHONPATH']}:{tmp_path}"}
    command = [python, "-m", "weir.torch", RANKS / "unchanged.py", tmp_path / "store", "-h", "a b"]
    lines = run(*command, env=env, timeout=LAUNCH_DEADLINE).stdout.splitlines()
    assert lines == ["['-h', 'a b'] too", *2 * ["3 on weir and weir"]]
    assert "give a script" in run(python, "-m", "weir.torch", "--now", status=2).stderr
