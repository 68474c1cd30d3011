import itertools
import re
import subprocess

import pytest

from tests.support.process import Processes, wait_until
from tests.support.tree import BUILD, TOP

PROGRAMS = BUILD / "tests/nccl"


@pytest.fixture(scope="session")
def nccl(environment):
    """The folder of the stock library."""
    with Processes(environment) as tools:
        return tools.run(TOP / "tools/scripts/nccl", timeout=600).stdout.strip()


class Hosts(list):
    """Processes of proxy_rank."""

    def tell(self, order):
        """Returns a function that waits until all have done it."""
        pattern = f"(?m)^did {order.split()[0]}$"
        before = [len(re.findall(pattern, host.stdout)) for host in self]
        for host in self:
            host.popen.stdin.write(f"{order}\n".encode())

        def has_done(host, count):
            status = host.returncode
            is_done = len(re.findall(pattern, host.stdout)) > count
            assert is_done or status is None, host
            return is_done

        return lambda: wait_until(lambda: all(map(has_done, self, before)), order)

    def do(self, *orders):
        for order in orders:
            self.tell(order)()
        return self

    def all_say(self, pattern):
        for host in self:
            host.wait_for(pattern)
        return self

    def end(self, status=0):
        for host in self:
            host.popen.stdin.close()
        assert [host.wait() for host in self] == [status] * len(self), self


@pytest.fixture
def start_hosts(nccl, spawn, environment, tmp_path):
    """`start_hosts(switches, own={RANK: variables}, **variables)` returns Hosts."""
    meetings = itertools.count()

    def start(switches, count=4, channels=2, own=None, **variables):
        meeting = tmp_path / f"meeting{next(meetings)}"
        meeting.mkdir()
        common = {name: None for name in environment if name.startswith("NCCL_")} | {
            "LD_LIBRARY_PATH": f"{environment['LD_LIBRARY_PATH']}:{PROGRAMS}",
            "NCCL_NET_PLUGIN": "weir",
            "NCCL_DEBUG": "INFO",
            "NCCL_IB_DISABLE": 1,
            "NCCL_SOCKET_IFNAME": "lo",
            "WEIR_SWITCH": ",".join(switches),
            "WEIR_RANK_TREES": "off",
            "WEIR_WORLD_SIZE": count,
        }
        command = PROGRAMS / "proxy_rank", nccl, meeting, channels
        envs = [
            common | variables | {"WEIR_RANK": rank} | (own or {}).get(rank, {})
            for rank in range(count)
        ]
        return Hosts(spawn(*command, env=env, stdin=subprocess.PIPE, bufsize=0) for env in envs)

    return start
