"""The plugin's declarations against the stock library's debug information, and its exports."""

import re
from pathlib import Path

from tests.nccl.conftest import PROGRAMS
from tests.support.tree import BUILD

PLUGIN = BUILD / "nic/libnccl-net-weir.so"


def test_every_table_has_nccls_fields_offsets_and_arguments(nccl, run):
    theirs = set(Path(nccl, "layout").read_text().splitlines())
    # Only NCCL 2.20 knows the first tuner.
    ours = {
        line for line in run(PROGRAMS / "print_layout").stdout.splitlines() if "_v1_" not in line
    }
    assert not ours - theirs
    tables = {line for line in theirs if re.match(r"nccl(Net|CollNet_|Tuner_v[234])", line)}
    assert len(tables) > 200
    assert not tables - ours


def test_it_exports_only_its_tables_needs_no_cuda_and_stays_loaded(run):
    symbols = run("nm", "--dynamic", "--defined-only", PLUGIN).stdout.split()[2::3]
    versions = {"Net": (8, 11), "CollNet": (8, 11), "Tuner": (1, 2, 3, 4)}
    assert set(symbols) == {f"nccl{kind}Plugin_v{v}" for kind in versions for v in versions[kind]}
    dynamic = run("readelf", "--dynamic", PLUGIN).stdout
    assert "NODELETE" in dynamic
    assert "libweir.so" in dynamic
    assert not re.search(r"NEEDED.*(cuda|nccl|rte_)", dynamic)
