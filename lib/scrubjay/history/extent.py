"""Where a channel's backfill starts, and how far back it goes."""

from contextlib import suppress
from datetime import datetime, timedelta

from scrubjay.history.log import RECENT_BYTES, ChannelLog
from scrubjay.layout import Folder
from scrubjay.platforms.backlog import BEGINNING, Backlog, Position
from scrubjay.storage.format import installed_at
from scrubjay.storage.journal import CLOCK_SKEW_SECONDS
from scrubjay.storage.store import Store
from scrubjay.text.json_text import SHAPE_ERRORS, Json

LONGEST_REREAD = timedelta(days=7)
"""Reading forwards from an imported year would keep the sweep from new questions for days."""


def starting_point(store: Store, folder: Folder, backlog: Backlog, now: datetime) -> Position:
    """The last platform message that was copied in from elsewhere, or else the first of the recent lines.

    The lines that turns have written have holes between them. An empty log starts at the beginning.
    Backfill goes both ways from here, so any point gives a whole log. This one gives it in the best order.
    """
    installed = installed_at(store) - CLOCK_SKEW_SECONDS
    start, earliest = BEGINNING, backlog.position_at(now - LONGEST_REREAD)
    for line in ChannelLog(store, folder).latest_first(RECENT_BYTES):
        position = None if line.get("isCommand") else backlog.position_of(str(line.get("ts")))
        if position is not None and not _logged_after(line, installed):
            return position
        with suppress(*SHAPE_ERRORS):
            said = position or backlog.position_at(datetime.fromisoformat(line["date"]).astimezone())
            start = max(said, earliest)
    return start


def days_back(backlog: Backlog, now: datetime, days: float | None) -> Position:
    """The point that many days ago. No limit is the beginning."""
    return BEGINNING if days is None else backlog.position_at(now - timedelta(days=days))


def _logged_after(line: Json, seconds: float) -> bool:
    with suppress(*SHAPE_ERRORS):
        return datetime.fromisoformat(line["loggedAt"]).timestamp() > seconds
    return False
