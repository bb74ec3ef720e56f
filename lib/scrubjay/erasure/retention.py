"""`retentionDays`: erase a folder's older lines, in batches."""

from pydantic import BaseModel

from scrubjay.erasure.history import erase_history
from scrubjay.erasure.rewrite import read_lines, seconds_of
from scrubjay.history.revisions import REVISIONS
from scrubjay.layout import Folder, context_path, log_path
from scrubjay.storage.collection import DAY_SECONDS, Erasure
from scrubjay.storage.lease import Lease
from scrubjay.storage.records import Records, by_editing
from scrubjay.turn.services import Services


class Retained(BaseModel):
    checked: float = 0
    days: float = 0
    versions: list[str] = []
    """Of the files, when they were last read."""
    oldest: float | None = None
    """The date of the oldest line that was kept."""
    index_is_stale: bool = False
    speakers: set[str] = set()
    """Whose lines have left the context. Letta may still hold their words, and a purge has to know."""


def _erase(retained: Retained, folder: str, erasure: Erasure) -> None:
    retained.speakers -= {erasure.id}
    if folder in erasure.whole_folders:
        vars(retained).update(Retained())


def _export(retained: Retained, folder: str, person: str) -> str:
    return "Messages of theirs have expired here." * (person in retained.speakers)


RETENTION = Records("retention", by_editing(_erase, _export), Retained)


def apply_retention(services: Services, folder: Folder, days: float) -> None:
    """A folder is read at most once a day, or ten times in a retention shorter than ten days."""
    store, now = services.store, services.clock.time()
    record, cutoff = RETENTION.at(store, folder), now - days * DAY_SECONDS
    before = record.read()
    if before.days == days and now < before.checked + min(1, days / 10) * DAY_SECONDS:
        return
    paths = log_path(folder), context_path(folder), REVISIONS.path(folder)
    versions = [stat.version if (stat := store.stat(path)) else "" for path in paths]
    if versions == before.versions and (before.oldest or now) >= cutoff:
        return
    with Lease(store, f"{RETENTION.name}/{folder}", services.config.lease_seconds):
        oldest, speakers, has_old = now, set(), False
        for path in paths:
            for line in read_lines(store, path):
                if (said := seconds_of(line)) is None:
                    continue
                has_old |= said < cutoff
                if said >= cutoff:
                    oldest = min(oldest, said)
                elif path == context_path(folder) and "user" in line:
                    speakers.add(str(line["user"]))
        if has_old:
            record.update(
                lambda saved: vars(saved).update(index_is_stale=True, speakers=saved.speakers | speakers)
            )
            erase_history(
                services, folder, lambda line: (said := seconds_of(line)) is not None and said < cutoff
            )
        if has_old or before.index_is_stale:
            services.search.drop(folder)
        done = {"checked": now, "days": days, "versions": versions, "oldest": oldest, "index_is_stale": False}
        record.update(lambda saved: vars(saved).update(done))
