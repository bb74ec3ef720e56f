"""Bring a stored index up to date with its logs.

Processes need no lock: a segment is named by its content, a manifest is swapped in only over the one it
was based on, and whatever turns out to be missing is indexed again.
"""

import time
import zlib
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scrubjay.memory.search.segment import (
    Array,
    Entry,
    IndexedRange,
    IndexFiles,
    LogState,
    Manifest,
    Ranges,
    Segment,
    StaleIndex,
    best_effort,
    index_bytes,
    rearranged,
)
from scrubjay.memory.search.snapshot import Fetched, Part, Snapshot
from scrubjay.storage.store import ABSENT, Stat

# The sizes below count bytes of the logs, and not of the index.
TAIL_BYTES = 64 * 1024
"""Up to this much of the logs' ends is indexed in memory only."""
BLOCK_BYTES = 2 * 1024 * 1024
"""This much is indexed at a time, so a longer line cannot be found."""
FULL_SEGMENT_BYTES = 8 * 1024 * 1024
EDGE_BYTES = 4096
ALWAYS_VERIFY_BYTES = 256 * 1024

MAX_TAILS = 8
"""At most this many logs have an end that is indexed in memory only. Each costs a new process a read."""
VERIFY_SECONDS = 24 * 3600
_READS_AT_ONCE = 16


class _Unsaved(NamedTuple):
    segment: Segment
    ranges: Ranges


class Update:
    """One attempt at making the stored index agree with the logs as they are now."""

    def __init__(self, files: IndexFiles, listed: Mapping[str, Stat] | None = None) -> None:
        """`listed` has the logs, if the caller has just listed them."""
        self._files = files
        self._found, self._version = files.read_manifest()
        # A listing from before the manifest was read will do, unless the manifest knows of more.
        ends = self._found.last_ranges().items()
        is_recent = listed and all(log in listed and listed[log].size >= each.end for log, each in ends)
        self.logs = listed if listed and is_recent else files.stat_logs()
        self._manifest = Manifest.model_construct(
            entries=list(self._found.entries), logs=dict(self._found.logs), saved_at=self._found.saved_at
        )
        self._traits: dict[str, Array] = {}
        """The traits of each segment's lines, by the segment's name."""
        self._tails: Fetched = []
        self.changed_segments = False

    def run(self, suspect: Collection[str]) -> Snapshot:
        """Update the index. The `suspect` logs are checked against their checksums, even if unchanged."""
        manifest = self._manifest
        self._load()
        changed = [
            each
            for each in manifest.last_ranges().items()
            if each[0] in suspect or self._has_changed(each[0])
        ]
        intact = self._files.each(
            lambda each: self._intact_bytes(*each, each[0] in suspect), changed, _READS_AT_ONCE
        )
        self._cut({log: size for (log, last), size in zip(changed, intact, strict=True) if size < last.end})
        kept = list(manifest.entries)
        tail = self._extend()
        self.changed_segments = not manifest.entries == kept == self._found.entries
        self._finish()
        self._files.cache.forget(self._files.name, keep=frozenset(entry.name for entry in manifest.entries))
        stored = [Part(name, ranges, self._traits[name]) for name, ranges in manifest.entries]
        return Snapshot(
            self._files,
            self.logs,
            [*stored, Part(tail.segment, tail.ranges, tail.segment.traits)],
            self._tails,
        )

    def evict(self, logs: Collection[str]) -> None:
        """Remove logs from the stored index. Raises StaleIndex if another process got in between."""
        if indexed := self._found.logs.keys() & logs:
            self._load()
            self._cut(dict.fromkeys(indexed, 0))
            for log in indexed:
                del self._manifest.logs[log]
            if not self._save():
                raise StaleIndex
        # This also deletes segments that a killed process left behind.
        self._delete_unlisted(keep_manifest=bool(self._manifest.entries))
        self._files.cache.forget(self._files.name, frozenset(entry.name for entry in self._manifest.entries))

    def sweep(self) -> None:
        with best_effort():
            self._delete_unlisted(keep_manifest=bool(self.logs))

    def _delete_unlisted(self, keep_manifest: bool) -> None:
        self._files.delete_all_but({entry.name for entry in self._manifest.entries}, keep_manifest)

    def _load(self) -> None:
        """Load the segments, and drop the first that is lost or damaged along with all later ones."""
        entries = self._manifest.entries
        for count, traits in enumerate(self._files.each(self._load_traits, entries, 4)):
            if traits is None:
                del entries[count:]
                break
            self._traits[entries[count].name] = traits

    def _load_traits(self, entry: Entry) -> Array | None:
        segment = self._files.find_segment(entry.name)
        return segment.traits if segment else None

    def _has_changed(self, log: str) -> bool:
        return log not in self.logs or self.logs[log].version != self._manifest.logs[log].verified_version

    def _intact_bytes(self, log: str, last: IndexedRange, verify: bool) -> int:
        """Count the bytes at the start of a log that are still as they were indexed."""
        if log not in self.logs:
            return 0
        if not (verify or self._may_be_rewritten(log, last)):
            return last.end
        seen = self._manifest.logs
        seen[log] = seen[log]._replace(verified_version=self.logs[log].version, verified_at=time.time())
        checksum = 0
        for indexed in (entry.ranges[log] for entry in self._manifest.entries if log in entry.ranges):
            checksum = self._files.checksum_log(log, indexed.start, indexed.end, checksum)
            if checksum != indexed.checksum:
                return indexed.start
        return last.end

    def _may_be_rewritten(self, log: str, last: IndexedRange) -> bool:
        now, known = self.logs[log], self._manifest.logs[log]
        if time.time() > known.verified_at + VERIFY_SECONDS:
            return True
        if now.version == known.version:
            return False
        return (
            now.size <= max(known.size, ALWAYS_VERIFY_BYTES) or self._edge(log, last) != known.edge_checksum
        )

    def _edge(self, log: str, last: IndexedRange) -> int:
        return self._files.checksum_log(log, max(0, last.end - EDGE_BYTES), last.end)

    def _cut(self, sizes: Mapping[str, int]) -> None:
        """Remove from the segments what lies beyond the given size of each of these logs."""
        before, entries = self._manifest.entries, list[Entry]()
        for name, ranges in before:
            gone = {log for log, size in sizes.items() if log in ranges and ranges[log].end > size}
            if not gone:
                entries.append(Entry(name, ranges))
            elif len(gone) < len(ranges):
                entries.append(self._store(_joined([_Unsaved(self._files.segment(name), ranges)], gone)))
        self._manifest.entries = entries

    def _extend(self) -> _Unsaved:
        """Index the rest of the logs, and return what is held in memory only."""
        reached = self._manifest.last_ranges()
        behind = deque((log, reached.get(log, IndexedRange())) for log in self.logs)
        behind = deque((log, last) for log, last in behind if last.end < self.logs[log].size)
        new_bytes = sum(self.logs[log].size - last.end for log, last in behind)
        # In a burst, searches must not queue behind the manifest's one write a second.
        is_due = new_bytes >= TAIL_BYTES or len(behind) > MAX_TAILS
        is_stored = new_bytes >= BLOCK_BYTES or (is_due and self._can_save_at_once())
        tail, unsaved, size = [_Unsaved(index_bytes(b"", 0), {})], [], 0
        while behind:
            for log, last, data in self._next_blocks(behind):
                is_last = len(data) < BLOCK_BYTES
                whole = _whole_lines(data) if is_stored else 0
                if whole:
                    unsaved.append(_indexed(log, last, data[:whole]))
                    last, size = unsaved[-1].ranges[log], size + whole
                if not is_last:
                    behind.appendleft((log, last))
                elif data[whole:]:
                    tail.append(_indexed(log, last, data[whole:]))
                    self._tails.append((log, last.end, data[whole:]))
            if unsaved and (size >= FULL_SEGMENT_BYTES or not behind):
                self._add(_joined(unsaved))
                unsaved, size = [], 0
                if behind:
                    # A long build that is cut short resumes here.
                    self._record_log_states()
                    self._save()
        return _joined(tail[1:] or tail)

    def _next_blocks(
        self, behind: deque[tuple[str, IndexedRange]]
    ) -> Iterable[tuple[str, IndexedRange, bytes]]:
        """Take logs off the queue, and read the next unindexed block of each, several at once."""

        def read(taken: tuple[str, IndexedRange]) -> tuple[str, IndexedRange, bytes]:
            log, last = taken
            return (
                log,
                last,
                self._files.read_log(log, last.end, min(self.logs[log].size, last.end + BLOCK_BYTES)),
            )

        batch, size = [], 0
        while behind and size < BLOCK_BYTES:
            batch.append(taken := behind.popleft())
            size += self.logs[taken[0]].size - taken[1].end
        return self._files.each(read, batch, _READS_AT_ONCE)

    def _add(self, new: _Unsaved) -> None:
        """Store a segment, merged with those before it that are not much larger, so that they stay few."""
        entries = self._manifest.entries
        while entries and _size(entries[-1].ranges) < min(FULL_SEGMENT_BYTES, 2 * _size(new.ranges)):
            name, ranges = entries.pop()
            new = _joined([_Unsaved(self._files.segment(name), ranges), new])
        entries.append(self._store(new))

    def _store(self, new: _Unsaved) -> Entry:
        name = self._files.write_segment(new.segment)
        self._traits[name] = new.segment.traits
        return Entry(name, new.ranges)

    def _record_log_states(self) -> None:
        known = self._manifest.logs

        def seen(log: str, last: IndexedRange) -> LogState:
            now = self.logs[log]
            # A log that has only now been read from its start needs no verifying.
            old = known.get(log) or LogState(verified_version=now.version, verified_at=time.time())
            if last.end > ALWAYS_VERIFY_BYTES and old.edge_of != last.checksum:
                old = old._replace(edge_checksum=self._edge(log, last), edge_of=last.checksum)
            return old if old.version == now.version else old._replace(version=now.version, size=now.size)

        self._manifest.logs = {log: seen(log, last) for log, last in self._manifest.last_ranges().items()}

    def _finish(self) -> None:
        manifest, found = self._manifest, self._found
        self._record_log_states()
        was_damaged = self._version != ABSENT and found == Manifest()
        if self.changed_segments or was_damaged or (self._version != ABSENT and not self.logs):
            if self._save():
                self.sweep()
        elif manifest.logs != found.logs and self._can_save_at_once():
            # A log's size lets the next process tell an edit from an append.
            self._save()

    def _can_save_at_once(self) -> bool:
        return abs(time.time() - self._manifest.saved_at) >= 2 * self._files.store.write_interval

    def _save(self) -> bool:
        self._manifest.saved_at = time.time()
        version = self._files.write_manifest(self._manifest, self._version)
        self._version = version or self._version
        return version is not None


def _whole_lines(block: bytes) -> int:
    """Count the bytes up to the block's last line break."""
    end = block.rfind(b"\n") + 1
    # A full block without a line break is part of a line that is too long, and is passed over.
    return len(block) if not end and len(block) >= BLOCK_BYTES else end


def _indexed(log: str, last: IndexedRange, data: bytes) -> _Unsaved:
    segment, checksum = index_bytes(data, last.end), zlib.crc32(data, last.checksum)
    return _Unsaved(
        segment, {log: IndexedRange(last.end, last.end + len(data), checksum, len(segment.traits))}
    )


def _joined(parts: Sequence[_Unsaved], without: Collection[str] = ()) -> _Unsaved:
    """Merge parts, given oldest first, into one segment in which each log's lines are together."""
    if len(parts) == 1 and not without:
        return parts[0]
    ranges: Ranges = {}
    numbers: dict[str, list[Array]] = {}
    first = 0
    for log, indexed in (each for part in parts for each in part.ranges.items()):
        if log not in without:
            earlier = ranges.get(log, IndexedRange(indexed.start))
            ranges[log] = indexed._replace(start=earlier.start, lines=earlier.lines + indexed.lines)
            numbers.setdefault(log, []).append(np.arange(first, first + indexed.lines))
        first += indexed.lines
    order = np.concatenate([run for runs in numbers.values() for run in runs])
    return _Unsaved(rearranged([part.segment for part in parts], order), ranges)


def _size(ranges: Ranges) -> int:
    return sum(each.end - each.start for each in ranges.values())
