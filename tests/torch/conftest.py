import functools
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.process import free_udp_port
from tests.support.tree import TOP

RANKS = Path(__file__).with_name("ranks")
LAUNCH_DEADLINE = 400  # Seconds. Importing PyTorch is slow on a loaded machine.


@functools.cache
def python_with(release):
    command = [TOP / "tools/scripts/pytorch", release]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@pytest.fixture(scope="session")
def environment(environment):
    # With no bytecode, every rank would compile PyTorch again.
    cached = {"PYTHONDONTWRITEBYTECODE": ""}
    return environment | cached | {"PYTHONPATH": str(TOP / "nic/python"), "OMP_NUM_THREADS": "1"}


@pytest.fixture(params=["newest", "oldest"])
def python(request):
    """A Python with each of the two releases of PyTorch in turn."""
    return python_with(request.param)


@pytest.fixture
def launch(run):
    """`launch(3, python, script)` runs three ranks under `weir run`."""

    def launch_ranks(ranks, *command, faults=(), **options):
        launcher = ["weir", "run", "-n", ranks, *faults, "--"]
        return run(*launcher, *command, timeout=LAUNCH_DEADLINE, **options)

    return launch_ranks


@pytest.fixture
def switch_address(start_switch):
    """`switch_address("max_jobs: 1")` starts a switch on a kernel socket."""

    def start(aggregation=""):
        port = free_udp_port()
        start_switch(f"""
version: 1
name: torch{port}
aggregation: {{{aggregation}}}
ports: {{udp: {{socket: "127.0.0.1:{port}"}}}}
""")
        return f"127.0.0.1:{port}"

    return start


def generic_outcomes(run, backend, switch, pattern="", ranks=3):
    """The names of PyTorch's generic tests, by outcome; and the failures' logs."""
    command = [python_with("frameworks"), RANKS / "generic.py", backend, ranks, pattern]
    tests = run(*command, env={"WEIR_SWITCH": switch}, timeout=3000)
    outcomes = {"passed": set(), "failed": set(), "skipped": set()}
    for name, outcome in re.findall(r"^(test\w+) (\w+)$", tests.stdout, re.MULTILINE):
        outcomes[outcome].add(name)
    return outcomes, tests.stderr
