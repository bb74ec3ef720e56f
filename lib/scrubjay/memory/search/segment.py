"""An immutable inverted index of byte ranges of logs. It holds hashes of terms, and no text."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from io import BytesIO
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrubjay.memory.search.corpus import date_of
from scrubjay.memory.search.terms import TIME_TERMS, short_hash, terms
from scrubjay.text.json_text import Json

Array = NDArray[Any]

SPEAKER = "@"
"""Put before each term of a speaker's name. No term of a text starts with it."""
ASKS, TELLS_TIME, BY_BOT = 1, 2, 4
AUTHOR = "="
"""Put before a speaker's id."""
TITLE_COUNT = 2
"""How often the words of a passage's title count."""
UNKNOWN_DAY = 0
DAY_COUNT = 2**16
EPOCH = date(1970, 1, 1)

PLACE = np.dtype(
    [
        ("start", "<u8"),
        ("size", "<u4"),
        ("checksum", "<u4"),
        ("ts", "<u8"),
        ("text", "<u8"),
        ("second", "<u4"),
    ]
)
"""`ts` and `text` are hashes."""
TRAITS = np.dtype([("length", "u1"), ("flags", "u1"), ("day", "<u2")])


class Postings(NamedTuple):
    """The lines that hold a term, and how often each does."""

    lines: Array
    counts: Array


class Segment(NamedTuple):
    hashes: Array
    """Of every term, sorted."""
    bounds: Array
    """Where each term's postings start, and where the last one's end."""
    lines: Array
    counts: Array
    places: Array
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

    def to_bytes(self) -> bytes:
        file = BytesIO()
        for array in self:
            np.save(file, array)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Segment":
        file = BytesIO(data)
        return cls(*(np.load(file) for _ in cls._fields))


def hashed(texts: Sequence[str]) -> Array:
    return np.frombuffer(b"".join(map(short_hash, texts)), "<u8")


def index_bytes(data: bytes, start: int) -> Segment:
    """Index `data`, which lies at `start` in the log. Unreadable lines are passed over."""
    lines, places = [], []
    for raw in data.split(b"\n"):
        if line := _parsed(raw):
            lines.append(line)
            places.append((start, len(raw), zlib.crc32(raw), 0, 0, _second_number(line)))
        start += len(raw) + 1
    table = np.array(places, PLACE)
    table["ts"] = hashed([str(line.get("ts")) for line in lines])
    table["text"] = hashed([text_of(line) for line in lines])
    return index_lines(lines)._replace(places=table)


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
        asks = "?" in text or "\uff1f" in text or "\u061f" in text
        flags = ASKS * asks | TELLS_TIME * (not TIME_TERMS.isdisjoint(found))
        flags |= BY_BOT * bool(line.get("isBot"))
        traits.append((min(len(found), 255), flags, _day_number(line.get("date"))))
    hashes = hashed(list(holders)).repeat([len(numbers) for numbers in holders.values()])
    numbers = np.fromiter(chain.from_iterable(holders.values()), np.uint32)
    firsts = np.flatnonzero(_changes(hashes) | _changes(numbers))
    counts = np.diff(firsts, append=len(numbers)).clip(max=255).astype(np.uint8)
    return _sorted(hashes[firsts], numbers[firsts], counts, np.empty(0, PLACE), np.array(traits, TRAITS))


def rearranged(segments: Sequence[Segment], order: Array) -> Segment:
    """One segment of the lines in `order`, which numbers them through all of `segments`."""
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
        np.concatenate([each.places for each in segments])[order],
        np.concatenate([each.traits for each in segments])[order],
    )


def _sorted(hashes: Array, lines: Array, counts: Array, places: Array, traits: Array) -> Segment:
    order = hashes.argsort(kind="stable")
    hashes = hashes[order]
    firsts = np.flatnonzero(_changes(hashes))
    bounds = np.append(firsts, len(hashes)).astype(np.uint32)
    lines = lines[order].astype(np.min_scalar_type(len(traits)))
    return Segment(hashes[firsts], bounds, lines, counts[order], places, traits)


def _changes(values: Array) -> Array:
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
    """All that a line is found by. Only a passage of a document has a title."""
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
