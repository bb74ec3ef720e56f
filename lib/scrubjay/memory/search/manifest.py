"""The list of an index's stored segments, and what its logs looked like when they were made."""

from hashlib import sha256
from typing import NamedTuple

import Stemmer  # type: ignore[import-not-found]
from pydantic import BaseModel

FORMAT = 2


class Stretch(NamedTuple):
    """Part of one log. It starts where the log's stretch in an earlier segment ends."""

    start: int = 0
    end: int = 0
    checksum: int = 0
    """CRC-32 of the log from its first byte to `end`."""
    lines: int = 0


Stretches = dict[str, Stretch]
"""What a segment covers of each log, by the log's path, in the order of the segment's lines."""


class Entry(NamedTuple):
    name: str
    """The digest of the segment's file."""
    stretches: Stretches


class Seen(NamedTuple):
    """One log, as it was last looked at."""

    version: str = ""
    size: int = 0
    edge_checksum: int = 0
    """CRC-32 of the last few indexed bytes. An edit that moves them changes it."""
    edge_of: int = 0
    """The checksum of the stretch that ended there."""
    verified_version: str = ""
    verified_at: float = 0


class Manifest(BaseModel):
    entries: list[Entry] = []
    logs: dict[str, Seen] = {}
    """Those that any segment covers."""
    saved_at: float = 0

    def reached(self) -> Stretches:
        """The last stretch of each log."""
        return {log: stretch for entry in self.entries for log, stretch in entry.stretches.items()}

    def to_bytes(self) -> bytes:
        body = self.model_dump_json().encode()
        return _seal(body) + b"\n" + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "Manifest":
        """One that is damaged, or of another format, reads as empty."""
        seal, _, body = data.partition(b"\n")
        return cls.model_validate_json(body) if seal == _seal(body) else cls()


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def _seal(body: bytes) -> bytes:
    return f"{FORMAT} {Stemmer.version()} {digest(body)}".encode()
