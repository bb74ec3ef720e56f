"""Holds an export's messages on disk, each once and in order, until they are logged."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from scrubjay.chat import Message
from scrubjay.errors import ScrubjayError
from scrubjay.layout import Folder

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE messages (folder, ts, milliseconds, author, is_own, message, UNIQUE (folder, ts));
    CREATE INDEX in_order ON messages (folder, milliseconds, length(ts), ts);
"""


class Spool:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, folder: Folder, message: Message) -> bool:
        """False if it was there already."""
        data = message.model_dump_json(exclude_defaults=True)
        row = folder, message.ts, message.order[0], message.author.id, message.is_own, data
        return self._database.execute("INSERT OR IGNORE INTO messages VALUES (?,?,?,?,?,?)", row).rowcount > 0

    def oldest(self, folder: Folder, max_bytes: int) -> list[Message]:
        query = "SELECT message FROM messages WHERE folder = ? ORDER BY milliseconds, length(ts), ts"
        messages = []
        with closing(self._database.execute(query, [folder])) as rows:
            for (data,) in rows:
                messages.append(Message.model_validate_json(data))
                if (max_bytes := max_bytes - len(data)) <= 0:
                    break
        return messages

    def drop(self, folder: Folder, ids: Iterable[str]) -> int:
        """Returns how many of them it held."""
        rows = ((folder, ts) for ts in ids)
        return self._database.executemany("DELETE FROM messages WHERE folder = ? AND ts = ?", rows).rowcount

    def clear(self, folder: Folder) -> int:
        """Drops all of a folder's messages, and returns how many there were."""
        return self._database.execute("DELETE FROM messages WHERE folder = ?", [folder]).rowcount

    def has_own(self, folder: Folder) -> bool:
        query = "SELECT 1 FROM messages WHERE folder = ? AND is_own LIMIT 1"
        return bool(self._database.execute(query, [folder]).fetchall())

    def is_one_person_and_bot(self, folder: Folder) -> bool:
        query = "SELECT DISTINCT is_own, author FROM messages WHERE folder = ? LIMIT 3"
        return sorted(is_own for is_own, _ in self._database.execute(query, [folder])) == [False, True]


@contextmanager
def open_spool() -> Iterator[Spool]:
    try:
        # With no name it is a temporary file, which leaves nothing behind even if the process is killed.
        with closing(sqlite3.connect("")) as database:
            database.executescript(_SCHEMA)
            yield Spool(database)
    except sqlite3.OperationalError as error:
        raise ScrubjayError(
            f"The import's temporary file cannot be written ({error}). "
            "Point TMPDIR at a folder with free space, and run this again."
        ) from None
