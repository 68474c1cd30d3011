"""A network namespace for switches, and QEMU guests with Soft-RoCE on taps in it."""

import ctypes
import itertools
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

from scapy.utils import RawPcapReader

from tests.support import guest

SWITCH = "10.0.0.1"
KERNEL = "10.0.0.9"  # The namespace's own address, behind the switch port `k0`.


class Namespace(guest.Namespace):
    """Has the ports k0 and k1, behind which is its own kernel, and the trunk t0 to t1."""

    def __init__(self, processes):
        super().__init__(processes)
        for port, peer in (("k0", "own0"), ("k1", "own1"), ("t0", "t1")):
            self.ip(f"link add {port} mtu 9000 arp off up type veth peer name {peer} mtu 9000")
            self.ip(f"link set {peer} up")
        self.ip("link set t1 arp off")
        for number in (0, 1):
            self.ip(f"address add 10.0.{number}.9/24 dev own{number}")
            self.run("ethtool", "-K", f"own{number}", "tx", "off", "tx-udp-segmentation", "off")

    def packet_socket(self, interface):
        """For IPv4 frames. A socket stays in the namespace of the thread that made it."""

        def make():
            with open(f"/proc/{self.pid}/ns/net") as namespace:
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


class Guest(guest.Guest):
    """Its eth0 and eth1, with rxe0 and rxe1, are the taps NAME0 and NAME1."""

    def __init__(self, name, namespace, folder, environment):
        command = ["-m", 512]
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
        super().__init__(name, namespace, folder, environment, command)

    def await_boot(self):
        super().await_boot()
        for number in (0, 1):
            self.script(
                f"busybox ip link set eth{number} up",
                f"rdma link add rxe{number} type rxe netdev eth{number}",
            )

    def frames(self):
        """Those that eth0 has sent and received since configure()."""
        with RawPcapReader(str(self._capture)) as capture:
            return [frame for frame, _ in capture][self._frames_before :]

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
        self.script(*(f"busybox ip {line}" for line in lines))
