"""The manual's files, C, options, shell commands and links.

tests/lab/test_manual.py runs its command lines, and tests/torch/ranks/manual.py its Python.
"""

import functools
import itertools
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.manual import (
    HEADING,
    PAGES,
    blocks,
    commands_in,
    example,
    prose_of,
    write_token_files,
)
from tests.support.tree import TOP, WEIR

# Of these, only the paths that lead into the checkout are checked here.
OTHER_PROGRAMS = {
    *("apt", "bridge", "cc", "cp", "curl", "echo", "ethtool", "export", "grep", "ip", "journalctl"),
    *("jq", "ldconfig", "meson", "mlnx_qos", "mpirun", "ovs-vsctl", "ping", "pip", "pkg-config"),
    *("read", "source", "ssh", "sudoedit", "systemctl", "tee", "torchrun", "tshark", "wait"),
    *("dpdk-devbind.py", "ls", "modprobe"),
    *("docker", "kubectl", "python3", "sbatch", "srun"),
}
# An excerpt of a switch file is completed with these.
PORTS = """
version: 1
ports:
  p0: {interface: p0}
  pf0hpf: {interface: pf0hpf}
"""
DPU_ADDRESS = "bridge: {addresses: 10.0.0.101/24}\n"
MORE_PORTS = """\
  hosts: {interface: hosts}
  trunk: {interface: trunk, vlans: [10]}
  up0: {interface: up0, address: 10.1.0.1/31}
  up1: {interface: up1, address: 10.1.0.3/31}
"""
# What a C example prints on 8 ranks, by page.
PRINTED = {
    "api": r"rank 7 of 8 has 8\n",
    "balancing": r"100%, held up at node \d+ port \d+\n",
    "stragglers": r"computed ([1-9][\d.]*) and applied \1\n",
}


def each(*languages):
    return pytest.mark.parametrize("block", blocks(*languages), ids=str)


@functools.cache
def help_of(*command):
    return subprocess.run([*command, "--help"], capture_output=True, text=True, check=True).stdout


def check_options(words, usage, where):
    for word in words:
        if option := re.match(r"--?[a-z][\w-]*", word):
            assert re.search(rf"(?<![\w-]){option[0]}(?![\w-])", usage), f"{where}: no {word}"


def check_weir(words, where):
    own = words[1 : words.index("--")] if "--" in words else words[1:]
    if own[:2] == ["switch", "-l"]:  # DPDK's arguments come first.
        own = ["switch", *words[len(own) + 2 :]]
    path = [WEIR]
    while own and not own[0].startswith("-") and "\nCommands:" in help_of(*path):
        assert f"\n  {own[0]} " in help_of(*path), f"{where}: no command {own[0]}"
        path.append(own.pop(0))
    check_options(own, help_of(*path), where)


def check_command(words, where):
    for word in words:
        path = re.sub(
            r"^/usr/share/doc/weir/examples|^lua_script:", lambda m: "conf" * ("/" in m[0]), word
        )
        if re.match(r"(conf|docs|examples|tests|tools)/[\w./-]+$", path):
            assert (TOP / path).exists(), f"{where}: no file {path}"
    if words[0].startswith("tools/"):
        # Short options are for the tools that a script calls.
        own = [word for word in words if word.startswith("--") and word != "--help"]
        check_options(own, help_of(TOP / words[0]), where)
    for at in (
        at
        for at, word in enumerate(words)
        if word == "weir" and words[0] not in ("pkg-config", "systemctl")
    ):
        check_weir(words[at:], where)


def inline_commands():
    """Those in the pages' sentences and tables, with the marks of a synopsis taken out."""
    for page in PAGES:
        for span in re.findall(r"`([^`]+)`", prose_of(page)):
            if re.match(r"(sudo )?weir |tools/\w+ ", span):
                for words in commands_in(re.sub(r"[][]|\\(?=\|)", "", " ".join(span.split()))):
                    yield page.name, words


def typed_commands():
    for block in blocks("sh", "console"):
        assert block.statements, f"{block} has no command"
        for statement in block.statements:
            yield from ((str(block), words) for words in statement.commands)


def test_every_block_is_of_a_kind_that_is_tested():
    for block in blocks():
        assert block.language in ("sh", "console", "yaml", "json", "c", "python", "text"), block
    for where, words in typed_commands():
        is_ours = words[0] == "weir" or (TOP / words[0]).is_file()
        assert is_ours or words[0] in OTHER_PROGRAMS, f"{where}: what is {words[0]}?"


def test_commands_have_these_options_and_files(weir):
    for where, words in (*typed_commands(), *inline_commands()):
        check_command(words, where)


def test_shell_commands_work_on_a_switch(managed, tmp_path):
    switch = managed().start()
    switch.start_job().joined().sum()
    lines = {
        line
        for _, words in (*typed_commands(), *inline_commands())
        if "cli" in words
        for flag, line in itertools.pairwise(words)
        if flag == "-c"
    }
    assert len(lines) > 8
    for line in sorted(lines, reverse=True):
        switch.do(line, cwd=tmp_path)
    assert switch.get("/v1/switch")["draining"]


@each("yaml")
def test_files_load(block, run, tmp_path):
    text, keys, file = block.text, yaml.safe_load(block.text), tmp_path / "file.yaml"
    write_token_files(text, tmp_path)
    if "nodes" in keys:
        hosts = [name for name, node in keys["nodes"].items() if node["role"] == "host"]
        file.write_text(text if "jobs" in keys else f"{text}jobs: {{j: {{workers: {hosts}}}}}\n")
        assert json.loads(run("weir", "plan", file, "--json").stdout)["total_bps"] > 0
    else:
        rest = "" if "version" in keys else PORTS + (DPU_ADDRESS if "dpu" in keys else MORE_PORTS)
        file.write_text(rest + text)
        assert (
            keys.keys()
            <= json.loads(run("weir", "switch", "--check", "--json", "-c", file).stdout).keys()
        )


@each("json")
def test_the_plan_is_that_of_the_example_fabric(block, run, tmp_path):
    (tmp_path / "fabric.yaml").write_text(example("configuration", "yaml", "resnet"))
    plan = json.loads(run("weir", "plan", tmp_path / "fabric.yaml", "--json").stdout)
    shown = json.loads(block.text)
    assert {key: plan[key] for key in shown} == shown


@each("c")
def test_c_runs(block, compile_c, run, tmp_path):
    source = tmp_path / "example.c"
    source.write_text(block.text)
    if "main(" in block.text:
        program = compile_c(source)
    else:
        program = compile_c(
            Path(__file__).with_name("ranks") / "excerpt.c", f'-DEXCERPT="{source}"'
        )
    assert re.search(PRINTED[block.page], run("weir", "run", "-n", 8, "--", program).stdout)


@each("text")
def test_other_text_is_true(block, run, tmp_path):
    if block.text.startswith("weir switch: leaf.yaml:"):
        (tmp_path / "leaf.yaml").write_text(PORTS + "  up0:\n    adress: 10.0.0.1/24\n")
        refused = run("weir", "switch", "--check", "-c", "leaf.yaml", cwd=tmp_path, status=1)
        assert refused.stderr == block.text
    elif block.text.startswith("weir "):
        check_weir(shlex.split(re.sub(r"[][]", "", block.text)), block)
    else:
        assert re.search(r"──|[+|]--", block.text), "it is no message, synopsis or drawing"


def anchors_of(page):
    headings = HEADING.findall(prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
            path, _, anchor = link.partition("#")
            target = Path(os.path.normpath(page.parent / path)) if path else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {link}"
