"""Read a JSON-lines file from its start, and replace it with a copy that lacks some lines."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from io import BufferedReader, BytesIO
from itertools import chain

from pydantic_core import from_json

from scrubjay.core.json_text import Json
from scrubjay.core.layout import STATE, UNFLUSHED_LINES
from scrubjay.storage.collection import Collection, in_own_step
from scrubjay.storage.journal import Journal, parse_line
from scrubjay.storage.lease import Lease
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.splice import Splice
from scrubjay.storage.store import Conflict, Store, StoreError, fits

READ_BYTES = 2 * 1024 * 1024
UNFLUSHED = Collection(UNFLUSHED_LINES.removeprefix(f"{STATE}/"), in_own_step)
"""The lines of a burst, until they are flushed into their file. If it is lost, those lines are lost.

A bucket takes one write a second to each object. An append writes a file of up to 256 KiB again, and composes
a small object onto a longer one, both under a precondition. Appends that come sooner wait in `unfolded/`,
where readers see them, and their writer stays until they are flushed.
"""
WAIT_SECONDS = 10 * 60
_LANDMARK_BYTES = 4096

LineTest = Callable[[Json], bool]


def read_lines(store: Store, path: str, holding: str = "") -> Iterator[Json]:
    """Yield a file's lines, then those that wait to be flushed. An unreadable line is an empty object.

    `holding` is an id. Lines that lack it are left out, and are never parsed.
    """
    # The parts are read before the file, so that one which is flushed meanwhile shows up in the file.
    parts = [part.data for part in map(store.read, store.list(UNFLUSHED.path(path))) if part]
    stat = store.stat(path)
    yield from _lines_in(chain(_blocks(store, path, 0, stat.size if stat else 0), parts), holding)


class Journals:
    """The journals that fit a pattern, as of one listing, which spares a reader two calls for each."""

    def __init__(self, store: Store, pattern: str = "**.jsonl") -> None:
        self._store, self._parts = store, dict[str, list[str]]()
        # The parts go first, so that one which is flushed meanwhile shows in its file's version.
        for part in UNFLUSHED.keys(store):
            if fits(path := part.rpartition("/")[0], pattern):
                self._parts.setdefault(path, []).append(part)
        self._stats = store.find(pattern)

    @property
    def paths(self) -> list[str]:
        """Those that have a file, or waiting lines."""
        return list(dict.fromkeys([*self._stats, *self._parts]))

    def version(self, path: str) -> str:
        """Return what changes with the file and with its waiting lines. It is empty if there is neither."""
        stat = self._stats.get(path)
        return " ".join([stat.version if stat else "", *self._parts.get(path, ())])

    def lines(self, path: str, holding: str = "") -> Iterator[Json]:
        """As `read_lines`, but a line that was added since the listing may be left out."""
        if path in self._parts:
            return read_lines(self._store, path, holding)
        stat = self._stats.get(path)
        return _lines_in(_blocks(self._store, path, 0, stat.size if stat else 0), holding)


def _lines_in(blocks: Iterable[bytes], holding: str) -> Iterator[Json]:
    needle = holding.encode()
    for block in (block for block in blocks if needle in block):
        yield from (_parse(raw) for raw in BytesIO(block) if needle in raw and not raw.isspace())


def seconds_of(line: Json) -> float | None:
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        return datetime.fromisoformat(line["date"]).timestamp()
    return None


def rewrite_lease(store: Store, path: str, seconds: float) -> Lease:
    """Return the lease under which nobody else rewrites the file, so one that has changed has only grown."""
    return Lease(store, f"rewrites/{path}", seconds, wait_seconds=WAIT_SECONDS, is_likely_free=True)


def remove_lines(
    store: Store,
    path: str,
    key: str,
    should_erase: LineTest,
    lease_seconds: float,
    before_write: Callable[[], object] = lambda: None,
) -> bool:
    """Remove lines, and keep every other byte for byte, also what is appended meanwhile. False if none went.

    `key` is the journal's. `before_write` runs when the lines are chosen and still there, perhaps repeatedly.
    """
    with rewrite_lease(store, path, lease_seconds) as lease:
        try:
            _flush(store, path, key)
            return _Rewrite(store, path, should_erase, lease).finish(before_write)
        except Conflict:
            raise StoreError(f"{path} stayed busy, and was left as it is. Try again later.") from None


@retry_conflicts
def _flush(store: Store, path: str, key: str) -> None:
    waiting = set(store.list(UNFLUSHED.path(path)))
    with Journal(store, path, key) as journal:
        while waiting:
            journal.flush()
            waiting &= set(store.list(UNFLUSHED.path(path)))


class _Rewrite:
    """After a conflict it reads only what was added, so that a long file in a busy channel gets done."""

    def __init__(self, store: Store, path: str, should_erase: LineTest, lease: Lease) -> None:
        self._store = store
        self._path = path
        self._should_erase = should_erase
        self._lease = lease
        self._read = 0
        self._gaps: list[tuple[int, int]] = []
        """Where each run of lines to erase starts and ends, before `_read`."""
        self._landmark = b""
        """The bytes that end at `_read`."""

    @retry_conflicts
    def finish(self, before_write: Callable[[], object]) -> bool:
        stat = self._store.stat(self._path)
        if stat is None:
            return False
        if self._store.read_range(self._path, self._read - len(self._landmark), self._read) != self._landmark:
            # It was edited by hand, or the last upload arrived after all.
            self._read, self._gaps, self._landmark = 0, [], b""
        end = stat.size
        for raw in raw_lines(self._store, self._path, self._read, stat.size):
            line = _parse(raw)
            is_erased = bool(line) and self._should_erase(line)
            if not raw.endswith(b"\n"):
                # A torn last line is read again, with whatever has come to follow it.
                end = self._read if is_erased else end
                break
            if is_erased:
                follows = self._gaps and self._gaps[-1][1] == self._read
                self._gaps.append((self._gaps.pop()[0] if follows else self._read, self._read + len(raw)))
            self._read += len(raw)
            self._landmark = (raw if raw.strip() else self._landmark + raw)[-_LANDMARK_BYTES:]
        rest, at = Splice(self._store, self._path), 0
        for start, after in *self._gaps, (end, end):
            if start > at:
                rest.keep(at, start - at)
            at = after
        if rest.size < stat.size:
            before_write()
            self._lease.check()
            self._store.upload(self._path, BufferedReader(rest, READ_BYTES), expect=stat.version)
        return rest.size < stat.size


def raw_lines(store: Store, path: str, start: int, end: int) -> Iterator[bytes]:
    """Yield the lines in a range of a file, each with its line break, without holding them all."""
    return chain.from_iterable(map(BytesIO, _blocks(store, path, start, end)))


def _blocks(store: Store, path: str, start: int, end: int) -> Iterator[bytes]:
    """Yield a range of a file in runs of whole lines. The last line may be torn."""
    pieces: list[bytes] = []
    for offset in range(start, end, READ_BYTES):
        whole, line_break, rest = store.read_range(path, offset, min(end, offset + READ_BYTES)).rpartition(
            b"\n"
        )
        if line_break:
            whole, pieces = b"".join([*pieces, whole, line_break]), []
            yield whole
        pieces.append(rest)
    yield b"".join(pieces)


def _parse(raw: bytes) -> Json:
    """Read a line, or as much as there is of one whose writer was killed, so that it is known whose it is."""
    if line := parse_line(raw):
        return line
    text = raw.decode("utf-8-sig", "replace").rstrip()
    for read in json.loads, partial(from_json, allow_partial=True):
        with suppress(ValueError, RecursionError):
            return line if isinstance(line := read(text), dict) else {}
    return {}
