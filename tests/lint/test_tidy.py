"""clang-tidy finds in a library's joined files what it would find in each alone."""

import json
import shutil

import pytest

from tests.support.tree import TOP
from tools.scripts.lint import CLANG_SCAN_DEPS, CLANG_TIDY
from tools.scripts.tidy import Tidy

pytestmark = pytest.mark.skipif(not shutil.which(CLANG_TIDY), reason=f"{CLANG_TIDY} is missing")

HEADER = "#pragma once\nnamespace weir {\nint shared();\n}\n"
FIRST = """#include <cstdint>
#include "ctrl/shared.hpp"
namespace weir::first {
using weir::shared;
namespace {
std::int64_t own() { return shared(); }
}
bool is_own() { return own() != 0; }
}
"""
INCLUDE = '#include "ctrl/shared.hpp"\n'


@pytest.fixture
def check(tmp_path, monkeypatch):
    """`check(text)` lints a library whose second file has the text."""

    def check_with(text, header=HEADER):
        sources = ["ctrl/first.cpp", "ctrl/second.cpp"]
        flags = f"-I{tmp_path} -std=c++20 -MD -c a-unity0.cpp"
        unit = {"directory": f"{tmp_path}/build", "file": "a-unity0.cpp", "command": f"c++ {flags}"}
        for name, content in {
            ".clang-tidy": (TOP / ".clang-tidy").read_text(),
            "build/compile_commands.json": json.dumps([unit]),
            "build/a-unity0.cpp": "".join(f"#include<{tmp_path / name}>\n" for name in sources),
            "ctrl/shared.hpp": header,
            sources[0]: FIRST,
            sources[1]: text,
        }.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(content)
        monkeypatch.chdir(tmp_path)
        return Tidy(CLANG_TIDY, CLANG_SCAN_DEPS).check(sources)

    return check_with


def test_clean_files_are_checked_once(check, capsys):
    assert check(
        INCLUDE + "namespace weir::first {\nnamespace {\nint two();\n}\nint n = two();\n}\n"
    )
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("int two() { return weir::shared(); }\n", "1:20: error: use of undeclared identifier"),
        (INCLUDE + "std::int64_t two();\n", "2:1: error: use of undeclared identifier 'std'"),
        ("int* two() { return 0; }\n", "1:21: error: use nullptr"),
        (INCLUDE * 2, "2:1: error: duplicate include"),
        (INCLUDE + "using weir::shared;\n", "2:13: error: using decl 'shared' is unused"),
    ],
    ids=["our header", "a system header", "a check", "a duplicate", "an unused name"],
)
def test_a_finding_has_its_place(check, capsys, text, finding):
    assert not check(text)
    assert f"second.cpp:{finding}" in capsys.readouterr().out


def test_a_headers_finding_shows_once(check, capsys):
    assert not check(INCLUDE, header=HEADER + "void BadName();\n")
    assert capsys.readouterr().out.count("shared.hpp:5:6: error: invalid case style") == 1
