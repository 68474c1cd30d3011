"""A network namespace for switches, and QEMU guests with Soft-RoCE on taps in it."""

import ctypes
import itertools
import json
import os
import shlex
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from scapy.utils import RawPcapReader

from tests.support.process import DEADLINE
from tests.support.tree import TOP

SWITCH = "10.0.0.1"
KERNEL = "10.0.0.9"  # The namespace's own address, behind the switch port `k0`.


class Namespace:
    """Has the ports k0 and k1, behind which is its own kernel, and the trunk t0 to t1."""

    def __init__(self, processes):
        # It has no name, and goes with the process that holds it.
        holder = processes.spawn("unshare", "--net", "sh", "-c", "echo in; exec sleep 3600")
        holder.wait_for("in")
        self._processes = processes
        self._pid = holder.pid
        self.enter = ("nsenter", "-n", "-t", holder.pid)
        self.run("sysctl", "-qe", "net.ipv4.ip_forward=0", "net.ipv6.conf.default.disable_ipv6=1")
        self.ip("link set lo up")
        for port, peer in (("k0", "own0"), ("k1", "own1"), ("t0", "t1")):
            self.ip(f"link add {port} mtu 9000 arp off up type veth peer name {peer} mtu 9000")
            self.ip(f"link set {peer} up")
        self.ip("link set t1 arp off")
        for number in (0, 1):
            self.ip(f"address add 10.0.{number}.9/24 dev own{number}")
            self.run("ethtool", "-K", f"own{number}", "tx", "off", "tx-udp-segmentation", "off")

    def run(self, *command):
        return self._processes.run(*self.enter, *command)

    def ip(self, words):
        self.run("ip", *words.split())

    def packet_socket(self, interface):
        """For IPv4 frames. A socket stays in the namespace of the thread that made it."""

        def make():
            with open(f"/proc/{self._pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            link.bind((interface, 0x0800))
            return link

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()


class Switch:
    _numbers = itertools.count()

    def __init__(self, processes, namespace, folder, ports, **settings):
        """`ports` maps interfaces to their keys. Its MAC addresses follow from their names."""
        self._processes = processes
        self.name = f"roce{os.getpid()}-{next(self._numbers)}"
        self.socket = folder / f"{self.name}.sock"
        ports = {
            name: keys
            if "socket" in keys
            else {"interface": name, "mac": self.mac_of(name), "mtu": 4200} | keys
            for name, keys in ports.items()
        }
        management = {"socket": str(self.socket), "telemetry": "off"}
        config = {"version": 1, "name": self.name, "hugepages": "off", "management": management}
        file = folder / f"{self.name}.yaml"
        file.write_text(json.dumps(config | {"ports": ports} | settings))
        # DPDK names a socket's group by process id and interface, which two switches can share.
        for tries_left in reversed(range(5)):
            self.process = processes.spawn(*namespace.enter, "weir", "switch", "-c", file)
            try:
                self.process.wait_for(r"\bready\b")
                break
            except AssertionError:
                if not tries_left or "PACKET_FANOUT" not in self.process.output:
                    raise

    @staticmethod
    def mac_of(interface):
        return "02:00:00:00:" + interface.encode().hex(":")

    def get(self, path):
        curl = ("curl", "-sSf", "--unix-socket", self.socket)
        return json.loads(self._processes.run(*curl, f"http://localhost/v1/{path}").stdout)

    def counters(self):
        """Drops and events, by name."""
        counts = self.get("drops")
        return counts["drops"] | counts["events"]

    def cli(self, command):
        return self._processes.run("weir", "cli", "--switch", self.socket, "-c", command).stdout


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
    """Its eth0 and eth1, with rxe0 and rxe1, are the taps NAME0 and NAME1."""

    def __init__(self, name, processes, namespace, image, folder, environment):
        self.name = name
        self._folder = folder
        self._environment = {key: environment[key] for key in ("PATH", "LD_LIBRARY_PATH")}
        self._jobs = itertools.count()
        options = "console=ttyS0 quiet mitigations=off panic=-1 PATH=/usr/bin:/bin:/usr/sbin:/sbin"
        command = [
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-m", 512, "-nodefaults"),
            *("-display", "none", "-no-reboot", "-serial", "stdio"),
            *("-kernel", image / "kernel", "-initrd", image / "initramfs"),
            *("-append", f'{options} guest_init="{TOP}/tests/roce/guest_init"'),
            *(
                "-virtfs",
                "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            ),
            *("-virtfs", f"local,path={folder},mount_tag=shared,security_model=none"),
        ]
        for number in (0, 1):
            tap = f"{name}{number}"
            namespace.ip(f"tuntap add {tap} mode tap")
            namespace.ip(f"link set {tap} mtu 9000 arp off up")
            mac = f"02:00:00:01:{tap.encode().hex(':')}"
            command += [
                "-netdev",
                f"tap,id={tap},ifname={tap},script=no,downscript=no,vnet_hdr=off",
            ]
            command += ["-device", f"virtio-net-pci,netdev={tap},mac={mac},romfile="]
        self._capture = folder / f"{name}.pcap"
        self._frames_before = 0
        command += ["-object", f"filter-dump,id=dump,netdev={name}0,file={self._capture}"]
        self._console = processes.spawn(*namespace.enter, *command, stdin=subprocess.PIPE)

    def await_boot(self):
        self._console.wait_for("guest is ready", timeout=3 * DEADLINE)

    def frames(self):
        """Those that eth0 has sent and received since configure()."""
        with RawPcapReader(str(self._capture)) as capture:
            return [frame for frame, _ in capture][self._frames_before :]

    def shell(self, script):
        name = f"{self.name}{next(self._jobs)}"
        (self._folder / f"{name}.sh").write_text(script)
        self._console.popen.stdin.write(f"{name}\n".encode())
        self._console.popen.stdin.flush()
        return Job(self._console, name, self._folder / f"{name}.out")

    def spawn(self, *command, env=None):
        """It is ended after a while, should a test fail and leave it."""
        settings = [f"{key}={value}" for key, value in (self._environment | (env or {})).items()]
        words = ["busybox", "timeout", DEADLINE, "/usr/bin/env", *settings, *command]
        return self.shell(shlex.join(str(word) for word in words))

    def run(self, *command, status=0, env=None):
        job = self.spawn(*command, env=env)
        assert job.wait() == status, job.output
        return job.output

    def configure(self, network=0, mtu=1500):
        """Gives it .2 or .3 of 10.0.NETWORK.0/24 on eth0, and of 10.0.1.0/24 on eth1."""
        host = 2 + "ab".index(self.name)
        self.address = f"10.0.{network}.{host}"
        self.gateway = f"10.0.{network}.1"
        self._frames_before += len(self.frames())
        lines = []
        for interface, address in (("eth0", self.address), ("eth1", f"10.0.1.{host}")):
            lines += [f"address flush dev {interface}", f"link set {interface} mtu {mtu}"]
            lines += [f"address add {address}/24 dev {interface}"]
        lines += [f"route add 10.0.0.0/16 via {self.gateway}"]
        job = self.shell("set -e\n" + "".join(f"busybox ip {line}\n" for line in lines))
        assert job.wait() == 0, job.output
