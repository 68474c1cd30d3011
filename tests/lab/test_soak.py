"""Jobs of every kind come and go while ranks, links, switches and the controller fail.

WEIR_SOAK_SECONDS sets its length, and WEIR_SOAK_SEED the faults.
"""

import collections
import contextlib
import os
import random
import re
import signal
import time
from pathlib import Path

import pytest

from tests.lab.fabrics import LEAVES, SPINES, buffers_in_use, leaf_spine, resident_bytes
from tests.released.conftest import release  # noqa: F401
from tests.support.process import wait_until

SECONDS = float(os.environ.get("WEIR_SOAK_SECONDS", "15"))
SEED = int(os.environ.get("WEIR_SOAK_SEED", "1"))
TIMEOUT = 8  # Of a call. A job that is told to stop has ended well within a few of these.
JOBS = {
    "plain": (0, 1, 4, 5),
    "quorum": (2, 6, 7),
    "reproducible": (3, 0, 7),
    "int8": (1, 2, 4, 6),
    "released": (3, 5, 6),
    "no-switch": (2, 3, 5),
}
WRONG = r"wrong in round|values were wrong|SEGV|ABRT"  # Any other failure may be a fault's doing.
STEPS = ("weir", "bench", "allreduce", "-b", "64K", "-e", "64K", "-n", 60, "--compute", "10ms")


def children_of(pid):
    files = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for file in files for child in file.read_text().split()]


@pytest.fixture
def commands(summer, compile_c, release):  # noqa: F811
    """`commands(stop)` gives each job's command. All but the quorum's run until `stop` exists."""
    old_summer = compile_c(Path(__file__).with_name("sum_until.c"), env=release.library)
    old_library = f"LD_LIBRARY_PATH={release.library['LD_LIBRARY_PATH']}"
    return lambda stop: {
        "plain": (summer, stop),
        "quorum": (*STEPS, "--slow-at-random", "20%:5", "--quorum", 2),
        "reproducible": ("env", "WEIR_REPRODUCIBLE=1", summer, stop),
        "int8": ("env", "WEIR_COMPRESS=int8", "WEIR_RANK_TREES=auto", summer, stop),
        "released": ("env", old_library, old_summer, stop),
        "no-switch": ("env", "WEIR_SWITCH=", "WEIR_RANK_TREES=auto", summer, stop),
    }


class Run:
    """One run of a job, which ends by itself or when it is told to."""

    def __init__(self, lab, job, commands, stop, seconds):
        self.stop, self.stop_at = stop, time.monotonic() + seconds
        self.process = lab.start_job(job, *commands(stop)[job], env={"WEIR_TIMEOUT": TIMEOUT})

    def has_ended(self):
        if time.monotonic() > self.stop_at:
            self.stop.touch()
        assert time.monotonic() < self.stop_at + 15 * TIMEOUT, f"it hangs: {self.process}"
        if self.process.returncode is None:
            return False
        assert not re.search(WRONG, self.process.output), self.process
        return True


class Faults:
    """Each breaks something, and returns how to mend it."""

    def __init__(self, lab, draw, runs):
        self._lab, self._draw, self._runs = lab, draw, runs

    def rank(self):
        launcher = self._draw.choice(list(self._runs.values())).process
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # Any may just have ended.
            children = children_of(launcher.pid)
            if ranks := [rank for child in children for rank in children_of(child) or [child]]:
                os.kill(self._draw.choice(ranks), signal.SIGKILL)
        return lambda: None

    def link(self):
        ends = (self._draw.choice(LEAVES), self._draw.choice(SPINES))
        self._lab.command("link", *ends, "--down")
        return lambda: self._lab.command("link", *ends, "--up")

    def switch(self):
        # The first leaf is never killed, so that its memory can be watched throughout.
        node = self._draw.choice(SPINES * 2 + LEAVES[1:])
        config = self._lab.status()["nodes"][node]["switch"]["config"]
        self._lab.command("kill", node)
        restart = ("exec", node, "--", "weir", "switch", "-c", config)
        return lambda: self._lab.start(*restart).wait_for(r"\bready\b")

    def controller(self):
        self._lab.command("kill", "controller")
        return self._lab.restart_controller


@pytest.mark.timeout(SECONDS + 600)
def test_soak(planned, commands, tmp_path):
    lab = planned(leaf_spine(JOBS), "--loss", "0.5%")
    idle = {node: buffers_in_use(lab, node) for node in LEAVES + SPINES}
    watched = lab.get(LEAVES[0], "/v1/switch")["pid"]
    draw, runs, tally, resident = random.Random(SEED), {}, collections.Counter(), []
    faults = Faults(lab, draw, runs)

    def tend(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for job in JOBS:
                if job in runs and runs[job].has_ended():
                    outcome = "failed" if runs.pop(job).process.returncode else "finished"
                    tally[f"{job} {outcome}"] += 1
                if job not in runs:
                    stop = tmp_path / f"stop-{job}-{tally.total()}"
                    runs[job] = Run(lab, job, commands, stop, draw.uniform(1, 8))
            time.sleep(0.05)

    end = time.monotonic() + SECONDS
    kinds = []
    while time.monotonic() < end:
        tend(draw.uniform(0.5, 2.5))
        kinds = kinds or draw.sample(["rank", "link", "switch", "controller"], 4)
        tally[kinds[-1]] += 1
        mend = getattr(faults, kinds.pop())()
        tend(draw.uniform(0.1, 2))
        mend()
        resident.append(resident_bytes(watched))

    wait_until(lambda: all(run.has_ended() for run in runs.values()), "the last runs", 20 * TIMEOUT)
    for node, before in idle.items():
        wait_until(lambda n=node, b=before: buffers_in_use(lab, n) == b, f"{node} to hold {before}")
    # Whatever happened, the mended fabric serves every job.
    last = [Run(lab, job, commands, tmp_path / f"last-{job}", 0.5) for job in JOBS]
    versions = {}
    while not all([run.has_ended() for run in last]):  # noqa: C419
        listed = lab.ask_controller("/v1/jobs")["jobs"]
        versions |= {job["name"]: job["wire_version"] for job in listed if "plan" in job}
        time.sleep(0.05)
    for run in last:
        assert run.process.returncode == 0, run.process
    assert versions.keys() == JOBS.keys() - {"no-switch"}
    assert versions["released"] < versions["plain"]

    growth = resident[-1] - resident[len(resident) // 2]
    print(f"\n{dict(sorted(tally.items()))}; {LEAVES[0]} grew by {growth} bytes in the second half")
    assert growth < 8 << 20
