"""A rendezvous in PyTorch's store, after which either all ranks join the job or none does."""

import contextlib
import json
import os
import secrets
import time
import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from weir import _errors as errors
from weir._driver import Driver, open_rendezvous
from weir._quorum import EVERYONE, Quorum
from weir.torch import _address

_GRACE = 10.0  # Seconds for rank 0's decision to reach the other ranks.
_PREFIX_BYTES = 96  # A job's whole name has at most 128 bytes.
# A fault in this job's own settings is never hidden by falling back.
_CAUSES_FOR_FALLBACK = (errors.SwitchError, errors.RefusedError, errors.TimeoutError)


def _poll(condition: Callable[[], bool], seconds: float) -> bool:
    """Unlike the store's own wait, this yields to Ctrl-C and logs nothing."""
    deadline = time.monotonic() + seconds
    pause = 0.001
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(1.5 * pause, 0.1)
    return True


def effective_timeout(timeout: timedelta) -> float:
    setting = os.environ.get("WEIR_TIMEOUT")
    if not setting:
        return timeout.total_seconds()
    with contextlib.suppress(ValueError):
        if (seconds := float(setting.strip().removesuffix("s"))) > 0:
            return min(seconds, timeout.total_seconds())
    raise errors.ArgumentError(f"WEIR_TIMEOUT must be seconds above 0, not {setting!r}")


def _wants_fallback() -> bool:
    setting = os.environ.get("WEIR_FALLBACK", "")
    if setting not in ("", "gloo"):
        raise errors.ArgumentError(f"WEIR_FALLBACK must be gloo or empty, not {setting!r}")
    return bool(setting)


class FellBackError(Exception):
    """The switch is unavailable, and every rank has agreed to use Gloo instead."""


class Rendezvous:
    """Waits for all ranks, and gives them a name and a store prefix that no earlier run has used.

    The store outlives torchrun's restarts, and nodes count those differently. Rank 0 therefore
    picks a random name, and stores it for each rank under a nonce which that rank has just chosen.
    """

    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: timedelta, host: str = ""
    ) -> None:
        self.rank = rank
        self.size = size
        self._wait_seconds = timeout.total_seconds()
        self._timeout = timeout
        shared = dist.PrefixStore("weir", store)
        self._name = secrets.token_hex(8) if rank == 0 else self._ask_name(shared)
        self.store = dist.PrefixStore(self._name, shared)
        entry = {
            "host": host,
            "job": os.environ.get("WEIR_JOB") or "torch",
            "has_switch": bool(os.environ.get("WEIR_SWITCH")),
            "machine": _address.this_machine(),
            "address": _address.address_towards_store(store),
            "secret": secrets.token_hex(16) if rank == 0 else None,
        }
        self.store.set(f"card/{rank}", json.dumps(entry))
        if rank == 0:
            self._collect_ranks(shared)
        entries = self._await(
            "roll", self._wait_seconds + _GRACE, "rank 0 never finished the rendezvous"
        )
        self.hosts: list[str] = [entry["host"] for entry in entries]
        self._entries = entries
        self._prefix = os.fsencode(entries[0]["job"])[:_PREFIX_BYTES].decode(errors="ignore")

    @property
    def secret(self) -> bytes:
        """Known only to those who can read the store."""
        return bytes.fromhex(self._entries[0]["secret"])

    def own_address(self) -> str:
        """The address at which the other ranks reach this one."""
        own = self._entries[self.rank]
        afar = [each["address"] for each in self._entries if each["machine"] != own["machine"]]
        if chosen := _address.chosen_address():
            return chosen
        if not afar:
            return _address.LOOPBACK
        return str(own["address"] or _address.address_towards(afar))

    def exchange(self, key: str, value: object) -> list[Any]:
        """Every rank calls this, and gets the values of all."""
        self.store.set(f"{key}/{self.rank}", json.dumps(value))
        if self.store.add(f"{key}/count", 1) == self.size:
            values = (self.store.get(f"{key}/{rank}") for rank in range(self.size))
            self._decide(key, [json.loads(each) for each in values])
        return list(self._await(key, self._wait_seconds, "a rank vanished while it joined"))

    def join(
        self,
        label: str,
        members: list[int],
        quorum: Quorum = EVERYONE,
        may_fall_back: bool = False,
        compress: str | None = None,
    ) -> Driver | None:
        """Every rank calls this, and those in `members` get a driver. All raise, or none does."""
        driver = None
        try:
            try:
                if _wants_fallback() and may_fall_back:
                    self.store.add("fallbacks", 1)
                if self.rank in members:
                    driver = Driver.join(
                        members.index(self.rank),
                        len(members),
                        f"{self._prefix}.{label[:8]}.{self._name}",
                        timeout=effective_timeout(self._timeout),
                        quorum=quorum,
                        compress=compress,
                        rendezvous=self._meeting_place(members),
                        watch=self._stop_if_decided,
                    )
                if self.store.add("joined", 1) == self.size:
                    self._decide("outcome", None)
            except errors.Error as error:
                self._decide("outcome", type(error)(f"rank {self.rank} cannot join: {error}"))
            self._await("outcome", self._wait_seconds + _GRACE, "a rank vanished while it joined")
        except BaseException as error:
            if driver is not None:
                driver.close()
            if isinstance(error, _CAUSES_FOR_FALLBACK) and self._all_fall_back():
                if self.rank == 0:
                    warnings.warn(f"Weir is falling back to Gloo: {error}", RuntimeWarning, 1)
                raise FellBackError from error
            raise
        return driver

    def _meeting_place(self, members: list[int]) -> str | None:
        """A job with no switch meets at a port that its first rank opens."""
        lacking = [rank for rank in members if not self._entries[rank]["has_switch"]]
        if not lacking:
            return None
        if lacking != members:
            raise errors.ArgumentError(
                f"WEIR_SWITCH is set on some ranks, but not on rank {lacking[0]}"
            )
        if self.rank == members[0]:
            self.store.set("place", open_rendezvous(self.own_address()))

        def is_open() -> bool:
            self._stop_if_decided()
            return bool(self.store.check(["place"]))

        if not _poll(is_open, self._wait_seconds):
            raise errors.PeerError(f"rank {members[0]} vanished while it joined")
        return str(self.store.get("place").decode())

    def _ask_name(self, shared: dist.Store) -> str:
        nonce = secrets.token_hex(8)
        shared.set(f"question/{self.rank}", nonce)
        if not _poll(lambda: shared.check([nonce]), self._wait_seconds):
            raise errors.TimeoutError(f"rank 0 did not arrive in {self._wait_seconds:g} s")
        return str(shared.get(nonce).decode())

    def _collect_ranks(self, shared: dist.Store) -> None:
        absent = list(range(1, self.size))

        def has_arrived(rank: int) -> bool:
            if self.store.check([f"card/{rank}"]):
                return True
            if shared.check([f"question/{rank}"]):
                shared.set(shared.get(f"question/{rank}").decode(), self._name)
            return False

        def have_all_arrived() -> bool:
            absent[:] = [rank for rank in absent if not has_arrived(rank)]
            return not absent

        if _poll(have_all_arrived, self._wait_seconds):
            entries = [json.loads(self.store.get(f"card/{rank}")) for rank in range(self.size)]
            self._decide("roll", entries)
        else:
            names = ", ".join(f"rank {rank}" for rank in absent[:8])
            names += f" and {len(absent) - 8} more" if len(absent) > 8 else ""
            self.store.add("informed", len(absent))
            message = f"{names} did not arrive in {self._wait_seconds:g} s"
            self._decide("roll", errors.TimeoutError(message))

    def _decide(self, key: str, value: object) -> None:
        """Stores a value or an error under the key, unless another rank has already done so."""
        if isinstance(value, errors.Error):
            decision = {"error": type(value).__name__, "message": str(value)}
            self.store.compare_set(key, "", json.dumps(decision))
        else:
            self.store.compare_set(key, "", json.dumps({"value": value}))

    def _stop_if_decided(self) -> None:
        if self.store.check(["outcome"]):
            raise errors.PeerError("another rank could not join")

    def _await(self, key: str, seconds: float, otherwise: str) -> Any:
        if not _poll(lambda: self.store.check([key]), seconds):
            self._decide(key, errors.PeerError(otherwise))
        decision = json.loads(self.store.get(key))
        if "error" not in decision:
            return decision["value"]
        # Wait until all ranks have read the error, since this process may be hosting the store.
        with contextlib.suppress(dist.DistError):
            self.store.add("informed", 1)
            _poll(lambda: self.store.add("informed", 0) >= self.size, _GRACE)
        raise getattr(errors, decision["error"])(decision["message"])

    def _all_fall_back(self) -> bool:
        with contextlib.suppress(dist.DistError):
            if _wants_fallback():
                return bool(self.store.add("fallbacks", 0) == self.size)
        return False
