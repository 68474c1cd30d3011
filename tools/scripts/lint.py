"""The lint suite of tools/check, which runs it at the top of the tree."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from tools.scripts import layers
from tools.scripts.tidy import Tidy

CLANG_FORMAT = "clang-format-14"
CLANG_TIDY = "clang-tidy-22"
CLANG_SCAN_DEPS = "clang-scan-deps-22"  # It comes with clang-tidy.


class MissingToolError(Exception):
    pass


def find_tool(name: str) -> str:
    found = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if found is None:
        raise MissingToolError(f"{name} is not installed")
    return found


def succeeds(tool: str, *arguments: str) -> bool:
    return subprocess.run([find_tool(tool), *arguments], check=False).returncode == 0


def clang_tidy(files: list[str]) -> bool:
    return Tidy(find_tool(CLANG_TIDY), find_tool(CLANG_SCAN_DEPS)).check(files)


def list_files(paths: list[str]) -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return sorted({path for path in listed.split("\0") if Path(path).is_file()})


def written_in(files: list[str], suffixes: tuple[str, ...], interpreter: str) -> list[str]:
    def is_script(path: str) -> bool:
        with Path(path).open("rb") as file:
            return re.match(rb"#!.*" + interpreter.encode(), file.readline()) is not None

    return [path for path in files if path.endswith(suffixes) or is_script(path)]


def plan(files: list[str], fix: bool) -> list[tuple[str, Callable[[list[str]], bool], list[str]]]:
    def tool(*command: str) -> Callable[[list[str]], bool]:
        return lambda chosen: succeeds(*command, *chosen)

    native = [path for path in files if path.endswith((".c", ".h", ".cpp", ".hpp"))]
    python = written_in(files, (".py", ".pyi"), "python")
    return [
        ("clang-format", tool(CLANG_FORMAT, *(["-i"] if fix else ["-n", "--Werror"])), native),
        ("layers", layers.check, native),
        ("ruff format", tool("ruff", "format", "--quiet", *([] if fix else ["--diff"])), python),
        ("ruff check", tool("ruff", "check", "--quiet", "--fix" if fix else "--no-fix"), python),
        ("mypy", tool("mypy"), [path for path in python if not path.startswith("tests/")]),
        ("shellcheck", tool("shellcheck"), written_in(files, (".sh", ".bash"), r"\b(ba)?sh\b")),
        ("clang-tidy", clang_tidy, [path for path in native if path.endswith((".c", ".cpp"))]),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/check lint")
    parser.add_argument("--report", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--fix", action="store_true", help="reformat, and apply ruff's fixes")
    parser.add_argument("paths", nargs="*", help="files or folders; the whole tree by default")
    arguments = parser.parse_args()

    report = ElementTree.Element("testsuite")
    for name, check, files in plan(list_files(arguments.paths), arguments.fix):
        if not files:
            continue
        case = ElementTree.SubElement(report, "testcase", name=name)
        started = time.monotonic()
        try:
            if not check(files):
                ElementTree.SubElement(case, "failure")
            print(f"{name}: {len(files)} files, {time.monotonic() - started:.0f} s", flush=True)
        except MissingToolError as error:
            ElementTree.SubElement(case, "skipped", message=str(error))
    ElementTree.ElementTree(report).write(arguments.report)
    return 0 if report.find("*/failure") is None else 1


if __name__ == "__main__":
    sys.exit(main())
