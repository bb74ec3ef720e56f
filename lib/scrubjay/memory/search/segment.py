"""The stored form of an index: immutable segments, and the manifest that lists them.

A segment is an inverted index of byte ranges of logs. It holds hashes of terms, and no text.
"""

import json
import logging
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import date
from hashlib import sha256
from io import BytesIO
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import Stemmer  # type: ignore[import-not-found]
from numpy.typing import NDArray
from pydantic import BaseModel

from scrubjay.core.json_text import Json
from scrubjay.memory.search.corpus import INDEX, Cache, Corpus, date_of
from scrubjay.storage.store import ABSENT, Conflict, Stat, Store, StoreError
from scrubjay.text.terms import TIME_TERMS, short_hash, terms

logger = logging.getLogger(__name__)

Array = NDArray[Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

FORMAT = 2
_CHECKSUM_READ_BYTES = 4 * 1024 * 1024

SPEAKER = "@"
"""The prefix of each term of a speaker's name. No term of a text starts with it."""
AUTHOR = "="
"""The prefix of a speaker's id."""
ASKS, TELLS_TIME, BY_BOT = 1, 2, 4
"""The bits of a line's flags."""
TITLE_COUNT = 2
"""How often the words of a passage's title count."""
UNKNOWN_DAY = 0
DAY_COUNT = 2**16
EPOCH = date(1970, 1, 1)

LOCATION = np.dtype(
    [
        ("start", "<u8"),
        ("size", "<u4"),
        ("checksum", "<u4"),
        ("ts", "<u8"),
        ("text", "<u8"),
        ("second", "<u4"),
    ]
)
"""Where a line is in its log, and what identifies it. `ts` and `text` are hashes."""
TRAITS = np.dtype([("length", "u1"), ("flags", "u1"), ("day", "<u2")])
"""What ranking needs to know of every line."""


class Postings(NamedTuple):
    """The lines that hold a term, and how often each does."""

    lines: Array
    counts: Array


class Segment(NamedTuple):
    hashes: Array
    """The hash of every term, sorted."""
    bounds: Array
    """Where each term's postings start, and where the last one's end."""
    lines: Array
    counts: Array
    locations: Array
    traits: Array

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def find(self, hashes: Array) -> Iterator[tuple[int, Postings]]:
        """The postings of those of the terms that occur, each with its position in `hashes`."""
        starts = self.bounds[self.hashes.searchsorted(hashes)].tolist()
        ends = self.bounds[self.hashes.searchsorted(hashes, "right")].tolist()
        for position, (start, end) in enumerate(zip(starts, ends, strict=True)):
            if start < end:
                yield position, Postings(self.lines[start:end], self.counts[start:end])


def save_arrays(arrays: Iterable[Array]) -> bytes:
    file = BytesIO()
    for array in arrays:
        np.save(file, array)
    return file.getvalue()


def load_arrays(data: bytes, count: int) -> list[Array]:
    file = BytesIO(data)
    return [np.load(file) for _ in range(count)]


def hashed(texts: Sequence[str]) -> Array:
    return np.frombuffer(b"".join(map(short_hash, texts)), "<u8")


def index_bytes(data: bytes, start: int) -> Segment:
    """Index `data`, which lies at `start` in the log. Unreadable lines are passed over."""
    lines, locations = [], []
    for raw in data.split(b"\n"):
        if line := _parsed(raw):
            lines.append(line)
            locations.append((start, len(raw), zlib.crc32(raw), 0, 0, _second_number(line)))
        start += len(raw) + 1
    table = np.array(locations, LOCATION)
    table["ts"] = hashed([str(line.get("ts")) for line in lines])
    table["text"] = hashed([text_of(line) for line in lines])
    return index_lines(lines)._replace(locations=table)


def index_lines(lines: Sequence[Json]) -> Segment:
    holders: defaultdict[str, list[int]] = defaultdict(list)
    traits = []
    for number, line in enumerate(lines):
        text = text_of(line)
        found = terms(text) + terms(_string(line.get("title"))) * (TITLE_COUNT - 1)
        for term in found:
            holders[term].append(number)
        for term in terms(_string(line.get("userName"))):
            holders[SPEAKER + term].append(number)
        holders[f"{AUTHOR}{line.get('user')}"].append(number)
        flags = BY_BOT if line.get("isBot") else 0
        if "?" in text or "\uff1f" in text or "\u061f" in text:
            flags |= ASKS
        if not TIME_TERMS.isdisjoint(found):
            flags |= TELLS_TIME
        traits.append((min(len(found), 255), flags, _day_number(line.get("date"))))
    hashes = hashed(list(holders)).repeat([len(numbers) for numbers in holders.values()])
    numbers = np.fromiter(chain.from_iterable(holders.values()), np.uint32)
    firsts = np.flatnonzero(_changes(hashes) | _changes(numbers))
    counts = np.diff(firsts, append=len(numbers)).clip(max=255).astype(np.uint8)
    return _sorted(hashes[firsts], numbers[firsts], counts, np.empty(0, LOCATION), np.array(traits, TRAITS))


def rearranged(segments: Sequence[Segment], order: Array) -> Segment:
    """Merge segments into one that has the lines in `order`. Lines are numbered across all of them."""
    firsts = np.cumsum([0, *(len(each.traits) for each in segments)])
    renumbered = np.full(firsts[-1], -1, np.int32)
    renumbered[order] = np.arange(len(order))
    lines = np.concatenate(
        [renumbered[first:][each.lines] for first, each in zip(firsts, segments, strict=False)]
    )
    kept = lines >= 0
    return _sorted(
        np.concatenate([each.hashes.repeat(np.diff(each.bounds)) for each in segments])[kept],
        lines[kept],
        np.concatenate([each.counts for each in segments])[kept],
        np.concatenate([each.locations for each in segments])[order],
        np.concatenate([each.traits for each in segments])[order],
    )


def _sorted(hashes: Array, lines: Array, counts: Array, locations: Array, traits: Array) -> Segment:
    order = hashes.argsort(kind="stable")
    hashes = hashes[order]
    firsts = np.flatnonzero(_changes(hashes))
    bounds = np.append(firsts, len(hashes)).astype(np.uint32)
    lines = lines[order].astype(np.min_scalar_type(len(traits)))
    return Segment(hashes[firsts], bounds, lines, counts[order], locations, traits)


def _changes(values: Array) -> Array:
    """Mark each value that differs from the one before it."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes


def _parsed(raw: bytes) -> Json | None:
    try:
        line = json.loads(raw.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return line if isinstance(line, dict) else None


def text_of(line: Json) -> str:
    """Join a line's searchable text: a passage's title, the text, and the names of attachments."""
    files = line.get("attachments")
    names = [file.get("original") for file in files if isinstance(file, dict)] if type(files) is list else []
    failed = line.get("failedAttachments")
    names += failed if type(failed) is list else []
    return "\n".join(filter(None, map(_string, [line.get("title"), line.get("text"), *names])))


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _day_number(timestamp: object) -> int:
    try:
        number = (date.fromisoformat(str(timestamp)[:10]) - EPOCH).days
    except ValueError:
        return UNKNOWN_DAY
    return number if 0 < number < DAY_COUNT else UNKNOWN_DAY


def _second_number(line: Json) -> int:
    """Unix time, or 0 if that is unknown."""
    with suppress(ValueError, OverflowError):
        seconds = int(date_of(line).timestamp())
        return seconds if 0 < seconds < 2**32 else 0
    return 0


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


class LogState(NamedTuple):
    """What was last seen of one log, by which an append is told from a rewrite."""

    version: str = ""
    size: int = 0
    edge_checksum: int = 0
    """CRC-32 of the last few indexed bytes. An edit that moves them changes it."""
    edge_of: int = 0
    """The `checksum` of the IndexedRange whose last bytes those were."""
    verified_version: str = ""
    verified_at: float = 0


class Manifest(BaseModel):
    entries: list[Entry] = []
    logs: dict[str, LogState] = {}
    """The logs that any segment covers."""
    saved_at: float = 0

    def last_ranges(self) -> Ranges:
        return {log: indexed for entry in self.entries for log, indexed in entry.ranges.items()}

    def to_bytes(self) -> bytes:
        body = self.model_dump_json().encode()
        return _header(body) + b"\n" + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "Manifest":
        """Parse a manifest. One that is damaged, or of another format, reads as empty."""
        header, _, body = data.partition(b"\n")
        return cls.model_validate_json(body) if header == _header(body) else cls()


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def _header(body: bytes) -> bytes:
    return f"{FORMAT} {Stemmer.version()} {digest(body)}".encode()


class StaleIndex(Exception):
    """The index has lost a segment, or disagrees with the log that the exception's argument names."""


class IndexFiles:
    """Reads and writes the manifest and segments of one corpus, and reads its logs."""

    def __init__(self, store: Store, cache: Cache, corpus: Corpus) -> None:
        self.store = store
        self.cache = cache
        self.name, self._pattern = corpus.name, corpus.pattern
        self._listing = corpus.listing
        self._index = INDEX.path(corpus.name)

    def listed_logs(self) -> Mapping[str, Stat]:
        """List the logs, using the caller's own listing the first time."""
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
        """Save the manifest and return its new version, or None if it was not saved."""
        with best_effort():
            return self.store.write(f"{self._index}/manifest", manifest.to_bytes(), expect=expect)
        return None

    def find_segment(self, name: str) -> Segment | None:
        segment: Segment | None = self.cache.get(self.name, name)
        if segment is None:
            stored = self.store.read(f"{self._index}/{name}")
            if stored and digest(stored.data) == name:
                segment = Segment(*load_arrays(stored.data, len(Segment._fields)))
                self.cache.put(self.name, name, segment)
        return segment

    def segment(self, name: str) -> Segment:
        if segment := self.find_segment(name):
            return segment
        raise StaleIndex

    def write_segment(self, segment: Segment) -> str:
        data = save_arrays(segment)
        name = digest(data)
        self.cache.put(self.name, name, segment)
        with best_effort():
            self.store.write(f"{self._index}/{name}", data)
        return name

    def each(self, call: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterable[Result]:
        """Map `call` over the items, in parallel if the store is remote. Only those have a write interval."""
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
    """Ignore a failed write. An index that is not saved only costs a later search some time."""
    try:
        yield
    except Conflict:
        pass
    except StoreError as error:
        logger.warning("The search index was not saved: %s", error)
