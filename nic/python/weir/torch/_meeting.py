"""Ranks meet in PyTorch's store, and then join the switch all together or not at all."""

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
from weir._driver import Driver
from weir._quorum import EVERYONE, Quorum

_GRACE = 10.0  # Seconds for what rank 0 has decided to reach the others.
_PREFIX_BYTES = 96  # A job's name has at most 128.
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


def _effective_timeout(timeout: timedelta) -> float:
    setting = os.environ.get("WEIR_TIMEOUT")
    if not setting:
        return timeout.total_seconds()
    with contextlib.suppress(ValueError):
        if float(setting) > 0:
            return min(float(setting), timeout.total_seconds())
    raise errors.ArgumentError(f"WEIR_TIMEOUT must be seconds above 0, not {setting!r}")


def _wants_fallback() -> bool:
    setting = os.environ.get("WEIR_FALLBACK", "")
    if setting not in ("", "gloo"):
        raise errors.ArgumentError(f"WEIR_FALLBACK must be gloo or empty, not {setting!r}")
    return bool(setting)


class FellBackError(Exception):
    """The switch cannot be had, and every rank has agreed to do without."""


class Meeting:
    """A roll call. It leaves a name, and a part of the store, that no earlier run has used.

    The store outlives torchrun's restarts, and nodes count those differently. So rank 0 draws the
    name, and gives it to each rank under a key which that rank has just drawn.
    """

    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: timedelta, host: str = ""
    ) -> None:
        self._rank = rank
        self._size = size
        self._patience = timeout.total_seconds()
        self._timeout = timeout
        lobby = dist.PrefixStore("weir", store)
        self._name = secrets.token_hex(8) if rank == 0 else self._ask_name(lobby)
        self.store = dist.PrefixStore(self._name, lobby)
        card = {"host": host, "job": os.environ.get("WEIR_JOB") or "torch"}
        self.store.set(f"card/{rank}", json.dumps(card))
        if rank == 0:
            self._call_roll(lobby)
        cards = self._await("roll", self._patience + _GRACE, "rank 0 never finished the roll call")
        self.hosts: list[str] = [card["host"] for card in cards]
        self._prefix = os.fsencode(cards[0]["job"])[:_PREFIX_BYTES].decode(errors="ignore")

    def join(self, label: str, members: list[int], quorum: Quorum = EVERYONE) -> Driver | None:
        """Every rank calls this, and those in `members` get a driver. All raise, or none does."""
        driver = None
        try:
            try:
                if _wants_fallback():
                    self.store.add("fallbacks", 1)
                if self._rank in members:
                    driver = Driver.join(
                        members.index(self._rank),
                        len(members),
                        f"{self._prefix}.{label[:8]}.{self._name}",
                        timeout=_effective_timeout(self._timeout),
                        quorum=quorum,
                        watch=self._stop_if_decided,
                    )
                if self.store.add("joined", 1) == self._size:
                    self._decide("outcome", None)
            except errors.Error as error:
                self._decide("outcome", type(error)(f"rank {self._rank} cannot join: {error}"))
            self._await("outcome", self._patience + _GRACE, "a rank vanished while it joined")
        except BaseException as error:
            if driver is not None:
                driver.close()
            if isinstance(error, _CAUSES_FOR_FALLBACK) and self._all_fall_back():
                if self._rank == 0:
                    warnings.warn(f"Weir is falling back to Gloo: {error}", RuntimeWarning, 1)
                raise FellBackError from error
            raise
        return driver

    def _ask_name(self, lobby: dist.Store) -> str:
        question = secrets.token_hex(8)
        lobby.set(f"question/{self._rank}", question)
        if not _poll(lambda: lobby.check([question]), self._patience):
            raise errors.TimeoutError(f"rank 0 did not arrive in {self._patience:g} s")
        return str(lobby.get(question).decode())

    def _call_roll(self, lobby: dist.Store) -> None:
        absent = list(range(1, self._size))

        def has_arrived(rank: int) -> bool:
            if self.store.check([f"card/{rank}"]):
                return True
            if lobby.check([f"question/{rank}"]):
                lobby.set(lobby.get(f"question/{rank}").decode(), self._name)
            return False

        def have_all_arrived() -> bool:
            absent[:] = [rank for rank in absent if not has_arrived(rank)]
            return not absent

        if _poll(have_all_arrived, self._patience):
            cards = [json.loads(self.store.get(f"card/{rank}")) for rank in range(self._size)]
            self._decide("roll", cards)
        else:
            names = ", ".join(f"rank {rank}" for rank in absent[:8])
            names += f" and {len(absent) - 8} more" if len(absent) > 8 else ""
            self.store.add("informed", len(absent))
            message = f"{names} did not arrive in {self._patience:g} s"
            self._decide("roll", errors.TimeoutError(message))

    def _decide(self, key: str, value: object) -> None:
        """The first decision stands."""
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
        # The store may be in any rank's process, which must not end before all know the cause.
        with contextlib.suppress(dist.DistError):
            self.store.add("informed", 1)
            _poll(lambda: self.store.add("informed", 0) >= self._size, _GRACE)
        raise getattr(errors, decision["error"])(decision["message"])

    def _all_fall_back(self) -> bool:
        with contextlib.suppress(dist.DistError):
            if _wants_fallback():
                return bool(self.store.add("fallbacks", 0) == self._size)
        return False
