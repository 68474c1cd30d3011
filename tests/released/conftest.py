"""Every test here runs once for each release."""

import functools
import subprocess
import sys

import pytest

from tests.released.releases import HERE, RELEASES
from tests.support.managed import Managed
from tests.support.tree import TOP


@pytest.fixture(scope="session", params=RELEASES, ids=str)
def release(request):
    known = ["git", "-C", TOP, "cat-file", "-e", f"{request.param.commit}^{{commit}}"]
    if subprocess.run(known, capture_output=True, check=False).returncode != 0:
        pytest.skip(f"git's history lacks the release {request.param}")
    return request.param


@pytest.fixture(scope="session")
def program(release, compile_c):
    """`program("values.c")` is a rank of the release's or of ranks/, built against the release.

    With `recompiled`, it is built against today's headers and library.
    """
    folders = [HERE / "ranks", release.source / "tests/e2e/ranks", release.source / "tests/support"]

    @functools.cache
    def build(name, recompiled=False):
        (source,) = (folder / name for folder in folders if (folder / name).exists())
        flags = ["-O0", "-lm", "-pthread"]
        return compile_c(source, *flags, env=None if recompiled else release.library)

    return build


@pytest.fixture
def launch(run):
    """`launch(3, command, rank_env, *flags)` runs ranks under today's `weir run`.

    Only the ranks get `rank_env`, because the weir program needs today's library.
    """

    def launch_ranks(world, command, rank_env, *flags):
        settings = [f"{name}={value}" for name, value in rank_env.items()]
        return run("weir", "run", "-n", world, *flags, "--", "env", *settings, *command)

    return launch_ranks


@pytest.fixture
def python_checks(release, launch):
    """Runs the release's checks of its Python package, and those of ranks/, on three ranks."""

    def run_checks(package_tree, rank_env, *flags):
        path = {"PYTHONPATH": f"{package_tree / 'nic/python'}:{HERE / 'ranks'}"}
        script = release.source / "tests/torch/ranks/checks.py"
        command = [sys.executable, script, "joined", "buffers", "reports"]
        ranks = launch(3, command, rank_env | path, *flags)
        assert ranks.stdout.count("all checks passed") == 3, ranks

    return run_checks


@pytest.fixture
def managed(processes, runtime_dir, program):
    """Today's switch. Its jobs run on today's library, unless they get `release.library`."""
    rank = program("prompted_rank.c")
    return lambda **settings: Managed(processes, runtime_dir, rank, **settings)
