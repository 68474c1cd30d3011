"""Types the manual's command lines, page by page, on a made-up machine that can reach no other."""

import re
import signal
import sys

import pytest

from tests.support.manual import blocks, example, write_token_files
from tests.support.process import Processes, wait_until
from tests.support.tree import TOP

# A line with any other program is not run. tests/e2e/test_manual.py checks its options.
PROGRAMS = {"weir", "cc", "pkg-config", "curl", "jq"}
# Nor are these, which need hardware or an installed package, or are long measurements.
LEFT_OUT = {
    ("bluefield", "From a bare card to an allreduce"),
    ("nccl", "NCCL"),
    ("nics", "From a bare server to an allreduce"),
    ("roce", "From a bare testbed to an allreduce"),
    ("install", "The Debian package"),
    ("install", "The services"),
    ("install", "meson install"),
    ("planning", "Measurements"),
    ("upgrading", "The order"),
}
# What those that do not end by themselves print once they work.
ENDLESS = {"weir controller": "is ready", "weir collect": r"leaf0[\s\S]*leaf1"}
# Its own /run, and a network in which the examples' addresses are its own.
BOOT = """
mount -t tmpfs none /run && ip link set lo up && ip route add local 10.0.0.0/8 dev lo || exit
echo booted; sleep 900 & wait
"""
SWITCH = """
version: 1
hugepages: off
ports: {p0: {socket: 127.0.0.1}}
management: {listen: "10.0.0.1:9480", token: secret}
"""


def shortened(line):
    """A benchmark that is waited for makes one call of each size, or a few steps."""
    launcher, bench, options = line.partition("weir bench allreduce")
    if not bench or line.endswith("&"):
        return line
    counts = " -n 5" if "--compute" in options else " -n 1 -w 0"
    return launcher + bench + re.sub(r" -[nw] \d+", "", options) + counts


class Machine:
    def __init__(self, processes, folder):
        self._processes, self.folder = processes, folder
        namespaces = ("--net", "--mount", "--pid", "--mount-proc", "--kill-child")
        self.boot = processes.spawn("unshare", *namespaces, "bash", "-c", BOOT)
        self.boot.wait_for("booted")
        (folder / "conf").symlink_to(TOP / "conf")
        self.write(".curlrc", 'fail\nnoproxy = "*"\n')

    def write(self, name, text):
        (self.folder / name).write_text(text)
        write_token_files(text, self.folder)

    def start(self, line):
        own = f"/proc/{self.boot.pid}/ns"
        enter = (
            "nsenter",
            f"--net={own}/net",
            f"--mount={own}/mnt",
            f"--pid={own}/pid_for_children",
        )
        script = f'cd "$HOME" || exit; sudo() {{ env "$@"; }}\n{line}'
        env = {"HOME": self.folder, "CURL_HOME": self.folder, "XDG_STATE_HOME": None}
        return self._processes.spawn(*enter, "bash", "-o", "pipefail", "-c", script, env=env)

    def type(self, statement):
        line = shortened(statement.text)
        if line.endswith("&"):
            self.start(line.removesuffix("&"))
        elif line.startswith("weir agent"):
            for host in ("h0", "h1"):
                self.start(f"{line} --host {host} --state .").wait_for("is ready")
        elif sign := next((sign for name, sign in ENDLESS.items() if name in line), None):
            self.start(line).wait_for(sign)
        elif "show stragglers" in line:  # Its figures vary.
            heads = statement.output.splitlines()[0].split()
            wait_until(lambda: self.run(line).split()[: len(heads)] == heads, "the table")
        elif statement.output:
            assert self.run(line) == statement.output
        else:
            self.run(line)

    def run(self, line):
        process = self.start(line)
        assert process.wait() == 0, process
        return process.stdout


def prepare(page, machine):
    """Gives the machine what the page takes for granted."""
    if page == "api":
        machine.write("sum.c", example(page, "c"))
    if page == "python":
        machine.write("average.py", example(page, "python"))
    if page in ("controller", "placement"):
        machine.write("fabric.yaml", example(page, "yaml"))
        machine.write(
            "jobs.csv", "runtime,inst_num,plan_cpu,plan_gpu,net_read\n" + "60,6,100,100,4\n" * 9
        )
    if page in ("management", "stragglers"):
        machine.write("running.yaml", SWITCH)
        machine.start("weir switch -c running.yaml").wait_for(r"\bready\b")
        rank = "WEIR_SWITCH=127.0.0.1 RANK=0 WORLD_SIZE=1"
        machine.start(f"{rank} weir bench allreduce -b 8 -e 8 -n 100000 --compute 10ms")
        machine.write(
            "switch.yaml", 'version: 1\nname: other\nports: {p0: {socket: "127.0.0.1:0"}}'
        )
        machine.write("setup.txt", "port config rate p0 10Gbit\n")


def statements_by_page():
    pages = {}
    for block in blocks("sh", "console"):
        for statement in block.statements if (block.page, block.heading) not in LEFT_OUT else ():
            programs = {words[0] for words in statement.commands}
            if programs and programs <= PROGRAMS:
                pages.setdefault(block.page, []).append(statement)
    return pages


@pytest.fixture
def machine(environment, tmp_path):
    path = f"{sys.prefix}/bin:{environment['PATH']}"  # For a Python with NumPy.
    env = environment | {"PATH": path, "PYTHONPATH": TOP / "nic/python", "TOKEN": "secret"}
    with Processes(env) as processes:
        made = Machine(processes, tmp_path)
        yield made
        made.boot.send_signal(signal.SIGKILL)  # All that runs on it goes too.


@pytest.mark.parametrize("page", statements_by_page())
def test_the_command_lines_work(page, machine):
    prepare(page, machine)
    for statement in statements_by_page()[page]:
        machine.type(statement)
