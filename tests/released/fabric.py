"""A fabric of two levels on loopback addresses, with real switches and a controller."""

import contextlib
import json
import select
import socket
import threading

from tests.support.managed import Job, request

SWITCHES = {"spine": "127.0.0.10", "leaf0": "127.0.0.11", "leaf1": "127.0.0.12"}
HOSTS = {"h0": "leaf0", "h1": "leaf0", "h2": "leaf1", "h3": "leaf1"}
HOST_ADDRESSES = [f"127.0.0.{20 + rank}" for rank in range(len(HOSTS))]


def udp_socket(address="127.0.0.1"):
    made = socket.socket(type=socket.SOCK_DGRAM)
    made.bind((address, 0))
    return made


def name_of(bound):
    return "{}:{}".format(*bound.getsockname())


@contextlib.contextmanager
def serving(sockets, handle):
    """Calls `handle(socket, datagram, sender)` from a thread, until the `with` block ends."""
    is_over = threading.Event()

    def serve():
        while not is_over.is_set():
            for ready in select.select(sockets, [], [], 0.05)[0]:
                handle(ready, *ready.recvfrom(65536))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        for each in sockets:
            each.close()


class Fabric(contextlib.ExitStack):
    """Four hosts under two leaves. Rank r runs on host r.

    A controller knows a rank's host by the address that it joins from, and on loopback every
    rank sends from 127.0.0.1. So each rank reaches the controller through a relay on its host's
    address. Its data goes straight to the switches.
    """

    def __init__(self, processes, folder, managed, **switch_settings):
        super().__init__()
        self._processes = processes
        self.file = folder / "fabric.json"
        self.socket = folder / "controller.sock"
        self.switches = {
            name: managed(ports={"udp": {"socket": f"{address}:0"}}, **switch_settings).start()
            for name, address in SWITCHES.items()
        }
        self.management = {name: switch.socket for name, switch in self.switches.items()}
        self.controller_address = None
        self._relays = [udp_socket(address) for address in HOST_ADDRESSES]
        self._rank_addresses = {}
        self.enter_context(serving(self._relays, self._relay))

    def _relay(self, relay, datagram, sender):
        if sender == self.controller_address:
            relay.sendto(datagram, self._rank_addresses[relay])
        else:
            self._rank_addresses[relay] = sender
            relay.sendto(datagram, self.controller_address)

    def start_controller(self, *flags, job=None, tenants=None, mtu=1500):
        """`job` adds to the file's entry for the job called "job"."""
        nodes = {
            name: {
                "role": "switch",
                "memory": "64MiB",
                "address": address,
                "management": str(self.management[name]),
            }
            for name, address in SWITCHES.items()
        }
        for name, address in zip(HOSTS, HOST_ADDRESSES, strict=True):
            nodes[name] = {"role": "host", "address": address}
        links = [*HOSTS.items(), ("leaf0", "spine"), ("leaf1", "spine")]
        controller = {"listen": "127.0.0.1:0", "management": {"socket": str(self.socket)}}
        file = {
            "version": 1,
            "nodes": nodes,
            "links": [{"ends": ends, "rate": "10Mbit", "mtu": mtu} for ends in links],
            "jobs": {"job": {"workers": list(HOSTS), "root": "spine"} | (job or {})},
            "controller": controller | ({"tenants": tenants} if tenants else {}),
        }
        self.file.write_text(json.dumps(file))
        self.controller = self._processes.spawn("weir", "controller", *flags, "-c", self.file)
        port = self.controller.wait_for(r"ready: UDP [\d.]+:(\d+)\n")[1]
        self.controller_address = ("127.0.0.1", int(port))
        return self

    def get(self, path):
        response = request(self.socket, "GET", path)
        assert response.status == 200, response
        return response.json

    def rank_env(self, rank):
        relay = name_of(self._relays[rank])
        return {"WEIR_SWITCH": relay, "WEIR_JOB": "job", "WEIR_RANK": rank, "WEIR_WORLD_SIZE": 4}

    def start_job(self, ranks=(0, 1, 2, 3), **env):
        start = self.switches["spine"].start_job
        return Job([start(ranks=[rank], **self.rank_env(rank) | env).ranks[0] for rank in ranks])
