"""How far a channel's log is known to be whole."""

from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel

from scrubjay.history.log import ChannelLog
from scrubjay.layout import Folder
from scrubjay.platforms.backlog import BEGINNING, Backlog, Position
from scrubjay.storage.collection import Collection, Erasure, Personal
from scrubjay.storage.format import installed_at
from scrubjay.storage.journal import CLOCK_SKEW_SECONDS
from scrubjay.storage.records import Record, Records
from scrubjay.storage.store import Store
from scrubjay.text.json_text import SHAPE_ERRORS, Json


class Cursor(BaseModel):
    start: Position | None = None
    """Nothing older is fetched. None until the first run."""
    whole: Position = BEGINNING
    """Everything up to here is in the log."""
    read: Position = BEGINNING
    """Ahead of `whole` while a message has to be left out."""
    staged: list[Position] = []
    """Where each page begins that waits for older ones, newest first."""
    threads: dict[str, Position] = {}
    """How far each thread is whole, by its root."""
    threads_behind: list[str] = []
    outlined: Position | None = None
    """How far back the search for new replies to old messages has come."""
    run: str = ""
    """The last run that changed anything."""
    fault: str = ""


def _erase_staged_pages(store: Store, collection: Collection, erasure: Erasure) -> None:
    """Backfill fetches a lost page again. A cursor holds no words, and stays."""
    for key in collection.keys(store):
        folder, is_staged, _ = key.partition("/staged/")
        stored = store.read(collection.path(key)) if is_staged else None
        if stored and (folder in erasure.whole_folders or f'"{erasure.id}"'.encode() in stored.data):
            store.delete(collection.path(key))


BACKFILL = Records("backfill", Personal(_erase_staged_pages), Cursor)
"""A staged page is on its way into the log, and is exported from there."""


def cursor_record(store: Store, folder: Folder) -> Record[Cursor]:
    return BACKFILL.at(store, f"{folder}/cursor")


def staged_path(folder: Folder, position: Position) -> str:
    return BACKFILL.path(f"{folder}/staged/{position}")


def starting_point(store: Store, folder: Folder, backlog: Backlog) -> Position:
    """The last platform message that was copied in from elsewhere, or else the log's first line.

    The lines that turns have written have holes between them. An empty log starts at the beginning.
    """
    installed = installed_at(store) - CLOCK_SKEW_SECONDS
    start = BEGINNING
    for line in ChannelLog(store, folder).newest_first():
        position = None if line.get("isCommand") else backlog.position_of(str(line.get("ts")))
        if position is not None and not _logged_after(line, installed):
            return position
        with suppress(*SHAPE_ERRORS):
            start = position or backlog.position_at(datetime.fromisoformat(line["date"]).astimezone())
    return start


def _logged_after(line: Json, seconds: float) -> bool:
    with suppress(*SHAPE_ERRORS):
        return datetime.fromisoformat(line["loggedAt"]).timestamp() > seconds
    return False
