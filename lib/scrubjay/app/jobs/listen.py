"""Finds the questions that no webhook delivers: after the bot has spoken, and after a lost connection."""

import logging
import math
import threading

from cachetools import TTLCache
from pydantic import BaseModel, Field, FiniteFloat

from scrubjay.app.jobs.agenda import postponed
from scrubjay.app.jobs.backfill import ANSWER_WITHIN
from scrubjay.app.jobs.kind import Delivery, Payload, log_fault, valid_settings
from scrubjay.app.jobs.messages import may_await_answer, question_in
from scrubjay.core.chat import Channel
from scrubjay.core.clock import Clock
from scrubjay.core.errors import Malformed, ScrubjayError
from scrubjay.memory.history.cursor import cursor_record
from scrubjay.platforms.backlog import Backlog, Entry, Polled, Position, Threaded, waiting_out_limits
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.collection import DAY_SECONDS, nothing_personal
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.records import Record, Records
from scrubjay.turn.load import is_open_to_log
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

FASTEST_SECONDS = 2
SLOWER_AFTER_SECONDS = (60, 120, 240)
"""The time between polls doubles at each of these lengths of quiet."""
MAX_POLLS_PER_SECOND = 15
GRACE_SECONDS = 120
"""How long a chain may outlast its window to finish reading."""
MAX_OUTLINE_PAGES = 5
"""Limit (Jobs and storage): After a lost connection, the threads in {} pages of a new Slack channel's
messages are looked through. Past it, a missed question in an older thread is not answered.
"""


class Chain(BaseModel):
    """The state of one chain of polls. Its other times are in seconds after `started`."""

    channel: Channel
    started: float = Field(ge=0, lt=1e11)
    window: float = Field(ge=0, le=24 * 3600)
    after: Position = Field(ge=0, lt=10**20)
    heard: FiniteFloat = 0
    due: int = Field(default=0, ge=0, lt=10**9)


class _Newest(BaseModel):
    started: float = 0


LISTENING = Records("listening", nothing_personal, _Newest, keep_seconds=2 * DAY_SECONDS)
"""When the newest polling of each channel began. If it is lost, that polling may not be done."""


class Listener:
    """After the bot has spoken, a chain of delayed polls hears what people say back.

    A poll carries its chain's state, and is named after its place on the chain's time grid. So a poll that
    runs twice, however late, queues the same next poll as the chain itself, and the two become one again.
    """

    def __init__(self, services: Services) -> None:
        self._services = services
        self._clock = services.clock
        # The channels polled in the last minute. Polls are spread over all instances, so this estimates how
        # many chains are running without reading the store.
        self._channels: TTLCache[str, bool] = TTLCache(100_000, ttl=60)
        self._lock = threading.Lock()

    def after_turn(self, report: Report) -> None:
        """Start a chain of polls, which replaces the channel's earlier one."""
        to = report.trigger.destination
        backlog = self._services.backlogs.get(to.channel.platform)
        window = report.settings.listen_minutes * 60
        if not (isinstance(backlog, Polled) and window and report.replies):
            return
        # A private answer is in no channel, but a private reminder's is in its author's DM.
        if to.private and not to.by_dm:
            return
        # The chain reads from the question on, since people talk while the answer streams.
        asked = None if to.follows == "nothing" else backlog.position_of(to.ts)
        oldest = backlog.position_at(self._clock.now() - ANSWER_WITHIN)
        after = max(asked or backlog.position_at(to.date), oldest)
        try:
            channel = backlog.dm_with(to.person) if to.by_dm else to.channel
            chain = Chain(channel=channel, started=self._clock.time(), window=window, after=after)
            self._queue_next(chain)
            self._newest(chain).update(lambda old: setattr(old, "started", max(old.started, chain.started)))
        except ScrubjayError as error:
            logger.warning("Listening may not have started in %s. %s", to.channel.folder, error)

    def run(self, delivery: Delivery, chain: Chain) -> None:
        backlog = self._services.backlogs.get(chain.channel.platform)
        if not isinstance(backlog, Polled):
            raise Malformed("The job's platform is not set up.")
        elapsed = _elapsed(chain, self._clock)
        if elapsed > chain.window + GRACE_SECONDS:
            return
        # A chain that was replaced reads once more, because its successor begins only at its own question.
        is_over = elapsed >= chain.window or self._newest(chain).read().started > chain.started
        try:
            is_caught_up = self._poll(backlog, chain)
        except Unavailable as fault:
            return self._queue_next(chain, wait_seconds=max(fault.retry_after, FASTEST_SECONDS))
        except PlatformError as fault:
            return logger.warning("Listening has stopped in %s. %s", chain.channel.folder, fault)
        if not (is_over and is_caught_up):
            self._queue_next(chain)

    def _poll(self, backlog: Polled, chain: Chain) -> bool:
        page = backlog.poll(chain.channel, chain.after)
        for entry in page.entries:
            chain.after = entry.position
            if not (entry.job and entry.message):
                continue
            if not entry.message.is_bot:
                chain.heard = max(chain.heard, entry.message.date.timestamp() - chain.started)
            if not entry.is_unread or question_in(self._services, entry.job):
                self._services.queue.put(entry.job)
        return page.is_last

    def _queue_next(self, chain: Chain, wait_seconds: float = 0) -> None:
        elapsed = _elapsed(chain, self._clock)
        step = self._step(chain.channel, quiet_seconds=elapsed - chain.heard)
        due = (int(elapsed + wait_seconds) // step + 1) * step
        if elapsed + wait_seconds < chain.window:
            due = min(due, math.ceil(chain.window))
        payload = chain.model_copy(update={"due": due}).model_dump(mode="json")
        job = Job(f"listen/{chain.channel.folder}/{chain.started}/{due}", "listen", payload)
        self._services.queue.put(job, max(0, chain.started + due - self._clock.time()))

    def _step(self, channel: Channel, quiet_seconds: float) -> int:
        """Return the seconds between polls.

        It is a power of two, so that the poll times of a slow pace are also poll times of every faster one.
        """
        with self._lock:
            self._channels[channel.folder] = True
            crowd = len(self._channels)
        step = FASTEST_SECONDS << sum(quiet_seconds >= limit for limit in SLOWER_AFTER_SECONDS)
        while crowd > step * MAX_POLLS_PER_SECOND:
            step *= 2
        return step

    def _newest(self, chain: Chain) -> Record[_Newest]:
        return LISTENING.at(self._services.store, chain.channel.folder)


def _elapsed(chain: Chain, clock: Clock) -> float:
    """Return the chain's age in seconds.

    It is never less than the poll's due time, since the queue's clock may be ahead of ours.
    """
    return max(clock.time() - chain.started, chain.due)


class Reconnected(Payload):
    platform: str


def run_missed(delivery: Delivery, payload: Reconnected) -> None:
    """Look for the last hour's questions in the channels that the scheduled run will not read now."""
    if not (backlog := delivery.services.backlogs.get(payload.platform)):
        raise Malformed("The job names no platform that is set up.")
    try:
        _queue_missed_questions(delivery.services, backlog)
    except Unavailable:
        raise
    except PlatformError as fault:
        log_fault(delivery.services.platforms[payload.platform], "The look for missed questions", fault)


def _queue_missed_questions(services: Services, backlog: Backlog) -> None:
    if (settings := valid_settings(services.store)) is None:
        return
    since = backlog.position_at(services.clock.now() - ANSWER_WITHIN)
    tombstones = TOMBSTONES.at(services.store).read()
    quiet = postponed(services.store)
    for channel in backlog.channels_since(since):
        swept_from = cursor_record(services.store, channel.folder).read().start
        is_swept = swept_from is not None and swept_from <= since and channel.folder not in quiet
        if is_swept or not is_open_to_log(services, settings, channel):
            continue
        for entry in waiting_out_limits(services.clock)(_said_since, backlog, channel, since):
            is_kept = entry.message and not tombstones.cover(channel.folder, entry.message)
            if is_kept and entry.job and may_await_answer(services, entry):
                services.queue.put(entry.job)


def _said_since(backlog: Backlog, channel: Channel, since: Position) -> list[Entry]:
    """The channel's messages and replies since then, oldest first."""
    try:
        pages = list(backlog.pages(channel, since))
        if isinstance(backlog, Threaded):
            roots = _threads_since(backlog, channel, since)
            pages += [page for root in roots for page in backlog.replies(channel, root, since)]
    except Unavailable:
        raise
    except PlatformError as fault:
        # Discord also lists forums, and the channels that are hidden from the bot.
        logger.debug("%s was not read for missed questions. %s", channel.folder, fault)
        return []
    return sorted((entry for page in pages for entry in page.entries), key=lambda entry: entry.position)


def _threads_since(backlog: Threaded, channel: Channel, since: Position) -> list[str]:
    """The roots of the threads that have a later reply. A root may be far older than that."""
    roots: list[str] = []
    before = None
    for _ in range(MAX_OUTLINE_PAGES):
        page = backlog.outline(channel, before)
        roots += [root for root, latest in page.threads.items() if latest > since]
        if page.is_last or not page.entries:
            break
        before = page.entries[0].position
    return roots
