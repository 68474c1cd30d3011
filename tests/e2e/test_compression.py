"""Compressed sums and chunks of zeros, through real switches."""

import json

import pytest

from tests.support.tree import TOP

FAULTS = ["--loss", "0.02", "--duplicate", "0.02", "--reorder", "0.05"]
MEGABYTE = ("weir", "bench", "allreduce", "-b", "1M", "-e", "1M", "-n", 1, "-w", 0, "--json")


@pytest.fixture(scope="module")
def program(compile_c):
    return compile_c(TOP / "tests/e2e/ranks/compression.c", "-lm")


@pytest.fixture
def check(run, program):
    def run_case(case, *options, **env):
        job = run("weir", "run", "-n", 3, *options, "--", program, case, env=env)
        assert job.stdout.count("passed") == 3, job

    return run_case


@pytest.mark.parametrize("transport", ["dpdk", "udp"])
@pytest.mark.parametrize("case", ["formats", "zeros"])
def test_on_each_transport_with_faults(check, case, transport):
    check(case, *FAULTS, WEIR_TRANSPORT=transport)


def test_on_the_ranks_own_trees(check):
    check("formats", "--no-switch", WEIR_REPRODUCIBLE=1)


@pytest.mark.parametrize("case", ["overflow", "bad_arguments", "disagreement", "feedback"])
def test_case(check, case):
    check(case)


def test_ranks_that_share_memory_must_agree_too(check):
    check("disagreement", "--no-switch")


@pytest.mark.parametrize("more", [{}, {"WEIR_QUORUM": 3}], ids=["plain", "quorum"])
def test_the_jobs_setting(check, more):
    check("setting", WEIR_COMPRESS=" Int8 ", **more)


def test_an_unknown_format_is_refused(run, program):
    job = run(
        "weir", "run", "-n", 1, "--", program, "zeros", env={"WEIR_COMPRESS": "fp8"}, status=1
    )
    assert "WEIR_COMPRESS" in job.stderr
    assert "off, bf16 or int8" in job.stderr


@pytest.mark.parametrize(("name", "share"), [("off", 1), ("bf16", 1 / 2), ("int8", 34 / 128)])
def test_bench_checks_compressed_sums_and_fewer_bytes_reach_the_switch(managed, run, name, share):
    switch = managed().start()
    env = {"WEIR_SWITCH": switch.address, "WEIR_WORLD_SIZE": 1, "WEIR_RANK": 0}
    report = json.loads(run(*MEGABYTE, env=env | {"WEIR_COMPRESS": name}).stdout)
    assert (report["compress"], report["results"][0]["in_place"]["wrong"]) == (name, 0)
    # A timed and a checked call, both in place and apart.
    assert switch.get("/v1/jobs")["totals"]["bytes_in"] == pytest.approx(4 * share * 2**20, abs=99)


def test_bench_times_no_integers_that_have_wrapped_to_zeros(managed, spawn):
    switch = managed().start()
    bench = (
        "weir",
        "bench",
        "allreduce",
        "-d",
        "int8",
        "-b",
        "64K",
        "-e",
        "64K",
        "-n",
        30,
        "-w",
        0,
    )
    env = {"WEIR_SWITCH": switch.address, "WEIR_WORLD_SIZE": 2}
    ranks = [spawn(*bench, env=env | {"WEIR_RANK": rank}) for rank in range(2)]
    assert [rank.wait() for rank in ranks] == [0, 0], ranks
    assert switch.get("/v1/jobs")["totals"]["bytes_in"] >= 2 * 2 * 31 * 2**16
