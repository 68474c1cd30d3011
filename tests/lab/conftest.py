import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.lab.fabrics import Lab

_numbers = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def _needs_namespaces():
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    if subprocess.run(["unshare", "--net", "true"], check=False).returncode != 0:
        pytest.skip("this machine does not allow new network namespaces")


@pytest.fixture
def new_lab(processes):
    """`new_lab()` returns a Lab with a name of its own, which the end of the test takes down."""
    labs = []

    def make():
        labs.append(Lab(f"test-{os.getpid()}-{next(_numbers)}", processes))
        return labs[-1]

    yield make
    for lab in labs:
        lab.command("down")


@pytest.fixture
def fabric_file(tmp_path):
    """`fabric_file(dictionary)` returns the path of a new file."""

    def write(fabric):
        path = tmp_path / f"fabric{next(_numbers)}.json"
        path.write_text(json.dumps(fabric))
        return path

    return write


@pytest.fixture
def planned(new_lab, fabric_file):
    """`planned(fabric, *options)` takes a dictionary or a path, and returns the running Lab."""

    def bring_up(fabric, *options):
        lab = new_lab()
        lab.command("up", fabric_file(fabric) if isinstance(fabric, dict) else fabric, *options)
        return lab

    return bring_up


@pytest.fixture
def up(planned):
    """The same with no controller."""
    return lambda fabric: planned(fabric, "--no-controller")


@pytest.fixture(scope="session")
def summer(compile_c):
    return compile_c(Path(__file__).with_name("sum_until.c"))
