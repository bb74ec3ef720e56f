"""Makes one channel's log whole, a few pages a run, and leaves no hole.

It reads on from the cursor first, and spends the pages that are left on the past, latest first. Slack shows a
new reply only on its root, so older pages are read again in turn, and a reply to a very old root can take
several runs to appear.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile

from pydantic import ValidationError

from scrubjay.core.chat import Channel
from scrubjay.core.clock import BACKFILL_SECONDS
from scrubjay.memory.history.cursor import Cursor, save_cursor, staged_path
from scrubjay.platforms.backlog import BEGINNING, Backlog, Entry, Page, Position, Threaded
from scrubjay.storage.store import Store

MAX_PAGES = 3
MAX_REPLY_PAGES = 20
BATCH_SIZE = 250

Take = Callable[[Sequence[Entry], bool], set[Position]]
"""Logs entries. Its flag says that they are old ones. It returns the positions that it could not log yet."""


class _OutOfTime(Exception):
    pass


class Backfill:
    """One run, under the channel's lease. The cursor moves only after the log, so a crash loses nothing."""

    def __init__(
        self, store: Store, backlog: Backlog, channel: Channel, cursor: Cursor, take: Take, floor: Position
    ) -> None:
        """Prepare a run.

        The run changes `cursor` in place, for the caller to save. Nothing before `floor` is fetched.
        """
        self._store = store
        self._backlog = backlog
        self._channel = channel
        self._cursor = cursor
        self._take = take
        self._floor = floor
        self._start = cursor.start or BEGINNING
        self._pages_left = 0
        self._reply_pages_left = MAX_REPLY_PAGES
        self._is_held = False
        self._deadline = time.monotonic() + BACKFILL_SECONDS

    def run(self, pages: int) -> bool:
        """Fetch what is new, and then the past with the pages that are left. True if nothing remains."""
        backlog, cursor, self._pages_left = self._backlog, self._cursor, pages
        with suppress(_OutOfTime):
            caught_up = self._read_backwards() if backlog.pages_backwards else self._read_forwards()
            if isinstance(backlog, Threaded) and caught_up:
                self._look_for_new_replies(backlog, MAX_PAGES - 1 if self._has_past() else 1)
            # The old threads go before further pages, so that the list of those that wait stays short.
            if self._pages_left and not (self._has_past() or cursor.old_threads):
                self._read_past()
            if isinstance(backlog, Threaded):
                self._read_threads(backlog)
                self._read_old_threads(backlog)
            return caught_up and self._has_past() and not cursor.threads_behind
        return False

    def _has_past(self) -> bool:
        return self._cursor.reaches_back_to <= self._floor and not self._cursor.old_threads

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
        if page.entries:
            cursor.read = max(cursor.read, page.entries[-1].position)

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
        """Log the staged pages, oldest first. False if one was lost, which is then fetched again."""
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
        """Reread the latest page, and older pages in turn, since only a thread's root shows a new reply."""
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
            # What was fetched before a rate limit is kept, or a busy channel would never get anywhere.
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
                if root in held:
                    cursor.threads_behind.append(root)

    def _read_past(self) -> None:
        # Bounds are exclusive, and the message at the start may have replies.
        before = self._start + 1 if self._cursor.back_to is None else self._cursor.back_to
        pages: list[Page] = []
        try:
            for page in islice(self._backlog.earlier(self._channel, self._floor, before), self._pages_left):
                pages.append(page)
                self._note_threads(page)
        finally:
            self._append_past(pages)

    def _append_past(self, pages: list[Page]) -> None:
        cursor, entries = self._cursor, self._past_entries(pages)
        if not pages or self._log(entries, is_past=True):
            return
        if pages[-1].is_last:
            cursor.back_to = self._floor
        elif entries:
            cursor.back_to = entries[0].position
        if entries:
            cursor.read = max(cursor.read, entries[-1].position)
        roots = {root: self._backlog.position_of(root) for page in pages for root in page.threads}
        cursor.old_threads |= {root: at for root, at in roots.items() if at and at < self._start}

    def _read_old_threads(self, backlog: Threaded) -> None:
        """Fetch the replies from before the start. Later ones are found as new replies."""
        fetched: list[tuple[str, Page]] = []
        try:
            for root, after in self._cursor.old_threads.items():
                for page in islice(backlog.replies(self._channel, root, after), self._reply_pages_left):
                    fetched.append((root, page))
                    self._reply_pages_left -= 1
                    if self._ends_old_thread(page):
                        break
                if not self._reply_pages_left:
                    return
        finally:
            self._append_old_replies(fetched)

    def _append_old_replies(self, fetched: list[tuple[str, Page]]) -> None:
        if self._log(self._past_entries([page for _, page in fetched]), is_past=True):
            return
        for root, page in fetched:
            if self._ends_old_thread(page):
                del self._cursor.old_threads[root]
            elif page.entries:
                self._cursor.old_threads[root] = page.entries[-1].position

    def _ends_old_thread(self, page: Page) -> bool:
        return page.is_last or any(entry.position > self._start for entry in page.entries)

    def _past_entries(self, pages: list[Page]) -> list[Entry]:
        entries = {entry.position: entry for page in pages for entry in page.entries}
        return [entries[at] for at in sorted(entries) if self._floor <= at <= self._start]


def has_new_messages(backlog: Backlog, channel: Channel, cursor: Cursor, with_old_threads: bool) -> bool:
    """Ask the platform whether anything was said since the cursor, in two calls at most.

    Only the latest page shows its threads' replies. `with_old_threads` assumes that older pages have some.
    """
    if with_old_threads and cursor.outlined is not None:
        return True
    page = next(backlog.pages(channel, cursor.whole))
    if page.entries or not page.is_last:
        return True
    if not isinstance(backlog, Threaded):
        return False
    page = backlog.outline(channel, None)
    return bool(_behind(cursor, page)) or (with_old_threads and not page.is_last)


def _behind(cursor: Cursor, page: Page) -> list[str]:
    return [root for root, latest in page.threads.items() if latest > _thread_whole(cursor, root)]


def _thread_whole(cursor: Cursor, root: str) -> Position:
    return cursor.threads.get(root) or cursor.start or BEGINNING


def _whole_part(page: Page, left_out: set[Position]) -> list[Entry]:
    return list(takewhile(lambda entry: entry.position not in left_out, page.entries))
