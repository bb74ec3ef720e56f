"""A JSON-lines file that only grows, holds each line once, and is read from its end.

Every line is stamped with the time it was added. A line cannot have been added before its own
`date`, so the search for a duplicate stops at the first part of the file that is older than that.
The file is thus its own index, and no crash can leave the two out of step.
"""

import json
import os
import random
import re
import threading
import time
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

from pydantic_core import from_json

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import SHAPE_ERRORS, Json, decode, decode_object, encode
from scrubjay.core.layout import UNFLUSHED_LINES
from scrubjay.storage.store import ABSENT, Conflict, Stat, Store, StoreError

FIRST_READ_BYTES = 32 * 1024
MAX_SEARCH_BYTES = 8 * 1024 * 1024
"""Limit (Jobs and storage): Outside backfill, a line's duplicate is looked for in the file's last {} MiB.
Past it, a question is logged again, and its context is not.
"""
MAX_READ_BYTES = 1024 * 1024
GUESSED_BYTES, PROBE_BYTES = 256 * 1024, 8 * 1024
BULK_LINES = 50
"""A batch this long is an import, which nobody waits for, so all the file is searched for duplicates."""
CLOCK_SKEW_SECONDS = 60
FLUSH_TIMEOUT_SECONDS = 60
MAX_PARTS_PER_FLUSH = 500
PARTS_AT_ONCE = 16
ABANDONED_SECONDS = 10
"""The age at which a part's writer is taken for dead, and the next reader flushes the part."""


class ByteRange(NamedTuple):
    """Consecutive lines of a journal, not yet parsed."""

    block: bytes
    back_to: float
    """A time that no line in the ranges still to come is later than."""

    def holding(self, *needles: bytes) -> Iterator[Json]:
        """Parse the lines that hold all the needles, newest first. Give the rarest needle first."""
        end = len(self.block)
        while (at := self.block.rfind(needles[0], 0, end)) >= 0:
            end = self.block.rfind(b"\n", 0, at) + 1
            raw = self.block[end : self.block.find(b"\n", at) + 1 or None]
            yield from decode_lines([raw] if all(needle in raw for needle in needles) else [])

    def with_any(self, field: str, values: Collection[str]) -> Iterator[Json]:
        """Parse the lines in which a field is one of these ids, newest first. One search finds them all."""
        block, wanted = self.block, {value.encode() for value in values}
        for found in reversed(list(re.finditer(rb'"%b"\s*:\s*"([^"\n]*)' % field.encode(), block))):
            if found[1] in wanted:
                start, end = block.rfind(b"\n", 0, found.start()) + 1, block.find(b"\n", found.end()) + 1
                if (line := parse_line(block[start : end or None])) and line.get(field) == found[1].decode():
                    yield line


class _Flushing:
    """The lock under which a process's threads flush one file. Most find their part flushed already."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.done_until = 0.0
        """Every part that was written before this monotonic time is in the file."""


_flushings: WeakValueDictionary[tuple[int, str], _Flushing] = WeakValueDictionary()
_flushings_lock = threading.Lock()


def timestamp(date: datetime) -> str:
    return date.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def unflushed_parts(store: Store) -> list[str]:
    """List the waiting parts of every journal. They are few, since each writer waits for its flush."""
    return store.list(UNFLUSHED_LINES)


class Journal:
    """One such file. Lines that it cannot take at once wait in small files, called parts, until a flush.

    Write in a `with` block, which ends once every added line is in the file itself.
    """

    def __init__(self, store: Store, path: str, key: str) -> None:
        self._store = store
        self._path = path
        self._key = key
        self._parts = f"{UNFLUSHED_LINES}/{path}"
        self._flusher = ThreadPoolExecutor(1, "flush")
        self._flushes: list[Future[None]] = []
        # A turn reads the file's end and then adds to it. The precondition catches a change in between.
        self._seen: Stat | None = None
        self._ahead: tuple[list[Json], Stat | None] | None = None
        self._read_range = lru_cache(1)(lambda version, start, end: store.read_range(path, start, end))
        with _flushings_lock:
            self._flushing = _flushings.setdefault((id(store), path), _Flushing())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._flusher.shutdown()
        if failure is None:
            for flush in self._flushes:
                flush.result()

    def add(self, lines: Sequence[Json], *, skip_if_unsure: bool = False) -> None:
        """Append those of the lines that are new. Readers see them as soon as this returns.

        With `skip_if_unsure`, lines older than the part of the file that was searched are left out,
        unless they are last in the batch.
        """
        # The lines are encoded and decoded, so that their keys equal those read from the file.
        lines = [decode_object(encode(line)) for line in lines]
        if not all(map(self._has_key_and_date, lines)):
            raise Malformed(f"A line of {self._path} needs a {self._key} and an ISO 8601 date.")
        if not lines:
            return
        if self._flushing.lock.locked() and not skip_if_unsure:
            # During a flush the lines go straight to a part. The next flush drops the duplicates.
            return self._leave_part(lines)
        stat, self._seen = self._seen or self._store.stat(self._path), None
        # Where writes are cheap, a lost race is simply run again.
        for _ in range(1 if self._store.write_interval else 5):
            # Lines must not overtake those that wait in a part, nor take the write that a flush waits for.
            is_flushing = self._flushing.lock.locked() or not all(
                flush.done() for flush in self._flushes[-1:]
            )
            if is_flushing or self._seconds_until_writable(stat):
                break
            with suppress(Conflict):
                return self._append(lines, stat, skip_if_unsure)
            stat = self._store.stat(self._path)
        if new := self._new(lines, stat, skip_if_unsure)[0]:
            self._leave_part(new)

    def lacking(self, lines: Sequence[Json]) -> list[Json]:
        """Return the lines that the file does not hold, however far back the search has to go."""
        return self._new(lines, self._store.stat(self._path), skip_if_unsure=False, to_any_depth=True)[0]

    def read_ahead(self, unflushed: Iterable[str]) -> Self:
        """Fetch now what the next reader starts with. `unflushed` is from `unflushed_parts`."""
        self._ahead = _, stat = self._pending_in([p for p in unflushed if p.startswith(f"{self._parts}/")])
        if stat:
            next(self._blocks(stat), None)
        return self

    def newest_first(self, max_bytes: int | None = None) -> Iterator[Json]:
        """Lines from the end backwards, pending ones included. Unreadable lines are passed over."""
        pending, stat = self._pending()
        yield from reversed(pending)
        seen = {str(line[self._key]) for line in pending}
        floor = max(0, stat.size - max_bytes) if stat and max_bytes is not None else 0
        for _, block in self._blocks(stat, floor, may_start_within_line=True) if stat else ():
            for line in decode_lines(reversed(block.split(b"\n"))):
                if str(line.get(self._key)) not in seen:
                    yield line

    def byte_ranges(self) -> Iterator[ByteRange]:
        """Yield unparsed lines from the end backwards, for a reader that wants few of many lines."""
        pending, stat = self._pending()
        if pending:
            yield ByteRange(_encode_lines(pending), float("inf"))
        for start, block in self._blocks(stat, may_start_within_line=True) if stat else ():
            yield ByteRange(block, added_at(block) if start else 0)

    def likely_ranges(self, keys: Iterable[str]) -> Iterator[ByteRange]:
        """Yield where lines with these keys would be, in a long file whose keys are numbers that rise.

        That is only a guess, since old lines may follow newer ones. A caller searches on for what it lacks.
        """
        stat = self._seen or self._store.stat(self._path)
        starts = range(0, stat.size if stat else 0, GUESSED_BYTES)
        if len(starts) * GUESSED_BYTES <= 2 * MAX_READ_BYTES:
            return

        @cache
        def key_after(start: int) -> float:
            raws = self._store.read_range(self._path, start, start + PROBE_BYTES).split(b"\n")
            return _as_number(next(decode_lines(raws[1:]), {}).get(self._key))

        guesses = {
            bisect(starts, number, 1, key=key_after) - 1 for key in keys if (number := _as_number(key))
        }
        for start in (starts[each] for each in guesses):
            yield ByteRange(
                self._store.read_range(self._path, start, start + GUESSED_BYTES + 2 * PROBE_BYTES), 0
            )

    def flush(self) -> None:
        """Move waiting parts into the file, in one write. Raises Conflict if the file is busy."""
        started = time.monotonic()
        waiting = self._store.list(self._parts)
        parts = waiting[:MAX_PARTS_PER_FLUSH]
        if lines := self._read_parts(parts):
            self._append(lines, self._store.stat(self._path), skip_if_unsure=False)
        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            list(pool.map(self._store.delete, parts))
        if parts == waiting:
            self._flushing.done_until = started

    def _pending(self) -> tuple[list[Json], Stat | None]:
        """The lines that wait in parts, oldest first, and the file that lacks them."""
        ahead, self._ahead = self._ahead, None
        return ahead or self._pending_in(self._store.list(self._parts))

    def _pending_in(self, parts: list[str]) -> tuple[list[Json], Stat | None]:
        # Parts are read before the file, so that one which is flushed meanwhile shows up in the file.
        if any(map(_is_abandoned, parts)):
            with suppress(Conflict, StoreError):
                self.flush()
        pending = self._read_parts(parts)
        stat = self._seen = self._store.stat(self._path)
        return self._new(pending, stat, skip_if_unsure=False)[0] if pending else [], stat

    def _leave_part(self, lines: Sequence[Json]) -> None:
        part = f"{self._parts}/{time.time_ns()}-{os.urandom(4).hex()}"
        self._store.write(part, _encode_lines(lines), expect=ABSENT)
        self._flushes.append(self._flusher.submit(self._flush_until_gone, part, time.monotonic()))

    def _flush_until_gone(self, part: str, written: float) -> None:
        least_pause = 0.0
        with self._flushing.lock:
            while self._flushing.done_until < written and self._store.stat(part):
                if time.monotonic() > written + FLUSH_TIMEOUT_SECONDS:
                    raise StoreError(f"{self._path} stayed busy. Its new lines are safe in {self._parts}.")
                pause = max(least_pause, self._seconds_until_writable(self._store.stat(self._path)))
                time.sleep(pause + random.uniform(0, 0.05))
                with suppress(Conflict):
                    self.flush()
                least_pause = self._store.write_interval / 2

    def _seconds_until_writable(self, stat: Stat | None) -> float:
        """Estimate how long until the file takes a write. It compares two clocks, so it may be off."""
        interval = self._store.write_interval
        return min(interval, max(0.0, stat.modified + interval - time.time())) if stat else 0.0

    def _read_parts(self, parts: list[str]) -> list[Json]:
        """Read the lines of these parts, oldest first."""
        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            stored = [part for part in pool.map(self._store.read, parts) if part]
        lines = (line for part in stored for line in decode_lines(iter(part.data.split(b"\n"))))
        return sorted(filter(self._has_key_and_date, lines), key=lambda line: seconds_of(line["date"]))

    def _has_key_and_date(self, line: Json) -> bool:
        with suppress(*SHAPE_ERRORS):
            seconds_of(line["date"])
            return isinstance(line[self._key], str | int)
        return False

    def _append(self, lines: Sequence[Json], stat: Stat | None, skip_if_unsure: bool) -> None:
        new, torn = self._new(lines, stat, skip_if_unsure)
        if new:
            now = timestamp(datetime.now(UTC))
            data = (b"\n" if torn else b"") + _encode_lines([{**line, "loggedAt": now} for line in new])
            self._store.append(self._path, data, expect=stat.version if stat else ABSENT)
            if not skip_if_unsure:
                self._after_append(len(data))

    def _after_append(self, size: int) -> None:
        """Called after `size` bytes were appended, so that a subclass can update its zone map."""

    def _new(
        self, lines: Sequence[Json], stat: Stat | None, skip_if_unsure: bool, *, to_any_depth: bool = False
    ) -> tuple[list[Json], bool]:
        """The lines that the file lacks, and whether its last line is missing its line break."""
        new = {str(line[self._key]): line for line in lines}
        dates = {key: seconds_of(line["date"]) for key, line in new.items()}
        is_bulk = to_any_depth or (len(lines) >= BULK_LINES and not skip_if_unsure)
        torn, searched_back_to, searched_bytes = False, float("inf"), 0
        for block, back_to in self._ranges_for(stat, sorted(dates.values()), is_bulk) if stat else ():
            torn = torn or (not searched_bytes and not block.endswith(b"\n"))
            searched_bytes += len(block)
            for key in self._keys_in(block, new):
                del new[key]
            searched_back_to = min(searched_back_to, back_to)
            if all(dates[key] > searched_back_to for key in new):
                break
            if searched_bytes >= MAX_SEARCH_BYTES and not is_bulk:
                if skip_if_unsure:
                    new = {k: v for k, v in new.items() if v is lines[-1] or dates[k] > searched_back_to}
                break
        return list(new.values()), torn

    def _ranges_for(self, stat: Stat, dates: Sequence[float], is_bulk: bool) -> Iterator[ByteRange]:
        """Yield the byte ranges that could hold lines of these sorted dates, the file's end first."""
        return (ByteRange(block, added_at(block) + CLOCK_SKEW_SECONDS) for _, block in self._blocks(stat))

    def _keys_in(self, block: bytes, keys: Collection[str]) -> set[str]:
        raws = block.split(b"\n")
        if len(keys) < BULK_LINES:
            # Other programs spell what is not ASCII with escapes.
            spellings = {each for key in keys for each in (encode(key)[1:-1], json.dumps(key)[1:-1].encode())}
            needles = [needle for needle in spellings if needle in block]
            raws = [raw for needle in needles for raw in raws if needle in raw]
        held = (str(line[self._key]) for line in decode_lines(raws) if self._key in line)
        return {key for key in held if key in keys}

    def _blocks(
        self,
        stat: Stat,
        floor: int = 0,
        end: int | None = None,
        length: int = FIRST_READ_BYTES,
        *,
        may_start_within_line: bool = False,
    ) -> Iterator[tuple[int, bytes]]:
        """Runs of whole lines with their offsets, from `end` back to `floor`, in growing reads."""
        end, partial = stat.size if end is None else end, b""
        while end > floor:
            start = max(floor, end - min(length, MAX_READ_BYTES))
            data = self._read_range(stat.version, start, end) + partial
            is_whole = start == (0 if may_start_within_line else floor)
            cut = 0 if is_whole else data.find(b"\n") + 1 or len(data)
            partial, block = data[:cut], data[cut:]
            if block:
                yield start + cut, block
            end, length = start, min(length * 4, MAX_READ_BYTES)


def _encode_lines(lines: Sequence[Json]) -> bytes:
    return b"".join(encode(line) + b"\n" for line in lines)


def parse_line(raw: bytes) -> Json | None:
    """Read one line of a JSON-lines file. None if it is no JSON object."""
    try:
        line = from_json(raw, allow_inf_nan=False)
    except ValueError:
        # The fast parser takes no byte order mark, bad byte or lone surrogate.
        try:
            line = decode(raw.decode("utf-8-sig", "replace"))
        except Malformed:
            return None
    return line if isinstance(line, dict) else None


def decode_lines(raw_lines: Iterable[bytes]) -> Iterator[Json]:
    return filter(None, map(parse_line, raw_lines))


def _as_number(key: object) -> float:
    with suppress(ValueError):
        return float(str(key))
    return 0


def _is_abandoned(part: str) -> bool:
    written_ns = part.rpartition("/")[2].partition("-")[0]
    return not written_ns.isdecimal() or int(written_ns) < time.time_ns() - ABANDONED_SECONDS * 10**9


def seconds_of(date: str) -> float:
    return datetime.fromisoformat(date).timestamp()


def added_at(block: bytes) -> float:
    """Find when the block's first readable line was added. A copied line has only its own date."""
    for line in decode_lines(iter(block.split(b"\n", 8)[:8])):
        with suppress(*SHAPE_ERRORS):
            return seconds_of(line.get("loggedAt") or line["date"])
    return float("inf")
