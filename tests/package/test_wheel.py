"""pip installs the Python package into clean environments, outside the checkout."""

import re
import shutil
import sys
import tempfile
import zipfile

import pytest

from tests.support.process import Processes
from tests.support.tree import TOP, WEIR

BUILD_DEADLINE = 600
LIBRARIES = ("fmt", "libhwy", "libsodium")
SUM = """
import array, os, weir
with weir.Communicator.from_env() as comm:
    total = comm.allreduce(array.array("f", [comm.rank + 1]))[0]
    os.write(1, f"{comm.transport} {total}\\n".encode())
"""


def pip(tools, *arguments, **options):
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments]
    # pip builds in temporary folders. With this base, ccache sees that they hold the same files.
    env = {"CCACHE_BASEDIR": tempfile.gettempdir()}
    return tools.run(*command, timeout=BUILD_DEADLINE, env=env, **options)


def install(tools, folder, *arguments):
    """Returns the Python of a new environment."""
    tools.run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip(tools, "--python", folder / "bin/python", "install", *arguments)
    return folder / "bin/python"


def run_sum(run, python, **options):
    return run(WEIR, "run", "-n", 3, "--", python, "-I", "-c", SUM, cwd="/", **options)


@pytest.fixture(scope="module")
def repository(environment, tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes count."""
    folder = tmp_path_factory.mktemp("repository")
    with Processes(environment) as tools:
        git = ["git", "--git-dir", folder / ".git", "--work-tree", TOP]
        tools.run("git", "init", "--quiet", folder)
        tools.run(*git, "add", "--all", cwd=TOP)
        tools.run(*git, "-c", "user.name=test", "-c", "user.email=test@test", "commit", "-m", "All")
        tools.run("git", "checkout", ".", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(environment, repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with Processes(environment) as tools:
        pip(tools, "wheel", "--no-deps", "--wheel-dir", folder, repository)
    return next(folder.glob("*.whl"))


def test_one_typed_wheel_serves_every_python(wheel):
    assert "-py3-none-linux_" in wheel.name
    assert any(name.endswith("weir/py.typed") for name in zipfile.ZipFile(wheel).namelist())


def test_the_wheel_has_every_transport(wheel, processes, run, tmp_path):
    python = install(processes, tmp_path / "venv", "--no-index", wheel)
    assert run_sum(run, python).stdout == "dpdk 6.0\n" * 3
    assert run_sum(run, python, env={"WEIR_TRANSPORT": "udp"}).stdout == "udp 6.0\n" * 3
    # Only the module itself looks for devices.
    verbs = {"WEIR_TRANSPORT": "verbs", "WEIR_IB_HCA": "absent0"}
    assert "weir doctor --roce" in run_sum(run, python, env=verbs, status=1).stderr


def test_the_wheel_runs_where_its_libraries_and_dpdk_do_not_load(wheel, processes, run, tmp_path):
    python = install(processes, tmp_path / "venv", "--no-index", wheel)
    binaries = [next(tmp_path.rglob(name)) for name in ("libweir.so*", "weir-dpdk.so")]
    needed = [line.split()[0] for line in run("ldd", *binaries).stdout.splitlines()]
    for name in needed:  # The loader takes the first file of the name, and an empty one fails.
        if name.startswith(("libfmt", "libhwy", "libsodium", "librte_")):
            (tmp_path / name).touch()
    hidden = ["env", f"LD_LIBRARY_PATH={tmp_path}", python, "-I", "-c", SUM]
    assert run(WEIR, "run", "-n", 3, "--", *hidden).stdout == "udp 6.0\n" * 3


def test_its_nccl_plugin_loads_with_no_help_and_none_of_the_hosts_libraries(
    wheel, processes, run, plugin_sums, tmp_path
):
    python = install(processes, tmp_path / "venv", "--no-index", wheel)
    plugin = run(python, "-I", "-m", "weir.nccl").stdout.strip()
    needed = run("ldd", plugin).stdout
    ours = [line for line in needed.splitlines() if re.search("lib(weir|fmt|hwy|sodium)", line)]
    assert len(ours) == 3, needed
    assert all(f"=> {tmp_path}" in line for line in ours), needed
    plugin_sums(WEIR, NCCL_NET_PLUGIN=plugin)


def test_a_git_url_on_a_host_without_dpdk(repository, environment, run, tmp_path):
    for description in run("pkg-config", "--path", *LIBRARIES).stdout.split():
        shutil.copy(description, tmp_path)
    with Processes(environment | {"PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": ""}) as tools:
        python = install(tools, tmp_path / "venv", f"git+file://{repository}")
    assert not list(tmp_path.rglob("weir-dpdk.so"))
    assert run_sum(run, python).stdout == "udp 6.0\n" * 3
    refused = run_sum(run, python, env={"WEIR_TRANSPORT": "dpdk"}, status=1)
    assert "weir.TransportError: the dpdk transport cannot start" in refused.stderr
