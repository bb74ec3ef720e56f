"""After the bot has spoken, a chain of delayed polls hears what people say back.

A poll carries its chain's state, and is named after its place on the chain's time grid. So a poll that
runs twice, however late, queues the same next poll as the chain itself, and the two become one again.
"""

import logging
import math
import threading

from cachetools import TTLCache
from pydantic import BaseModel, Field, FiniteFloat

from scrubjay.chat import Channel
from scrubjay.clock import Clock
from scrubjay.errors import Malformed, ScrubjayError
from scrubjay.jobs.backfill import ANSWER_WITHIN
from scrubjay.jobs.kind import Delivery
from scrubjay.jobs.messages import question_in
from scrubjay.platforms.backlog import Polled, Position
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.queues.queue import Job
from scrubjay.storage.collection import DAY_SECONDS, nothing_personal
from scrubjay.storage.records import Record, Records
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

FASTEST_SECONDS = 2
SLOWER_AFTER_SECONDS = (60, 120, 240)
"""The time between polls doubles at each of these lengths of quiet."""
MAX_POLLS_PER_SECOND = 15
GRACE_SECONDS = 120
"""How long a chain may outlast its window to finish reading."""


class Chain(BaseModel):
    """Times are in seconds after `started`."""

    channel: Channel
    started: float = Field(ge=0, lt=1e11)
    window: float = Field(ge=0, le=24 * 3600)
    after: Position = Field(ge=0, lt=10**20)
    heard: FiniteFloat = 0
    due: int = Field(default=0, ge=0, lt=10**9)


class _Newest(BaseModel):
    started: float = 0


LISTENING = Records("listening", nothing_personal, _Newest, keep_seconds=2 * DAY_SECONDS)


class Listener:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._clock = services.clock
        # Polls go to any instance, so each sees nearly every chain within a minute, at no cost.
        self._channels: TTLCache[str, bool] = TTLCache(100_000, ttl=60)
        self._lock = threading.Lock()

    def after_turn(self, report: Report) -> None:
        """Start a chain, which relieves the one before it."""
        to = report.trigger.destination
        backlog = self._services.backlogs.get(to.channel.platform)
        window = report.settings.listen_minutes * 60
        if not (isinstance(backlog, Polled) and window and report.replies):
            return
        # A private answer is in no channel, but a private reminder's is in its author's DM.
        if to.private and not to.by_dm:
            return
        # From the question on, since people talk while the answer streams.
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
        # A relieved chain reads once more, because its successor begins only at its own question.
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
        """A power of two, so that a slower grid is part of every faster one."""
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
    """Never less than the poll's own time: the queue's clock may be ahead of this one."""
    return max(clock.time() - chain.started, chain.due)
