import shutil
from pathlib import Path

import pytest

from tests.support.process import Processes
from tests.support.tree import BUILD


@pytest.fixture(scope="module")
def prefix(environment, tmp_path_factory):
    """An installation in a folder of its own, which is not the one that it was configured for."""
    root = tmp_path_factory.mktemp("installed")
    with Processes(environment) as tools:
        tools.run(shutil.which("meson"), "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    return next(root.rglob("bin/weir")).parents[1]


@pytest.mark.parametrize("transport", ["udp", "dpdk"])
def test_a_c_program_builds_and_runs_against_it(prefix, compile_c, run, transport):
    description = next(prefix.rglob("weir.pc"))
    text = description.read_text().splitlines()
    description.write_text("\n".join([f"prefix={prefix}", *text[1:], ""]))
    program = compile_c(
        Path(__file__).with_name("sum.c"), env={"PKG_CONFIG_PATH": description.parent}
    )
    env = {"LD_LIBRARY_PATH": description.parents[1], "WEIR_TRANSPORT": transport}
    assert run(prefix / "bin/weir", "run", "-n", 4, "--", program, env=env).stdout == "sum 10\n" * 4


def test_the_nccl_plugin_is_beside_the_library(prefix, plugin_sums):
    plugin_sums(prefix / "bin/weir", LD_LIBRARY_PATH=next(prefix.rglob("libweir.so")).parent)


def test_the_manual_page_renders_without_a_warning(prefix, run):
    page = run("man", "--warnings", "--local-file", prefix / "share/man/man1/weir.1")
    assert page.stderr == ""
    for command in ("weir switch [OPTIONS]", "weir bench [OPTIONS] COLLECTIVE", "--loss"):
        assert command in page.stdout
