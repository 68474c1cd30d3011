"""Network namespaces, and QEMU guests that run this machine's own programs."""

import itertools
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.process import DEADLINE
from tests.support.tree import TOP


class Namespace:
    """It has no name, and goes with the process that holds it."""

    def __init__(self, processes):
        holder = processes.spawn("unshare", "--net", "sh", "-c", "echo in; exec sleep 3600")
        holder.wait_for("in")
        self._processes = processes
        self.pid = holder.pid
        self.enter = ("nsenter", "-n", "-t", holder.pid)
        self.run("sysctl", "-qe", "net.ipv4.ip_forward=0", "net.ipv6.conf.default.disable_ipv6=1")
        self.ip("link set lo up")

    def spawn(self, *command, **options):
        return self._processes.spawn(*self.enter, *command, **options)

    def run(self, *command, **options):
        return self._processes.run(*self.enter, *command, **options)

    def ip(self, words):
        return self.run("ip", *words.split()).stdout


class Job:
    """A command in a guest."""

    def __init__(self, console, name, output):
        self._console, self._name, self._output = console, name, output

    @property
    def output(self):
        return self._output.read_text(errors="replace") if self._output.exists() else ""

    def __repr__(self):
        return self.output

    def has_ended(self):
        return f"job {self._name} ended" in self._console.output

    def wait(self, timeout=DEADLINE):
        try:
            return int(self._console.wait_for(rf"job {self._name} ended with (\d+)\s", timeout)[1])
        except AssertionError as error:
            raise AssertionError(f"{error}\n--- its job said\n{self.output}") from None


class Guest:
    """Has no acceleration. `hardware` is more of QEMU's options, and `folder` is its /mnt."""

    def __init__(self, name, namespace, folder, environment, hardware, kernel_options=""):
        if not shutil.which("qemu-system-x86_64"):
            pytest.skip("there is no QEMU here: tools/check installs it")
        image = Path(subprocess.check_output([TOP / "tools/scripts/guest"], text=True).strip())
        self.name = name
        self._folder = folder
        self._environment = {key: environment[key] for key in ("PATH", "LD_LIBRARY_PATH")}
        self._jobs = itertools.count()
        options = "console=ttyS0 quiet mitigations=off panic=-1 PATH=/usr/bin:/bin:/usr/sbin:/sbin"
        options += f' {kernel_options} guest_init="{TOP}/tests/support/guest_init"'
        root = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
        self._console = namespace.spawn(
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-nodefaults", *hardware),
            *("-display", "none", "-no-reboot", "-serial", "stdio", "-append", options),
            *("-kernel", image / "kernel", "-initrd", image / "initramfs", "-virtfs", root),
            *("-virtfs", f"local,path={folder},mount_tag=shared,security_model=none"),
            stdin=subprocess.PIPE,
        )

    def await_boot(self):
        self._console.wait_for("guest is ready", timeout=3 * DEADLINE)

    def shell(self, script):
        name = f"{self.name}{next(self._jobs)}"
        (self._folder / f"{name}.sh").write_text(script)
        self._console.popen.stdin.write(f"{name}\n".encode())
        self._console.popen.stdin.flush()
        return Job(self._console, name, self._folder / f"{name}.out")

    def spawn(self, *command, env=None, deadline=DEADLINE):
        """It is ended after a while, should a test fail and leave it."""
        settings = [f"{key}={value}" for key, value in (self._environment | (env or {})).items()]
        words = ["busybox", "timeout", deadline, "/usr/bin/env", *settings, *command]
        return self.shell(shlex.join(str(word) for word in words))

    def run(self, *command, status=0, env=None):
        job = self.spawn(*command, env=env)
        assert job.wait() == status, job.output
        return job.output

    def script(self, *lines):
        """Runs the lines, each of which must succeed."""
        job = self.shell("\n".join(["set -e", *lines]))
        assert job.wait() == 0, job.output
        return job.output
