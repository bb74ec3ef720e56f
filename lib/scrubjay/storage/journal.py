"""A JSON-lines file that only grows, holds each line once, and is read from its end.

Every line is stamped with the time it was added. A line cannot have been added before its own
`date`, so the search for a duplicate stops at the first part of the file that is older than that.
The file is thus its own index, and no crash can leave the two out of step.
"""

import json
import os
import random
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Self
from weakref import WeakValueDictionary

from scrubjay.errors import Malformed
from scrubjay.layout import UNFLUSHED_LINES
from scrubjay.storage.store import ABSENT, Conflict, Stat, Store, StoreError
from scrubjay.text.json_text import SHAPE_ERRORS, Json, decode_object, encode

FIRST_READ_BYTES = 32 * 1024
MAX_SEARCH_BYTES = 8 * 1024 * 1024
CLOCK_SKEW_SECONDS = 60
FLUSH_TIMEOUT_SECONDS = 60
MAX_PARTS_PER_FLUSH = 500
PARTS_AT_ONCE = 16
ABANDONED_SECONDS = 10
"""The writer of a part this old has probably died, so the next reader flushes it."""


class _Flushing:
    """Threads of one process take turns at flushing a file, and most then find their part already flushed."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.done_until = 0.0
        """Every part that was written before this monotonic time is in the file."""


_flushings: WeakValueDictionary[tuple[int, str], _Flushing] = WeakValueDictionary()
_flushings_lock = threading.Lock()


def timestamp(date: datetime) -> str:
    return date.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Journal:
    """Use it in a `with` block, which ends once every added line is in the file itself."""

    def __init__(self, store: Store, path: str, key: str) -> None:
        self._store = store
        self._path = path
        self._key = key
        self._parts = f"{UNFLUSHED_LINES}/{path}"
        self._flusher = ThreadPoolExecutor(1, "flush")
        self._flushes: list[Future[None]] = []
        # A turn reads the file's end and then adds to it. The precondition catches a change in between.
        self._seen: Stat | None = None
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
        # As a reader will see them, so that keys compare equal.
        lines = [decode_object(encode(line)) for line in lines]
        if not all(map(self._is_whole, lines)):
            raise Malformed(f"A line of {self._path} needs a {self._key} and an ISO 8601 date.")
        if not lines:
            return
        if self._flushing.lock.locked() and not skip_if_unsure:
            # In a burst, one search for duplicates by the flush does for every line.
            return self._leave_part(lines)
        stat, self._seen = self._seen or self._store.stat(self._path), None
        # Where writes are cheap, a lost race is simply run again.
        for _ in range(1 if self._store.write_interval else 5):
            # Lines must not overtake those that wait in a part, nor take the write that a flush waits for.
            is_flushing = self._flushing.lock.locked() or not all(
                flush.done() for flush in self._flushes[-1:]
            )
            if is_flushing or self._rest_seconds(stat):
                break
            with suppress(Conflict):
                return self._append(lines, stat, skip_if_unsure)
            stat = self._store.stat(self._path)
        if new := self._new(lines, stat, skip_if_unsure)[0]:
            self._leave_part(new)

    def lacking(self, lines: Sequence[Json]) -> list[Json]:
        """Those that the file does not hold, however far back the search has to go."""
        return self._new(lines, self._store.stat(self._path), skip_if_unsure=False, to_any_depth=True)[0]

    def newest_first(self, max_bytes: int | None = None) -> Iterator[Json]:
        """Lines from the end backwards, pending ones included. Unreadable lines are passed over."""
        # Parts first: one that is flushed meanwhile then shows up in the file.
        parts = self._store.list(self._parts)
        if any(map(_is_abandoned, parts)):
            with suppress(Conflict, StoreError):
                self.flush()
        pending = self._read_parts(parts)
        stat = self._seen = self._store.stat(self._path)
        pending = self._new(pending, stat, skip_if_unsure=False)[0] if pending else []
        yield from reversed(pending)
        seen = {str(line[self._key]) for line in pending}
        for block in self._blocks(stat, max_bytes):
            for line in _decode_lines(reversed(block.split(b"\n"))):
                if str(line.get(self._key)) not in seen:
                    yield line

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
                pause = max(least_pause, self._rest_seconds(self._store.stat(self._path)))
                time.sleep(pause + random.uniform(0, 0.05))
                with suppress(Conflict):
                    self.flush()
                least_pause = self._store.write_interval / 2

    def _rest_seconds(self, stat: Stat | None) -> float:
        """How long until the file takes a write. Only a hint, since it compares two clocks."""
        interval = self._store.write_interval
        return min(interval, max(0.0, stat.modified + interval - time.time())) if stat else 0.0

    def _read_parts(self, parts: list[str]) -> list[Json]:
        """Their lines, oldest first."""
        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            stored = [part for part in pool.map(self._store.read, parts) if part]
        lines = (line for part in stored for line in _decode_lines(iter(part.data.split(b"\n"))))
        return sorted(filter(self._is_whole, lines), key=lambda line: _seconds(line["date"]))

    def _is_whole(self, line: Json) -> bool:
        with suppress(*SHAPE_ERRORS):
            _seconds(line["date"])
            return isinstance(line[self._key], str | int)
        return False

    def _append(self, lines: Sequence[Json], stat: Stat | None, skip_if_unsure: bool) -> None:
        new, torn = self._new(lines, stat, skip_if_unsure)
        if new:
            now = timestamp(datetime.now(UTC))
            data = (b"\n" if torn else b"") + _encode_lines([{**line, "loggedAt": now} for line in new])
            self._store.append(self._path, data, expect=stat.version if stat else ABSENT)

    def _new(
        self, lines: Sequence[Json], stat: Stat | None, skip_if_unsure: bool, *, to_any_depth: bool = False
    ) -> tuple[list[Json], bool]:
        """The lines that the file lacks, and whether its last line is missing its line break."""
        new = {str(line[self._key]): line for line in lines}
        torn, searched_back_to, searched_bytes = False, float("inf"), 0
        for block in self._blocks(stat, None if to_any_depth else MAX_SEARCH_BYTES):
            torn = torn or (not searched_bytes and not block.endswith(b"\n"))
            searched_bytes += len(block)
            for key in [key for key in new if self._holds(block, key)]:
                del new[key]
            searched_back_to = min(searched_back_to, _added_at(block) + CLOCK_SKEW_SECONDS)
            if all(_seconds(line["date"]) > searched_back_to for line in new.values()):
                break
        if skip_if_unsure and stat and searched_bytes < stat.size:
            return [
                line
                for line in new.values()
                if line is lines[-1] or _seconds(line["date"]) > searched_back_to
            ], torn
        return list(new.values()), torn

    def _holds(self, block: bytes, key: str) -> bool:
        # Other programs spell what is not ASCII with escapes.
        needles = {encode(key)[1:-1], json.dumps(key)[1:-1].encode()}
        candidates = (
            raw for needle in needles if needle in block for raw in block.split(b"\n") if needle in raw
        )
        return any(str(line.get(self._key)) == key for line in _decode_lines(candidates))

    def _blocks(self, stat: Stat | None, max_bytes: int | None) -> Iterator[bytes]:
        """Runs of whole lines, from the end of the file backwards, in growing reads."""
        size, version = (stat.size, stat.version) if stat else (0, ABSENT)
        floor = 0 if max_bytes is None else max(0, size - max_bytes)
        end, length, partial = size, FIRST_READ_BYTES, b""
        while end > floor:
            start = max(floor, end - length)
            data = self._read_range(version, start, end) + partial
            cut = (data.find(b"\n") + 1 or len(data)) if start else 0
            partial, block = data[:cut], data[cut:]
            if block:
                yield block
            end, length = start, min(length * 4, 1024 * 1024)


def _encode_lines(lines: Sequence[Json]) -> bytes:
    return b"".join(encode(line) + b"\n" for line in lines)


def _decode_lines(raw_lines: Iterator[bytes]) -> Iterator[Json]:
    for raw in raw_lines:
        with suppress(Malformed):
            yield decode_object(raw.decode("utf-8-sig", "replace"))


def _is_abandoned(part: str) -> bool:
    written_ns = part.rpartition("/")[2].partition("-")[0]
    return not written_ns.isdecimal() or int(written_ns) < time.time_ns() - ABANDONED_SECONDS * 10**9


def _seconds(date: str) -> float:
    return datetime.fromisoformat(date).timestamp()


def _added_at(block: bytes) -> float:
    """When the block's first readable line was added. A line copied in from elsewhere has only a date."""
    for line in _decode_lines(iter(block.split(b"\n", 8)[:8])):
        with suppress(*SHAPE_ERRORS):
            return _seconds(line.get("loggedAt") or line["date"])
    return float("inf")
