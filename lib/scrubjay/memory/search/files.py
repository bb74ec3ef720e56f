"""The logs of a corpus, and the files of its index."""

import logging
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from scrubjay.memory.search.cache import INDEX, Cache
from scrubjay.memory.search.corpus import Corpus
from scrubjay.memory.search.manifest import Manifest, digest
from scrubjay.memory.search.segment import Segment
from scrubjay.storage.store import ABSENT, Conflict, Stat, Store, StoreError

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
