"""The suite compiles Weir for Arm once. To be quick, it optimises nothing but the kernels."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.process import Processes
from tests.support.tree import BUILD, TOP

ARM_BUILD = TOP / "build-arm"
COMPILERS_HEADERS = """algorithm array atomic chrono cmath deque filesystem fstream functional list
    map memory mutex optional set span sstream string thread unordered_map vector arm_neon.h"""
# A precompiled header suits only files with its own flags, so every file gets DPDK's flags too.
COMMON_FLAGS = "-std=c++20 -fPIC -pthread -march=armv8-a+crc -moutline-atomics"


def emulated(sysroot, *command):
    """The command under QEMU, with the cores of a BlueField-2."""
    return ["qemu-aarch64", "-cpu", "cortex-a72", "-L", sysroot, *command]


@dataclass
class Arm:
    """The arm64 package, unpacked, and the way to run its programs."""

    package: Path
    files: Path
    sysroot: Path

    @property
    def libraries(self):
        return self.files / "usr/lib/aarch64-linux-gnu"

    def emulated(self, program):
        # List both architectures' libraries, since the program may start x86 children.
        variable = f"LD_LIBRARY_PATH={self.libraries}:{BUILD}/nic"
        return emulated(self.sysroot, "-E", variable, program)

    @property
    def weir(self):
        return self.emulated(self.files / "usr/bin/weir")


@pytest.fixture(scope="session")
def sysroot():
    commands = (ARM_BUILD / "compile_commands.json").read_text()
    return Path(re.search(r"--sysroot=(\S+)", commands)[1])


@pytest.fixture(scope="session")
def cross_files(sysroot):
    files = [TOP / "tools/cross/aarch64.ini", sysroot.parent / "sysroot.ini"]
    return [f"--cross-file={file}" for file in files]


@pytest.fixture(scope="session")
def tools():
    """With one set of flags for ccache, the package and the unit tests share their objects."""
    variables = os.environ | {
        "PATH": f"/usr/lib/ccache:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": "",
        "CCACHE_SLOPPINESS": "locale,pch_defines,time_macros",
        "CCACHE_PCH_EXTSUM": "1",
        "CCACHE_BASEDIR": str(TOP),
    }
    with Processes(variables) as started:
        yield started


@pytest.fixture(scope="session")
def quick_flags(tools, sysroot):
    """The compiler's own headers are most of the cost of a file, unless they are precompiled."""
    # Keep it outside the tree, or ccache would give it another path than in the package's build.
    header = sysroot.parent / "precompiled.hpp"
    header.write_text("".join(f"#include <{name}>\n" for name in COMPILERS_HEADERS.split()))
    compiler = ["/usr/bin/aarch64-linux-gnu-g++", f"--sysroot={sysroot}", *COMMON_FLAGS.split()]
    # The .gch file differs on every build, so ccache hashes this summary instead.
    summary = Path(f"{header}.gch.sum")
    inputs = tools.run(*compiler, "--version").stdout + COMMON_FLAGS + header.read_text()
    if not summary.exists() or summary.read_text() != inputs:
        tools.run(*compiler, "-D_FILE_OFFSET_BITS=64", header)
        summary.write_text(inputs)
    return f"-O0 -Werror {COMMON_FLAGS} -Wno-invalid-pch -include {header}"


@pytest.fixture(scope="session")
def arm(tools, sysroot, quick_flags, tmp_path_factory):
    env = {
        "DEB_CPPFLAGS_SET": "",
        "DEB_CXXFLAGS_SET": quick_flags,
        "DEB_BUILD_OPTIONS": "noautodbgsym",
        "DPKG_DEB_COMPRESSOR_LEVEL": 0,
        # debhelper changes HOME.
        "CCACHE_DIR": tools.run("sh", "-c", "ccache -k cache_dir || true").stdout.strip(),
    }
    folder = tmp_path_factory.mktemp("arm")
    package = tools.run(TOP / "tools/package", "--arm", folder, env=env, timeout=850).stdout.strip()
    tools.run("dpkg-deb", "--extract", package, folder / "files")
    return Arm(Path(package), folder / "files", sysroot)
