"""Sorts an export's messages on disk, and appends the new ones to their channels' logs."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum

from scrubjay.core.chat import Channel, Message, MessageType, now
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import Json, encode
from scrubjay.core.layout import Folder, log_path
from scrubjay.memory.history.cursor import backfill_lease
from scrubjay.memory.history.log import ChannelLog, line_of
from scrubjay.rules.policy import LogRule, is_ignored
from scrubjay.storage.journal import timestamp
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.rewrite import WAIT_SECONDS, rewrite_lease
from scrubjay.storage.store import ABSENT, Store

BATCH_BYTES = 2 * 1024 * 1024
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE messages (folder, ts, milliseconds, author, is_own, message, UNIQUE (folder, ts));
    CREATE INDEX in_order ON messages (folder, milliseconds, length(ts), ts);
"""


class Fate(StrEnum):
    """What became of one of an export's messages."""

    NEW = "new"
    PRESENT = "already there"
    NOTICE = "notices, such as joins and pins"
    OTHER_BOT = "from other bots"
    BLANK = "with no text or file"
    REPEATED = "repeated in the export"
    MALFORMED = "malformed"
    CLOSED = "in channels that the settings close"
    BETWEEN_PEOPLE = "in DMs between people, which --dms imports"
    UNKNOWN_NAME = "that may name a private channel, which backfill or an export with --markdown false brings"
    DENIED = "from people in deny.users"
    ERASED = "purged or forgotten"
    EXPIRED = "older than retentionDays"


@dataclass
class Summary:
    counts: Counter[Fate] = field(default_factory=Counter)
    first_malformed: str = ""
    """Where it is in the export."""
    knows_own: bool = False
    """Some messages were recognised as the bot's own."""


class Spool:
    """Holds an export's messages on disk, each once and in order, until they are logged."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, folder: Folder, message: Message) -> bool:
        """Add a message. Returns False if it was there already."""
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
        """Drop these messages, and return how many of them the spool held."""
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


class LogWriter:
    """Moves one channel's messages from the spool to its log.

    `Journal.add` searches the end of the log for each line. Here that would take quadratic time and miss
    what is further back. So the log is read once, and after that only what others add.
    """

    def __init__(self, store: Store, spool: Spool, channel: Channel, lease_seconds: float) -> None:
        self._store = store
        self._spool = spool
        self._folder = channel.folder
        self._path = log_path(channel.folder)
        self._is_dm_with_bot = channel.is_dm and spool.is_one_person_and_bot(channel.folder)
        self._leases = [
            backfill_lease(store, self._folder, lease_seconds, WAIT_SECONDS),
            rewrite_lease(store, self._path, lease_seconds),
        ]
        self._counts: Counter[Fate] = Counter()
        self._known_bytes = 0

    def write(self, read_rule: Callable[[], LogRule]) -> Counter[Fate]:
        with self._leases[0], self._leases[1]:
            # The rule is read under the leases, or a purge that had just ended would be undone.
            rule = read_rule()
            self._known_bytes = stat.size if (stat := self._store.stat(self._path)) else 0
            self._drop_logged(None)
            while self._append_batch(rule):
                pass
            ChannelLog(self._store, self._folder).update_zone_map()
        return self._counts

    def _drop_logged(self, last_bytes: int | None) -> None:
        with ChannelLog(self._store, self._folder) as log:
            ids = (str(line.get("ts")) for line in log.newest_first(last_bytes))
            self._counts[Fate.PRESENT] += self._spool.drop(self._folder, ids)

    @retry_conflicts
    def _append_batch(self, rule: LogRule) -> bool:
        """Log the oldest batch, and return whether more is left. It is repeated if the bot logs meanwhile."""
        stat = self._store.stat(self._path)
        size = stat.size if stat else 0
        if size != self._known_bytes:
            # From the line break before what was added. A purge of the whole channel shrinks the log.
            self._drop_logged(size - self._known_bytes + 1 if size > self._known_bytes else None)
        batch = self._spool.oldest(self._folder, BATCH_BYTES)
        fates = [self._fate(message, rule) for message in batch]
        if new := [message for message, fate in zip(batch, fates, strict=True) if fate is Fate.NEW]:
            is_torn = size and self._store.read_range(self._path, size - 1, size) != b"\n"
            data = (b"\n" if is_torn else b"") + self._encoded(new)
            for lease in self._leases:
                lease.check()
            self._store.append(self._path, data, expect=stat.version if stat else ABSENT)
            self._known_bytes = size + len(data)
        self._counts.update(fates)
        self._spool.drop(self._folder, (message.ts for message in batch))
        has_more = bool(self._spool.oldest(self._folder, 1))
        if new and has_more:
            # Every other write that the bucket allows is left to the bot.
            time.sleep(2 * self._store.write_interval)
        return has_more

    def _fate(self, message: Message, rule: LogRule) -> Fate:
        if rule.may_record(self._folder, message):
            return Fate.NEW
        if is_ignored(rule.settings, message.author.id):
            return Fate.DENIED
        return Fate.ERASED if rule.tombstones.cover(self._folder, message) else Fate.EXPIRED

    def _encoded(self, messages: Sequence[Message]) -> bytes:
        # The journal's search for duplicates would stop short at an old line that lacked this.
        stamp = {"loggedAt": timestamp(now())}
        return b"".join(encode(self._line(message) | stamp) + b"\n" for message in messages)

    def _line(self, message: Message) -> Json:
        # A purge knows a person's DM by this, and then erases the bot's side of it too.
        is_to_bot = self._is_dm_with_bot and not message.is_own
        return line_of(message) | ({"messageType": MessageType.DM} if is_to_bot else {})
