"""The backfill job: log what one channel has missed, and sweep it for questions that still wait."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from scrubjay.chat import Channel, Message
from scrubjay.errors import Malformed
from scrubjay.history.attachments import save_attachments
from scrubjay.history.backfill import Backfill, save_cursor
from scrubjay.history.cursor import Cursor, cursor_record, starting_point
from scrubjay.history.log import ChannelLog, line_of
from scrubjay.jobs.faults import log_fault, valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.jobs.messages import question_in
from scrubjay.layout import log_path
from scrubjay.platforms.backlog import Entry, Polled, Position
from scrubjay.platforms.platform import PlatformError
from scrubjay.policy import LogRule, is_open
from scrubjay.settings import Settings
from scrubjay.storage.lease import Lease
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.pending import PendingTurns, asked_at
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

ANSWER_WITHIN = timedelta(hours=1)


class Backfilled(Payload):
    platform: str
    channel: str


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
    watched = [name.removeprefix("#") for name in settings.watch_channels]
    for name in (*log_folders, *watched):
        for platform, backlog in services.backlogs.items():
            if channel_id := backlog.channel_id(name):
                targets.setdefault((platform, channel_id), Target(platform, name))
    known = {channel_id for _, channel_id in targets}
    for given, name in zip(settings.watch_channels, watched, strict=True):
        if name not in known:
            logger.error(
                "watchChannels has %r, which is no channel id of a platform that is set up. "
                "Give the channel's id, not its name.",
                given[:60],
            )
    return list(targets.values())


def run_backfill(delivery: Delivery, payload: Backfilled) -> None:
    services, platform, name = delivery.services, payload.platform, payload.channel
    if not ((backlog := services.backlogs.get(platform)) and backlog.channel_id(name)):
        raise Malformed("The job names no channel of a platform that is set up.")
    outcome = backfill(services, Target(platform, name), delivery.job.name)
    if outcome.fault:
        log_fault(services.platforms[platform], f"Backfill of {name}", outcome.fault, outcome.fault_is_new)


def backfill(services: Services, target: Target, run: str, *, answers: bool = True) -> Outcome:
    """Raises Busy while another run has the channel. Without `answers`, questions wait for the next run."""
    settings = valid_settings(services.store)
    if settings is None:
        return Outcome(is_closed=True)
    try:
        channel = services.backlogs[target.platform].channel(target.name)
    except PlatformError as fault:
        return Outcome(fault=fault)
    if not is_open(settings, services.platforms[target.platform].locate(channel, settings)):
        return Outcome(is_closed=True)
    with Lease(services.store, f"backfill/{channel.folder}", services.config.lease_seconds) as lease:
        return _ChannelRun(services, settings, channel, lease, answers).run(run)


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

    def run(self, run: str) -> Outcome:
        store, folder, outcome = self._services.store, self._channel.folder, self._outcome
        before = cursor_record(store, folder).read()
        if before.run == run:
            return outcome
        cursor = before.model_copy(deep=True)
        if cursor.start is None:
            self._begin(cursor)
        try:
            outcome.is_behind = not Backfill(store, self._backlog, self._channel, cursor, self._take).run()
            if self._met_blanks and isinstance(self._backlog, Polled):
                self._backlog.require_content()
        except PlatformError as fault:
            outcome.fault, outcome.fault_is_new = fault, str(fault) != before.fault
        cursor.fault = str(outcome.fault or "")
        if cursor != before:
            outcome.has_moved = cursor.model_copy(update={"outlined": before.outlined}) != before
            cursor.run = run
            self._lease.check()
            save_cursor(store, folder, cursor)
        return outcome

    def _begin(self, cursor: Cursor) -> None:
        store, folder = self._services.store, self._channel.folder
        if store.stat(log_path(folder)):
            cursor.start = cursor.whole = starting_point(store, folder, self._backlog)
        else:
            cursor.start = cursor.whole = self._backlog.position_at(self._clock.now() - ANSWER_WITHIN)

    def _take(self, entries: Sequence[Entry]) -> set[Position]:
        self._met_blanks |= any(entry.is_unread and entry.message for entry in entries)
        left_out = {entry.position for entry in entries if entry.is_unread} | self._still_streaming(entries)
        self._record([e.message for e in entries if e.message and e.position not in left_out])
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

    def _record(self, messages: list[Message]) -> None:
        store, folder = self._services.store, self._channel.folder
        wanted = [m for m in messages if (m.is_own or not m.is_bot) and not m.is_blank]
        if not wanted:
            return
        platform = self._services.platforms[self._channel.platform]
        with ChannelLog(store, folder) as log:
            rule = LogRule(self._settings, TOMBSTONES.at(store).read(), self._clock.now())
            wanted = [message for message in wanted if rule.may_record(folder, message)]
            lacking = {line["ts"] for line in log.lacking([line_of(message) for message in wanted])}
            new = [save_attachments(store, platform, folder, m) for m in wanted if m.ts in lacking]
            self._lease.check()
            log.record(new, rule)
        self._outcome.logged += len(new)

    def _awaits_answer(self, entry: Entry) -> bool:
        """The message job knows whether it was answered already."""
        message = entry.message
        if not (entry.job and message) or message.is_bot or message.date < self._clock.now() - ANSWER_WITHIN:
            return False
        return question_in(self._services, entry.job) is not None
