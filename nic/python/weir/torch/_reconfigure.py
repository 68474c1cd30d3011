"""Reconfiguration's handles: who a process is, and where others can meet it.

Each process hosts a store, and a new set of ranks meets in that of its rank 0. So no process has to
survive, not even the host of the store that the group began with.
"""

import hashlib
import json
import secrets
from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

import torch.distributed as dist

from weir import _errors as errors
from weir.torch import _address

_PREFIX = "weir:"


class Handle(NamedTuple):
    rank: int  # When it was made. It keeps survivors in their order, if the caller gives none.
    process: str
    machine: str
    host: str
    port: int


def _parse(text: str) -> Handle:
    try:
        if text.startswith(_PREFIX):
            rank, process, machine, host, port = json.loads(text.removeprefix(_PREFIX))
            return Handle(int(rank), str(process), str(machine), str(host), int(port))
    except (TypeError, ValueError):
        pass
    raise errors.ArgumentError(f"{text[:100]!r} is not a reconfigure handle of Weir's")


class Handles:
    def __init__(self, first_store: dist.Store) -> None:
        self._process = secrets.token_hex(16)
        self._host = (
            _address.chosen_address()
            or _address.address_towards_store(first_store)
            or _address.address_towards([])
        )
        self._server = dist.TCPStore(_address.LOOPBACK, 0, is_master=True, wait_for_workers=False)
        self._used: set[int] = set()

    def own(self, rank: int) -> str:
        place = (_address.this_machine(), self._host, self._server.port)
        return _PREFIX + json.dumps(Handle(rank, self._process, *place), separators=(",", ":"))

    def accept(self, uuid: int, given: Collection[str]) -> tuple[list[Handle], int]:
        """Returns the handles by rank, and this process's rank."""
        handles = [_parse(text) for text in given]
        if not isinstance(given, list):
            handles.sort()
        processes = [handle.process for handle in handles]
        if len(set(processes)) != len(processes):
            raise errors.ArgumentError("the handles name a process twice")
        if self._process not in processes:
            raise errors.ArgumentError("the handles do not include this process's own")
        if uuid in self._used:
            raise errors.ArgumentError(f"the uuid {uuid} has been used; each attempt needs its own")
        self._used.add(uuid)
        return handles, processes.index(self._process)

    def meeting_place(self, uuid: int, handles: list[Handle], timeout: timedelta) -> dist.Store:
        """Processes whose lists differ never meet."""
        first = handles[0]
        host = _address.LOOPBACK if first.machine == _address.this_machine() else first.host
        try:
            store = dist.TCPStore(host, first.port, timeout=timeout, wait_for_workers=False)
        except dist.DistError as error:
            raise errors.PeerError(f"rank 0 does not answer at {host}:{first.port}") from error
        members = hashlib.sha256("".join(each.process for each in handles).encode()).hexdigest()
        return dist.PrefixStore(f"{uuid}/{members}", store)
