"""The stored form of an index: immutable segments, and the manifest that lists them.

A segment is an inverted index of byte ranges of logs. It holds hashes of terms, and no text.

A hash can confirm a guessed word, so whatever erases a line must drop its index too.
"""

import logging
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from hashlib import sha256
from io import BytesIO
from typing import Any, NamedTuple, TypeVar

import numpy as np
import Stemmer  # type: ignore[import-not-found]
from numpy.typing import NDArray
from pydantic import BaseModel

from scrubjay.core.json_text import Json
from scrubjay.memory.search.corpus import INDEX, Cache, Corpus, date_of
from scrubjay.memory.search.query import asks
from scrubjay.storage.collection import DAY_SECONDS
from scrubjay.storage.journal import parse_line
from scrubjay.storage.store import ABSENT, Conflict, Stat, Store, StoreError
from scrubjay.text.releases import is_release_note
from scrubjay.text.terms import TIME_TERMS, search_terms, short_hash

logger = logging.getLogger(__name__)

Array = NDArray[Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

FORMAT = 4
_CHECKSUM_READ_BYTES = 2 * 1024 * 1024

SPEAKER = "@"
"""The prefix of each term of a speaker's name. No term of a text starts with it."""
AUTHOR = "="
"""The prefix of a speaker's id."""
REPLY = ">"
"""The prefix of the `ts` that a line replies to, or whose thread it is in."""
ASKS, TELLS_TIME, BY_BOT, REPLIES, TO_BOT, RELEASE_NOTE = 1, 2, 4, 8, 16, 32
"""The bits of a line's flags."""
_CACHED_WORD_CHARS = 32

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
"""Where a line is in its log, and what identifies it. `ts` and `text` are hashes.

A passage has no `ts`. There, the high half is of the hash of its page, and the low half of its section's.
"""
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


_TIME_HASHES = hashed(sorted(TIME_TERMS))


def index_bytes(data: bytes, start: int) -> Segment:
    """Index `data`, which lies at `start` in the log. Unreadable lines are passed over."""
    raws = data.split(b"\n")
    parsed = list(map(parse_line, raws))
    lines = list(filter(None, parsed))
    table = np.zeros(len(raws), LOCATION)
    table["size"] = list(map(len, raws))
    table["start"] = start + np.cumsum(table["size"] + 1, dtype=np.uint64) - table["size"] - 1
    table["checksum"] = list(map(zlib.crc32, raws))
    table = table[np.fromiter(map(bool, parsed), bool, len(raws))]
    texts = list(map(text_of, lines))
    table["second"] = list(map(_second_number, lines))
    table["ts"], table["text"] = np.frombuffer(b"".join(map(_identity, lines)), "<u8"), hashed(texts)
    segment = _inverted(lines, texts)
    segment.traits["day"] = table["second"] // DAY_SECONDS
    return segment._replace(locations=table)


def _identity(line: Json) -> bytes:
    if "ts" in line or not isinstance(link := line.get("link"), str):
        return short_hash(str(line.get("ts")))
    return short_hash(f"{link} {line.get('title')}")[:4] + short_hash(link.partition("#")[0])[:4]


def index_texts(texts: Sequence[str]) -> Segment:
    return _inverted([{}] * len(texts), texts)


def _inverted(lines: Sequence[Json], texts: Sequence[str]) -> Segment:
    of_word, of_speaker = _Hashes(_hashes_of_word).__getitem__, _Hashes(_hashes_of_speaker).__getitem__
    words, labels, flags = [], [], []
    for line, text in zip(lines, texts, strict=True):
        get = line.get
        # A title's words count twice.
        titled = f"{text} {title}" if (title := get("title")) else text
        words.append(b"".join(map(of_word, titled.split())))
        label = of_speaker(f"{get('user')}\n{get('botId') or ''}\n{get('userName') or ''}")
        for parent in get("replyTo"), get("threadTs"):
            if parent:
                label += short_hash(f"{REPLY}{parent}")
        labels.append(label)
        flag = (BY_BOT if get("isBot") else 0) | (TO_BOT if get("toBot") or get("isCommand") else 0)
        flag |= RELEASE_NOTE if title and is_release_note(str(title)) else 0
        flags.append(flag | (ASKS if asks(text) else 0) | (REPLIES if get("replyTo") else 0))
    (hashes, numbers), (label_hashes, label_numbers) = _postings(words), _postings(labels)
    traits = np.zeros(len(lines), TRAITS)
    traits["length"], traits["flags"] = np.bincount(numbers, minlength=len(lines)).clip(max=255), flags
    traits["flags"][numbers[np.isin(hashes, _TIME_HASHES)]] |= TELLS_TIME
    hashes, numbers = np.append(hashes, label_hashes), np.append(numbers, label_numbers)
    order = hashes.argsort(kind="stable")
    hashes, numbers = hashes[order], numbers[order]
    firsts = np.flatnonzero(_changes(hashes) | _changes(numbers))
    counts = np.diff(firsts, append=len(numbers)).clip(max=255).astype(np.uint8)
    return _sorted(hashes[firsts], numbers[firsts], counts, np.empty(0, LOCATION), traits)


class _Hashes(dict[str, bytes]):
    """Works out the hashes of each distinct key once. A lookup here is quicker than any cached function."""

    def __init__(self, hashes_of: Callable[[str], bytes]) -> None:
        self._hashes_of = hashes_of

    def __missing__(self, key: str) -> bytes:
        self[key] = found = self._hashes_of(key)
        return found


def _postings(hashes_of_lines: Sequence[bytes]) -> tuple[Array, Array]:
    """Return the hash of each term, and the number of its line."""
    sizes = np.fromiter(map(len, hashes_of_lines), np.int64, len(hashes_of_lines)) // 8
    numbers = np.arange(len(sizes), dtype=np.uint32).repeat(sizes)
    return np.frombuffer(b"".join(hashes_of_lines), "<u8"), numbers


def _hashes_of_word(word: str) -> bytes:
    return _hashes_of_short_word(word) if len(word) <= _CACHED_WORD_CHARS else _hashes_in(word)


def _hashes_in(word: str) -> bytes:
    return b"".join(map(short_hash, search_terms(word)))


_hashes_of_short_word = lru_cache(65_536)(_hashes_in)


def _hashes_of_speaker(speaker: str) -> bytes:
    user, bot, name = speaker.split("\n", 2)
    found = [SPEAKER + term for term in search_terms(name)] + [AUTHOR + each for each in (user, bot) if each]
    return b"".join(map(short_hash, found))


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


def text_of(line: Json) -> str:
    """Join a line's searchable text: its title, the text, and the names of attachments."""
    title, text, files, failed = map(line.get, ("title", "text", "attachments", "failedAttachments"))
    if not (title or files or failed) and isinstance(text, str):
        return text
    names = [file.get("original") for file in files if isinstance(file, dict)] if type(files) is list else []
    names += failed if type(failed) is list else []
    return "\n".join(each for each in (title, text, *names) if each and isinstance(each, str))


def _second_number(line: Json) -> int:
    """Unix time, or 0 if that is unknown."""
    try:
        seconds = int(date_of(line).timestamp())
    except (ValueError, OverflowError):
        return 0
    return seconds if 0 < seconds < 2**32 else 0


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
        self._index = INDEX.path(corpus.name)

    def stat_logs(self) -> dict[str, Stat]:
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
        """Map `call` over the items, in parallel if the store is remote, which its write interval shows."""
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
