"""The stored files of an index, which are a manifest and its segments, and the logs that they cover."""

import logging
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import sha256
from typing import NamedTuple, TypeVar

import Stemmer  # type: ignore[import-not-found]
from pydantic import BaseModel

from scrubjay.memory.search.cache import INDEX, Cache
from scrubjay.memory.search.corpus import Corpus
from scrubjay.memory.search.segment import Segment
from scrubjay.storage.store import ABSENT, Conflict, Stat, Store, StoreError

FORMAT = 2


class IndexedRange(NamedTuple):
    """Part of one log. It starts where the log's byte range in an earlier segment ends."""

    start: int = 0
    end: int = 0
    checksum: int = 0
    """CRC-32 of the log from its first byte to `end`."""
    lines: int = 0


Ranges = dict[str, IndexedRange]
"""What a segment covers of each log, by the log's path, in the order of the segment's lines."""


class Entry(NamedTuple):
    name: str
    """The digest of the segment's file."""
    ranges: Ranges


class Seen(NamedTuple):
    """One log, as it was last looked at."""

    version: str = ""
    size: int = 0
    edge_checksum: int = 0
    """CRC-32 of the last few indexed bytes. An edit that moves them changes it."""
    edge_of: int = 0
    """The checksum of the byte range that ended there."""
    verified_version: str = ""
    verified_at: float = 0


class Manifest(BaseModel):
    entries: list[Entry] = []
    logs: dict[str, Seen] = {}
    """Those that any segment covers."""
    saved_at: float = 0

    def reached(self) -> Ranges:
        """The last byte range of each log."""
        return {log: indexed for entry in self.entries for log, indexed in entry.ranges.items()}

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


logger = logging.getLogger(__name__)

_CHECKSUM_READ_BYTES = 4 * 1024 * 1024

Item = TypeVar("Item")
Result = TypeVar("Result")


class Stale(Exception):
    """The index does not agree with a log, which is then its argument, or it has lost a segment."""


class Files:
    def __init__(self, store: Store, cache: Cache, corpus: Corpus) -> None:
        self.store = store
        self.cache = cache
        self.name, self._pattern = corpus.name, corpus.pattern
        self._listing = corpus.listing
        self._index = INDEX.path(corpus.name)

    def listed_logs(self) -> Mapping[str, Stat]:
        """The caller's listing serves only the first look."""
        listing, self._listing = self._listing, None
        return self.stat_logs() if listing is None else listing

    def stat_logs(self) -> dict[str, Stat]:
        self._listing = None
        if "*" in self._pattern:
            return self.store.find(self._pattern)
        return {self._pattern: stat} if (stat := self.store.stat(self._pattern)) else {}

    def read_log(self, log: str, start: int, end: int) -> bytes:
        return self.store.read_range(log, start, end) if start < end else b""

    def checksum_log(self, log: str, start: int, end: int, checksum: int = 0) -> int:
        for at in range(start, end, _CHECKSUM_READ_BYTES):
            checksum = zlib.crc32(self.read_log(log, at, min(end, at + _CHECKSUM_READ_BYTES)), checksum)
        return checksum

    def read_manifest(self) -> tuple[Manifest, str]:
        stored = self.store.read(f"{self._index}/manifest")
        return (Manifest.from_bytes(stored.data), stored.version) if stored else (Manifest(), ABSENT)

    def write_manifest(self, manifest: Manifest, expect: str) -> str | None:
        """The new version, or None if it was not saved."""
        with best_effort():
            return self.store.write(f"{self._index}/manifest", manifest.to_bytes(), expect=expect)
        return None

    def find_segment(self, name: str) -> Segment | None:
        segment: Segment | None = self.cache.get(self.name, name)
        if segment is None:
            stored = self.store.read(f"{self._index}/{name}")
            if stored and digest(stored.data) == name:
                segment = Segment.from_bytes(stored.data)
                self.cache.put(self.name, name, segment)
        return segment

    def segment(self, name: str) -> Segment:
        if segment := self.find_segment(name):
            return segment
        raise Stale

    def write_segment(self, segment: Segment) -> str:
        data = segment.to_bytes()
        name = digest(data)
        self.cache.put(self.name, name, segment)
        with best_effort():
            self.store.write(f"{self._index}/{name}", data)
        return name

    def each(self, call: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterable[Result]:
        """Overlap the calls if the store is a remote one, which is the kind that rations writes."""
        if len(items) < 2 or not self.store.write_interval:
            return map(call, items)
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(call, items))

    def delete_all_but(self, segments: set[str], keep_manifest: bool) -> None:
        for path in self.store.find(f"{self._index}/*"):
            name = path.rpartition("/")[2]
            if not (keep_manifest if name == "manifest" else name in segments):
                self.store.delete(path)


@contextmanager
def best_effort() -> Iterator[None]:
    """An index that is not saved only costs a later search some time."""
    try:
        yield
    except Conflict:
        pass
    except StoreError as error:
        logger.warning("The search index was not saved: %s", error)
