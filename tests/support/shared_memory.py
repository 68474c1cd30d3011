"""What must hold for ranks that share memory, whether they are on one host or on several."""

import json
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.process import wait_until
from tests.support.tree import TOP
from tools.comparisons.commands import cpu_seconds

MISMATCH, TIMEOUT, PEER, ABORTED = 5, 6, 7, 9
SLOW_COMPUTE = 1
LARGE = 1_000_000  # Elements of 4 bytes.
STAGED = "shared memory among"


def maps_shared_memory(pid):
    return "memfd:weir-host" in Path(f"/proc/{pid}/maps").read_text()


class ScriptedJob:
    """Processes of scripted_rank.c, which have joined."""

    def __init__(self, ranks):
        self.ranks = ranks
        self.all = range(len(ranks))
        self._answers = [0] * len(ranks)
        self.expect_ok()

    def but(self, rank):
        return [each for each in self.all if each != rank]

    def tell(self, word, number=0, ranks=None):
        for rank in self.all if ranks is None else ranks:
            self.ranks[rank].popen.stdin.write(f"{word} {number}\n".encode())
        return self

    def answers(self, ranks=None):
        found = []
        for rank in self.all if ranks is None else ranks:
            before = rf"\A(?:.*\n){{{self._answers[rank]}}}"
            found.append(json.loads(self.ranks[rank].wait_for(before + r"(\{.*\})\n")[1]))
            self._answers[rank] += 1
        return found

    def expect_ok(self, ranks=None):
        answers = self.answers(ranks)
        assert not any(answer["status"] for answer in answers), answers
        return answers

    def do(self, word, number=0, ranks=None):
        return self.tell(word, number, ranks).expect_ok(ranks)

    def expect_failure(self, status, *patterns, ranks=None):
        for answer in self.answers(ranks):
            assert answer["status"] == status, answer
            assert all(re.search(pattern, answer["error"]) for pattern in patterns), answer

    def finish(self, ranks=None):
        chosen = [self.ranks[rank] for rank in (self.all if ranks is None else ranks)]
        for rank in chosen:
            rank.popen.stdin.close()
        assert [rank.wait() for rank in chosen] == [0] * len(chosen), chosen


class SharedMemoryTests:
    """A subclass has the fixtures `launch(*command, **env)` and `new_switch(**settings)`.

    Its jobs have at least four ranks. Rank 1 is the first of its host, if there are several, and
    the last rank is not.
    """

    @pytest.fixture(scope="class")
    def programs(self, compile_c):
        ranks = TOP / "tests/e2e/ranks"
        sources = [
            ranks / f"{name}.c" for name in ("arithmetic", "compression", "conduct", "values")
        ]
        sources.append(TOP / "tests/support/scripted_rank.c")
        return {source.stem: compile_c(source, "-lm", "-pthread") for source in sources}

    @pytest.fixture
    def check(self, launch, programs):
        def run_case(case, **env):
            program, name = case.split(".")
            ranks = launch(programs[program], name, WEIR_DEBUG=1, **env)
            assert [rank.wait() for rank in ranks] == [0] * len(ranks), ranks
            assert all(STAGED in rank.stderr for rank in ranks), ranks

        return run_case

    @pytest.fixture
    def start(self, launch, programs):
        def start_job(is_staged=True, **env):
            options = {"stdin": subprocess.PIPE, "bufsize": 0}
            job = ScriptedJob(launch(programs["scripted_rank"], options=options, **env))
            assert all(maps_shared_memory(rank.pid) == is_staged for rank in job.ranks)
            return job

        return start_job

    @pytest.mark.parametrize(
        "case",
        [
            "arithmetic.table",
            "arithmetic.extreme_means",
            "arithmetic.odd_float_mode",
            "arithmetic.chain",
            "arithmetic.several_threads",
            "values.edges",
            "values.specials",
            "values.in_background",
            "values.polled",
            "conduct.bad_arguments",
            "conduct.forked_child",
            "conduct.process_is_untouched",
            "conduct.exit_without_destroy",
        ],
    )
    def test_case(self, check, case):
        check(case)

    @pytest.mark.parametrize(
        ("word", "count", "shown"),
        [
            ("sum", 2 * LARGE, "count=2000000, i32, sum"),
            ("sum", 5, "count=5, i32, sum"),
            ("everyone", LARGE, "count=1000000, i32, sum.* quorum"),
        ],
    )
    def test_ranks_that_disagree_see_both_calls(self, start, word, count, shown):
        job = start()
        for earlier in ("sum", "everyone", "sum"):
            job.do(earlier, LARGE)
        odd = job.all[-1]
        job.tell(word, count, [odd]).tell("sum", LARGE, job.but(odd))
        job.expect_failure(
            MISMATCH,
            "ranks disagree on call 4:",
            rf"rank {odd} called allreduce\({shown}",
            r"called allreduce\(count=1000000, i32, sum\)",
        )
        job.finish()

    def test_quorum_calls_keep_the_users_numbers(self, start):
        job = start()
        job.do("sum", LARGE)
        job.do("sum", 1)
        job.tell("everyone", 7, [1]).tell("everyone", 8, job.but(1))
        job.expect_failure(MISMATCH, "ranks disagree on call 3:", "rank 1 called")

    def test_a_quorum_goes_on_without_a_rank(self, start):
        job = start()
        late = job.all[-1]
        job.do("sum", LARGE)
        job.do("quorum", late, job.but(late))
        job.do("quorum", late, [late])
        job.do("sum", LARGE)
        job.finish()

    @pytest.mark.parametrize("victim", [0, 1, -1])
    def test_a_killed_rank_is_named_although_its_child_lives(self, start, victim):
        job = start(WEIR_LEASE=60, WEIR_TIMEOUT=100)
        victim = job.all[victim]
        (answer,) = job.do("fork", ranks=[victim])
        assert not maps_shared_memory(answer["child"])
        job.do("sum", LARGE)
        job.tell("forever", LARGE)
        time.sleep(0.1)
        job.ranks[victim].send_signal(signal.SIGKILL)
        killed_at = time.monotonic()
        job.expect_failure(PEER, rf"rank {victim}\b", ranks=job.but(victim))
        assert time.monotonic() - killed_at < 30, "only the lease found it"
        job.finish(job.but(victim))

    @pytest.mark.parametrize(
        ("victim", "limit"), [(1, "WEIR_LEASE"), (-1, "WEIR_LEASE"), (-1, "WEIR_TIMEOUT")]
    )
    def test_a_stopped_rank_is_named(self, start, victim, limit):
        job = start(**{"WEIR_LEASE": 60, "WEIR_TIMEOUT": 100, limit: 3})
        victim = job.all[victim]
        job.tell("forever", LARGE)
        time.sleep(0.1)
        job.ranks[victim].send_signal(signal.SIGSTOP)
        job.expect_failure(PEER, rf"rank {victim}\b.*silent", ranks=job.but(victim))
        job.finish(job.but(victim))

    def test_a_pause_of_all_ranks_does_not_count(self, start):
        job = start(WEIR_TIMEOUT=3)
        job.tell("sum", LARGE, job.but(0))
        time.sleep(0.1)
        for number in (signal.SIGSTOP, signal.SIGCONT):
            for rank in job.ranks:
                rank.send_signal(number)
            time.sleep(3.2 if number == signal.SIGSTOP else 0.1)
        job.tell("sum", LARGE, [0]).expect_ok()

    def test_ranks_sleep_while_they_wait_for_one_that_never_calls(self, start):
        job = start()
        absent = job.all[-1]
        job.do("sum", LARGE)
        job.do("timeout", 4)
        job.tell("sum", LARGE, job.but(absent))
        job.expect_failure(
            TIMEOUT,
            r"call 2, allreduce\(count=1000000, i32, sum\), timed out after 4 s",
            f"rank {absent}, which is alive but has not made the call",
            ranks=job.but(absent),
        )
        assert sum(cpu_seconds(rank.pid) for rank in job.ranks) < 2
        job.tell("sum", 2 * LARGE, [absent]).expect_failure(TIMEOUT, "call 2", ranks=[absent])
        job.finish()

    @pytest.mark.parametrize(("victim", "how"), [(0, "destroy"), (1, "exit"), (-1, "destroy")])
    def test_a_rank_that_left_is_named(self, start, victim, how):
        job = start()
        victim = job.all[victim]
        job.do("sum", LARGE)
        if how == "exit":
            job.tell("exit", ranks=[victim])
        job.finish([victim])
        job.tell("sum", LARGE, job.but(victim))
        job.expect_failure(PEER, f"rank {victim} left the job", ranks=job.but(victim))
        job.finish(job.but(victim))

    def test_a_rank_that_exits_in_mid_call_counts_as_dead(self, start):
        job = start()
        job.tell("exit", LARGE, [1]).finish([1])
        job.tell("sum", LARGE, job.but(1))
        job.expect_failure(PEER, r"rank 1\b(?! left)", ranks=job.but(1))

    @pytest.mark.parametrize("victim", [1, -1])
    def test_an_abort_reaches_every_rank_with_its_words(self, start, victim):
        job = start()
        victim = job.all[victim]
        job.do("sum", LARGE)
        job.tell("forever", LARGE, job.but(victim)).do("abort", ranks=[victim])
        words = "aborted the job: call 1 displeases rank 0"
        job.expect_failure(PEER, f"^rank {victim} {words}", ranks=job.but(victim))
        job.tell("sum", 1, [victim]).expect_failure(ABORTED, words, ranks=[victim])
        job.finish()

    def test_the_operator_ends_the_job(self, start, new_switch):
        switch = new_switch()
        job = start(WEIR_SWITCH=switch.address, WEIR_JOB="train").tell("forever", LARGE)
        switch.do("job abort train")
        assert all("operator" in answer["error"] for answer in job.answers())
        job.finish()

    def test_the_job_outlives_its_switch(self, start, new_switch):
        switch = new_switch()
        job = start(WEIR_SWITCH=switch.address)
        job.do("sum", LARGE)
        job.tell("sum", 8 * LARGE)
        switch.process.send_signal(signal.SIGKILL)
        job.expect_ok()
        for word in ("polled", "everyone", "sum"):
            job.do(word, LARGE)
        for answer in job.do("signals"):
            assert [tree["share"] for tree in answer["trees"] if tree["rank"] < 0] == [0]
            assert sum(tree["share"] for tree in answer["trees"]) == pytest.approx(1, abs=1e-4)
        job.finish()

    def test_lateness_names_the_slow_rank(self, start):
        job = start()
        slow = job.all[-1]

        def is_known():
            job.tell("steps", 40, [slow]).tell("steps", 0, job.but(slow)).expect_ok()
            seen = [(answer["cause"], answer["latest"]) for answer in job.do("signals")]
            return seen == [(SLOW_COMPUTE * (r == slow), [slow, SLOW_COMPUTE]) for r in job.all]

        wait_until(is_known, "every rank to know the slow one")

    def test_an_idle_rank_keeps_no_thread_and_little_memory(self, start):
        job = start()

        def threads():
            return [len(list(Path(f"/proc/{rank.pid}/task").iterdir())) for rank in job.ranks]

        before = threads()
        job.do("polled", 16 * LARGE)
        wait_until(lambda: all(now <= then for now, then in zip(threads(), before, strict=True)))
        for rank in job.ranks:
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{rank.pid}/status").read_text())
            assert 1024 * int(peak[1]) - 64 * LARGE < 128 << 20

    def test_all_ranks_go_without_it_if_one_cannot_have_it(self, launch, programs):
        script = 'if [ "$WEIR_RANK" = 0 ]; then ulimit -f 64; fi; exec "$0" edges'
        ranks = launch("sh", "-c", script, programs["values"], WEIR_DEBUG=1)
        assert [rank.wait() for rank in ranks] == [0] * len(ranks), ranks
        assert "no shared memory, because `ulimit -f` allows no file" in ranks[0].stderr
        assert all("because rank 0 could not set it up" in rank.stderr for rank in ranks[1:])

    def test_a_reproducible_job_has_none(self, start):
        job = start(is_staged=False, WEIR_REPRODUCIBLE=1, WEIR_DEBUG=1)
        job.do("sum", LARGE)
        assert "no shared memory, because the job is reproducible" in job.ranks[0].stderr
