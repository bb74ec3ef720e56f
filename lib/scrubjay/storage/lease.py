"""A lock across processes, kept in the workspace. It runs out when its holder dies."""

import logging
import os
import threading
import time
from contextlib import suppress
from typing import Self

from scrubjay.core.errors import Malformed, ScrubjayError
from scrubjay.core.json_text import decode_object, encode
from scrubjay.storage.collection import DAY_SECONDS, Collection, nothing_personal
from scrubjay.storage.store import ABSENT, Conflict, Store, Stored, StoreError

logger = logging.getLogger(__name__)

LEASES = Collection("leases", nothing_personal, keep_seconds=DAY_SECONDS)
"""Locks that run out when their holder dies. If it is lost, nothing happens, while no worker runs."""


class Busy(ScrubjayError):
    """Someone else holds the lease."""


class LeaseLost(Exception):
    """Another worker may have taken over, so this one must write no more."""


class Lease:
    """`with Lease(...)` takes the lease or raises Busy, and renews it until the block ends."""

    def __init__(
        self,
        store: Store,
        name: str,
        takeover_seconds: float,
        *,
        wait_seconds: float = 0,
        is_likely_free: bool = False,
    ) -> None:
        """Prepare the lease without taking it.

        `is_likely_free` tries the write before any read, which saves a call when the lease is free.
        """
        self._is_likely_free = is_likely_free
        self._store = store
        self._path = LEASES.path(name)
        # The last third of the takeover time is left for a successor to notice and start.
        self._seconds = max(takeover_seconds * 2 / 3, store.write_interval * 3.3)
        self._wait_seconds = wait_seconds
        self._owner = os.urandom(12).hex()
        self._version = ABSENT
        self._held_until = 0.0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="lease", daemon=True)

    def __enter__(self) -> Self:
        deadline = time.monotonic() + self._wait_seconds
        is_taken = self._is_likely_free and self._replace(ABSENT)
        while not (is_taken or self._take()):
            if time.monotonic() >= deadline:
                raise Busy(f"{self._path} is held by another worker.")
            time.sleep(max(0.05, self._store.write_interval / 2))
        self.taken_at = time.monotonic()
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        self._held_until = 0.0
        # If this fails, the lease runs out by itself.
        with suppress(Conflict, StoreError):
            self._store.delete(self._path, expect=self._version)

    def check(self) -> None:
        """Raise LeaseLost if the lease has run out. Call it before each write that needs the lease."""
        if time.time() >= self._held_until:
            raise LeaseLost(self._path)

    def _take(self) -> bool:
        current = self._store.read(self._path)
        return _holder(current)[1] <= time.time() and self._replace(current.version if current else ABSENT)

    def _replace(self, version: str) -> bool:
        try:
            self._extend(version)
        except Conflict:
            return False
        return True

    def _extend(self, version: str) -> None:
        expires = time.time() + self._seconds
        data = encode({"owner": self._owner, "expires": expires})
        self._version = self._store.write(self._path, data, expect=version)
        self._held_until = expires

    def _renew(self) -> None:
        in_doubt = False
        # The wait is counted from the expiry, so that a slow write does not put off the next renewal.
        while not self._released.wait(
            max(self._held_until - time.time() - self._seconds * 2 / 3, self._seconds / 10)
        ):
            try:
                if (
                    in_doubt
                    and (current := self._store.read(self._path))
                    and _holder(current)[0] == self._owner
                ):
                    self._version = current.version
                self._extend(self._version)
                in_doubt = False
            except Conflict:
                self._held_until = 0.0
                return
            except StoreError as error:
                logger.warning("A lease was not renewed: %s", error)
                # The write may have arrived, and changed the version.
                in_doubt = True


def is_held(store: Store, name: str) -> bool:
    return _holder(store.read(LEASES.path(name)))[1] > time.time()


def _holder(stored: Stored | None) -> tuple[str, float]:
    """Read a lease's owner and expiry. A damaged lease counts as run out."""
    with suppress(Malformed, KeyError, TypeError, ValueError):
        fields = decode_object(stored.data) if stored else {}
        return str(fields["owner"]), float(fields["expires"])
    return "", 0.0
