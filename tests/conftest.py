"""Fixtures for every Python suite. They test what tools/build left in build/."""

import itertools
import os
import shlex
import tempfile
from pathlib import Path

import pytest

from tests.support.managed import Managed
from tests.support.process import Processes
from tests.support.tree import BUILD, TOP, WEIR


@pytest.fixture(scope="session")
def weir():
    """The path of the weir program."""
    assert WEIR.exists(), f"{WEIR} is missing: run tools/build"
    return WEIR


@pytest.fixture(scope="session")
def environment(weir):
    """Has the build's program, library and pkg-config file, and none of the user's settings."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("WEIR_")}
    variables["WEIR_RANK_TREES"] = "off"  # A test of a switch must not pass without it.
    for name, folder in {
        "PATH": weir.parent,
        "LD_LIBRARY_PATH": BUILD / "nic",
        "PKG_CONFIG_PATH": BUILD / "meson-uninstalled",
    }.items():
        variables[name] = os.pathsep.join(filter(None, [str(folder), variables.get(name)]))
    return variables


@pytest.fixture
def runtime_dir():
    """The processes' XDG_RUNTIME_DIR. Unlike tmp_path, it is short enough for a Unix socket."""
    with tempfile.TemporaryDirectory(prefix="weir-") as folder:
        yield Path(folder)


@pytest.fixture
def processes(environment, runtime_dir):
    with Processes(environment | {"XDG_RUNTIME_DIR": runtime_dir}) as started:
        yield started


@pytest.fixture
def spawn(processes):
    """`spawn("weir", "run", ...)` starts a Process, which the end of the test stops."""
    return processes.spawn


@pytest.fixture
def run(processes):
    """`run("weir", "doctor", status=1)` returns the ended Process."""
    return processes.run


@pytest.fixture(scope="session")
def compile_c(environment, tmp_path_factory):
    """`compile_c(path)` builds a C or C++ program as a user would, and returns its path."""

    def compile_program(source, *flags, env=None):
        program = tmp_path_factory.mktemp("program") / source.stem
        compiler = ["cc", "-std=gnu11"] if source.suffix == ".c" else ["c++", "-std=c++17"]
        with Processes(environment) as tools:
            found = tools.run("pkg-config", "--cflags", "--libs", "weir", env=env).stdout
            options = ["-O1", "-Wall", "-Wextra", "-Werror", *shlex.split(found), *flags]
            tools.run(*compiler, source, "-o", program, *options)
        return program

    return compile_program


@pytest.fixture
def start_switch(spawn, tmp_path):
    """`start_switch(yaml_text, *arguments)` returns the Process once the switch is ready."""
    numbers = itertools.count()

    def start(config, *arguments, **options):
        path = tmp_path / f"switch{next(numbers)}.yaml"
        path.write_text(config)
        switch = spawn("weir", "switch", "-c", path, *arguments, **options)
        switch.wait_for(r"\bready\b.*\n")
        return switch

    return start


@pytest.fixture(scope="session")
def prompted_rank(compile_c):
    return compile_c(TOP / "tests/support/prompted_rank.c")


@pytest.fixture
def managed(processes, runtime_dir, prompted_rank):
    """`managed(**settings)` returns a Managed switch that has yet to start."""
    return lambda **settings: Managed(processes, runtime_dir, prompted_rank, **settings)
