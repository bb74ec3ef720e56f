"""Posts a digest to a channel, once, for the `digest` setting or for an event that an admin has ordered.

No words are stored. A second attempt writes the digest afresh, and knows a posted page by its heading.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from pydantic import BaseModel

from scrubjay.app.jobs.agenda import Agenda
from scrubjay.app.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.app.jobs.news import USUAL_PERIOD, gather
from scrubjay.app.jobs.summing import Payer, sum_up
from scrubjay.core.chat import OPERATOR, Channel, Date, Id, Message, Place, Trigger, now
from scrubjay.core.errors import ConfigError, Malformed
from scrubjay.memory.archive import Archive
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.history.history import History
from scrubjay.models.agent import AgentError
from scrubjay.models.usage import USAGE, Account
from scrubjay.platforms.live_reply import LiveReply
from scrubjay.platforms.platform import Piece, PlatformError, Surface, Unavailable
from scrubjay.rules import policy
from scrubjay.rules.settings import PATH as SETTINGS_PATH
from scrubjay.rules.settings import DigestSchedule, Settings
from scrubjay.storage.collection import DAY_SECONDS, nothing_personal
from scrubjay.storage.lease import Lease
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.records import Records
from scrubjay.storage.store import Files
from scrubjay.text.split import split
from scrubjay.tools.calendar import StoredReminder, last_time, next_time, zone
from scrubjay.turn.digest import CATCH_UPS, Digest
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

MAX_SUMMARIES = 3
"""How many attempts at one digest may ask the model."""
MAX_CARRIED = timedelta(days=35)
"""A digest goes on from the last one, unless that is older than this."""
JUST_MISSED = timedelta(minutes=15)
"""A new setting still gets the digest that fell due this long before the file was saved."""
PAGE_CHARACTERS = 1850
"""With its heading, a page fits one Discord message."""
_TICK = timedelta(seconds=1)


class Ordered(Payload):
    key: Id
    """Names the series: the event's id, or the id of the setting's channel."""
    channel: Channel | Id
    due: Date
    cron: str = ""
    timezone: str = "UTC"

    @property
    def schedule(self) -> str:
        return f"{self.cron} {self.timezone}"


class Series(BaseModel):
    """How far the digests of one setting or event have come."""

    schedule: str = ""
    covered: Date | None = None
    """The end of the last period that was posted, or had no news."""
    refused: Date | None = None
    """The end of the last period that the channel refused. The next digest covers it."""
    begun: Date | None = None
    """The end of the period that the counts below are for."""
    summaries: int = 0
    pages: int = 0

    def begin(self, due: datetime) -> None:
        if self.begun != due:
            self.begun, self.summaries, self.pages = due, 0, 0

    def finish(self, order: Ordered) -> None:
        self.schedule, self.covered = order.schedule, order.due

    def give_up(self, order: Ordered) -> None:
        self.covered = _start_of(order, self.covered)
        self.schedule, self.refused = order.schedule, order.due

    def has_done(self, due: datetime) -> bool:
        return any(each and each >= due for each in (self.covered, self.refused))


DIGESTS = Records("digests", nothing_personal, Series, keep_seconds=400 * DAY_SECONDS)
"""How far each digest has come, and no words. If it is lost, the latest digest may be posted again."""


def due_digests(services: Services, settings: Settings, files: Files, agenda: Agenda) -> Iterator[Ordered]:
    """Yield the settings' digests that are due. Until its time comes, one costs a scheduled run no call."""
    every = settings.digest, *(own.digest for own in settings.servers.values())
    for channel, wanted in {each.channel: each for each in every if each.channel}.items():
        task, inputs, present = f"digest/{channel}", wanted.model_dump(), services.clock.now()
        if not agenda.is_due(task, inputs):
            continue
        # One that is owed stays due, so each run queues it again until it is done.
        if order := _owed(services, files, wanted, present):
            yield order
        elif following := next_time(wanted.cron, wanted.timezone, present):
            agenda.postpone(task, inputs, (following - present).total_seconds())


def _owed(services: Services, files: Files, wanted: DigestSchedule, present: datetime) -> Ordered | None:
    if not any(each.channel_id(wanted.channel) == wanted.channel for each in services.backlogs.values()):
        logger.error("digest.channel is no channel id of a platform that is set up. Give the id, not a name.")
        return None
    if not (due := last_time(wanted.cron, wanted.timezone, present)):
        return None
    order = Ordered(key=wanted.channel, due=due, **wanted.model_dump())
    series, saved = DIGESTS.at(services.store, order.key).read(), files.stat(SETTINGS_PATH)
    is_new = series.schedule != order.schedule and series.begun != due
    is_from_before = is_new and saved and (due + JUST_MISSED).timestamp() < saved.modified
    return None if is_from_before or series.has_done(due) else order


def queue_digest(services: Services, event: StoredReminder) -> None:
    """Queue the digest of an event that has fallen due. Missed repeats become one."""
    latest = last_time(event.cron, event.timezone, services.clock.now()) if event.cron else None
    due = max(event.due, latest or event.due)
    order = Ordered(key=event.id, channel=event.channel, due=due, cron=event.cron, timezone=event.timezone)
    services.queue.put(Job(f"digest/{event.id}/{due.timestamp()}", "digest", order.model_dump(mode="json")))


def run_digest(delivery: Delivery, order: Ordered) -> None:
    services = delivery.services
    if not (settings := valid_settings(services.store)):
        raise ConfigError(f"A digest waits, because {SETTINGS_PATH} is broken.")
    try:
        DigestSchedule(timezone=order.timezone, **({"cron": order.cron} if order.cron else {}))
    except ValueError:
        raise Malformed("The digest's schedule cannot be read.") from None
    record = DIGESTS.at(services.store, order.key)
    with Lease(
        services.store, f"{CATCH_UPS}/{DIGESTS.name}/{order.key}", services.config.lease_seconds
    ) as lease:
        if record.read().has_done(order.due):
            return
        try:
            _Attempt(services, settings, order, lease.check).post()
        except Unavailable:
            raise
        except PlatformError as error:
            logger.error(
                "A digest was not posted. Check its channel, and that the bot may post there. %s", error
            )
            record.update(lambda series: series.give_up(order))
        else:
            record.update(lambda series: series.finish(order))


class _Attempt:
    def __init__(
        self, services: Services, settings: Settings, order: Ordered, guard: Callable[[], None]
    ) -> None:
        self._services, self._settings, self._order, self._guard = services, settings, order, guard
        self._record = DIGESTS.at(services.store, order.key)
        # Nobody has typed this. It stands for the digest where a trigger is needed.
        ts = hashlib.sha256(f"{order.key}/{order.due.timestamp()}".encode()).hexdigest()[:16]
        message = Message(ts=ts, date=order.due, author=OPERATOR, text="")
        self._trigger = Trigger(channel=_channel_of(services, order), message=message)
        self._platform = services.platforms[self._trigger.channel.platform]

    def post(self) -> None:
        order, channel, before = self._order, self._trigger.channel, self._record.read()
        since = _start_of(order, before.covered)
        news = gather(self._services, self._archive(self._place()), channel, since, order.due)
        if news.is_empty:
            return
        posted = self._record.update(lambda series: series.begin(order.due)).pages
        local = zone(order.timezone)
        period = f"{since.astimezone(local):%d %b %H:%M} to {order.due.astimezone(local):%d %b %Y %H:%M %Z}"
        for number, page in list(enumerate(split(news.in_words(self._sum_up), PAGE_CHARACTERS), 1))[posted:]:
            heading = f"**Digest, {period}**{f' (page {number})' if number > 1 else ''}\n"
            self._post_page(
                number, heading, page, is_in_doubt=before.begun == order.due and number == posted + 1
            )

    def _place(self) -> Place:
        place = self._platform.place(self._trigger.channel, self._settings)
        if not self._platform.access(self._trigger.destination, self._settings).has_bot():
            raise PlatformError("The channel is gone, or the bot is not in it.")
        if place.is_guess:
            raise Unavailable("A digest waits, because its channel's visibility is unknown.")
        if place.channel.is_dm or not policy.is_open(self._settings, place):
            raise PlatformError("The channel is a DM, or the settings close it.")
        return place

    def _archive(self, place: Place) -> Archive:
        """Open what everyone in the channel may read, whoever has ordered the digest."""
        if has_guests := self._platform.access(self._trigger.destination, self._settings).has_guests():
            logger.warning("A digest covers only its own channel, since a guest can read that.")
        server = Audience.of(self._trigger, place, has_guests=has_guests).open_server
        own = {} if place.may_hide_past else {place.channel.folder: place}
        history = History(self._services.store, self._settings)
        return Archive(self._services, history, self._trigger.destination, server, own)

    def _sum_up(self, messages: Sequence[Message]) -> Digest | None:
        services, settings, trigger = self._services, self._settings, self._trigger
        today, made = USAGE.at(services.store, now().date()).read(), self._record.read().summaries
        server, nobody = trigger.channel.server, policy.Asker(OPERATOR.id, is_admin=True)
        turn = replace(trigger.ref, ts=f"{trigger.message.ts}-{made}")
        payer = Payer(Account.of(trigger), turn, partial(today.spent_limit, settings, server, nobody))
        if made >= MAX_SUMMARIES or payer.is_spent(0):
            return None
        self._record.update(lambda series: setattr(series, "summaries", made + 1))
        try:
            return sum_up(services, settings, server, messages, payer, self._guard)
        except (AgentError, ConfigError) as error:
            logger.warning("A digest goes without its summary. %s", error)
            return None

    def _post_page(self, number: int, heading: str, page: str, is_in_doubt: bool) -> None:
        to = self._trigger.destination.as_follow_up(f"{self._trigger.message.ts}{number:04}")
        surface = self._platform.surface(to)
        if not (is_in_doubt and _shows(surface, heading)):
            LiveReply(surface, guard=self._guard, clock=self._services.clock).finish(f"{heading}\n{page}")
        self._record.update(lambda series: setattr(series, "pages", number))


def _shows(surface: Surface, heading: str) -> bool:
    try:
        return bool(surface.find_posted([Piece(text=heading, running=True)]))
    except Unavailable:
        raise
    except PlatformError as error:
        logger.warning("The channel cannot be read back, so a digest may appear twice. %s", error)
        return False


def _channel_of(services: Services, order: Ordered) -> Channel:
    given = order.channel
    if isinstance(given, str):
        for backlog in services.backlogs.values():
            if backlog.channel_id(given):
                return backlog.channel(given)
    elif given.platform in services.platforms:
        return given
    raise Malformed("The digest names no channel of a platform that is set up.")


def _start_of(order: Ordered, covered: datetime | None) -> datetime:
    if covered and covered > order.due - MAX_CARRIED:
        return covered
    previous = last_time(order.cron, order.timezone, order.due - _TICK) if order.cron else None
    return previous or order.due - USUAL_PERIOD
