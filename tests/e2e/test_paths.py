"""Jobs behind a middlebox that maps each flow apart, maps it anew, and drops what is too long."""

import contextlib
import selectors
import socket
import threading

import pytest


class Middlebox:
    """Has the switch's ports at an address of its own. It sends no ICMP but for closed ports."""

    def __init__(self, switch, lanes, most_up, most_down):
        self._host, port = switch.address.split(":")
        self.address = f"127.0.0.2:{port}"
        self.outside = "127.0.1.1"
        self._most = {"up": most_up, "down": most_down}
        self._selector = selectors.DefaultSelector()
        self._mappings = {}
        self._is_open = True
        for lane in range(lanes):
            self._open(("127.0.0.2", int(port) + lane), None)
        self._thread = threading.Thread(target=self._forward)
        self._thread.start()

    def close(self):
        self._is_open = False
        self._thread.join()
        for key in self._selector.get_map().values():
            key.fileobj.close()

    def _open(self, address, flow):
        opened = socket.socket(type=socket.SOCK_DGRAM)
        opened.bind(address)
        self._selector.register(opened, selectors.EVENT_READ, flow)
        return opened

    def _mapping(self, flow):
        old = self._mappings.get(flow)
        if old and old.getsockname()[0] == self.outside:
            return old
        if old:
            self._selector.unregister(old)
            old.close()
        self._mappings[flow] = self._open((self.outside, 0), flow)
        return self._mappings[flow]

    def _forward(self):
        while self._is_open:
            for key, _ in self._selector.select(0.05)[:1]:
                datagram, sender = key.fileobj.recvfrom(65536)
                if key.data is None and len(datagram) <= self._most["up"]:
                    lane = (self._host, key.fileobj.getsockname()[1])
                    self._mapping((key.fileobj, sender)).sendto(datagram, lane)
                elif key.data is not None and len(datagram) <= self._most["down"]:
                    inside, rank = key.data
                    inside.sendto(datagram, rank)


@pytest.fixture
def behind_middlebox(managed):
    with contextlib.ExitStack() as stack:

        def start(most_up=65536, most_down=65536):
            switch = managed(cores=2).start()
            box = Middlebox(switch, 2, most_up, most_down)
            return switch, stack.enter_context(contextlib.closing(box))

        yield start


@pytest.mark.parametrize("threads", [1, 2])
def test_nat_maps_a_running_job_anew(behind_middlebox, threads):
    switch, box = behind_middlebox()
    job = switch.start_job(WEIR_SWITCH=box.address, WEIR_THREADS=threads).joined().sum()
    for address in ("127.0.1.2", "127.0.1.3"):
        box.outside = address
        job.sum().sum()
    job.finish()


@pytest.mark.parametrize("direction", ["most_up", "most_down"])
def test_a_black_hole_costs_only_a_smaller_chunk(behind_middlebox, direction):
    switch, box = behind_middlebox(**{direction: 72 + 1307})
    job = switch.start_job(WEIR_SWITCH=box.address).joined().sum()
    assert [each["chunk_bytes"] for each in switch.jobs()] == [1304]
    job.finish()
