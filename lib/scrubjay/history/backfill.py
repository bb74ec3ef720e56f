"""Makes one channel's log whole, a few pages a run, and leaves no hole."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile

from pydantic import ValidationError

from scrubjay.chat import Channel
from scrubjay.deadlines import BACKFILL_SECONDS
from scrubjay.history.cursor import Cursor, cursor_record, staged_path
from scrubjay.history.past import Past
from scrubjay.layout import Folder
from scrubjay.platforms.backlog import BEGINNING, Backlog, Entry, Page, Position, Threaded
from scrubjay.storage.store import Store

MAX_PAGES = 3
MAX_REPLY_PAGES = 20
BATCH_SIZE = 250

Take = Callable[[Sequence[Entry], bool], set[Position]]
"""Logs entries, told whether they are of the past. Returns the positions that it has to be given again."""


class _OutOfTime(Exception):
    pass


class Backfill:
    """One run, under the channel's lease. The cursor moves only after the log, so a crash loses nothing."""

    def __init__(
        self, store: Store, backlog: Backlog, channel: Channel, cursor: Cursor, take: Take, pages: int
    ) -> None:
        self._store = store
        self._backlog = backlog
        self._channel = channel
        self._cursor = cursor
        self._take = take
        self._pages_left = pages
        self._reply_pages_left = MAX_REPLY_PAGES
        self._is_held = False
        self._deadline = time.monotonic() + BACKFILL_SECONDS

    def run(self, floor: Position) -> bool:
        """True if nothing is left to fetch. Changes the cursor in place, for the caller to save.

        What is new comes first. The past, back to `floor`, gets the pages that are left.
        """
        backlog, cursor = self._backlog, self._cursor
        past = Past(backlog, self._channel, cursor, floor, partial(self._log, is_past=True))
        with suppress(_OutOfTime):
            caught_up = self._read_backwards() if backlog.pages_backwards else self._read_forwards()
            if isinstance(backlog, Threaded) and caught_up:
                self._look_for_new_replies(backlog, MAX_PAGES - 1 if past.is_whole else 1)
            if past.wants_pages and self._pages_left:
                past.read_pages(self._pages_left, self._note_threads)
            if isinstance(backlog, Threaded):
                self._read_threads(backlog)
                past.read_threads(backlog, self._reply_pages_left)
            return caught_up and past.is_whole and not cursor.threads_behind
        return False

    def _read_forwards(self) -> bool:
        cursor = self._cursor
        after = cursor.whole
        while self._pages_left:
            for page in self._history(after):
                self._append(page)
                if page.is_last:
                    return True
                if self._is_held and cursor.read > page.entries[-1].position:
                    # Go on where the last run stopped, so that what is held up hides no new question.
                    after = cursor.read
                    break
        return False

    def _read_backwards(self) -> bool:
        cursor = self._cursor
        while self._pages_left:
            # Pages from an earlier run lack whatever was said since.
            resumed_at = cursor.staged[-1] if cursor.staged else None
            for page in self._history(cursor.whole, resumed_at):
                if not page.is_last:
                    self._stage(page)
                    continue
                self._append(page)
                if self._append_staged() and resumed_at is None:
                    return True
        return False

    def _history(self, after: Position, before: Position | None = None) -> Iterator[Page]:
        pages = self._backlog.pages(self._channel, after, before)
        while self._pages_left and (page := next(pages, None)):
            self._pages_left -= 1
            yield page

    def _append(self, page: Page) -> None:
        cursor = self._cursor
        self._note_threads(page)
        whole = _whole_part(page, self._log(page.entries))
        if whole and not self._is_held:
            cursor.whole = max(cursor.whole, whole[-1].position)
        self._is_held |= len(whole) < len(page.entries)
        cursor.read = max([cursor.read, *(entry.position for entry in page.entries[-1:])])

    def _log(self, entries: Sequence[Entry], is_past: bool = False) -> set[Position]:
        left_out: set[Position] = set()
        for start in range(0, len(entries), BATCH_SIZE):
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            left_out |= self._take(entries[start : start + BATCH_SIZE], is_past)
        return left_out

    def _stage(self, page: Page) -> None:
        if page.entries:
            self._store.write(self._staged_path(page.entries[0].position), page.model_dump_json().encode())
            self._cursor.staged.append(page.entries[0].position)
            self._save()

    def _append_staged(self) -> bool:
        """False if a page was lost, which is then fetched again."""
        while self._cursor.staged:
            path, page = self._staged_path(self._cursor.staged[-1]), None
            with suppress(ValidationError):
                page = Page.model_validate_json(stored.data) if (stored := self._store.read(path)) else None
            if page:
                self._append(page)
            self._cursor.staged.pop()
            self._save()
            self._store.delete(path)
            if page is None:
                return False
        return True

    def _staged_path(self, position: Position) -> str:
        return staged_path(self._channel.folder, position)

    def _save(self) -> None:
        save_cursor(self._store, self._channel.folder, self._cursor)

    def _look_for_new_replies(self, backlog: Threaded, most: int) -> None:
        """Only its root tells of a reply. Spare pages go to the latest roots, and to older ones in turn."""
        cursor = self._cursor
        before = None
        for _ in range(min(most, self._pages_left)):
            self._pages_left -= 1
            page = backlog.outline(self._channel, before)
            self._note_threads(page)
            if page.is_last or not page.entries:
                cursor.outlined = None
                return
            oldest = page.entries[0].position
            before = cursor.outlined = min(oldest, cursor.outlined or oldest)

    def _note_threads(self, page: Page) -> None:
        cursor = self._cursor
        cursor.threads_behind = list(dict.fromkeys(cursor.threads_behind + _behind(cursor, page)))

    def _read_threads(self, backlog: Threaded) -> None:
        fetched: list[tuple[str, Page]] = []
        try:
            for root in self._cursor.threads_behind:
                for page in backlog.replies(self._channel, root, _thread_whole(self._cursor, root)):
                    fetched.append((root, page))
                    self._reply_pages_left -= 1
                    if not self._reply_pages_left:
                        return
        finally:
            # Also after a rate limit, or a busy channel would never get anywhere.
            self._append_replies(fetched)

    def _append_replies(self, fetched: list[tuple[str, Page]]) -> None:
        cursor = self._cursor
        entries = [entry for _, page in fetched for entry in page.entries]
        left_out = self._log(sorted(entries, key=lambda entry: entry.position))
        held: set[str] = set()
        for root, page in fetched:
            whole = _whole_part(page, left_out)
            if whole and root not in held:
                cursor.threads[root] = whole[-1].position
            if len(whole) < len(page.entries):
                held.add(root)
            if page.is_last:
                cursor.threads_behind.remove(root)
                cursor.threads_behind += [root] if root in held else []


def is_whole(backlog: Backlog, channel: Channel, cursor: Cursor, floor: Position, is_resting: bool) -> bool:
    """Whether a run would find nothing. A resting channel's older roots are left to the full runs."""
    is_unfinished = cursor.fault or cursor.staged or cursor.threads_behind or cursor.old_threads
    has_older_roots = cursor.outlined is not None and not is_resting
    if cursor.start is None or is_unfinished or has_older_roots or cursor.reaches_back_to > floor:
        return False
    page = next(backlog.pages(channel, cursor.whole))
    if page.entries or not page.is_last:
        return False
    if not isinstance(backlog, Threaded):
        return True
    page = backlog.outline(channel, None)
    return (page.is_last or is_resting) and not _behind(cursor, page)


def _behind(cursor: Cursor, page: Page) -> list[str]:
    return [root for root, latest in page.threads.items() if latest > _thread_whole(cursor, root)]


def _thread_whole(cursor: Cursor, root: str) -> Position:
    return cursor.threads.get(root) or cursor.start or BEGINNING


def save_cursor(store: Store, folder: Folder, cursor: Cursor) -> None:
    cursor_record(store, folder).update(lambda saved: vars(saved).update(cursor.model_dump()))


def _whole_part(page: Page, left_out: set[Position]) -> list[Entry]:
    return list(takewhile(lambda entry: entry.position not in left_out, page.entries))
