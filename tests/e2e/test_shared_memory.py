"""Ranks on one host."""

from pathlib import Path

import pytest

from tests.support.process import free_udp_port
from tests.support.shared_memory import LARGE, SharedMemoryTests
from tests.support.tree import TOP


class TestOneHost(SharedMemoryTests):
    @pytest.fixture
    def launch(self, spawn):
        def start_ranks(*command, world=4, options=None, **env):
            if "WEIR_SWITCH" not in env:
                env["WEIR_RENDEZVOUS"] = f"127.0.0.1:{free_udp_port()}"
            env = {"WEIR_RANK_TREES": "auto", "WEIR_WORLD_SIZE": world} | env
            return [
                spawn(*command, env=env | {"WEIR_RANK": rank}, **options or {})
                for rank in range(world)
            ]

        return start_ranks

    @pytest.fixture
    def new_switch(self, managed):
        return lambda **settings: managed(**settings).start()

    @pytest.mark.parametrize(
        ("case", "world"),
        [
            ("arithmetic.table", 2),
            ("values.edges", 19),
            ("conduct.several_communicators", 4),
            ("conduct.long_calls_starve_nobody", 2),
        ],
    )
    def test_case_on_so_many_ranks(self, check, case, world):
        check(case, world=world)

    def test_jobs_that_come_and_go_leave_nothing_behind(self, check, new_switch):
        check("conduct.cycles", world=2, WEIR_SWITCH=new_switch().address)

    def test_any_allocation_may_fail(self, launch, compile_c, new_switch):
        program = compile_c(TOP / "tests/e2e/ranks/no_memory.cpp", "-ldl", "-pthread")
        ranks = launch(program, "sweep", world=2, WEIR_SWITCH=new_switch().address)
        assert [rank.wait() for rank in ranks] == [0, 0], ranks

    def test_no_call_reaches_the_switch_and_the_signals_say_so(self, start, new_switch):
        switch = new_switch()
        job = start(WEIR_SWITCH=switch.address)
        for count in (1, LARGE, LARGE):
            job.do("sum", count)
        for answer in job.do("signals"):
            (used,) = [tree for tree in answer["trees"] if tree["share"]]
            assert (used["at"], used["share"], used["bytes"]) == ("shared memory", 1, 8 * LARGE + 4)
            assert used["pace"] > 0
            assert answer["trees"][0]["at"] == switch.address
        assert switch.get("/v1/jobs")["totals"]["bytes_in"] < 10_000

    def test_the_signals_follow_a_job_whose_calls_have_a_quorum(self, start):
        job = start(WEIR_QUORUM=4)
        job.do("sum", LARGE)
        for answer in job.do("signals"):
            assert [tree["share"] for tree in answer["trees"] if "shared" in tree["at"]] == [0]
            assert sum(tree["share"] for tree in answer["trees"]) == pytest.approx(1, abs=1e-4)

    @pytest.mark.parametrize("env", [{"WEIR_RANK_TREES": "off"}, {"WEIR_BALANCE": "static"}])
    def test_a_job_that_asks_for_its_switch_gets_it(self, start, new_switch, env):
        switch = new_switch()
        start(is_staged=False, WEIR_SWITCH=switch.address, **env).do("sum", LARGE)
        assert switch.get("/v1/jobs")["totals"]["bytes_in"] >= 4 * 4 * LARGE

    def test_a_running_job_holds_no_name_or_descriptor_of_it(self, start):
        for rank in start().ranks:
            held = {str(each.readlink()) for each in Path(f"/proc/{rank.pid}/fd").iterdir()}
            sockets = Path("/proc/net/unix").read_text().splitlines()[1:]
            assert not held & {f"socket:[{line.split()[6]}]" for line in sockets}
            assert not any("memfd" in each for each in held)
