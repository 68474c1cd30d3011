"""One namespace and two guests serve all tests. Each test starts switches of its own."""

from pathlib import Path

import pytest

from tests.roce.testbed import Guest, Namespace, Switch
from tests.support.process import Processes


@pytest.fixture(scope="session")
def lasting(environment):
    with Processes(environment) as started:
        yield started


@pytest.fixture(scope="session")
def namespace(lasting):
    return Namespace(lasting)


@pytest.fixture
def switch_on(processes, namespace, runtime_dir):
    """`switch_on("a0 b0", **settings)` bridges those ports at 10.0.0.1; a dict gives their keys."""

    def start(ports, **settings):
        if isinstance(ports, str):
            ports = {name: {} for name in ports.split()}
            settings.setdefault("bridge", {"addresses": ["10.0.0.1/24"]})
        return Switch(processes, namespace, runtime_dir, ports, **settings)

    return start


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """The guests' /mnt."""
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def rank(compile_c):
    return compile_c(Path(__file__).with_name("rank.c"))


@pytest.fixture(scope="session")
def booted(namespace, shared, environment, rank):
    guests = [Guest(name, namespace, shared, environment) for name in "ab"]
    for guest in guests:
        guest.await_boot()
    return guests


@pytest.fixture
def guests(booted):
    """`guests(mtu=1500, networks=(0, 0))` readies both and returns them."""

    def configure(mtu=1500, networks=(0, 0)):
        for guest, network in zip(booted, networks, strict=True):
            guest.configure(network, mtu)
        return booted

    return configure
