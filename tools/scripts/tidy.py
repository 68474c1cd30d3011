"""Runs clang-tidy so that a library's headers are parsed once, and not once for each file.

A library's files are joined into one, in which each file and header is a Clang submodule. A file
then sees only what it includes, as if it were compiled alone. If the joined file has a finding,
the files are checked one by one, which gives the finding its true place.
"""

import json
import os
import re
import shlex
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

DATABASE = Path("build/lint")
# These share inner headers that can be read only once, which would hide them from the next user.
INDIVISIBLE = {"boost", "spdlog", "yaml-cpp"}
ALWAYS_FIRST = {"nlohmann/json_fwd.hpp"}


@dataclass(frozen=True)
class Unit:
    """What Meson compiles with one command."""

    name: str
    flags: tuple[str, ...]


def write_database() -> dict[str, Unit]:
    """Gives each source the command of the unity file that includes it, and returns the sources."""
    entries, units = {}, {}
    for unit in json.loads(Path("build/compile_commands.json").read_text()):
        path = Path(unit["directory"], unit["file"])
        command = shlex.split(unit["command"])
        flags = command[2 if command[0].endswith("ccache") else 1 : command.index("-MD")]
        is_unity = re.search(r"-unity\d+\.c(pp)?$", path.name)
        for source in re.findall(r"#include<(.*)>", path.read_text()) if is_unity else [path]:
            file = os.path.normpath(source)
            words = [file if word == unit["file"] else word for word in command]
            entries[file] = {"directory": unit["directory"], "file": file, "arguments": words}
            units[os.path.relpath(file)] = Unit(unit["file"], tuple(flags))
    DATABASE.mkdir(exist_ok=True)
    (DATABASE / "compile_commands.json").write_text(json.dumps(list(entries.values())))
    return units


def can_join(path: str) -> bool:
    text = Path(path).read_text()
    # A file's macros do not reach into a submodule.
    if re.search(r"(?ms)^#define .*^#include ", text):
        return False
    # clang-tidy would take another file's use of a name for this file's.
    code = re.sub(r'//.*|"(?:\\.|[^"\\\n])*"', "", text)
    names = re.findall(r"\b(?:using [\w:]+::|namespace (?=\w+ =))(\w+)[; ]", code)
    return all(len(re.findall(rf"\b{name}\b", code)) > 1 for name in names)


def list_headers(scanner: str, unit: Unit, source: Path) -> list[Path]:
    """All that the source includes, directly or not, in order."""
    command = [scanner, "--", "c++", *unit.flags, "-w", "-c", str(source)]
    rule = subprocess.run(command, cwd="build", capture_output=True, text=True, check=False).stdout
    return [Path("build", word).resolve() for word in shlex.split(rule.replace("\\\n", ""))[2:]]


def join(headers_of: dict[Path, list[Path]]) -> tuple[str, str]:
    """Returns the joined file and its module map."""
    headers = list(dict.fromkeys(chain(*headers_of.values())))
    own = [path for path in headers if path.is_relative_to(Path.cwd())]
    texts = [path.read_text() for path in headers_of]
    everything = "".join([*texts, *(path.read_text() for path in own)])
    names = {}
    for name in set(re.findall(r"(?m)^#include <(.*)>", everything)):
        if found := [path for path in headers if str(path).endswith(f"/{name}")]:
            names[min(found, key=lambda path: len(path.parts))] = name
    system = {path: names[path] for path in headers if path in names and path not in own}
    # The system headers that every file has come first. The others then find most of their own
    # headers parsed.
    in_all = set(headers).intersection(*headers_of.values())
    first = [path for path in system if path in in_all or system[path] in ALWAYS_FIRST]
    modules = defaultdict(str, {f"source{number}": "" for number in range(len(texts))})
    for number, path in enumerate(headers):
        if path in own or (path in system and path not in first):
            library = system.get(path, "").split("/")[0]
            name = library.replace("-", "_") if library in INDIVISIBLE else f"header{number}"
            modules[name if path in own else f"{name} [system]"] += f'header "{path}" export * '

    lines = [f"#include <{system[path]}>" for path in first]
    # An unnamed namespace is visible only where the file that first opens it is.
    named = sorted(set(re.findall(r"(?m)^namespace (weir\S*) \{", everything)))
    lines += ["namespace {}", *(f"namespace {name} {{ namespace {{}} }}" for name in named)]
    for number, text in enumerate(texts):
        # At an #undef, the check for duplicate includes starts anew.
        lines += [f"#pragma clang module begin unit.source{number}", "#undef WEIR_NEXT_FILE", text]
        lines += ["#pragma clang module end"]
    # Templates are instantiated at the end, and need their arguments' definitions there.
    lines += [f"#pragma clang module import unit.{name.split()[0]}" for name in modules]
    listed = "".join(f"module {name} {{ {body} }}\n" for name, body in modules.items())
    return "\n".join(lines), f"module unit {{\n{listed}}}\n"


class Tidy:
    def __init__(self, program: str, scanner: str) -> None:
        self._command = [program, "--quiet", f"--config-file={Path('.clang-tidy').resolve()}"]
        self._scanner = scanner
        self._units = write_database()
        # Meson does not build examples, peers and the programs that tests compile. They get these.
        found = " ".join(
            subprocess.getoutput(f"pkg-config --silence-errors --cflags-only-I {package}")
            for package in ("ompi-c", "libdpdk")
        )
        self._other_flags = ["-I.", "-Inic/include", *found.replace("-I", "-isystem").split()]

    def check(self, files: list[str]) -> bool:
        by_unit = defaultdict(list)
        for path in files:
            if path.endswith(".cpp") and path in self._units and can_join(path):
                by_unit[self._units[path]].append(path)
        groups = sorted((each for each in by_unit.values() if len(each) > 1), key=len, reverse=True)
        with ThreadPoolExecutor(int(os.environ.get("JOBS", len(os.sched_getaffinity(0))))) as pool:
            clean = set(chain(*pool.map(self._clean_together, groups)))
            shown: set[str] = set()
            for findings in pool.map(self._findings, [path for path in files if path not in clean]):
                # A finding in a header comes again from every file that includes it.
                for finding in findings:
                    if finding not in shown:
                        shown.add(finding)
                        print(finding, end="", flush=True)
        return not shown

    def _clean_together(self, files: list[str]) -> list[str]:
        """Returns all the files or none."""
        unit = self._units[files[0]]
        sources = [Path(path).resolve() for path in files]
        text, modules = join({path: list_headers(self._scanner, unit, path) for path in sources})
        with TemporaryDirectory() as folder:
            Path(folder, "unit.cpp").write_text(text)
            Path(folder, "unit.modulemap").write_text(modules)
            command = [*self._command, f"{folder}/unit.cpp", "--", *unit.flags]
            command += ["-fmodule-name=unit", f"-fmodule-map-file={folder}/unit.modulemap"]
            command += ["-Xclang", "-fmodules-local-submodule-visibility"]
            done = subprocess.run(command, cwd="build", capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return files
        cause = re.search(r":\d+: error: (.*)", done.stdout + done.stderr)
        print(f"clang-tidy: checking {unit.name} by file, after: {cause and cause[1]}", flush=True)
        return []

    def _findings(self, path: str) -> list[str]:
        standard = "-std=gnu11" if path.endswith(".c") else "-std=c++20"
        how = ["-p", str(DATABASE)] if path in self._units else ["--", standard, *self._other_flags]
        command = [*self._command, path, *how]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return []
        return re.split(r"(?m)^(?=\S+ error: )", done.stdout or done.stderr)
