"""The backfill job: log what one channel has missed, and sweep it for questions that still wait."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from scrubjay.chat import Channel, Message
from scrubjay.erasure.retention import RETENTION
from scrubjay.errors import Malformed
from scrubjay.history.attachments import save_attachments
from scrubjay.history.backfill import MAX_PAGES, Backfill, is_whole, save_cursor
from scrubjay.history.cursor import (
    Cursor,
    backfill_lease,
    cursor_record,
    days_back,
    log_start,
    past_wanted,
    starting_point,
)
from scrubjay.history.log import ChannelLog, line_of
from scrubjay.history.rest import QUIET_FOR, rests, set_resting
from scrubjay.jobs.faults import log_fault, valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.jobs.messages import may_await_answer
from scrubjay.jobs.resting import queue_backfills, wake
from scrubjay.jobs.threads import is_help_post, new_posts_in
from scrubjay.layout import log_path
from scrubjay.platforms.backlog import Entry, Listed, Polled, Position
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.policy import LogRule
from scrubjay.settings import Settings
from scrubjay.storage.lease import Lease
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.load import is_open_to_log
from scrubjay.turn.pending import PendingTurns, asked_at
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

ANSWER_WITHIN = timedelta(hours=1)


class Backfilled(Payload):
    platform: str
    channel: str = ""
    server: str = ""
    """In place of a channel: those of this server that are resting, if they have a new message."""


class Target(NamedTuple):
    platform: str
    name: str
    """The channel's folder, or its id while it has no log."""


@dataclass
class Outcome:
    logged: int = 0
    is_closed: bool = False
    is_behind: bool = False
    has_moved: bool = False
    fault: PlatformError | None = None
    fault_is_new: bool = True


def find_targets(services: Services, log_folders: Sequence[str], settings: Settings) -> list[Target]:
    targets: dict[tuple[str, str], Target] = {}
    watched = {name.removeprefix("#"): name for name in (*settings.watch_channels, *settings.help_forums)}
    for name in (*log_folders, *watched):
        for platform, backlog in services.backlogs.items():
            if channel_id := backlog.channel_id(name):
                targets.setdefault((platform, channel_id), Target(platform, name))
    known = {channel_id for _, channel_id in targets}
    for name, given in watched.items():
        if name not in known:
            logger.error(
                "watchChannels or helpForums has %r, which is no channel id of a platform that is set up. "
                "Give the channel's id, not its name.",
                given[:60],
            )
    return list(targets.values())


def run_backfill(delivery: Delivery, payload: Backfilled) -> None:
    services, platform, name = delivery.services, payload.platform, payload.channel
    if payload.server:
        return wake(services, platform, payload.server, delivery.job.name)
    if not ((backlog := services.backlogs.get(platform)) and backlog.channel_id(name)):
        raise Malformed("The job names no channel of a platform that is set up.")
    if (posts := new_posts_in(services, platform, name)) is not None:
        return queue_backfills(services, platform, posts, delivery.job.name)
    outcome = backfill(services, Target(platform, name), delivery.job.name)
    if outcome.fault:
        log_fault(services.platforms[platform], f"Backfill of {name}", outcome.fault, outcome.fault_is_new)


def backfill(
    services: Services, target: Target, run: str, *, answers: bool = True, pages: int = MAX_PAGES
) -> Outcome:
    """Raises Busy while another run has the channel. Without `answers`, questions wait for the next run."""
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


def has_work(services: Services, settings: Settings, target: Target) -> bool:
    """Whether its backfill job would do anything. It takes no lease, and writes nothing."""
    store, backlog = services.store, services.backlogs[target.platform]
    if (posts := new_posts_in(services, *target)) is not None:
        return bool(posts)
    channel = backlog.channel(target.name)
    if not is_open_to_log(services, settings, channel):
        return False
    cursor = cursor_record(store, channel.folder).read()
    floor = max(past_wanted(backlog, cursor, services.clock.now(), settings.history_days), cursor.expired)
    return not is_whole(backlog, channel, cursor, floor, rests(store, settings, channel.folder))


def is_up_to_date(services: Services, settings: Settings, listed: Listed) -> bool:
    """True only if that is known with no call to the platform."""
    store, folder = services.store, listed.place.channel.folder
    if listed.latest is None or not rests(store, settings, folder):
        return False
    cursor = cursor_record(store, folder).read()
    return listed.latest <= cursor.whole and not cursor.fault


class _ChannelRun:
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
        floor = self._floor(cursor)
        if cursor.start is None:
            self._begin(cursor, floor)
        try:
            work = Backfill(store, self._backlog, self._channel, cursor, self._take, pages)
            outcome.is_behind = not work.run(floor)
            if self._met_blanks and isinstance(self._backlog, Polled):
                self._backlog.require_content()
        except PlatformError as fault:
            outcome.fault, outcome.fault_is_new = fault, str(fault) != before.fault
        cursor.fault = str(outcome.fault or "")
        if cursor != before:
            always_moving = {"outlined": before.outlined, "expired": before.expired}
            outcome.has_moved = cursor.model_copy(update=always_moving) != before
            cursor.run = run
            self._lease.check()
            save_cursor(store, folder, cursor)
        # Files can use up a run's time before the cursor has moved.
        outcome.has_moved |= outcome.logged > 0
        set_resting(store, self._settings, folder, self._may_rest(cursor))
        return outcome

    def _floor(self, cursor: Cursor) -> Position:
        """The oldest point to fetch. Brings the cursor's `log_start` and `expired` up to date."""
        store, folder, now = self._services.store, self._channel.folder, self._clock.now()
        if cursor.log_start is None and self._settings.history_days is not None:
            cursor.log_start = log_start(store, folder, self._backlog)
        wanted = past_wanted(self._backlog, cursor, now, self._settings.history_days)
        if cursor.start is not None and cursor.reaches_back_to <= max(wanted, cursor.expired):
            return max(wanted, cursor.expired)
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
        if store.stat(log_path(folder)) and not is_help_post(self._services, self._settings, self._channel):
            start = max(starting_point(store, folder, self._backlog), min(floor, start))
        cursor.start = cursor.whole = start

    def _may_rest(self, cursor: Cursor) -> bool:
        """Also with a lasting fault, such as a deleted thread. Nothing tells of a new message in a DM."""
        fault = self._outcome.fault
        if self._channel.is_dm or self._outcome.is_behind or isinstance(fault, Unavailable):
            return False
        latest = max([cursor.read, *cursor.threads.values()])
        return latest < self._backlog.position_at(self._clock.now() - QUIET_FOR)

    def _take(self, entries: Sequence[Entry], is_past: bool) -> set[Position]:
        return self._take_past(entries) if is_past else self._take_new(entries)

    def _take_past(self, entries: Sequence[Entry]) -> set[Position]:
        """Nothing here is answered, and only the later messages' files are kept."""
        left_out = self._still_streaming(entries) | {
            e.position for e in entries if e.is_unread and not e.message
        }
        files_since = self._clock.now() - timedelta(days=self._settings.history_file_days)
        self._record([e.message for e in entries if e.message and e.position not in left_out], files_since)
        # No later page will come to show whether these are really blank.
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
        for entry in filter(self._awaits_answer, entries):
            if self._answers and entry.job:
                self._services.queue.put(entry.job)
            else:
                left_out.add(entry.position)
        return left_out

    def _still_streaming(self, entries: Sequence[Entry]) -> set[Position]:
        """A turn logs its answer before it stops being pending, so looking after the fetch is enough."""
        own = {e.position: e.message for e in entries if e.message and e.message.is_own}
        waiting = PendingTurns(self._services.store).paths(self._channel.folder) if own else []
        asked = list(map(asked_at, waiting))
        return {position for position, message in own.items() if asked and message.order[0] >= min(asked)}

    def _record(self, messages: list[Message], files_since: datetime | None = None) -> None:
        store, folder = self._services.store, self._channel.folder
        wanted = [m for m in messages if not (m.is_from_other_bot or m.is_blank)]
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
