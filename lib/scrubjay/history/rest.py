"""Which channels are whole and quiet, or out of the bot's reach, so that a scheduled run need not poll them.

Each mark is a file of its own. The run lists the workspace anyway, and so learns of every mark at no cost.
"""

from collections.abc import Collection, Iterable
from datetime import timedelta

from scrubjay.history.cursor import BACKFILL
from scrubjay.layout import Folder, context_path
from scrubjay.settings import Settings
from scrubjay.storage.store import Store

QUIET_FOR = timedelta(days=2)


def set_resting(store: Store, settings: Settings, folder: Folder, is_resting: bool) -> None:
    if is_resting == rests(store, settings, folder):
        return
    if is_resting:
        store.write(_mark(settings, folder), b"{}")
    else:
        store.delete(_mark(settings, folder))


def rests(store: Store, settings: Settings, folder: Folder) -> bool:
    return store.stat(_mark(settings, folder)) is not None


def resting_among(paths: Collection[str], settings: Settings, folders: Iterable[Folder]) -> set[Folder]:
    return {folder for folder in folders if _mark(settings, folder) in paths}


def set_unjoined(store: Store, folder: Folder, is_unjoined: bool) -> None:
    """For an imported conversation between other people, of which the platform shows the bot nothing."""
    if is_unjoined:
        store.write(_unjoined_mark(folder), b"{}")
    else:
        store.delete(_unjoined_mark(folder))


def unjoined_among(paths: Collection[str], folders: Iterable[Folder]) -> set[Folder]:
    """A turn there shows that the bot has been let in."""
    return {f for f in folders if _unjoined_mark(f) in paths and context_path(f) not in paths}


def _unjoined_mark(folder: Folder) -> str:
    return BACKFILL.path(f"{folder}/unjoined")


def _mark(settings: Settings, folder: Folder) -> str:
    """Named for `historyDays`, so that changing that wakes every channel."""
    days = "all" if settings.history_days is None else f"{settings.history_days:g}"
    return BACKFILL.path(f"{folder}/resting-{days}")
