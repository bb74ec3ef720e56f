"""A file's next version, made of ranges of the stored one and of new bytes, with no copy of it."""

import os
from bisect import bisect_right
from io import RawIOBase
from typing import IO, Any, NamedTuple

from scrubjay.storage.store import Conflict, Store

READ_AHEAD_BYTES = 1024 * 1024


class _Part(NamedTuple):
    at: int
    """Where it starts in the new version."""
    start: int
    """Where it starts in its origin."""
    origin: IO[bytes] | None
    """None for the stored file."""


class Splice(RawIOBase):
    """Reads the stored file while it is uploaded, since a cloud worker's temporary files take its memory.

    Upload it with `expect`, which fails if the file has changed meanwhile.
    """

    def __init__(self, store: Store, path: str) -> None:
        self._store, self._path = store, path
        self._parts: list[_Part] = []
        self.size = self._position = 0
        self._ahead, self._ahead_start = b"", 0

    def keep(self, start: int, length: int) -> None:
        last = self._parts[-1] if self._parts else None
        if not last or last.origin or last.start + self.size - last.at != start:
            self._parts.append(_Part(self.size, start, None))
        self.size += length

    def add(self, new: IO[bytes]) -> None:
        self._parts.append(_Part(self.size, 0, new))
        self.size += new.seek(0, os.SEEK_END)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self.size:
            return 0
        following = bisect_right(self._parts, self._position, key=lambda part: part.at)
        part = self._parts[following - 1]
        end = self._parts[following].at if following < len(self._parts) else self.size
        start, length = part.start + self._position - part.at, min(len(buffer), end - self._position)
        if part.origin:
            part.origin.seek(start)
        data = part.origin.read(length) if part.origin else self._stored(start, length)
        if len(data) < length:
            raise Conflict(self._path)
        buffer[:length] = data
        self._position += length
        return length

    def _stored(self, start: int, length: int) -> bytes:
        """Read ahead, since a bucket would be asked once for each of thousands of short ranges."""
        if not self._ahead_start <= start <= self._ahead_start + len(self._ahead) - length:
            end = start + max(length, READ_AHEAD_BYTES)
            self._ahead, self._ahead_start = self._store.read_range(self._path, start, end), start
        return self._ahead[start - self._ahead_start : start - self._ahead_start + length]
