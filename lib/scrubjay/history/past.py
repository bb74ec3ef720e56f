"""Fetches what was said before a channel's backfill started, going back a few pages a run."""

from collections.abc import Callable, Sequence
from itertools import islice

from scrubjay.chat import Channel
from scrubjay.history.cursor import Cursor
from scrubjay.platforms.backlog import BEGINNING, Backlog, Entry, Page, Position, Threaded


class Past:
    """Each method appends one batch, oldest first, and only then moves the cursor."""

    def __init__(
        self,
        backlog: Backlog,
        channel: Channel,
        cursor: Cursor,
        floor: Position,
        log: Callable[[Sequence[Entry]], set[Position]],
    ) -> None:
        """Nothing before `floor` is fetched. `log` returns the positions that it has to be given again."""
        self._backlog = backlog
        self._channel = channel
        self._cursor = cursor
        self._floor = floor
        self._log = log
        self._start = cursor.start or BEGINNING

    @property
    def wants_pages(self) -> bool:
        """Threads go first, so that the list of those that wait stays short."""
        return self._cursor.reaches_back_to > self._floor and not self._cursor.old_threads

    @property
    def is_whole(self) -> bool:
        return not (self.wants_pages or self._cursor.old_threads)

    def read_pages(self, most: int, on_page: Callable[[Page], None]) -> None:
        # Bounds are exclusive, and the message at the start may have replies.
        before = self._start + 1 if self._cursor.back_to is None else self._cursor.back_to
        pages: list[Page] = []
        try:
            for page in islice(self._backlog.earlier(self._channel, self._floor, before), most):
                pages.append(page)
                on_page(page)
        finally:
            # Also after a rate limit, or a busy server would never get anywhere.
            self._append_pages(pages)

    def read_threads(self, backlog: Threaded, most: int) -> None:
        """Replies after the start are left to the search for new ones."""
        fetched: list[tuple[str, Page]] = []
        try:
            for root, after in self._cursor.old_threads.items():
                for page in islice(backlog.replies(self._channel, root, after), most - len(fetched)):
                    fetched.append((root, page))
                    if self._ends_thread(page):
                        break
                if len(fetched) == most:
                    return
        finally:
            self._append_replies(fetched)

    def _append_pages(self, pages: list[Page]) -> None:
        cursor, entries = self._cursor, self._wanted(pages)
        if not pages or self._log(entries):
            return
        if pages[-1].is_last:
            cursor.back_to = self._floor
        elif entries:
            cursor.back_to = entries[0].position
        cursor.read = max([cursor.read, *(entry.position for entry in entries[-1:])])
        roots = (root for page in pages for root in page.threads)
        positions = {root: self._backlog.position_of(root) for root in roots}
        cursor.old_threads |= {root: at for root, at in positions.items() if at and at < self._start}

    def _append_replies(self, fetched: list[tuple[str, Page]]) -> None:
        if self._log(self._wanted([page for _, page in fetched])):
            return
        for root, page in fetched:
            if self._ends_thread(page):
                del self._cursor.old_threads[root]
            elif page.entries:
                self._cursor.old_threads[root] = page.entries[-1].position

    def _ends_thread(self, page: Page) -> bool:
        return page.is_last or any(entry.position > self._start for entry in page.entries)

    def _wanted(self, pages: list[Page]) -> list[Entry]:
        entries = {e.position: e for page in pages for e in page.entries}
        return [entries[at] for at in sorted(entries) if self._floor <= at <= self._start]
