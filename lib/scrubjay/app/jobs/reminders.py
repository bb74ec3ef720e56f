"""The job of a reminder that falls due: queue its turn or its digest, and then move its date on."""

import logging
from datetime import timedelta

from pydantic import Field

from scrubjay.app.jobs.digests import queue_digest
from scrubjay.app.jobs.kind import Delivery, Payload
from scrubjay.app.jobs.turns import queue_turn
from scrubjay.core.chat import Channel, Person, Viewer
from scrubjay.core.layout import Folder
from scrubjay.memory.context import Context
from scrubjay.rules.settings import load_settings
from scrubjay.storage.queues.queue import Later
from scrubjay.storage.store import Files
from scrubjay.tools.calendar import (
    QUEUE_HORIZON,
    REMINDERS,
    Calendar,
    StoredReminder,
    next_time,
    queue_reminder,
)
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

SOON = timedelta(hours=1)


class Due(Payload):
    folder: Folder
    id: str
    due: float = Field(gt=-1e12, lt=1e12)


def run_reminder(delivery: Delivery, payload: Due) -> Later | None:
    services, record = delivery.services, REMINDERS.at(delivery.services.store, payload.folder)
    event = record.read().events.get(payload.id)
    if event is None or event.due.timestamp() != payload.due:
        return None
    if (early := payload.due - services.clock.time()) > 1:
        return Later(min(early, QUEUE_HORIZON.total_seconds()))
    (_order_digest if event.is_digest else _wake_agent)(services, event)
    # Counted from now, so that missed repeats collapse into the one that is about to run.
    after = max(services.clock.now(), event.due)
    following = next_time(event.cron, event.timezone, after) if event.cron else None

    def advance(calendar: Calendar) -> None:
        if calendar.events.get(event.id) == event:
            del calendar.events[event.id]
            if following:
                calendar.events[event.id] = event.model_copy(update={"due": following})

    if advanced := record.update(advance).events.get(event.id):
        queue_reminder(services.queue, payload.folder, advanced, clock=services.clock)
    return None


def _wake_agent(services: Services, event: StoredReminder) -> None:
    platform = services.platforms.get(event.channel.platform)
    settings = load_settings(services.store)

    def can_see(person: Person, channel: Channel) -> bool:
        if not platform:
            return person.id == event.author.id
        return platform.access(Viewer(channel=channel, person=person), settings).can_see()

    trigger = event.trigger(can_see)
    # While its platform is away or the settings are broken, it stays due, and each scheduled run tries it.
    if platform:
        context = Context(services, trigger)
        context.settings.require_valid()
        has_its_place = context.can_reach and event.book in context.audience.books
        if not (has_its_place or trigger.repeats or trigger.is_chained):
            # A single reminder has no next time, so it goes to its owner by DM instead of being skipped.
            trigger = trigger.model_copy(update={"private": True, "pings": ()})
    queue_turn(services, trigger)


def _order_digest(services: Services, event: StoredReminder) -> None:
    (settings := load_settings(services.store)).require_valid()
    if services.is_admin(event.author.id, settings, event.channel.server):
        queue_digest(services, event)
    else:
        logger.warning("The digest of %s is skipped, as whoever ordered it is no longer an admin.", event.id)


def is_any_due_soon(services: Services, files: Files) -> bool:
    """Whether a reminder is near enough to be queued again, in case its job was lost."""
    soon = services.clock.now() + SOON
    calendars = (REMINDERS.at(services.store, folder).read() for folder in REMINDERS.keys(files))
    return any(event.due < soon for calendar in calendars for event in calendar.events.values())


def queue_reminders(services: Services) -> None:
    """Queue every reminder again, for those that were too far off to queue and those whose job was lost."""
    clock = services.clock
    for folder in map(Folder, REMINDERS.keys(services.store)):
        for event in REMINDERS.at(services.store, folder).read().events.values():
            copy = f"{clock.time():.0f}" if event.due < clock.now() else ""
            queue_reminder(services.queue, folder, event, copy, clock)
