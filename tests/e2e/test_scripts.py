"""The developer scripts, on machines that are made up of stand-in commands."""

import os
import sys

import pytest

from tests.support.tree import TOP
from tools.scripts.layers import violations


@pytest.fixture
def machine(tmp_path):
    """Returns the environment of a machine whose commands are the given lines of shell."""

    def make(dpdk="22.11.1", **commands):
        commands = {"apt_get": f'echo "$*" >>{tmp_path}/apt.log', **commands}
        for name, text in commands.items():
            script = tmp_path / name.replace("_", "-")
            script.write_text(f"#!/bin/sh\n{text}\n")
            script.chmod(0o755)
        (tmp_path / "libdpdk.pc").write_text(f"Name: DPDK\nVersion: {dpdk}\n")
        return {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PKG_CONFIG_PATH": tmp_path}

    return make


@pytest.mark.parametrize("script", ["build", "check", "package", "quickstart"])
def test_dry_run_names_the_missing_packages_and_installs_none(run, machine, tmp_path, script):
    env = machine(dpkg_query="exit 1", meson="exit 1", ninja="exit 1")
    said = run(TOP / "tools" / script, "--dry-run", env=env).stderr
    assert "packages to install: g++ " in said
    assert " libhwy-dev " in said
    assert ("libgtest-dev" in said) == (script == "check")
    assert not (tmp_path / "apt.log").exists()


@pytest.mark.parametrize("script", ["build", "check", "compare", "fuzz", "package", "quickstart"])
def test_help_and_wrong_call(run, script):
    assert f"tools/{script} " in run(TOP / "tools" / script, "--help").stdout
    assert run(TOP / "tools" / script, "--no-such-option", status=2).stderr


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("kernel", "tests/benchmarks/kernel_benchmark"),
        ("loss", "tools/weir/weir nic/weir/weir-dpdk.so"),
    ],
)
def test_a_comparison_builds_only_what_it_runs(run, machine, tmp_path, name, targets):
    log = tmp_path / "build.log"
    env = machine(meson=f'echo "$*" >>{log}', ninja=f'echo "$*" >>{log}; exit 1')
    said = run(TOP / "tools/compare", name, env=env | {"JOBS": 1}, status=1).stderr
    assert "tools/build failed" in said
    configured, built = log.read_text().splitlines()
    assert "-Dtests=true" not in configured
    assert built == f"-C build -j 1 {targets}"


def test_a_vendors_dpdk_is_kept(run, machine, tmp_path):
    env = machine(dpdk="22.11.2410.1.0", dpkg_query="exit 1")
    said = run(TOP / "tools/build", "--dry-run", env=env).stderr
    assert "keeping DPDK 22.11.2410.1.0" in said
    assert f"-Dpkg_config_path={tmp_path}" in said
    assert "libdpdk-dev" not in said


def test_a_vendors_rdma_core_is_kept(run, machine):
    env = machine(
        dpkg_query="echo libibverbs1 2307mlnx47-1",
        apt_get="echo 'Inst libibverbs1 [2307mlnx47-1] (44.0-2 Debian [amd64])'",
    )
    said = run(TOP / "tools/build", "--dry-run", env=env, status=1).stderr
    assert "would replace the vendor's libibverbs1" in said
    assert "install --yes" not in said


def test_an_old_dpdk_gets_advice(run, machine):
    said = run(TOP / "tools/build", "--dry-run", env=machine(dpdk="21.11.6"), status=1).stderr
    assert "has DPDK 21.11.6, and Weir needs 22.11 or later" in said
    assert "PKG_CONFIG_PATH" in said


PASSED = '<testcase name="a"/>'
FAILED = '<testcase name="b"><failure/></testcase>'
SKIPPED = '<testcase name="c"><skipped message="needs root"/></testcase>'


@pytest.mark.parametrize(
    ("cases", "suite_status", "ci", "status", "last_line"),
    [
        (PASSED * 2, 0, "true", 0, "2 passed, 0 failed"),
        (PASSED + FAILED, 1, None, 1, "1 passed, 1 failed"),
        (PASSED + SKIPPED, 0, None, 0, "1 passed, 0 failed, 1 skipped"),
        (PASSED + SKIPPED, 0, "true", 1, "1 passed, 1 failed"),
        (PASSED, 139, None, 1, "1 passed, 1 failed"),
        ("", 0, None, 1, "0 passed, 1 failed"),
    ],
    ids=["pass", "failure", "skip", "skip in CI", "crash", "no test"],
)
def test_tally(run, tmp_path, cases, suite_status, ci, status, last_line):
    (tmp_path / "report.xml").write_text(f"<testsuite>{cases}</testsuite>")
    (tmp_path / "outcome").write_text(f"{suite_status} 1\n")
    tally = TOP / "tools/scripts/tally.py"
    said = run(sys.executable, tally, tmp_path, env={"CI": ci}, status=status).stdout
    assert said.splitlines()[-1] == last_line


@pytest.mark.parametrize(
    ("path", "header", "is_allowed"),
    [
        ("ctrl/jobs/a.cpp", '"dataplane/aggregate/io.hpp"', True),
        ("dataplane/nodes/a.cpp", '"ctrl/jobs/policy.hpp"', False),
        ("dataplane/nodes/a.cpp", "<rte_mbuf.h>", True),
        ("dataplane/aggregate/a.cpp", "<rte_mbuf.h>", False),
        ("dataplane/port/a.cpp", '"dataplane/runtime/core.hpp"', False),
        ("ctrl/jobs/a.cpp", "<rte_mbuf.h>", False),
        ("ctrl/http/a.cpp", '"ctrl/switch/switch.hpp"', False),
        ("ctrl/place/service/a.cpp", '"ctrl/controller/controller.hpp"', False),
        ("ctrl/switch/net/a.cpp", '"ctrl/switch/api/metrics.hpp"', False),
        ("ctrl/unlisted/a.cpp", "<vector>", False),
        ("nic/library/a.cpp", '"dataplane/wire/weir/types.hpp"', True),
        ("nic/library/a.cpp", '"dataplane/port/port.hpp"', False),
        ("nic/library/a.cpp", '"../ctrl/jobs/policy.hpp"', False),
    ],
)
def test_layers(path, header, is_allowed):
    assert any(violations(path, f"#include {header}\n")) != is_allowed
