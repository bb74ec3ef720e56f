"""The scheduled run: it queues a job for each channel and chore that is due and has work.

Most runs of most bots find nothing, and then write nothing and queue nothing.

A quiet channel is postponed for hours. On Discord each run still finds its new messages, from the server's
list of channels. On Slack they arrive as events, and one whose event was lost waits until the channel is due.
"""

import os
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

from scrubjay.app.jobs.agenda import Agenda
from scrubjay.app.jobs.backfill import QUIET_FOR, Target, awaits_invitation, find_targets, has_work
from scrubjay.app.jobs.chores import CHORES
from scrubjay.app.jobs.digests import due_digests
from scrubjay.app.jobs.exchanges import folders_to_read
from scrubjay.app.jobs.vectors import texts_in
from scrubjay.core.json_text import Json
from scrubjay.core.layout import STATE, Folder, folders_with_log, is_in_private, log_path, server_in
from scrubjay.memory.history.cursor import Cursor, cursor_path, cursor_record, oldest_wanted
from scrubjay.memory.learning.channel_pass import LOOKS_BACK
from scrubjay.platforms.backlog import Backlog
from scrubjay.platforms.directory import DIRECTORY
from scrubjay.platforms.platform import Maintenance
from scrubjay.rules.settings import PATH as SETTINGS_PATH
from scrubjay.rules.settings import load_settings
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS
from scrubjay.storage.listing import Listing
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.store import Files
from scrubjay.turn.services import Services

REPEAT_SECONDS = 6 * HOUR_SECONDS
"""How often a repeating chore is due, and how long a quiet channel is postponed."""
QUIET_CHANNELS_AN_HOUR = 40
"""For each platform. Where there are too many channels for this rate, quiet ones are postponed for longer."""
RATE_WINDOW_SECONDS = 60
"""A run checks as many channels itself as the platform's rate limit allows in this time."""
CHECK_SECONDS = 10
CHECKS_AT_ONCE = 5


class Work(NamedTuple):
    kind: str
    payload: Json
    delay_seconds: float = 0


def start_run(services: Services, files: Files | None = None) -> None:
    _Run(services, files or Listing(services.store)).start()


class _Run:
    def __init__(self, services: Services, files: Files) -> None:
        self._services = services
        self._files = files
        self._settings = load_settings(services.store)
        self._agenda = Agenda(services.store, services.clock.time())
        self._folders = folders_with_log(files.list(""))

    def start(self) -> None:
        services = self._services
        # Cloud Tasks remembers the names of finished tasks, so each run has its own.
        run = os.urandom(8).hex()

        def queue(number: int, work: Work) -> None:
            services.queue.put(
                Job(f"{work.kind}/{run}/{number}", work.kind, work.payload), work.delay_seconds
            )

        # While the settings are broken no channel is read, since the file may close some.
        platforms = services.backlogs if self._settings.is_valid else {}
        targets = find_targets(services.backlogs, self._folders, self._settings)
        with ThreadPoolExecutor(8) as pool:
            backfills = [
                pool.submit(
                    self._backfills, services.backlogs[name], [t for t in targets if t.platform == name]
                )
                for name in platforms
            ]
            due = [
                *self._chores(),
                *self._vectors(),
                *self._exchanges(),
                *(work for each in backfills for work in each.result()),
            ]
            list(pool.map(queue, range(len(due)), due))
        # The agenda is saved last, so that the next run queues whatever this one could not.
        # With broken settings no channel was asked about, and saving would drop them all.
        if self._settings.is_valid:
            self._agenda.save()

    def _chores(self) -> Iterator[Work]:
        services, files, agenda = self._services, self._files, self._agenda
        settings_version = self._version(SETTINGS_PATH)
        for name, chore in CHORES.items():
            is_time = chore.repeats and agenda.take(f"chore/{name}", settings_version, REPEAT_SECONDS)
            if is_time or chore.has_work(services, files):
                yield Work("chores", {"only": name})

        for order in due_digests(services, self._settings, files, agenda):
            yield Work("digest", order.model_dump(mode="json"))

        if accounts := [
            name for name, platform in services.platforms.items() if isinstance(platform, Maintenance)
        ]:
            # While people talk, channels are made and renamed, so any change to the workspace counts.
            versions = [self._version(path) for path in files.list("") if not path.startswith(f"{STATE}/")]
            lacks_names = not all(files.stat(DIRECTORY.path(name)) for name in accounts)
            if agenda.take("chore/maintenance", versions, REPEAT_SECONDS) or lacks_names:
                yield Work("maintenance", {})

        if days := self._settings.retention_days:
            # This is four times as often as a retention job reads a log.
            seconds = min(REPEAT_SECONDS, days * DAY_SECONDS / 40)
            if agenda.take("chore/retention", settings_version, seconds):
                yield from (Work("retention", {"folder": folder}) for folder in self._folders)
                yield Work("chores", {"only": "outcomes"})

    def _vectors(self) -> Iterator[Work]:
        """A job for each server's logs or documents that have changed, whoever wrote them."""
        if not self._services.embeddings:
            return
        model = self._services.config.embed_model
        for texts, paths in texts_in(self._files, self._folders).items():
            # It also repeats, since the model may have been out of reach.
            inputs = [model, *map(self._version, paths)]
            if self._agenda.take(f"vectors/{texts.logs or texts.knowledge}", inputs, REPEAT_SECONDS):
                yield Work("vectors", texts.model_dump())

    def _exchanges(self) -> Iterator[Work]:
        """A job for each `learnFrom` log that has changed lately. It repeats, as a pass may fail."""
        since = self._services.clock.time() - LOOKS_BACK.total_seconds()
        logs = {folder: self._files.stat(log_path(folder)) for folder in self._folders}
        versions = {folder: log.version for folder, log in logs.items() if log and log.modified > since}
        for folder in folders_to_read(self._services, self._settings, versions):
            inputs = [versions[folder], self._version(SETTINGS_PATH)]
            if self._agenda.take(f"exchanges/{folder}", inputs, REPEAT_SECONDS):
                yield Work("exchanges", {"folder": folder})

    def _backfills(self, backlog: Backlog, targets: Sequence[Target]) -> list[Work]:
        """The jobs for one platform's channels, spaced out to fit its rate limit."""
        due, quiet = self._due_channels(backlog, targets)
        # One listing of a server shows new messages in all of its postponed channels.
        servers = {
            Target(target.platform, server, is_server=True)
            for target in set(targets) - set(due)
            if (server := server_in(Folder(target.name)))
        }
        # The order is random so that a rate limit does not meet the same channels every time.
        ordered = random.sample([*servers, *due], len(servers) + len(due))
        ordered.sort(key=lambda target: target in quiet)
        count, seconds = backlog.channels_at_once
        idle = self._idle_among(ordered[: int(count * RATE_WINDOW_SECONDS / seconds)], quiet)
        return [
            Work("backfill", target.payload, index // count * seconds)
            for index, target in enumerate(ordered)
            if target not in idle
        ]

    def _due_channels(self, backlog: Backlog, targets: Sequence[Target]) -> tuple[list[Target], set[Target]]:
        """Return the channels that are due, and the quiet ones among them, which are now postponed."""
        store, files, settings = self._services.store, self._files, self._settings
        inputs = {target: self._inputs(Folder(target.name)) for target in targets}
        candidates = [target for target in targets if self._agenda.is_due(target.name, inputs[target])]
        with ThreadPoolExecutor(16) as pool:
            cursors = pool.map(lambda target: cursor_record(store, Folder(target.name)).read(), candidates)
        longest_wait = max(REPEAT_SECONDS, len(targets) / QUIET_CHANNELS_AN_HOUR * HOUR_SECONDS)
        due, quiet = [], set()
        for target, cursor in zip(candidates, cursors, strict=True):
            folder = Folder(target.name)
            if cursor.is_outsider and awaits_invitation(files, settings, folder):
                self._agenda.postpone(folder, inputs[target], longest_wait)
                continue
            due.append(target)
            if self._is_quiet(backlog, folder, cursor):
                quiet.add(target)
                # The wait varies so that channels that were taken in together do not stay due together.
                self._agenda.postpone(folder, inputs[target], longest_wait * random.uniform(0.5, 1))
        return due, quiet

    def _inputs(self, folder: Folder) -> object:
        """What makes a postponed channel due at once when it changes."""
        return [
            self._version(log_path(folder)),
            self._version(cursor_path(folder)),
            self._settings.history_days,
            awaits_invitation(self._files, self._settings, folder),
        ]

    def _is_quiet(self, backlog: Backlog, folder: Folder, cursor: Cursor) -> bool:
        """Whether a channel can wait: it has no recent message, and nothing is left that can be fetched."""
        # Only a poll shows a new message in a DM.
        if is_in_private(folder):
            return False
        now = self._services.clock.now()
        floor = oldest_wanted(backlog, cursor, now, self._settings.history_days)
        is_done = cursor.is_finished(floor) or cursor.fault_is_lasting
        return is_done and cursor.latest < backlog.position_at(now - QUIET_FOR)

    def _idle_among(self, targets: Sequence[Target], quiet: set[Target]) -> set[Target]:
        """Ask the platform which of these have nothing to fetch, since a job for each would cost more.

        A check that is slow or fails proves nothing. That target gets its job, which reports the fault.
        """
        pool = ThreadPoolExecutor(CHECKS_AT_ONCE, "check")
        checks = {}
        for target in targets:
            # A backfill moves the cursor through a long channel's older threads, which makes the channel due
            # again. So a quiet channel's older threads count as work only when its time has come.
            with_old_threads = target not in quiet or self._agenda.time_has_come(target.name)
            checks[pool.submit(has_work, self._services, self._settings, target, with_old_threads)] = target
        ended = wait(checks, CHECK_SECONDS).done
        pool.shutdown(wait=False, cancel_futures=True)
        return {checks[check] for check in ended if not (check.exception() or check.result())}

    def _version(self, path: str) -> str:
        stat = self._files.stat(path)
        return stat.version if stat else ""
