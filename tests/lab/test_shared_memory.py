"""Ranks on several hosts, some of which have more than one."""

import json
import os
from types import SimpleNamespace

import pytest

from tests.support.managed import Managed
from tests.support.process import Processes
from tests.support.shared_memory import LARGE, MISMATCH, TIMEOUT, SharedMemoryTests

UNEQUAL = (0, 1, 0, 2, 1, 1)  # Each rank's host.
EQUAL = (0, 1, 0, 1)
HUB = 9


def namespace(node):
    return f"weir-test-{os.getpid()}-{node}"


def inside(node):
    return ("ip", "netns", "exec", namespace(node))


@pytest.fixture(scope="module")
def network(environment):
    """Three hosts on a bridge, which has an address too. Node N has 10.77.0.(N + 1)."""
    with Processes(environment) as tools:

        def ip(node, *commands):
            tools.run("ip", "-n", namespace(node), "-batch", "-", input="\n".join(commands) + "\n")

        def come_up(node):
            address = f"address add 10.77.0.{node + 1}/24 dev eth0"
            ip(node, address, "link set eth0 up", "link set lo up")
            tools.run(*inside(node), "sh", "-c", "echo 0 >/proc/sys/net/ipv4/icmp_ratelimit")

        try:
            tools.run("ip", "netns", "add", namespace(HUB))
            ip(HUB, "link add eth0 type bridge")
            come_up(HUB)
            for host in range(3):
                tools.run("ip", "netns", "add", namespace(host))
                pair = f"link add h{host} type veth peer name eth0 netns {namespace(host)}"
                ip(HUB, pair, f"link set h{host} master eth0 up")
                come_up(host)
            yield
        finally:
            for node in (*range(3), HUB):
                tools.run("ip", "netns", "delete", namespace(node), status=None)


@pytest.mark.usefixtures("network")
class TestSeveralHosts(SharedMemoryTests):
    @pytest.fixture
    def launch(self, spawn):
        def start_ranks(*command, hosts=UNEQUAL, options=None, **env):
            if "WEIR_SWITCH" not in env:
                env["WEIR_RENDEZVOUS"] = "10.77.0.1:29500"
            env = {"WEIR_RANK_TREES": "auto", "WEIR_WORLD_SIZE": len(hosts)} | env
            return [
                spawn(*inside(host), *command, env=env | {"WEIR_RANK": rank}, **options or {})
                for rank, host in enumerate(hosts)
            ]

        return start_ranks

    @pytest.fixture
    def new_switch(self, processes, runtime_dir):
        def spawn(*command, **options):
            return processes.spawn(*inside(HUB), *command, **options)

        def start_switch(**settings):
            on_hub = SimpleNamespace(spawn=spawn, run=processes.run)
            ports = {"udp": {"socket": f"10.77.0.{HUB + 1}:4800"}}
            return Managed(on_hub, runtime_dir, None, ports=ports, **settings).start()

        return start_switch

    @pytest.mark.parametrize("case", ["arithmetic.table", "arithmetic.extreme_means"])
    def test_case_on_equal_hosts(self, check, case):
        check(case, hosts=EQUAL)

    @pytest.mark.parametrize(
        ("case", "hosts"),
        [("formats", UNEQUAL), ("formats", EQUAL), ("overflow", UNEQUAL), ("disagreement", EQUAL)],
    )
    def test_what_leaves_a_host_is_compressed(self, check, case, hosts):
        check(f"compression.{case}", hosts=hosts)

    def test_a_quorum_above_the_number_of_hosts_keeps_the_stage(self, start):
        start(hosts=(0, 0, 1, 1), WEIR_QUORUM=4).do("sum", LARGE)

    def test_only_one_copy_leaves_a_host(self, start, run):
        def sent(host):
            shown = run("ip", "-n", namespace(host), "-json", "-stats", "link", "show", "eth0")
            return json.loads(shown.stdout)[0]["stats64"]["tx"]["bytes"]

        # Each of two hosts sends half of its sum, and the half of the result that it has added.
        job = start(hosts=(0, 1, 1, 0, 0, 1))
        before = [sent(host) for host in (0, 1)]
        job.do("sum", 8 * LARGE)
        for host in (0, 1):
            assert 0.95 < (sent(host) - before[host]) / (32 * LARGE) < 1.25

    def test_every_rank_sees_the_trees_between_hosts(self, start, new_switch):
        switch = new_switch()
        job = start(WEIR_SWITCH=switch.address)
        assert all(answer["trees"] for answer in job.do("signals"))
        for _ in range(3):
            job.do("sum", LARGE)
        seen = [answer["trees"] for answer in job.do("signals")]
        for trees in seen:
            assert [tree["rank"] for tree in trees] == [-1, 0, 1, 3]
            assert [tree["share"] for tree in trees] == [tree["share"] for tree in seen[0]]
            assert sum(tree["share"] for tree in trees) == pytest.approx(1, abs=1e-4)
            assert sum(tree["bytes"] for tree in trees) == pytest.approx(12 * LARGE, rel=0.02)

    def test_whole_hosts_that_disagree_see_both_calls(self, start):
        job = start(hosts=EQUAL)
        job.do("sum", LARGE)
        job.tell("sum", LARGE, [0, 2]).tell("sum", LARGE + 1, [1, 3])
        job.expect_failure(
            MISMATCH, "call 2:", r"rank [02] called \S*=1000000,", r"rank [13] called \S*=1000001,"
        )

    def test_a_blocked_path_is_reported_with_true_ranks_and_calls(self, start, run):
        job = start(WEIR_TIMEOUT=3)
        job.do("sum", LARGE)
        chain = "chain out { type filter hook postrouting priority 0; meta length > 600 drop; }"
        try:
            run(*inside(2), "nft", "-f", "-", input=f"table ip narrow {{\n{chain}\n}}\n")
            job.tell("sum", LARGE)
            job.expect_failure(TIMEOUT, r"call 2, allreduce\(count=1000000, ", r"rank 3\b")
        finally:
            run(*inside(2), "nft", "flush", "ruleset")

    @pytest.mark.parametrize("count", [LARGE, 1])
    def test_the_operator_ends_the_job_through_that_of_its_hosts(self, start, new_switch, count):
        switch = new_switch()
        job = start(WEIR_SWITCH=switch.address, WEIR_JOB="train").tell("forever", count)
        (second,) = [each for each in switch.jobs() if each["name"].startswith("train/hosts-")]
        switch.do(f"job abort {second['name']}")
        assert all("operator" in answer["error"] for answer in job.answers())

    def test_a_switch_with_room_for_one_job_gets_one(self, start, new_switch):
        switch = new_switch(aggregation={"max_jobs": 1})
        job = start(is_staged=False, WEIR_SWITCH=switch.address, WEIR_DEBUG=1)
        job.do("sum", LARGE)
        assert all("no shared memory, because" in rank.stderr for rank in job.ranks)
        job.finish()

    def test_nobody_waits_for_a_first_rank_that_has_no_second_port(self, start):
        # The three ranks of host 1 take all of these.
        job = start(is_staged=False, WEIR_RANK_PORTS="4900-4902", WEIR_TIMEOUT=3600, WEIR_DEBUG=1)
        job.do("sum", LARGE)
        assert "because rank 1 could not set it up" in job.ranks[0].stderr

    def test_ranks_that_share_no_host_have_none(self, start):
        start(is_staged=False, hosts=(0, 1, 2)).do("sum", LARGE)
