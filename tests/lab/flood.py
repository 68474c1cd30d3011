"""Run on a lab's host: floods a switch and a controller with joins, and the switch with wrong keys.

Usage: flood.py SWITCH CONTROLLER STOP_FILE. At the end it prints its counts as JSON.
"""

import collections
import json
import os
import random
import socket
import struct
import sys
import time

LEAST_ROUNDS, MOST_ROUNDS, MOST_SECONDS = 10_000, 400_000, 100
BATCH = 16  # Rounds.
HELD_NAMES = 512  # More than the rendezvous takes. They are asked for again, so they never expire.
CONTRIBUTION, JOIN, PENDING, ABORT, ECHO, ECHO_REPLY = 1, 17, 18, 22, 23, 24
draw = random.Random(1)


def join(name, nonce):
    fields = struct.pack("<cBBxHHQ16xHxB128sxB", b"W", 2, JOIN, 4096, 0, nonce, 1400, 1, name, 2)
    return fields.ljust(320, b"\0")  # Unsigned.


def wrong_key(tree):
    fields = struct.pack("<cBBxHH", b"W", 2, CONTRIBUTION, tree, 0) + draw.randbytes(8)
    return fields.ljust(72, b"\0") + b"\x7f" * 1400


class Target:
    def __init__(self, address):
        self.counts = collections.Counter()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.settimeout(1)
        self._socket.connect((address, 4800))

    def send(self, kind, datagram):
        self.counts[kind] += 1
        self.counts["bytes_sent"] += self._socket.send(datagram)

    def catch_up(self):
        """An echo follows the batch, so the flood is as fast as the target can take it."""
        self.send("echoes", struct.pack("<cBBx4xQ", b"W", 2, ECHO, 1))
        kind = None
        while kind != ECHO_REPLY:
            try:
                answer = self._socket.recv(2048)
            except TimeoutError:
                return
            kind = answer[2]
            self.counts["bytes_received"] += len(answer)
            self.counts[{PENDING: "pending", ABORT: "refused"}.get(kind, "other")] += 1


def main():
    targets = switch, controller = Target(sys.argv[1]), Target(sys.argv[2])
    deadline = time.monotonic() + MOST_SECONDS
    for number in range(MOST_ROUNDS):
        held = number % HELD_NAMES
        for target in targets:
            target.send("joins", join(b"held%d" % held, 1 + held))
            target.send("joins", join(b"held0", draw.getrandbits(64)))
            target.send("joins", join(b"new%d" % number, draw.getrandbits(64)))
        switch.send("keys", wrong_key(tree=number % 2))
        if number % BATCH != BATCH - 1:
            continue
        for target in targets:
            target.catch_up()
        if number // BATCH == HELD_NAMES // BATCH:
            print("flooding", file=sys.stderr, flush=True)
        if time.monotonic() > deadline or (number > LEAST_ROUNDS and os.path.exists(sys.argv[3])):
            break
    print(json.dumps({"switch": switch.counts, "controller": controller.counts}))


if __name__ == "__main__":
    main()
