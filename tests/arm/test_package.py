"""The arm64 package under emulation, alone and beside the x86 build."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from tests.support.tree import TOP

SOURCE = Path(__file__).with_name("bits.c")
RANKS = 3


@pytest.fixture(scope="module")
def ranks(arm, tools, compile_c):
    """The command of a rank, by architecture."""
    program = arm.files / "bits"
    tools.run(
        *("aarch64-linux-gnu-gcc", f"--sysroot={arm.sysroot}", "-O1", SOURCE, "-o", program),
        *(f"-I{arm.files}/usr/include", f"-L{arm.libraries}", "-lweir"),
    )
    return {"x86": [compile_c(SOURCE)], "arm": arm.emulated(program)}


def hashes(run, weir, rank, transport, *faults):
    env = {"WEIR_REPRODUCIBLE": 1, "WEIR_TRANSPORT": transport}
    job = run(*weir, "run", "-n", RANKS, *faults, "--", *rank, "every_reduction", env=env)
    assert job.stdout.count(f"passed on {transport}") == RANKS
    found = Counter(re.findall(r"type \d op \d: \w+", job.stdout))
    assert list(found.values()) == [RANKS] * 8 * 5, "every rank must have each result"
    return sorted(found)


@pytest.mark.parametrize("transport", ["udp", "dpdk"])
def test_an_allreduce_has_the_bits_that_it_has_on_x86(arm, ranks, run, transport):
    on_x86 = hashes(run, ["weir"], ranks["x86"], transport)
    assert hashes(run, arm.weir, ranks["arm"], transport) == on_x86


@pytest.mark.parametrize("switch", ["arm", "x86"])
def test_so_has_a_job_of_both_under_loss(arm, ranks, run, switch):
    on_arm, on_x86 = (shlex.join(map(str, ranks[kind])) for kind in ("arm", "x86"))
    either = f'[ "$WEIR_RANK" = 1 ] && exec {on_arm} "$0"; exec {on_x86} "$0"'
    weir = arm.weir if switch == "arm" else ["weir"]
    mixed = hashes(run, weir, ["sh", "-c", either], "udp", "--loss", "1%")
    assert mixed == hashes(run, ["weir"], ranks["x86"], "udp")


def test_it_reads_the_cards_files_and_plans_as_on_x86(arm, run):
    examples = arm.files / "usr/share/doc/weir/examples"
    for words in (
        ("switch", "--check", "--json", "-c", examples / "switches/bluefield2.yaml"),
        ("switch", "--check", "--json", "-c", examples / "switches/bluefield3.yaml"),
        ("plan", "--json", TOP / "conf/fabrics/dpus.yaml"),
    ):
        on_arm, on_x86 = (json.loads(run(*weir, *words).stdout) for weir in (arm.weir, ["weir"]))
        assert on_arm.get("jobs", on_arm) == on_x86.get("jobs", on_x86)


def test_it_names_what_it_needs_on_arm(arm, run):
    def field(name):
        return run("dpkg-deb", "--field", arm.package, name).stdout

    assert field("Architecture") == "arm64\n"
    for library in ("libc6", "libstdc++6", "librte-eal", "librte-mempool-ring", "libsodium"):
        assert library in field("Depends")
    assert "cross" not in field("Depends")
    assert "librte-net-mlx5" in field("Recommends")
    assert any(arm.files.glob("**/systemd/system/weir-dpu@.service"))
    assert any(arm.files.glob("usr/share/man/man1/weir.1*"))
