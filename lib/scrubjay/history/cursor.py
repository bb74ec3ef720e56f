"""How far a channel's log is known to be whole."""

from pydantic import BaseModel

from scrubjay.layout import Folder
from scrubjay.platforms.backlog import BEGINNING, Position
from scrubjay.storage.collection import Collection, Erasure, Personal
from scrubjay.storage.records import Record, Records
from scrubjay.storage.store import Store


class Cursor(BaseModel):
    start: Position | None = None
    """Backfill goes forwards from here, and backwards. None until the first run."""
    whole: Position = BEGINNING
    """Everything from `start` up to here is in the log."""
    read: Position = BEGINNING
    """The latest message seen. Ahead of `whole` while one has to be left out."""
    staged: list[Position] = []
    """Where each page begins that waits for older ones, newest first."""
    threads: dict[str, Position] = {}
    """How far each thread is whole, by its root."""
    threads_behind: list[str] = []
    outlined: Position | None = None
    """How far back the search for new replies to old messages has come."""
    back_to: Position | None = None
    """Everything from here up to `start` is in the log, but for replies in `old_threads`."""
    old_threads: dict[str, Position] = {}
    """How far each has been read, of the threads whose replies from before `start` are still to come."""
    expired: Position = BEGINNING
    """What is older was purged or has been past `retentionDays`. It stays gone if that is raised."""
    run: str = ""
    """The last run that changed anything."""
    fault: str = ""

    @property
    def reaches_back_to(self) -> Position:
        return (self.start or BEGINNING) if self.back_to is None else self.back_to


def _erase_staged_pages(store: Store, collection: Collection, erasure: Erasure) -> None:
    """Backfill fetches a lost page again. A cursor holds no words, and stays."""
    for key in collection.keys(store):
        folder, is_staged, _ = key.partition("/staged/")
        stored = store.read(collection.path(key)) if is_staged else None
        if stored and (folder in erasure.whole_folders or f'"{erasure.id}"'.encode() in stored.data):
            store.delete(collection.path(key))
    for whole in erasure.whole_folders:
        store.delete(chart_path(whole))


BACKFILL = Records("backfill", Personal(_erase_staged_pages), Cursor)
"""A staged page is on its way into the log, and is exported from there."""


def cursor_record(store: Store, folder: Folder) -> Record[Cursor]:
    return BACKFILL.at(store, f"{folder}/cursor")


def staged_path(folder: Folder, position: Position) -> str:
    return BACKFILL.path(f"{folder}/staged/{position}")


def chart_path(folder: Folder) -> str:
    return BACKFILL.path(f"{folder}/chart")
