"""Erases lines from one folder, with their files and revisions, for `retentionDays` or a purge."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import BaseModel

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.layout import Folder, attachments_path, context_path, log_path
from scrubjay.memory.history.attachments import possible_messages
from scrubjay.memory.history.log import ChannelLog, zone_map_path
from scrubjay.memory.history.revisions import REVISIONS
from scrubjay.memory.workspace import Workspace
from scrubjay.storage.collection import DAY_SECONDS, Erasure
from scrubjay.storage.lease import Lease
from scrubjay.storage.records import Records, by_editing
from scrubjay.storage.rewrite import LineTest, read_lines, remove_lines, seconds_of


class Retained(BaseModel):
    checked: float = 0
    days: float = 0
    versions: list[str] = []
    """The versions of the log, the context and the revisions when they were last read."""
    oldest: float | None = None
    """The date of the oldest line that was kept."""
    index_is_stale: bool = False
    speakers: set[str] = set()
    """Whose lines have left the context. A summary may still hold their words, and an erasure has to know."""


def _erase(retained: Retained, folder: str, erasure: Erasure) -> None:
    retained.speakers -= {erasure.id}
    if folder in erasure.whole_folders:
        vars(retained).update(Retained())


def _export(retained: Retained, folder: str, person: str) -> str:
    return "Messages of theirs have expired here." if person in retained.speakers else ""


RETENTION = Records("retention", by_editing(_erase, _export), Retained)
"""How far retention has come in each channel. If it is lost, it is made again."""


def apply_retention(services: Workspace, folder: Folder, days: float) -> None:
    """Erase the expired lines. A folder is read at most once a day, or ten times in a shorter retention."""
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


def files_of(line: Json) -> Iterator[str]:
    files = line.get("attachments")
    for file in files if isinstance(files, list) else []:
        if isinstance(file, dict) and isinstance(file.get("local"), str):
            yield file["local"]


def erase_history(services: Workspace, folder: Folder, should_erase: LineTest) -> None:
    """Erase the chosen lines of the log, the context and the revisions. The caller then drops the index.

    The lines go last, because a second attempt finds the rest by them.
    """
    store, seconds = services.store, services.config.lease_seconds
    revised = {str(line.get("ts")) for line in read_lines(store, REVISIONS.path(folder))}
    stale: set[str] = set()
    files: set[str] = set()
    only_named: set[str] = set()

    def choose(line: Json) -> bool:
        if not should_erase(line):
            return False
        stale.update(revised & {str(line.get("ts"))})
        # A line that was copied in from elsewhere could name any file.
        files.update(file for file in files_of(line) if file.startswith(f"{attachments_path(folder)}/"))
        if line.get("failedAttachments"):
            only_named.add(str(line.get("ts")))
        return True

    def erase_revisions(is_chosen: LineTest) -> None:
        remove_lines(store, REVISIONS.path(folder), "id", is_chosen, seconds)

    def erase_the_rest() -> None:
        # A turn may have fetched such a file since, and a line is never changed to say so.
        for path in store.list(attachments_path(folder)) if only_named else ():
            if not only_named.isdisjoint(possible_messages(folder, path)):
                files.add(path)
        while files:
            with suppress(Malformed):
                store.delete(files.pop())
        if stale:
            erase_revisions(lambda line: str(line.get("ts")) in stale)
        stale.clear()
        only_named.clear()

    if revised:
        erase_revisions(should_erase)
    log_has_changed = remove_lines(store, log_path(folder), "ts", choose, seconds, erase_the_rest)
    remove_lines(store, context_path(folder), "id", choose, seconds, erase_the_rest)
    if log_has_changed and store.stat(zone_map_path(folder)):
        ChannelLog(store, folder).update_zone_map()
