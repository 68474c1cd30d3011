"""Today's weir program keeps what record.py saw of a release's."""

import re

import pytest

from tests.released.agents import Agents
from tests.released.observe import OBSERVATIONS, Setup
from tests.released.releases import assert_kept, differences

UNKNOWN_FLAG = "--zzzzzzzz"


@pytest.mark.parametrize("observe", OBSERVATIONS, ids=lambda observe: observe.__name__)
def test_nothing_is_lost(release, processes, runtime_dir, program, observe):
    setup = Setup(processes, runtime_dir, release, program("prompted_rank.c"))
    assert_kept(release.recording(observe.__name__), observe(setup))


def test_the_parser_knows_every_flag(release, run):
    """A wrong call names its first unknown word. That word also keeps the command from running."""
    for command, flags in release.recording("flags").items():
        words = command.split()
        for name in flags.keys() - {"-h", "--help", "--version"}:
            words += [name, "1"] if flags[name]["takes_value"] else [name]
        refused = run("weir", *words, UNKNOWN_FLAG, UNKNOWN_FLAG, status=2)
        assert f"unknown option '{UNKNOWN_FLAG}'" in refused.stderr, refused


def test_the_recording_has_a_line_for_every_shell_command(release):
    recorded = release.recording("shell")
    forms = [form for form in recorded["help"] if not form.startswith("help")]
    assert len(forms) > 30
    for form in forms:
        pattern = re.sub(r"[A-Z]+(\.\.\.)?", ".+", re.sub(r"[][]", "", form))
        assert any(re.fullmatch(pattern, line) for line in recorded), form


def test_agents_keep_the_leases_and_the_queue_of_their_state_files(release, processes, runtime_dir):
    files = release.recording("agent_state")
    jobs = files.pop("jobs")
    agents = Agents(processes, runtime_dir)
    agents.set_clock(files.pop("time") + 600)
    for name, content in files.items():
        (agents.state / name).write_bytes(bytes.fromhex(content))
    assert_kept(jobs, agents.start().jobs())

    # The placed job holds 10 of the 12 GPUs until its release, which starts the queued one.
    assert "for 2 of its 3 workers" in agents.submit("other -n 3", status=1).stderr
    agents.submit("placed --release")
    agents.submit("queued -n 3 --per-host 1 --rate 2Gbit --wait 60s")


@pytest.mark.parametrize(
    ("today", "found"),
    [
        ({"a": {"b": 1, "new": 2}, "c": [1, 2, 3], "null": "text"}, []),
        ({"a": {}, "c": [1, 2], "null": {}}, ["['a']['b'] is gone"]),
        ({"a": {"b": 2}, "c": [1], "null": {}}, ["['a']['b']: was 1, is 2", "['c'][1] is gone"]),
        ({"a": 1, "c": [1, 2]}, ["['a']: was {'b': 1}, is 1", "['null'] is gone"]),
    ],
)
def test_the_comparison_allows_only_additions(today, found):
    assert differences({"a": {"b": 1}, "c": [1, 2], "null": {}}, today) == found
