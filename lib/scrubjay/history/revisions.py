"""Edits and deletions, kept beside a log that is never rewritten for them."""

from collections.abc import Iterable, Mapping

from scrubjay.chat import Message, Revision
from scrubjay.layout import Folder
from scrubjay.storage.collection import Collection, in_own_step
from scrubjay.storage.journal import Journal, timestamp
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json

REVISIONS = Collection("revisions", in_own_step, suffix=".jsonl")

Overlay = Mapping[str, str | None]
"""A message's latest text by its `ts`, or None once it is deleted."""


class Revisions(Journal):
    def __init__(self, store: Store, folder: Folder) -> None:
        super().__init__(store, REVISIONS.path(folder), key="id")

    def record(self, revisions: Iterable[Revision]) -> None:
        self.add(
            [
                {"id": f"{r.ts}@{timestamp(r.date)}", "date": timestamp(r.date), "ts": r.ts, "text": r.text}
                for r in revisions
            ]
        )

    def overlay(self, max_bytes: int | None = None) -> Overlay:
        readable = filter(_is_revision, self.newest_first(max_bytes))
        # Events arrive in no order, and a deletion is final.
        lines = sorted(readable, key=lambda line: (line["text"] is None, line["date"]))
        return {line["ts"]: line["text"] for line in lines}


def _is_revision(line: Json) -> bool:
    match line:
        case {"ts": str(), "date": str(), "text": str() | None}:
            return True
    return False


def revised(messages: Iterable[Message], overlay: Overlay) -> list[Message]:
    return [
        message.model_copy(update={"text": text})
        for message in messages
        if (text := overlay.get(message.ts, message.text)) is not None
    ]
