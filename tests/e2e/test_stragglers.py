"""Quorums, and the detection of late ranks, with real processes."""

import json
import re
import signal
from pathlib import Path

import pytest

from tests.support.process import wait_until

SMALL = ["weir", "bench", "allreduce", "-b", "64K", "-e", "64K"]
LOSSY = ["--loss", "0.02", "--duplicate", "0.02", "--reorder", "0.02"]


def bench(run, ranks, *options, launcher=(), **more):
    command = ["weir", "run", "-n", ranks, *launcher, "--", *SMALL, "--json", *options]
    return json.loads(run(*command, **more).stdout)


@pytest.mark.parametrize("transport", ["udp", "dpdk"])
def test_the_c_api(run, compile_c, transport):
    program = compile_c(Path(__file__).with_name("ranks") / "quorum.c", "-lm")
    ranks = run(
        "weir", "run", "-n", 3, *LOSSY, "--", program, "all", env={"WEIR_TRANSPORT": transport}
    )
    assert ranks.stdout.count(f"passed on {transport}") == 3


@pytest.mark.parametrize(
    "options",
    [
        ["--slow", "3:10", "--quorum", 3],
        ["--slow", "3:10", "--quorum", 2, "--dynamic"],
        ["--slow-at-random", "20%:10", "--quorum", 2, "--grace", "0", "--max-lag", 2],
    ],
)
def test_the_bench_loses_no_input(run, options):
    [result] = bench(run, 4, "-n", 40, "--compute", "5ms", *options, launcher=LOSSY)["results"]
    assert result["wrong"] == 0
    assert 2 <= result["contributors"] < 4


def test_a_tensor_larger_than_the_jobs_memory(run):
    """The late rank's progress thread fetches the results while its caller sleeps."""
    options = ["-b", "40M", "-e", "40M", "-n", 2, "-w", 0, "--compute", "1ms", "--slow", "2:1000"]
    ranks = run("weir", "run", "-n", 3, "--", *SMALL[:3], *options, "--quorum", 2, "--json")
    [result] = json.loads(ranks.stdout)["results"]
    assert result["wrong"] == 0
    assert result["contributors"] < 3


@pytest.mark.parametrize(
    "text",
    [
        ",worker,time,batch_time_norm\n0,0,1,2\n1,1,1,4\n2,0,11,8\n",
        "\ufeffRun 7\r\n\r\nStep;Rank;Step time\r\n2;0;8,0\r\n1;1;4,0\r\n1;0;2,0\r\n2;1;\r\n",
    ],
)
def test_step_times_from_a_file(run, tmp_path, text):
    """In the second step, rank 1 keeps its time from the first."""
    file = tmp_path / "steps.csv"
    file.write_bytes(text.encode())
    [result] = bench(run, 2, "-n", 2, "--step-times", file)["results"]
    assert result["waiting_steps_per_second"] == pytest.approx(2 / 0.012)
    [result] = bench(run, 2, "-n", 2, "--step-times", file, "--compute", "8ms", "--quorum", 1)[
        "results"
    ]
    assert result["best_steps_per_second"] == pytest.approx(2 / 0.012)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--slow", "1:3"], 2, "give --compute too"),
        (["--compute", "1ms", "--slow", "1"], 2, "as 5:3 does"),
        (["--compute", "1ms", "--slow-at-random", "2:3"], 2, "--slow-at-random"),
        (["--dynamic"], 2, "need --quorum"),
        (["--quorum", 1, "-o", "max"], 2, "sums floats"),
        (["--quorum", 3], 1, "WEIR_QUORUM is '3': the job has only 2 ranks"),
        (["--quorum", 1, "--max-lag", 0], 1, "WEIR_QUORUM_MAX_LAG is '0'"),
        (["--step-times", __file__], 1, "no row names the columns|no column is called"),
    ],
)
def test_a_wrong_call(run, options, status, words):
    env = {"WEIR_SWITCH": "127.0.0.1", "WEIR_RANK": 0, "WEIR_WORLD_SIZE": 2}
    assert re.search(words, run(*SMALL, *options, env=env, status=status).stderr)


def test_a_reproducible_job_has_no_quorum(run):
    env = {"WEIR_REPRODUCIBLE": 1, "WEIR_QUORUM": 1}
    ranks = run("weir", "run", "-n", 2, "--", *SMALL, env=env, status=1)
    assert "a reproducible job can have no quorum" in ranks.stderr


@pytest.fixture
def switch(managed):
    return managed(aggregation={"lease": "2s"}).start()


def start_ranks(spawn, switch, *options_by_rank):
    env = {"WEIR_SWITCH": switch.address, "WEIR_WORLD_SIZE": len(options_by_rank)}
    return [
        spawn(*SMALL, "-n", 10**6, *options, env=env | {"WEIR_RANK": rank})
        for rank, options in enumerate(options_by_rank)
    ]


def test_ranks_that_disagree_on_the_policy(spawn, switch):
    for rank in start_ranks(spawn, switch, ["--quorum", 1], ["--quorum", 1, "--dynamic"]):
        assert rank.wait() == 1
        assert "rank 0 has a quorum of 1 (grace 1 ms, lag 8)" in rank.stderr
        assert "rank 1 has a dynamic quorum of at least 1" in rank.stderr


@pytest.mark.parametrize("policy", [[], ["--quorum", 2]])
def test_a_slow_rank_is_shown_and_a_dead_one_is_dead(spawn, switch, policy):
    ranks = start_ranks(spawn, switch, *3 * [["--compute", "10ms", "--slow", "1:8", *policy]])

    def latest():
        found = switch.get("/v1/stragglers")["ranks"]
        return found and found[0]["straggles"] == "compute" and found[0]["rank"] == 1

    wait_until(latest, "rank 1 to be found slow")
    assert re.search(
        r"default +1 +127\.0\.0\.1:\d+ +no +[\d.]+ ms +compute", switch.do("show stragglers")
    )
    metrics = switch.request("GET", "/metrics").text
    assert re.search(r'weir_rank_slow_compute\{.*rank="1"\} 1\n', metrics)
    assert re.search(r'weir_rank_lateness_seconds\{.*rank="1"\} 0\.\d*[1-9]', metrics)

    ranks[1].popen.send_signal(signal.SIGKILL)
    for rank in (ranks[0], ranks[2]):
        assert rank.wait() == 1
        assert "rank 1 died or exited" in rank.stderr
