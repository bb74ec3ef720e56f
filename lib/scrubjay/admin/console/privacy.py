"""What the console may show while "Show what is private" is off. Unknown means private."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from cachetools import LRUCache, cachedmethod

from scrubjay.app.health import DAMAGED_FILES
from scrubjay.app.jobs.messages import receive
from scrubjay.app.review.spending import recorded_days
from scrubjay.app.review.turns import context_folders
from scrubjay.core.chat import Incoming, Trigger
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import SHAPE_ERRORS
from scrubjay.core.layout import Folder, is_in_private
from scrubjay.core.threads import side_by_side
from scrubjay.memory.history.context_file import ContextFile, PastTurn
from scrubjay.memory.history.record import TurnRecord
from scrubjay.models.usage import Day, Tallies, Tally
from scrubjay.rules.settings import load_settings
from scrubjay.storage.queues.failed import FAILED, failed_jobs
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.store import Stat
from scrubjay.turn.pending import PENDING, PendingTurn, PendingTurns
from scrubjay.turn.services import Services

_JOBS_OF_NO_PLACE = {"chores", "maintenance", "receipt", "tools"}


class PublicPart:
    """The part of a workspace that no private place adds to. Health checks list files through it."""

    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store
        self._records: LRUCache[object, TurnRecord | None] = LRUCache(10_000)
        self._lock = threading.Lock()

    def days(self, count: int) -> tuple[dict[str, Day], Sequence[TurnRecord]]:
        """Gives the use of those channels whose latest turn was public, and that turn of each."""
        days, changed = recorded_days(self._store, count), context_folders(self._store)
        used = {Folder(folder) for day in days.values() for folder in (*day.channels, *day.learning)}
        folders = sorted(folder for folder in used & changed.keys() if not is_in_private(folder))
        latest = side_by_side(lambda folder: self._latest_record(folder, changed[folder]), folders)
        records = [record for record in latest if record and not record.is_private]
        servers: dict[str, str] = {each.channel.folder: str(each.channel.server) for each in records}
        return {date: _part_of(day, servers) for date, day in days.items()}, records

    def job_ids(self) -> set[str]:
        return {each.id for each in failed_jobs(self._store) if each.job and self._is_public_job(each.job)}

    def stat(self, path: str) -> Stat | None:
        return self._store.stat(path)

    def list(self, folder: str) -> list[str]:
        paths = self._store.list(folder)
        public_jobs = set(map(FAILED.path, self.job_ids())) if any(map(FAILED.claims, paths)) else set()

        def is_public(path: str) -> bool:
            if PENDING.claims(path):
                pending = PendingTurns(self._store).read(path)
                return bool(pending and self._is_said_in_public(pending.trigger))
            if DAMAGED_FILES.claims(path):
                # The files of the whole install lie at the top, and any other may be a private place's.
                return path.rpartition("/")[0] == DAMAGED_FILES.folder
            return path in public_jobs or not FAILED.claims(path)

        return [path for path in paths if is_public(path)]

    @cachedmethod(lambda self: self._records, lock=lambda self: self._lock)
    def _latest_record(self, folder: Folder, changed: float) -> TurnRecord | None:
        """Read a folder's latest turn record. `changed` is only there to be part of the cache's key."""
        lines = (line for line in ContextFile(self._store, folder).newest_first() if "record" in line)
        return next((PastTurn(folder, [line]).record for line in lines), None)

    def _is_public_job(self, job: Job) -> bool:
        with suppress(ScrubjayError, *SHAPE_ERRORS):
            if job.kind == "turn":
                return self._is_said_in_public(PendingTurn(job=job, trigger=job.payload["trigger"]).trigger)
            if job.kind == "message" and isinstance(said := receive(self._services, job), Incoming):
                return self._is_said_in_public(said)
        return job.kind in _JOBS_OF_NO_PLACE

    def _is_said_in_public(self, trigger: Trigger) -> bool:
        platform = self._services.platforms.get(trigger.channel.platform)
        if trigger.private or not platform:
            return False
        return platform.place(trigger.channel, load_settings(self._store)).is_public


def _part_of(day: Day, servers: dict[str, str]) -> Day:
    """Keeps a day's use in these channels, which are given with their servers."""

    def kept(table: Tallies) -> tuple[Tallies, dict[str, Tally]]:
        channels = {folder: people for folder, people in table.items() if folder in servers}
        sums: dict[str, Tally] = {}
        for folder, people in channels.items():
            sums[servers[folder]] = sum(people.values(), sums.get(servers[folder], Tally()))
        return channels, sums

    (channels, by_server), (learning, learning_by_server) = kept(day.channels), kept(day.learning)
    return Day(channels=channels, servers=by_server, learning=learning, servers_learning=learning_by_server)
