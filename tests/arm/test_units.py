"""The kernels and the protocol on Arm, and the cards' cross files."""

import os
import re
import tempfile

import pytest

from tests.arm.conftest import emulated
from tests.support.tree import TOP

# Each program, with the name of a test that it must have run.
PROGRAMS = {
    "tests/dataplane/reduce/reduce_test": "neon",
    "tests/dataplane/wire/wire_protocol_test": "icrc",
    "tests/dataplane/aggregate/aggregate_test": "lane",
    "tests/nic/protocol/host_protocol_test": "session",
}


@pytest.fixture(scope="module")
def emulate(tools, sysroot, cross_files, quick_flags):
    # Build as deep in the tree as the package does, so that ccache sees the same commands.
    with tempfile.TemporaryDirectory(prefix="build-", dir=TOP) as folder:
        tools.run("meson", "setup", folder, TOP, *cross_files, env={"CXXFLAGS": quick_flags})
        jobs = os.environ.get("JOBS", os.cpu_count())
        tools.run("ninja", "-C", folder, "-j", jobs, *PROGRAMS, timeout=850)
        yield lambda program: tools.run(*emulated(sysroot, f"{folder}/{program}"), timeout=600)


@pytest.mark.parametrize(
    ("program", "proof"), PROGRAMS.items(), ids=lambda text: text.split("/")[-1]
)
def test_it_passes(emulate, program, proof):
    assert re.search(rf"\[ +OK \].*{proof}", emulate(program).stdout, re.IGNORECASE)


@pytest.mark.parametrize(("card", "has_lse"), [("bluefield2", False), ("bluefield3", True)])
def test_a_cards_cross_file_builds_for_its_cores(tools, cross_files, tmp_path, card, has_lse):
    (tmp_path / "meson.build").write_text(
        "project('probe', 'cpp')\ntest('probe', executable('probe', 'probe.cpp'))\n"
    )
    (tmp_path / "probe.cpp").write_text(
        "#include <arm_acle.h>\n"
        f"#if defined(__ARM_FEATURE_AES) || defined(__ARM_FEATURE_ATOMICS) != {int(has_lse)}\n"
        "#error\n#endif\n"
        "int main(int count, char**) { return __crc32b(0, count) != 0x77073096; }\n"
    )
    own = f"--cross-file={TOP}/tools/cross/{card}.ini"
    tools.run("meson", "setup", "build", *cross_files, own, cwd=tmp_path)
    assert "1/1 probe OK" in " ".join(
        tools.run("meson", "test", cwd=tmp_path / "build").stdout.split()
    )
