"""The lint suite of tools/check, which runs it at the top of the tree."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from tools.scripts import layers

CLANG_FORMAT = "clang-format-14"
CLANG_TIDY = "clang-tidy-22"
DATABASE = Path("build/lint")


class MissingToolError(Exception):
    pass


def find_tool(name: str) -> str:
    found = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if found is None:
        raise MissingToolError(f"{name} is not installed")
    return found


def succeeds(tool: str, *arguments: str) -> bool:
    return subprocess.run([find_tool(tool), *arguments], check=False).returncode == 0


def write_database() -> set[str]:
    """Gives each source the command of the unity file that includes it, and returns the sources.

    Compiled alone, a file fails if it relies on what another file of its library includes.
    """
    entries = {}
    for unit in json.loads(Path("build/compile_commands.json").read_text()):
        path = Path(unit["directory"], unit["file"])
        is_unity = re.search(r"-unity\d+\.c(pp)?$", path.name)
        for source in re.findall(r"#include<(.*)>", path.read_text()) if is_unity else [path]:
            file = os.path.normpath(source)
            words = [
                file if word == unit["file"] else word for word in shlex.split(unit["command"])
            ]
            entry = {"directory": unit["directory"], "file": file, "arguments": words}
            entries[os.path.relpath(file)] = entry
    DATABASE.mkdir(exist_ok=True)
    (DATABASE / "compile_commands.json").write_text(json.dumps(list(entries.values())))
    return set(entries)


def clang_tidy(files: list[str]) -> bool:
    command = [find_tool(CLANG_TIDY), "--quiet"]
    built = write_database()
    # Meson does not build examples, peers and the programs that tests compile, so they get these.
    mpi = subprocess.getoutput("pkg-config --silence-errors --cflags ompi-c")
    flags = ["-I.", "-Inic/include", *mpi.replace("-I", "-isystem").split()]
    shown: set[str] = set()

    def is_clean(path: str) -> bool:
        standard = "-std=gnu11" if path.endswith(".c") else "-std=c++20"
        how = ["-p", str(DATABASE)] if path in built else ["--", standard, *flags]
        done = subprocess.run([*command, path, *how], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            # A finding in a header comes again from every file that includes it.
            for finding in re.split(r"(?m)^(?=\S+ error: )", done.stdout or done.stderr):
                if finding not in shown:
                    shown.add(finding)
                    print(finding, end="", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(int(os.environ.get("JOBS", len(os.sched_getaffinity(0))))) as pool:
        return all(list(pool.map(is_clean, files)))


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
