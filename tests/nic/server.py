"""A guest with emulated PCI NICs, each cabled to a namespace of its own."""

import itertools
import json
import re
import socket
import subprocess

from tests.support.guest import Guest, Namespace
from tests.support.process import wait_until

VIRTIO = "virtio-net-pci,disable-legacy=on,iommu_platform=on"
# QEMU's device, and the options of its tap. With a vnet header, checksums cross unfinished.
MODELS = {
    "virtio": (VIRTIO, "vnet_hdr=off"),
    "virtio-offload": (VIRTIO + ",mq=on,rss=on,vectors=10", "vnet_hdr=on,queues=2"),
    "e1000e": ("e1000e", "vnet_hdr=off"),
    "vmxnet3": ("vmxnet3", "vnet_hdr=off"),
    "igb": ("igb", "vnet_hdr=off"),
}
# DPDK loads every driver that it finds, which takes long over 9p.
DRIVERS = "bus_pci bus_vdev mempool_ring mempool_stack net_bond net_e1000 net_virtio"
DRIVERS += " net_vmxnet3"


def qemu_has(model):
    return f"{model} options" in subprocess.getoutput(f"qemu-system-x86_64 -device {model},help")


class Nic:
    """NIC n is on 10.0.0.0/24, where its far end is .(10 + n), and a switch's port .(100 + n)."""

    def __init__(self, number, model, far_end):
        self.name = f"nic{number}"
        self.model = model
        self.slot = 4 + number
        self.pci = f"0000:00:{self.slot:02x}.0"
        self.far_end = far_end
        self.far_address = f"10.0.0.{10 + number}"
        self.address = f"10.0.0.{100 + number}"


class Switch:
    """One in the guest, like a Process."""

    def __init__(self, server, file):
        self._server, self._pid = server, f"/run/{file}.pid"
        command = f"echo $$ >{self._pid}; exec weir switch --json -c /mnt/{file}"
        self._job = server.spawn("sh", "-c", command, deadline=900)
        wait_until(lambda: "is ready" in self.output or self._job.has_ended(), "the switch")
        assert "is ready" in self.output, self.output

    @property
    def output(self):
        return self._job.output

    def __repr__(self):
        return self.output

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.output), repr(pattern))

    def stop(self):
        if not self._job.has_ended():
            self._server.script(f"kill $(cat {self._pid})")
        return self._job.wait()


class Server(Guest):
    """It uses one CPU: with more, QEMU 7.2 at times hangs while Linux patches its own code."""

    def __init__(self, processes, folder, environment, models, hardware, *, has_iommu):
        self.nics = [Nic(n, model, Namespace(processes)) for n, model in enumerate(models)]
        self._driver = "vfio-pci" if has_iommu else "uio_pci_generic"
        self._monitor = folder / "monitor"
        self._files = itertools.count()
        self._own = Namespace(processes)
        hardware = ["-machine", "q35", *hardware, "-qmp", f"unix:{self._monitor},server,nowait"]
        if has_iommu:
            hardware += ["-device", "intel-iommu,intremap=on,caching-mode=on"]
        for nic in self.nics:
            device, tap = MODELS[nic.model]
            hardware += [
                "-netdev",
                f"tap,id={nic.name},ifname={nic.name},script=no,downscript=no,{tap}",
            ]
            hardware += ["-device", f"{device},netdev={nic.name},addr={nic.slot:x},romfile="]
        super().__init__(
            "server", self._own, folder, environment, hardware, "intel_iommu=on maxcpus=1"
        )

    def await_boot(self):
        super().await_boot()
        for nic in self.nics:
            self._own.ip(f"link set {nic.name} netns {nic.far_end.pid} name eth0")
            nic.far_end.ip(f"address add {nic.far_address}/24 dev eth0")
            nic.far_end.ip("link set eth0 mtu 9000 up")
        self.script(
            "mount -t tmpfs run /run; busybox ip link set lo up",
            "drivers=$(echo /usr/lib/*/dpdk/pmds-*); mkdir /run/drivers",
            f"for name in {DRIVERS}; do cp -a $drivers/librte_$name.so* /run/drivers; done",
            "mount --bind /run/drivers $drivers",
        )
        self.bind(nic.pci for nic in self.nics)

    def bind(self, addresses):
        self.script(
            f"for address in {' '.join(addresses)}; do",
            f"  cd /sys/bus/pci/devices/$address; echo {self._driver} >driver_override",
            "  if [ -e driver ]; then echo $address >driver/unbind; fi",
            "  echo $address >/sys/bus/pci/drivers_probe",
            "done",
        )

    def reserve_hugepages(self, count):
        self.script(f"echo {count} >/proc/sys/vm/nr_hugepages")

    def write(self, text):
        """Returns the name of a new file in /mnt."""
        name = f"file{next(self._files)}.yaml"
        (self._folder / name).write_text(text)
        return name

    def start_switch(self, text):
        for nic in self.nics:  # The last switch may have had other MAC addresses.
            nic.far_end.ip("neighbour flush all")
        return Switch(self, self.write(text))

    def doctor(self, text):
        """Returns its failures."""
        job = self.spawn("weir", "doctor", "--json", "-c", "/mnt/" + self.write(text))
        status = job.wait()
        failures = [
            each for each in json.loads(job.output)["findings"] if each["level"] == "failure"
        ]
        assert status == bool(failures), job.output
        return failures

    def set_link(self, name, is_up):
        """Pulls a NIC's cable, or puts it back."""
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(str(self._monitor))
            answers = (json.loads(line) for line in monitor.makefile())
            link = {"name": name, "up": is_up}
            for command, arguments in (("qmp_capabilities", {}), ("set_link", link)):
                monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
                assert "return" in next(
                    each for each in answers if each.keys() & {"return", "error"}
                )
