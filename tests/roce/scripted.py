"""A job's only rank, whose every packet Scapy builds. What it sends for summing comes back."""

import os
import select
import struct
import time

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from tests.roce.frames import FIRST_LANE, has_right_icrc, is_roce
from tests.roce.testbed import SWITCH, Switch

ADDRESS, MAC = "10.0.0.50", "02:00:00:00:00:50"
RC, UC = 0x00, 0x20
FIRST, MIDDLE, LAST, ONLY, ACK, CNP = 0x06, 0x07, 0x09, 0x0B, 0x11, 0x81
JOIN, ADMIT, CONNECT, CONNECTED = 17, 19, 40, 41
LANE_ADDRESS = int.from_bytes(b"WeirRoCE")
QUEUE_PAIR, RING, RING_KEY, SLOT_BYTES, PATH_MTU, CHUNK = 0x123, 0x7000_0000, 0x456, 2048, 512, 1200
HEADER_BYTES = 72


def preamble(kind):
    return bytes([ord("W"), 2, kind, 0])


class ScriptedRank:
    def __init__(self, link, service=RC, lane=0):
        self._link = link
        self.service, self.lane = service, lane
        self.heard = []  # Every RoCE frame.
        self.psn = 0xFFFFFE
        self._nonce = os.urandom(8)
        self._attempt = self._sequence = 0
        challenge, answer = bytes(8), b"\0\0\0"
        while answer[2] != ADMIT:
            join = struct.pack("<HH8s8sQHBB", 1, 0, self._nonce, challenge, 0, CHUNK, 0, 1)
            join += struct.pack("<128sxB", b"scripted", 2)
            answer = self._ask((preamble(JOIN) + join).ljust(320, b"\0"))
            challenge = answer[16:24]
        self._tree, self._key, self._first = struct.unpack_from("<H10xQI", answer, 4)
        self.connect()

    def frame(self, port, **ip):
        ip = {"src": ADDRESS, "dst": SWITCH, "flags": "DF", "id": 77, "tos": 2} | ip
        link = Ether(src=MAC, dst=Switch.mac_of("k0"))
        return link / IP(**ip) / UDP(sport=50000, dport=port, chksum=0)

    def _next(self, wanted):
        deadline = time.monotonic() + 30
        while select.select([self._link], [], [], max(deadline - time.monotonic(), 0))[0]:
            frame = self._link.recv(65536)
            if is_roce(frame):
                assert has_right_icrc(frame)
                self.heard.append(frame)
            if wanted(frame):
                return frame
        raise AssertionError("the switch did not answer")

    def _ask(self, message):
        self._link.send(bytes(self.frame(FIRST_LANE) / message))
        return self._next(lambda frame: frame[50:58] == self._nonce)[42:]

    def connect(self):
        self._attempt += 1
        own = (QUEUE_PAIR, self.psn, int.from_bytes(bytes(map(int, ADDRESS.split(".")))))
        ring = (RING, RING_KEY, SLOT_BYTES, 32, self.service, 26 << 2)
        request = (self.lane, PATH_MTU, self._nonce, self._attempt, *own, *ring)
        answer = self._ask(preamble(CONNECT) + struct.pack("<HH8sIIIIQIIIBB2x", *request))
        assert answer[2] == CONNECTED
        self.peer, self.peer_psn, self.key, refusal = struct.unpack_from("<IIIB", answer, 20)
        assert refusal == 0

    def contribution(self, payload):
        """The next call's only chunk, of bytes."""
        sequence = (self._first + self._sequence) % 2**32
        place = struct.pack("<HHQII", self._tree, 0, self._key, self.lane, sequence)
        members = struct.pack("<HHH", 0, 0, 1)  # After the flags, which are none.
        sizes = len(payload) | CHUNK // 2 << 48
        call = struct.pack("<HBBBBIQI", 0, 0, 5, 0, 0, self._sequence, sizes, 0)
        self._sequence += 1
        return preamble(1) + place + members + call + struct.pack("<II12x", sequence, 0) + payload

    def packet(self, opcode, body, psn, pad=0, **ip):
        header = BTH(opcode=opcode, dqpn=self.peer, psn=psn % 2**24, ackreq=1, padcount=pad)
        return bytes(self.frame(4791, **ip) / header / (body + bytes(pad)))

    def packets(self, message, key=None, length=None, **ip):
        """A WRITE with immediate."""
        parts = [message[at : at + PATH_MTU] for at in range(0, len(message), PATH_MTU)]
        opcodes = [ONLY] if len(parts) == 1 else [FIRST, *[MIDDLE] * (len(parts) - 2), LAST]
        pads = [-len(part) % 4 for part in parts]
        parts[-1] = bytes(4) + parts[-1]
        reth = struct.pack(">QII", LANE_ADDRESS, key or self.key, length or len(message))
        parts[0] = reth + parts[0]
        first, self.psn = self.psn, (self.psn + len(parts)) % 2**24
        return [
            self.packet(self.service | opcode, part, first + index, pad, **ip)
            for index, (opcode, part, pad) in enumerate(zip(opcodes, parts, pads, strict=True))
        ]

    def send(self, *frames):
        for frame in frames:
            self._link.send(frame)

    def receive(self, *opcodes):
        return self._next(lambda frame: is_roce(frame) and frame[42] in opcodes)

    def answer(self):
        """The syndrome and PSN of the next acknowledgement."""
        frame = self.receive(ACK)
        return frame[54], int.from_bytes(frame[51:54])

    def result(self, acknowledge=True):
        """The datagram of the next message that has not come before."""
        opcodes = [self.service | opcode for opcode in (FIRST, MIDDLE, LAST, ONLY)]
        message = b""
        while True:
            frame = self.receive(*opcodes)
            if int.from_bytes(frame[51:54]) != self.peer_psn:
                continue
            self.peer_psn = (self.peer_psn + 1) % 2**24
            opcode = frame[42] & 0x1F
            start = 54 + {FIRST: 16, MIDDLE: 0, LAST: 4, ONLY: 20}[opcode]
            message += frame[start : -4 - (frame[43] >> 4 & 3)]
            if opcode in (LAST, ONLY):
                break
        if acknowledge and self.service == RC:
            self.send(self.packet(ACK, b"\x1f\0\0\0", self.peer_psn - 1))
        return message[8:]
