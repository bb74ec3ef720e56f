"""The index of one version of a corpus.

Lines are numbered log by log. Unused numbers follow each log, so that no line has a neighbour in another.
"""

import time
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scrubjay.errors import Malformed
from scrubjay.memory.search.files import Files, Stale
from scrubjay.memory.search.manifest import Stretches
from scrubjay.memory.search.segment import PLACE, TRAITS, Array, Postings, Segment, hashed
from scrubjay.storage.store import Stat
from scrubjay.text.json_text import Json, decode_object

GAP_LINES = 9
_NEARBY_BYTES = 16 * 1024


class Part(NamedTuple):
    segment: str | Segment
    """A stored one is held by name only, so that the cache alone decides how many stay in memory."""
    stretches: Stretches
    traits: Array


class _Run(NamedTuple):
    """The lines that one part has of one log."""

    first: int
    log: str
    part: int
    within: slice


class _Located(NamedTuple):
    number: int
    log: str
    start: int
    end: int
    checksum: int


class Snapshot:
    def __init__(self, files: Files, logs: Mapping[str, Stat], parts: Sequence[Part]) -> None:
        self.logs = logs
        self.made_at = time.time()
        self.spans: dict[str, slice] = {}
        """The numbers of each log's lines."""
        self._files = files
        self._segments = [part.segment for part in parts]
        self._runs: list[_Run] = []
        count = 0
        for log, pieces in _by_log(parts).items():
            start = count
            for part, within in pieces:
                self._runs.append(_Run(count, log, part, within))
                count += within.stop - within.start
            self.spans[log], count = slice(start, count), count + GAP_LINES
        self.traits = np.zeros(count, TRAITS)
        self._numbers = [np.empty(len(part.traits), np.int32) for part in parts]
        """For each part, the number that each of its lines has here."""
        for first, _, part, within in self._runs:
            end = first + within.stop - within.start
            self.traits[first:end] = parts[part].traits[within]
            self._numbers[part][within] = np.arange(first, end, dtype=np.int32)
        in_memory = sum(each.nbytes for each in self._segments if isinstance(each, Segment))
        self.nbytes = 2 * self.traits.nbytes + in_memory + 400 * len(self._runs)

    def postings(self, terms: Sequence[str]) -> dict[str, Postings]:
        """Of those of the terms that occur."""
        hashes = hashed(terms)
        parts: dict[str, list[Postings]] = {}
        for numbers, segment in self._each_segment():
            for position, (lines, counts) in segment.find(hashes):
                parts.setdefault(terms[position], []).append(Postings(numbers[lines], counts.copy()))
        return {
            term: Postings(*map(np.concatenate, zip(*parts[term], strict=True)))
            for term in terms
            if term in parts
        }

    def column(self, name: str) -> Array:
        """One field of PLACE for every line."""
        column = np.zeros(len(self.traits), PLACE[name])
        for numbers, segment in self._each_segment():
            column[numbers] = segment.places[name]
        return column

    def numbers(self, timestamps: Mapping[str, Sequence[str]]) -> dict[int, tuple[str, str]]:
        """Given some `ts` of each log, the number of each such line, with its log and `ts`."""
        wanted = {
            log: dict(zip(hashed(each).tolist(), each, strict=True)) for log, each in timestamps.items()
        }
        found = {}
        for first, log, part, within in self._runs:
            if by_hash := wanted.get(log):
                column = self._segment(part).places["ts"][within]
                for number in np.flatnonzero(np.isin(column, np.fromiter(by_hash, np.uint64))).tolist():
                    found[first + number] = log, by_hash[int(column[number])]
        return found

    def read(self, numbers: Sequence[int]) -> dict[int, tuple[str, Json]]:
        """Each line as it is now, with its log. Raises Stale if one is not the line that was indexed."""
        reads: list[list[_Located]] = []
        for line in map(self._locate, sorted(numbers)):
            if not reads or line.log != reads[-1][0].log or line.start > reads[-1][-1].end + _NEARBY_BYTES:
                reads.append([])
            reads[-1].append(line)
        return {number: line for found in self._files.each(self._read, reads, 8) for number, line in found}

    @cached_property
    def _firsts(self) -> list[int]:
        return [run.first for run in self._runs]

    def _locate(self, number: int) -> _Located:
        first, log, part, within = self._runs[bisect_right(self._firsts, number) - 1]
        start, size, checksum, *_ = self._segment(part).places.item(within.start + number - first)
        return _Located(number, log, start, start + size, checksum)

    def _read(self, lines: list[_Located]) -> list[tuple[int, tuple[str, Json]]]:
        base = lines[0].start
        data = self._files.read_log(lines[0].log, base, lines[-1].end)
        found = []
        for number, log, start, end, checksum in lines:
            raw = data[start - base : end - base]
            if zlib.crc32(raw) != checksum:
                raise Stale(log)
            with suppress(Malformed):
                found.append((number, (log, decode_object(raw.decode("utf-8-sig", "replace")))))
        return found

    def _each_segment(self) -> Iterator[tuple[Array, Segment]]:
        return ((numbers, self._segment(part)) for part, numbers in enumerate(self._numbers))

    def _segment(self, part: int) -> Segment:
        segment = self._segments[part]
        return self._files.segment(segment) if isinstance(segment, str) else segment


def _by_log(parts: Sequence[Part]) -> dict[str, list[tuple[int, slice]]]:
    """Where each log's lines are: in which part, and where in it."""
    pieces: dict[str, list[tuple[int, slice]]] = {}
    for position, part in enumerate(parts):
        first = 0
        for log, stretch in part.stretches.items():
            pieces.setdefault(log, []).append((position, slice(first, first + stretch.lines)))
            first += stretch.lines
    return dict(sorted(pieces.items()))
