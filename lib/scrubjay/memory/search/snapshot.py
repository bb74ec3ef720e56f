"""The index of one version of a corpus, and the filtered view of it that a search reads.

Lines are numbered log by log. Unused numbers follow each log, so that no line has a neighbour in another.
"""

import time
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from scrubjay.core.json_text import Json
from scrubjay.memory.search.corpus import SearchFilter
from scrubjay.memory.search.segment import (
    ASKS,
    AUTHOR,
    BY_BOT,
    LOCATION,
    REPLIES,
    REPLY,
    SPEAKER,
    TO_BOT,
    TRAITS,
    Array,
    IndexFiles,
    Postings,
    Ranges,
    Segment,
    StaleIndex,
    hashed,
    index_texts,
)
from scrubjay.storage.journal import parse_line
from scrubjay.storage.store import Stat

GAP_LINES = 9
_NEARBY_BYTES = _MARGIN_BYTES = 16 * 1024
_READS_AT_ONCE = 32

Fetched = list[tuple[str, int, bytes]]
"""Parts of logs that have been read, each with its log and where it starts."""


class Part(NamedTuple):
    """A segment of the index, with the parts of the logs that it covers."""

    segment: str | Segment
    """A stored segment is held by name only, so that the cache alone decides how many stay in memory."""
    ranges: Ranges
    traits: Array


class _Run(NamedTuple):
    """An unbroken run of one log's lines, which lies in one segment."""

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

    def within(self, fetched: Iterable[tuple[str, int, bytes]]) -> bytes | None:
        for log, start, data in fetched:
            if start <= self.start and self.end <= start + len(data) and log == self.log:
                return data[self.start - start : self.end - start]
        return None


class Snapshot:
    def __init__(
        self, files: IndexFiles, logs: Mapping[str, Stat], parts: Sequence[Part], tails: Fetched
    ) -> None:
        """`tails` has the logs' ends that were just indexed, so that a match there needs no read."""
        self.logs, self._tails = logs, tails
        self.made_at = time.time()
        self.listed_at = 0.0
        """It has whatever was logged before this monotonic time."""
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
        in_memory += sum(len(data) for _, _, data in tails)
        self.nbytes = 2 * self.traits.nbytes + in_memory + 400 * len(self._runs)

    def postings(self, terms: Sequence[str]) -> dict[str, Postings]:
        """Look up the terms. Those that never occur are left out."""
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

    def lines_by(self, people: Iterable[str]) -> Array:
        found = self.postings([AUTHOR + person for person in people]).values()
        return np.concatenate([np.empty(0, np.int32), *(each.lines for each in found)])

    def column(self, name: str) -> Array:
        """One field of LOCATION for every line."""
        column = np.zeros(len(self.traits), LOCATION[name])
        for numbers, segment in self._each_segment():
            column[numbers] = segment.locations[name]
        return column

    def numbers(self, timestamps: Mapping[str, Sequence[str]]) -> dict[int, tuple[str, str]]:
        """Given some `ts` of each log, the number of each such line, with its log and `ts`."""
        wanted = {
            log: dict(zip(hashed(each).tolist(), each, strict=True)) for log, each in timestamps.items()
        }
        found = {}
        for first, log, part, within in self._runs:
            if by_hash := wanted.get(log):
                column = self._segment(part).locations["ts"][within]
                for number in np.flatnonzero(np.isin(column, np.fromiter(by_hash, np.uint64))).tolist():
                    found[first + number] = log, by_hash[int(column[number])]
        return found

    def read(self, numbers: Sequence[int], fetched: Fetched | None = None) -> dict[int, tuple[str, Json]]:
        """Read lines from their logs. Raises StaleIndex if one is no longer the line that was indexed.

        `fetched` keeps the bytes around them for the next call, which then seldom has to read.
        """
        margin, fetched = (0, []) if fetched is None else (_MARGIN_BYTES, fetched)
        lines, wanted = list(map(self._locate, sorted(numbers))), list[tuple[str, int, int]]()
        for line in (each for each in lines if each.within(chain(self._tails, fetched)) is None):
            start = max(0, line.start - margin // 4)
            if wanted and wanted[-1][0] == line.log and line.start <= wanted[-1][2] + _NEARBY_BYTES:
                start = wanted.pop()[1]
            wanted.append((line.log, start, line.end + margin))
        read = self._files.each(lambda each: self._files.read_log(*each), wanted, _READS_AT_ONCE)
        fetched += [(log, start, data) for (log, start, _), data in zip(wanted, read, strict=True)]
        found = {}
        for line in lines:
            if (raw := line.within(chain(self._tails, fetched))) is None or zlib.crc32(raw) != line.checksum:
                raise StaleIndex(line.log)
            if parsed := parse_line(raw):
                found[line.number] = line.log, parsed
        return found

    def field(self, name: str, number: int) -> int:
        """One field of LOCATION for one line."""
        first, _, part, within = self._runs[bisect_right(self._firsts, number) - 1]
        return int(self._segment(part).locations[name][within.start + number - first])

    @cached_property
    def _firsts(self) -> list[int]:
        return [run.first for run in self._runs]

    def _locate(self, number: int) -> _Located:
        first, log, part, within = self._runs[bisect_right(self._firsts, number) - 1]
        start, size, checksum, *_ = self._segment(part).locations.item(within.start + number - first)
        return _Located(number, log, start, start + size, checksum)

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
        for log, indexed in part.ranges.items():
            pieces.setdefault(log, []).append((position, slice(first, first + indexed.lines)))
            first += indexed.lines
    return dict(sorted(pieces.items()))


class View:
    """A snapshot as one filter shows it, with lines hidden and with edited texts in place of the old."""

    def __init__(self, snapshot: Snapshot, search_filter: SearchFilter) -> None:
        self.snapshot = snapshot
        self.search_filter = search_filter
        self.hidden = self._filtered_out()
        revised = snapshot.numbers(
            {log: list(overlay) for log, overlay in search_filter.overlays.items() if overlay}
        )
        texts = {number: search_filter.overlays[log][ts] for number, (log, ts) in revised.items()}
        self.hidden[[number for number, text in texts.items() if text is None]] = True
        self._texts = {n: text for n, text in texts.items() if text is not None and not self.hidden[n]}
        self._edited = np.array(list(self._texts), np.int32)
        self._edits = index_texts(list(self._texts.values()))
        self.outdated = self.hidden.copy()
        """The lines whose indexed text must not match, because they are hidden or edited."""
        self.outdated[self._edited] = True
        self.traits = snapshot.traits.copy() if self._texts else snapshot.traits
        for trait in ("length", "flags"):
            self.traits[trait][self._edited] = self._edits.traits[trait]
        self.to_bot = np.zeros(len(self.hidden), bool)
        """In a search for evidence, marks what was said to the bot."""
        self.kept = np.zeros(len(self.hidden), bool)
        """In a search for evidence, marks the lines of kept answers."""
        if evidence := search_filter.evidence:
            if evidence.kept:
                self.kept = np.isin(snapshot.column("ts"), hashed([ts for ts, _ in evidence.kept]))
            own, flags = snapshot.lines_by([evidence.bot]), snapshot.traits["flags"]
            self.to_bot = flags & TO_BOT > 0
            # A line that was logged unmarked is known by the answer after it. A reminder answers nothing.
            self.to_bot[own[(flags[own] & REPLIES | flags[own - 1] & ASKS) > 0] - 1] = True
        self.count = len(self.hidden) - int(np.count_nonzero(self.hidden))
        self.mean_length = max(1.0, float(self.traits["length"][~self.hidden].sum()) / max(1, self.count))
        overlay_bytes = sum(
            200 + 4 * len(text or "") for each in search_filter.overlays.values() for text in each.values()
        )
        self.nbytes = snapshot.nbytes + 2 * self.traits.nbytes + self._edits.nbytes + overlay_bytes

    def postings(self, terms: Sequence[str]) -> dict[str, Postings]:
        found = self.snapshot.postings(terms)
        for term, (lines, counts) in found.items():
            kept = ~(self.hidden if term.startswith((SPEAKER, AUTHOR, REPLY)) else self.outdated)[lines]
            found[term] = Postings(lines[kept], counts[kept])
        for position, edits in self._edits.find(hashed(terms)) if self._texts else ():
            lines, counts = found.get(terms[position], (self._edited[:0], edits.counts[:0]))
            found[terms[position]] = Postings(
                np.append(lines, self._edited[edits.lines]), np.append(counts, edits.counts)
            )
        return {term: found[term] for term in terms if term in found and len(found[term].lines)}

    def read(self, numbers: Sequence[int], fetched: Fetched | None = None) -> dict[int, tuple[str, Json]]:
        """Read lines with their edits, each with its log's path, in the order of `numbers`."""
        lines = self.snapshot.read(numbers, fetched)
        for number in lines.keys() & self._texts.keys():
            line, text = lines[number][1], self._texts[number]
            if line.get("title"):  # An overlay has a post's title on its first line.
                line["title"], _, text = text.partition("\n")
            line["text"] = text
        return {number: lines[number] for number in numbers if number in lines}

    def _filtered_out(self) -> Array:
        snapshot, search_filter = self.snapshot, self.search_filter
        hidden = np.ones(len(snapshot.traits), bool)
        for log, span in snapshot.spans.items():
            hidden[span] = search_filter.logs is not None and log not in search_filter.logs
        if search_filter.since or search_filter.until:
            seconds = snapshot.column("second")
            hidden |= seconds < (int(search_filter.since.timestamp()) if search_filter.since else 1)
            hidden |= seconds > (int(search_filter.until.timestamp()) if search_filter.until else 2**32)
        if evidence := search_filter.evidence:
            by_bots = snapshot.traits["flags"] & BY_BOT > 0
            by_bots[snapshot.lines_by(evidence.feeds)] = False
            hidden |= by_bots
        hidden[snapshot.lines_by(search_filter.without_people)] = True
        return hidden
