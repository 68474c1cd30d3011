import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support.process import Processes
from tests.support.tree import TOP


@pytest.fixture(scope="module")
def tools(environment):
    with Processes(environment) as started:
        yield started


@pytest.fixture(scope="module")
def package(tools, tmp_path_factory):
    if not shutil.which("dpkg"):
        pytest.skip("this is not Debian or Ubuntu")
    work = tmp_path_factory.mktemp("work")
    env = {
        "TMPDIR": work,
        # With the flags of tools/check in place of Debian's, ccache has every object already.
        "DEB_CPPFLAGS_SET": "",
        "DEB_CFLAGS_SET": "-Werror",
        "DEB_CXXFLAGS_SET": "-Werror",
        # debhelper changes HOME.
        "CCACHE_DIR": tools.run("sh", "-c", "ccache -k cache_dir || true").stdout.strip(),
    }
    built = tools.run(TOP / "tools/package", tmp_path_factory.mktemp("dist"), env=env, timeout=850)
    assert not any(work.iterdir()), "the tree that it was built from must be gone"
    return Path(built.stdout.strip())


@pytest.fixture(scope="module")
def installed(request, tools):
    if os.geteuid() != 0:
        pytest.skip("installing a package needs root")
    known = tools.run("dpkg-query", "--show", "weir", status=None).returncode == 0
    if known or Path("/usr/bin/weir").exists():
        pytest.skip("weir is installed here, and the test would replace it")
    package = request.getfixturevalue("package")
    try:
        tools.run("dpkg", "--install", package)
        yield
    finally:
        tools.run("dpkg", "--purge", "weir")
    assert not Path("/usr/bin/weir").exists()


@pytest.mark.parametrize("transport", ["udp", "dpdk"])
def test_it_runs_an_allreduce_with_its_source_gone(installed, run, transport):
    command = ["weir", "run", "-n", 4, "--", "weir", "bench", "allreduce", "-e", "1M", "--json"]
    results = json.loads(run(*command, cwd="/", env={"WEIR_TRANSPORT": transport}).stdout)[
        "results"
    ]
    assert {result["out_of_place"]["wrong"] for result in results} == {0}


def test_its_nccl_plugin_is_found_by_name(installed, plugin_sums):
    plugin_sums("weir")


def test_its_verbs_transport_loads_and_looks_for_devices(installed, run):
    command = ["weir", "run", "-n", 1, "--", "weir", "bench", "barrier"]
    env = {"WEIR_TRANSPORT": "verbs", "WEIR_IB_HCA": "absent0"}
    assert "weir doctor --roce" in run(*command, cwd="/", env=env, status=1).stderr


def test_a_c_program_builds_and_runs_against_it(installed, compile_c, run):
    program = compile_c(Path(__file__).with_name("sum.c"))
    assert run("weir", "run", "-n", 3, "--", program).stdout == "sum 6\n" * 3


def test_it_has_the_programs_version(installed, package, run):
    version = run("dpkg-deb", "--field", package, "Version").stdout
    assert run("weir", "--version").stdout == f"weir {version}"


def test_systemd_accepts_the_units(installed, run):
    units = re.findall(r".*\.service$", run("dpkg", "--listfiles", "weir").stdout, re.MULTILINE)
    assert sorted(Path(unit).stem for unit in units) == [
        "weir",
        "weir-agent",
        "weir-controller",
        "weir-dpu@",
    ]
    assert "weir" not in run("systemd-analyze", "verify", "--man=no", *units).output


def test_it_depends_on_the_drivers_that_dpdk_loads(package, run):
    needed = re.findall(r"[\w.+-]+", run("dpkg-deb", "--field", package, "Depends").stdout)
    for driver in ("mempool_ring", "net_af_packet"):
        owner = run("dpkg-query", "--search", f"*/librte_{driver}.so.*").stdout.split(":")[0]
        assert owner in needed


def test_only_removal_touches_a_running_service(package, run, tmp_path):
    run("dpkg-deb", "--control", package, tmp_path)
    scripts = {path.name: path.read_text() for path in tmp_path.glob("p*")}
    for name in ("preinst", "postinst"):
        assert not re.search(r"restart|\bstop\b", scripts.get(name, ""))
    assert re.search(r'"\$1" = remove .*\n\s*deb-systemd-invoke stop', scripts["prerm"])
    assert re.search(r'"\$1" = remove .*\n\s*systemctl stop .weir-dpu@', scripts["prerm"])
