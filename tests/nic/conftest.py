"""Each test has namespaces of its own. The guests are booted once, by the files that use them."""

import itertools

import pytest

from tests.nic.jobs import switch_file
from tests.support.guest import Namespace
from tests.support.process import Processes


@pytest.fixture(scope="module")
def lasting(environment):
    with Processes(environment) as started:
        yield started


@pytest.fixture
def host(processes):
    return Namespace(processes)


class Shell:
    """For a switch that is started with its `management`."""

    def __init__(self, processes, socket):
        self._processes = processes
        self.management = {"socket": str(socket), "telemetry": "off"}

    def do(self, *lines):
        commands = [word for line in lines for word in ("-c", line)]
        return self._processes.run("weir", "cli", "-s", self.management["socket"], *commands).stdout


@pytest.fixture
def shell(processes, runtime_dir):
    return Shell(processes, runtime_dir / "switch.sock")


@pytest.fixture
def switch_in(tmp_path):
    """`switch_in(namespace, ports, **settings)` returns a switch that is ready."""
    numbers = itertools.count()

    def start(namespace, ports, *eal, env=None, status=None, **settings):
        file = tmp_path / f"switch{next(numbers)}.yaml"
        file.write_text(switch_file(ports, hugepages="off", **settings))
        command = ("weir", "switch", "--json", "-c", file, "--", *eal)
        if status is not None:
            return namespace.run(*command, env=env, status=status)
        switch = namespace.spawn(*command, env=env)
        switch.wait_for("is ready")
        return switch

    return start
