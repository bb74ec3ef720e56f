"""The backfill job: log what one channel has missed, and sweep it for questions that still wait.

The sweep reads no pages of its own, so in a channel that is far behind it reaches a new mention only once
the log has caught up.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from scrubjay.app.jobs.agenda import postponed
from scrubjay.app.jobs.exchanges import listed_channels
from scrubjay.app.jobs.help_places import help_place_of
from scrubjay.app.jobs.helpers_replies import keep_replies
from scrubjay.app.jobs.kind import Delivery, Payload, log_fault, valid_settings
from scrubjay.app.jobs.messages import may_await_answer
from scrubjay.app.jobs.posts import is_tag_new, note_tags, note_title, posts_to_read
from scrubjay.app.jobs.threads import forum_of
from scrubjay.core.chat import Channel, Message
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.layout import Folder, channel_folder, channel_id_of, context_path, log_path
from scrubjay.memory.history.attachments import save_attachments
from scrubjay.memory.history.backfill import MAX_PAGES, Backfill, has_new_messages
from scrubjay.memory.history.cursor import (
    Cursor,
    backfill_lease,
    cursor_record,
    days_back,
    log_start,
    oldest_wanted,
    save_cursor,
    starting_point,
)
from scrubjay.memory.history.log import ChannelLog, line_of
from scrubjay.memory.history.record import digest_of
from scrubjay.platforms.backlog import Backlog, Entry, Listed, Polled, Position, Post, ThreadChannels
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.privacy.retention import RETENTION
from scrubjay.rules.policy import LogRule, is_history
from scrubjay.rules.settings import Settings
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.lease import Lease
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.store import Files
from scrubjay.turn.load import is_open_to_log
from scrubjay.turn.pending import PendingTurns, asked_at
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

ANSWER_WITHIN = timedelta(hours=1)
"""An older question that was missed is only logged."""
QUIET_FOR = timedelta(days=2)
"""A channel with no message for this long is quiet, and the scheduled run postpones it."""


class Backfilled(Payload):
    platform: str
    channel: str = ""
    server: str = ""
    """Given instead of `channel`, to backfill this server's postponed channels that have a new message."""


class Target(NamedTuple):
    platform: str
    name: str
    """A channel's folder, or its id while it has no log, or a server's id."""
    is_server: bool = False

    @property
    def payload(self) -> Json:
        return {"platform": self.platform, "server" if self.is_server else "channel": self.name}


@dataclass
class Outcome:
    logged: int = 0
    is_closed: bool = False
    is_behind: bool = False
    has_moved: bool = False
    fault: PlatformError | None = None
    fault_is_new: bool = True


def find_targets(
    backlogs: Mapping[str, Backlog], log_folders: Sequence[str], settings: Settings
) -> list[Target]:
    """The channels to backfill: those that have a log, and those that the settings watch."""
    targets: dict[tuple[str, str], Target] = {}
    watched = _watched(settings)
    for name in (*log_folders, *watched):
        for platform, backlog in backlogs.items():
            if channel_id := backlog.channel_id(name):
                targets.setdefault((platform, channel_id), Target(platform, name))
    known = {channel_id for _, channel_id in targets}
    for name, given in watched.items():
        if name not in known:
            logger.error(
                "watchChannels, helpForums, helpChannels or learnFrom has %r, which is no channel id of a "
                "platform that is set up. Give the channel's id, not its name.",
                given[:60],
            )
    return list(targets.values())


def awaits_invitation(files: Files, settings: Settings, folder: Folder) -> bool:
    """Whether nothing shows that the bot is in a channel: it has had no turn there, and does not watch it."""
    return not files.stat(context_path(folder)) and channel_id_of(folder) not in _watched(settings)


def _watched(settings: Settings) -> dict[str, str]:
    """Each watched channel's id, with the way that the settings spell it."""
    helped = (name for server in (None, *settings.servers) for name in settings.of(server).help_channels)
    names = *settings.watch_channels, *settings.help_forums, *helped, *listed_channels(settings)
    return {name.removeprefix("#"): name for name in names}


def run_backfill(delivery: Delivery, payload: Backfilled) -> None:
    services, platform = delivery.services, payload.platform
    target = Target(platform, payload.server or payload.channel, is_server=bool(payload.server))
    backlog = services.backlogs.get(platform)
    if not (backlog and (target.name.isalnum() if target.is_server else backlog.channel_id(target.name))):
        raise Malformed("The job names no channel or server of a platform that is set up.")
    if (folders := channels_within(services, target)) is not None:
        count, seconds = backlog.channels_at_once
        for index, folder in enumerate(folders):
            job = Job(f"{delivery.job.name}/{folder}", "backfill", Target(platform, folder).payload)
            services.queue.put(job, index // count * seconds)
        return
    outcome = backfill(services, target, delivery.job.name)
    if outcome.fault:
        log_fault(
            services.platforms[platform], f"Backfill of {target.name}", outcome.fault, outcome.fault_is_new
        )


def channels_within(services: Services, target: Target) -> list[Folder] | None:
    """The channels of a server, or the posts of a forum, that need a backfill. None for any other target."""
    store, backlog = services.store, services.backlogs[target.platform]
    if not target.is_server:
        return posts_to_read(services, target.platform, target.name)
    try:
        latest = backlog.latest_messages(target.name) if isinstance(backlog, Polled) else {}
    except PlatformError as fault:
        # A lasting fault is an error once for each channel, when that is next due.
        logger.warning("Backfill of server %s is held up. %s", target.name, fault)
        return []
    # Reading every channel's cursor in every run would cost too much, so older messages wait for their turn.
    since, waiting = backlog.position_at(services.clock.now() - QUIET_FOR), postponed(store)
    recent = {channel_folder(target.platform, target.name, id): at for id, at in latest.items() if at > since}
    return [f for f, at in recent.items() if f in waiting and at > cursor_record(store, f).read().read]


def backfill(
    services: Services, target: Target, run: str, *, answers: bool = True, pages: int = MAX_PAGES
) -> Outcome:
    """Fetch a few pages of one channel. Raises Busy while another run has it.

    Without `answers`, the questions that it finds wait for the next run.
    """
    settings = valid_settings(services.store)
    if settings is None:
        return Outcome(is_closed=True)
    try:
        channel = services.backlogs[target.platform].channel(target.name)
    except PlatformError as fault:
        return Outcome(fault=fault)
    if not is_open_to_log(services, settings, channel):
        return Outcome(is_closed=True)
    with backfill_lease(services.store, channel.folder, services.config.lease_seconds) as lease:
        return _ChannelRun(services, settings, channel, lease, answers).run(run, pages)


def has_work(services: Services, settings: Settings, target: Target, with_old_threads: bool) -> bool:
    """Whether the target's backfill job would do anything. It takes no lease, and writes nothing."""
    if (folders := channels_within(services, target)) is not None:
        return bool(folders)
    backlog = services.backlogs[target.platform]
    channel = backlog.channel(target.name)
    if not is_open_to_log(services, settings, channel):
        return False
    cursor = cursor_record(services.store, channel.folder).read()
    floor = oldest_wanted(backlog, cursor, services.clock.now(), settings.history_days)
    if cursor.lacks_any_of(settings.of(channel.server).history_bots):
        return True
    return not cursor.is_finished(floor) or has_new_messages(backlog, channel, cursor, with_old_threads)


def is_up_to_date(services: Services, settings: Settings, listed: Listed) -> bool:
    """Whether a listed channel's log is known to be whole, with no call to the platform."""
    channel = listed.place.channel
    cursor = cursor_record(services.store, channel.folder).read()
    floor = oldest_wanted(
        services.backlogs[channel.platform], cursor, services.clock.now(), settings.history_days
    )
    if cursor.lacks_any_of(settings.of(channel.server).history_bots):
        return False
    if listed.post.title and digest_of(listed.post.title) != cursor.title_digest:
        return False
    if is_tag_new(services, settings, channel, listed.post):
        return False
    return listed.latest is not None and listed.latest <= cursor.whole and cursor.is_finished(floor)


class _ChannelRun:
    """One backfill of one channel. `Backfill` fetches the pages, and this decides what to log and answer."""

    def __init__(
        self, services: Services, settings: Settings, channel: Channel, lease: Lease, answers: bool
    ) -> None:
        self._services = services
        self._clock = services.clock
        self._settings = settings
        self._channel = channel
        self._lease = lease
        self._answers = answers
        self._backlog = services.backlogs[channel.platform]
        self._outcome = Outcome()
        self._met_blanks = False

    def run(self, run: str, pages: int) -> Outcome:
        store, folder, outcome = self._services.store, self._channel.folder, self._outcome
        before = cursor_record(store, folder).read()
        if before.run == run:
            return outcome
        cursor = before.model_copy(deep=True)
        cursor.keep_bots(self._settings.of(self._channel.server).history_bots)
        floor = self._floor(cursor)
        if cursor.start is None:
            self._begin(cursor, floor)
        try:
            work = Backfill(store, self._backlog, self._channel, cursor, self._take, floor)
            outcome.is_behind = not work.run(pages)
            if self._met_blanks and isinstance(self._backlog, Polled):
                self._backlog.require_content()
            self._follow_post(cursor)
        except PlatformError as fault:
            outcome.fault, outcome.fault_is_new = fault, str(fault) != before.fault
        cursor.fault = str(outcome.fault or "")
        cursor.fault_is_lasting = bool(outcome.fault) and not isinstance(outcome.fault, Unavailable)
        cursor.is_behind = outcome.is_behind
        if cursor != before:
            # These fields can change in a run that fetched nothing.
            ignored = {"outlined", "expired", "is_behind", "title_digest"}
            outcome.has_moved = cursor.model_dump(exclude=ignored) != before.model_dump(exclude=ignored)
            cursor.run = run
            self._lease.check()
            save_cursor(store, folder, cursor)
        # Files can use up a run's time before the cursor has moved.
        outcome.has_moved |= outcome.logged > 0
        return outcome

    def _follow_post(self, cursor: Cursor) -> None:
        post = self._backlog.post_of(self._channel) if isinstance(self._backlog, ThreadChannels) else Post()
        if post.title and digest_of(post.title) != cursor.title_digest:
            note_title(self._services.store, self._settings, self._channel, post.title)
            cursor.title_digest = digest_of(post.title)
        if post.title and not self._outcome.is_behind:
            note_tags(self._services, self._settings, self._channel, post)

    def _floor(self, cursor: Cursor) -> Position:
        """Return the oldest point to fetch, and update the cursor's `log_start` and `expired`."""
        store, folder, now = self._services.store, self._channel.folder, self._clock.now()
        if cursor.log_start is None and self._settings.history_days is not None:
            cursor.log_start = log_start(store, folder, self._backlog)
        wanted = oldest_wanted(self._backlog, cursor, now, self._settings.history_days)
        if cursor.start is not None and cursor.reaches_back_to <= wanted:
            return wanted
        limits = [cursor.expired, days_back(self._backlog, now, self._settings.retention_days)]
        if (applied := RETENTION.at(store, folder).read()).days:
            limits.append(
                days_back(self._backlog, datetime.fromtimestamp(applied.checked, UTC), applied.days)
            )
        if purged := TOMBSTONES.at(store).read().folders.get(folder):
            limits.append(self._backlog.position_at(purged))
        cursor.expired = max(limits)
        return max(wanted, cursor.expired)

    def _begin(self, cursor: Cursor, floor: Position) -> None:
        store, folder, now = self._services.store, self._channel.folder, self._clock.now()
        # However little history is wanted, the sweep needs the questions that may still be answered.
        start = self._backlog.position_at(now - ANSWER_WITHIN)
        # A help post's opening may have been missed although a reply to it is logged.
        if store.stat(log_path(folder)) and not self._is_help_post():
            start = max(starting_point(store, folder, self._backlog), min(floor, start))
        cursor.start = cursor.whole = start

    def _is_help_post(self) -> bool:
        services, channel = self._services, self._channel
        return bool(help_place_of(services, self._settings, channel) and forum_of(services, channel))

    def _take(self, entries: Sequence[Entry], is_past: bool) -> set[Position]:
        return self._take_past(entries) if is_past else self._take_new(entries)

    def _take_past(self, entries: Sequence[Entry]) -> set[Position]:
        """Log old messages. None is answered, and only the files of the later ones are kept."""
        left_out = self._still_streaming(entries) | {
            e.position for e in entries if e.is_unread and not e.message
        }
        files_since = self._clock.now() - timedelta(days=self._settings.history_file_days)
        self._record([e.message for e in entries if e.message and e.position not in left_out], files_since)
        # Old messages are read only once, so check now that the blank ones are not blank for want of a
        # permission.
        if any(entry.is_unread and entry.message for entry in entries) and isinstance(self._backlog, Polled):
            self._backlog.require_content()
        return left_out

    def _take_new(self, entries: Sequence[Entry]) -> set[Position]:
        self._met_blanks |= any(entry.is_unread and entry.message for entry in entries)
        left_out = {entry.position for entry in entries if entry.is_unread} | self._still_streaming(entries)
        # A spoken question is logged by its turn, once it has words.
        spoken = [e for e in entries if e.message and e.message.has_audio and self._awaits_answer(e)]
        self._record(
            [e.message for e in entries if e.message and e.position not in left_out and e not in spoken]
        )
        said = (e.message for e in entries if e.message and e.position not in left_out)
        keep_replies(self._services, self._settings, self._channel, said)
        for entry in filter(self._awaits_answer, entries):
            if self._answers and entry.job:
                self._services.queue.put(entry.job)
            else:
                left_out.add(entry.position)
        return left_out

    def _still_streaming(self, entries: Sequence[Entry]) -> set[Position]:
        """The bot's messages that a turn may still be writing.

        A turn logs its answer before it stops being pending, so it is enough to look after the fetch.
        """
        own = {e.position: e.message for e in entries if e.message and e.message.is_own}
        waiting = PendingTurns(self._services.store).paths(self._channel.folder) if own else []
        asked = list(map(asked_at, waiting))
        return {position for position, message in own.items() if asked and message.order[0] >= min(asked)}

    def _record(self, messages: list[Message], files_since: datetime | None = None) -> None:
        store, folder = self._services.store, self._channel.folder
        wanted = [
            m for m in messages if is_history(self._settings, self._channel.server, m) and not m.is_blank
        ]
        if not wanted:
            return
        platform = self._services.platforms[self._channel.platform]
        with ChannelLog(store, folder) as log:
            rule = LogRule(self._settings, TOMBSTONES.at(store).read(), self._clock.now())
            wanted = [message for message in wanted if rule.may_record(folder, message)]
            lacking = {line["ts"] for line in log.lacking([line_of(message) for message in wanted])}
            new = [
                m if files_since and m.date < files_since else save_attachments(store, platform, folder, m)
                for m in wanted
                if m.ts in lacking
            ]
            self._lease.check()
            log.record(new, rule)
        self._outcome.logged += len(new)

    def _awaits_answer(self, entry: Entry) -> bool:
        message = entry.message
        if not (entry.job and message) or message.is_bot or message.date < self._clock.now() - ANSWER_WITHIN:
            return False
        return may_await_answer(self._services, entry)
