"""A store that reads a workspace, and keeps every change to it in memory."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from scrubjay.storage.store import ABSENT, Conflict, Stat, Store, Stored, checked, fits, listed


class ScratchStore:
    write_interval = 0.0

    def __init__(self, real: Store) -> None:
        self._real, self._lock = real, threading.RLock()
        self._changed: dict[str, tuple[bytes, Stat] | None] = {}
        """None for a file that was deleted."""

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Take back, when the block ends, whatever it has changed."""
        before = self._changed.copy()
        try:
            yield
        finally:
            with self._lock:
                self._changed = before

    def read(self, path: str) -> Stored | None:
        if path not in (changed := self._changed):
            return self._real.read(path)
        return Stored(own[0], own[1].version) if (own := changed[path]) else None

    def read_range(self, path: str, start: int, end: int) -> bytes:
        if path not in (changed := self._changed):
            return self._real.read_range(path, start, end)
        return own[0][start:end] if (own := changed[path]) else b""

    def stat(self, path: str) -> Stat | None:
        if path not in (changed := self._changed):
            return self._real.stat(path)
        return own[1] if (own := changed[path]) else None

    def write(self, path: str, data: bytes, *, expect: str | None = None) -> str:
        with self._lock:
            self._require(checked(path), expect)
            self._changed[path] = data, (stat := Stat(len(data), os.urandom(8).hex(), time.time()))
            return stat.version

    def upload(self, path: str, source: BinaryIO, *, expect: str | None = None) -> None:
        source.seek(0)
        self.write(path, source.read(), expect=expect)

    def append(self, path: str, data: bytes, *, expect: str) -> None:
        with self._lock:
            self.write(path, (stored.data if (stored := self.read(path)) else b"") + data, expect=expect)

    def delete(self, path: str, *, expect: str | None = None) -> None:
        with self._lock:
            if self.stat(path):
                self._require(path, expect)
                self._changed[path] = None

    def _require(self, path: str, expect: str | None) -> None:
        if expect is not None and expect != (stat.version if (stat := self.stat(path)) else ABSENT):
            raise Conflict(path)

    def find(self, pattern: str) -> dict[str, Stat]:
        own = {path: each and each[1] for path, each in self._changed.copy().items() if fits(path, pattern)}
        return {path: stat for path, stat in sorted((self._real.find(pattern) | own).items()) if stat}

    def list(self, folder: str) -> list[str]:
        changed = self._changed.copy()
        own = (
            path for path, each in changed.items() if each and (not folder or path.startswith(f"{folder}/"))
        )
        return listed(folder, [*own, *(path for path in self._real.list(folder) if path not in changed)])
