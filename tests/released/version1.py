"""Peers that speak wire version 1, in place of the released switch and controller."""

import json
import socket
import struct

from tests.support.process import wait_until

WRONG_VERSION, JOIN, ADMIT, STATUS, PLAN_REQUEST, PLAN_PAGE = 16, 17, 19, 21, 25, 26
NO_RANK = 0xFFFF
LEASE_MS = 60_000


def message(kind, layout, *fields):
    return struct.pack(f"<cBBx{layout}", b"W", 1, kind, *fields)


def answer_as_a_switch(own, datagram, sender):
    """A version 1 switch answers another version's control message by quoting its bytes 4 to 15."""
    if len(datagram) >= 16 and datagram[1] != 1 and datagram[2] > WRONG_VERSION:
        own.sendto(message(WRONG_VERSION, "12s", datagram[4:16]), sender)


class Controller:
    """Installs a recorded tree on a Fabric's switches, and gives one job's ranks its plan."""

    def __init__(self, bodies):
        self._bodies = bodies  # By switch, with each parent before its children.
        self._note = json.loads(bodies["spine"]["note"])
        self._nonces = {}  # By rank.
        self._plans = {}  # By nonce.

    def install(self, switches):
        """Sends the recorded bodies, with this run's ports, tree numbers and ranks' nonces."""
        nonces = self._note["job"]["nonces"]
        wait_until(lambda: len(self._nonces) == len(nonces), "the ranks to join")
        nonces[:] = [nonce for _, nonce in sorted(self._nonces.items())]
        self._bodies["spine"]["note"] = json.dumps(self._note)
        parents = {}
        plans = {}
        for name, body in self._bodies.items():
            address, port = switches[name].address.split(":")
            if body["parent"]:
                body["parent"] |= parents[body["parent"]["address"]]
            response = switches[name].request("POST", "/v1/trees", body)
            assert response.status == 200, response
            parents[address] = {"udp_port": int(port), "tree": response.json["tree"]}
            for number, child in enumerate(body["children"]):
                if not child["aggregator"]:
                    rank = body["ranks"][child["first_member"]]
                    plans[nonces[rank]] = self._plan(
                        body, response.json, number, address, int(port)
                    )
        self._plans = plans

    def _plan(self, body, installed, number, address, port):
        child = body["children"][number]
        admit = message(
            ADMIT,
            "HHQQIIIHHHHI",
            *(installed["tree"], number, child["nonce"], body["key"], body["first_sequence"]),
            *(installed["lease_ms"], body["window"], body["chunk_bytes"], body["lanes"]),
            *(child["first_member"], self._note["uses_receipts"], self._note["max_in_flight"]),
        )
        parent = socket.inet_aton(address)[::-1] + struct.pack("<HH", port, self._note["share"])
        return struct.pack("<II", 1, 0) + admit + parent  # One tree, and no parts.

    def answer(self, own, datagram, sender):
        kind, rank, nonce = struct.unpack_from("<2xB3xHQ", datagram)
        if kind == JOIN:
            self._nonces[rank] = nonce
        if nonce not in self._plans:
            return
        job, plan = self._note["job"], self._note["plan"]
        if kind == JOIN:
            reply = message(ADMIT, "4xQQ4xI4xH10x", nonce, job["key"], LEASE_MS, job["chunk_bytes"])
        elif kind == PLAN_REQUEST:
            reply = message(PLAN_PAGE, "HHQI300s", 0, 1, nonce, plan, self._plans[nonce])
        else:
            reply = message(
                STATUS, "4xQHH12xI8xH6xH2x", nonce, NO_RANK, NO_RANK, plan, NO_RANK, NO_RANK
            )
        own.sendto(reply, sender)
