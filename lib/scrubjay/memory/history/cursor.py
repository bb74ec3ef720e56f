"""How far a channel's log is known to be whole."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from pydantic import BaseModel

from scrubjay.core.chat import Message, now
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.core.layout import Folder
from scrubjay.memory.history.log import BESIDE_LOGS, RECENT_BYTES, ChannelLog, zone_map_path
from scrubjay.platforms.backlog import BEGINNING, Backlog, Position
from scrubjay.storage.collection import Collection, Erasure, Personal
from scrubjay.storage.formats import installed_at
from scrubjay.storage.journal import CLOCK_SKEW_SECONDS
from scrubjay.storage.lease import Lease
from scrubjay.storage.records import Record, Records
from scrubjay.storage.store import Store

LONGEST_REREAD = timedelta(days=7)
"""How far back a first backfill may start. Starting a year back would delay new questions for days."""


class Cursor(BaseModel):
    start: Position | None = None
    """Backfill goes forwards from here, and backwards. None until the first run."""
    whole: Position = BEGINNING
    """Everything from `start` up to here is in the log."""
    read: Position = BEGINNING
    """The latest message seen. It is ahead of `whole` while an earlier message cannot be logged yet."""
    staged: list[Position] = []
    """The first position of each fetched page that is stored until older pages are logged, newest first."""
    threads: dict[str, Position] = {}
    """How far each thread is whole, by its root."""
    threads_behind: list[str] = []
    outlined: Position | None = None
    """How far back the search for new replies to old messages has come."""
    back_to: Position | None = None
    """Everything from here up to `start` is in the log, but for replies in `old_threads`."""
    old_threads: dict[str, Position] = {}
    """For each thread that still lacks replies from before `start`, how far it has been read."""
    expired: Position = BEGINNING
    """What is older was purged or has been past `retentionDays`. It stays gone if that is raised."""
    log_start: Position | None = None
    """Where the log began. `historyDays` limits only what is earlier. It is None while that is unset."""
    run: str = ""
    """The last run that changed anything."""
    fault: str = ""
    """Why the last run failed."""
    fault_is_lasting: bool = False
    """Whether the fault needs an operator, as a missing permission does and a rate limit does not."""
    is_behind: bool = False
    """Whether the last run left something to fetch."""
    is_outsider: bool = False
    """The log was imported from a private conversation in which the bot never spoke."""
    title_digest: str = ""
    """A digest of a forum post's title, as the log was last known to have it."""
    bots: list[str] = []
    """The `historyBots` whose messages have been kept all along."""

    def lacks_any_of(self, bots: Sequence[str]) -> bool:
        return not set(bots).issubset(self.bots)

    def keep_bots(self, bots: Sequence[str]) -> None:
        """Have the past read again if one of them is new, since its messages were passed over."""
        if self.start is not None and self.lacks_any_of(bots):
            self.start, self.back_to, self.threads, self.old_threads = self.whole, None, {}, {}
        self.bots = sorted(bots)

    @property
    def latest(self) -> Position:
        """The latest message seen, in the channel or in its threads."""
        return max([self.read, *self.threads.values()])

    def is_finished(self, floor: Position) -> bool:
        """Whether the last run fetched all that there was, back to `floor`."""
        is_held_up = self.fault or self.is_behind or self.staged or self.threads_behind or self.old_threads
        return self.start is not None and not is_held_up and self.reaches_back_to <= floor

    @property
    def reaches_back_to(self) -> Position:
        return (self.start or BEGINNING) if self.back_to is None else self.back_to

    @property
    def has_whole_past(self) -> bool:
        """Whether the log has all that may be kept from before `start`."""
        return self.start is not None and self.reaches_back_to <= self.expired and not self.old_threads

    def is_whole_up_to(self, message: Message) -> bool:
        """Whether the log has this message of the platform's history, and all that came before it."""
        return self.has_whole_past and Position(message.ts) <= self.whole


def _erase_staged_pages(store: Store, collection: Collection, erasure: Erasure) -> None:
    """Delete the staged pages that a purge covers, which backfill fetches again. A cursor holds no words."""
    for key in collection.keys(store):
        folder, is_staged, _ = key.partition("/staged/")
        stored = store.read(collection.path(key)) if is_staged else None
        if stored and (folder in erasure.whole_folders or f'"{erasure.id}"'.encode() in stored.data):
            store.delete(collection.path(key))
    for whole in erasure.whole_folders:
        store.delete(zone_map_path(whole))


BACKFILL = Records(BESIDE_LOGS, Personal(_erase_staged_pages), Cursor)
"""Each log's cursor, zone map and staged pages. If it is lost, they are made again.

They have no export, since a staged page soon joins the log.
"""


def cursor_record(store: Store, folder: Folder) -> Record[Cursor]:
    return BACKFILL.at(store, f"{folder}/cursor")


def cursor_path(folder: Folder) -> str:
    return BACKFILL.path(f"{folder}/cursor")


def save_cursor(store: Store, folder: Folder, cursor: Cursor) -> None:
    cursor_record(store, folder).update(lambda saved: vars(saved).update(cursor.model_dump()))


def backfill_lease(store: Store, folder: Folder, seconds: float, wait_seconds: float = 0) -> Lease:
    """The lease of whoever adds old lines to a log. A purge waits for it."""
    return Lease(store, f"{BACKFILL.name}/{folder}", seconds, wait_seconds=wait_seconds)


def staged_path(folder: Folder, position: Position) -> str:
    return BACKFILL.path(f"{folder}/staged/{position}")


def starting_point(store: Store, folder: Folder, backlog: Backlog) -> Position:
    """Choose where a log's first backfill starts.

    That is the last platform message that was copied in from elsewhere, or else the first of the recent
    lines, because the lines that turns have written have holes between them. An empty log starts at the
    beginning. Backfill goes both ways, so the choice decides only the order of the lines.
    """
    installed = installed_at(store) - CLOCK_SKEW_SECONDS
    start, earliest = BEGINNING, backlog.position_at(now() - LONGEST_REREAD)
    for line in ChannelLog(store, folder).latest_first(RECENT_BYTES):
        position = None if line.get("isCommand") else backlog.position_of(str(line.get("ts")))
        if position is not None and not _logged_after(line, installed):
            return position
        with suppress(*SHAPE_ERRORS):
            said = position or backlog.position_at(datetime.fromisoformat(line["date"]).astimezone())
            start = max(said, earliest)
    return start


def log_start(store: Store, folder: Folder, backlog: Backlog) -> Position:
    """Finds the date of the oldest among the log's recent lines. An empty log starts now."""
    lines = list(ChannelLog(store, folder).latest_first(RECENT_BYTES))
    roots, dates = {str(line["threadTs"]) for line in lines if "threadTs" in line}, [now()]
    for line in lines:
        # A turn in a Slack thread logs all of the thread, which may be years older than the log.
        is_in_thread = "threadTs" in line or str(line.get("ts")) in roots
        with suppress(*SHAPE_ERRORS):
            date = line.get("loggedAt", line["date"]) if is_in_thread else line["date"]
            dates.append(datetime.fromisoformat(str(date)).astimezone())
    return backlog.position_at(min(dates))


def oldest_wanted(backlog: Backlog, cursor: Cursor, today: datetime, days: float | None) -> Position:
    """How far back a log should go, given `historyDays`. That does not limit a gap after the log's start."""
    return max(min(days_back(backlog, today, days), cursor.log_start or BEGINNING), cursor.expired)


def days_back(backlog: Backlog, since: datetime, days: float | None) -> Position:
    """The point that many days earlier. No limit is the beginning."""
    return BEGINNING if days is None else backlog.position_at(since - timedelta(days=days))


def _logged_after(line: Json, seconds: float) -> bool:
    with suppress(*SHAPE_ERRORS):
        return datetime.fromisoformat(line["loggedAt"]).timestamp() > seconds
    return False
