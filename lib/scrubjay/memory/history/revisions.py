"""Edits and deletions, kept beside a log that is never rewritten for them."""

import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple

from cachetools import LRUCache, cached

from scrubjay.core.chat import Message, Revision, with_title
from scrubjay.core.json_text import Json
from scrubjay.core.layout import Folder
from scrubjay.storage.collection import Collection, in_own_step
from scrubjay.storage.journal import Journal, timestamp
from scrubjay.storage.queues.queue import CAN_WAIT, Job
from scrubjay.storage.rewrite import Journals
from scrubjay.storage.store import Store

REVISIONS = Collection("revisions", in_own_step, suffix=".jsonl")
"""Edits and deletions of logged messages. If it is lost, messages read as they were logged."""

Overlay = Mapping[str, str | None]
"""A message's latest whole text by its `ts`, or None once it is deleted."""


class Edit(NamedTuple):
    text: str | None
    """None for a deletion."""
    typed_lines: int | None = None
    title: str = ""

    @classmethod
    def to(cls, said: Message | Revision) -> "Edit":
        return cls(said.text, said.typed_lines, said.title)

    @property
    def whole_text(self) -> str | None:
        return None if self.text is None else with_title(self.title, self.text)

    def applied_to(self, message: Message) -> Message:
        """Return the message as edited. An edit that does not know the title leaves it."""
        return message.model_copy(update=self._asdict() | {"title": self.title or message.title})

    @property
    def typed(self) -> str | None:
        """The part of the text that its author typed."""
        return self.text and "\n".join(self.text.split("\n")[: self.typed_lines])


class Revisions(Journal):
    def __init__(self, store: Store, folder: Folder) -> None:
        super().__init__(store, REVISIONS.path(folder), key="id")

    def record(self, revisions: Iterable[Revision]) -> None:
        self.add(
            [
                {"id": f"{r.ts}@{timestamp(r.date)}", "date": timestamp(r.date), "ts": r.ts, "text": r.text}
                | ({} if r.typed_lines is None else {"typedLines": r.typed_lines})
                # A purge goes by the author, since the message may be one that no log has.
                | ({"user": r.author} if r.author else {})
                | ({"title": r.title} if r.title else {})
                for r in revisions
            ]
        )

    def overlay(self, max_bytes: int | None = None) -> Overlay:
        return {line["ts"]: _edit(line).whole_text for line in self._in_order(max_bytes)}

    def edits(self, max_bytes: int | None = None) -> dict[str, Edit]:
        """Return each revised message's latest edit, by its `ts`."""
        return {line["ts"]: _edit(line) for line in self._in_order(max_bytes)}

    def edits_of(self, ts: str, max_bytes: int) -> list[Edit]:
        """Return all of one message's edits, oldest first."""
        return [_edit(line) for line in self._in_order(max_bytes) if line["ts"] == ts]

    def last_edited(self, ts: str) -> datetime | None:
        dates = [line["date"] for line in self._in_order(None) if line["ts"] == ts]
        return datetime.fromisoformat(dates[-1]) if dates else None

    def _in_order(self, max_bytes: int | None) -> list[Json]:
        readable = filter(_is_revision, self.newest_first(max_bytes))
        # Events arrive in no order, and a deletion is final.
        return sorted(readable, key=lambda line: (line["text"] is None, line["date"]))


def withdrawal_job(revision: Revision) -> Job:
    """The job that takes out of memory what a recorded revision has taken out of its message."""
    channel, ts = revision.channel, revision.ts
    name = f"withdraw/{channel.folder}/{ts}/{timestamp(revision.date)}"
    return Job(name, "withdraw", {"channel": channel.model_dump(), "ts": ts, CAN_WAIT: True})


class Overlays:
    """Reads the overlays of all a server's channels, with two listings and a read of each changed file."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._at_version = cached(LRUCache(100_000, lambda overlay: len(overlay) + 1), lock=threading.Lock())(
            lambda folder, version: Revisions(store, folder).overlay()
        )

    def of(self, folders: str) -> dict[Folder, Overlay]:
        """Return the overlay of each folder that matches the pattern `folders`."""
        journals = Journals(self._store, REVISIONS.path(folders))
        names = [Folder(REVISIONS.key_of(path)) for path in journals.paths]
        with ThreadPoolExecutor(8) as pool:
            each = (pool.map if self._store.write_interval else map)(
                self._at_version, names, map(journals.version, journals.paths)
            )
            return dict(zip(names, each, strict=True))


def _is_revision(line: Json) -> bool:
    match line:
        case {"ts": str(), "date": str(), "text": str() | None}:
            return True
    return False


def _edit(line: Json) -> Edit:
    count = line.get("typedLines")
    return Edit(line["text"], count if isinstance(count, int) else None, str(line.get("title") or ""))
