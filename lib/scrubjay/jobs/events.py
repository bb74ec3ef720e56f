"""The event job: wake the agent in the conversation that scheduled it."""

import logging
from collections.abc import Callable

from scrubjay.chat import Incoming, Message
from scrubjay.errors import Malformed, TurnedAway
from scrubjay.memory.audience import Audience
from scrubjay.platforms.platform import Unavailable
from scrubjay.queues.queue import Job
from scrubjay.settings import load_settings
from scrubjay.storage.lease import Busy
from scrubjay.turn.events import FOLDER, Calendar, Event, calendar_record, next_time, queue_event
from scrubjay.turn.inbox import Ticket, find_ticket
from scrubjay.turn.limits import require_budget, tokens_spent_today
from scrubjay.turn.order import take_turn
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)


def run_event(services: Services, job: Job, free_lane: Callable[[], None]) -> None:
    match job.payload:
        case {"folder": str(folder), "id": str(event_id), "due": int(due) | float(due)} if abs(due) < 1e12:
            record = calendar_record(services.store, folder)
        case _:
            raise Malformed("An event job needs a folder, an id and a time.")
    # A ticket outlives its event, which a cancellation or a copy of this job may take off the calendar.
    if begun := find_ticket(services.store, _ts(event_id, due)):
        take_turn(services, Ticket(job=job, incoming=begun.incoming, book=begun.book), free_lane)
    event = record.read().events.get(event_id)
    if event is None or event.due.timestamp() != due:
        return
    if due > services.clock.time() + 1:
        raise Busy("The event is not due yet.")
    try:
        if not begun:
            _wake(services, job, event, free_lane)
    except TurnedAway as reason:
        logger.warning("An event in %s was skipped. %s", folder, reason)
    # Counted from now, so that missed repeats collapse into the one that has just run.
    after = max(services.clock.now(), event.due)
    following = next_time(event.cron, event.timezone, after) if event.cron else None

    def advance(calendar: Calendar) -> None:
        if calendar.events.get(event.id) == event:
            del calendar.events[event.id]
            if following:
                calendar.events[event.id] = event.model_copy(update={"due": following})

    if advanced := record.update(advance).events.get(event.id):
        queue_event(services.queue, folder, advanced, clock=services.clock)


def queue_events(services: Services) -> None:
    """The safety net: for events beyond the queue's horizon until now, and those whose job was lost."""
    clock = services.clock
    for path in services.store.list(f".state/{FOLDER}"):
        folder = path.removeprefix(f".state/{FOLDER}/").removesuffix(".json")
        for event in calendar_record(services.store, folder).read().events.values():
            copy = f"{clock.time():.0f}" if event.due < clock.now() else ""
            queue_event(services.queue, folder, event, copy, clock)


def _ts(event_id: str, due: float) -> str:
    return f"{event_id}-{due:.0f}"


def _wake(services: Services, job: Job, event: Event, free_lane: Callable[[], None]) -> None:
    message = Message(
        ts=_ts(event.id, event.due.timestamp()),
        date=event.due,
        author=event.author,
        text=event.text,
        thread=event.thread,
    )
    incoming = Incoming(
        channel=event.channel,
        message=message,
        private=event.private,
        answer_thread=event.thread,
        is_event=True,
    )
    settings = load_settings(services.store)
    settings.require_valid()
    platform = services.platforms[event.channel.platform]
    is_in = platform.is_in(event.channel)
    if not (is_in or event.private):
        raise TurnedAway("Its channel was deleted, or the bot is no longer in it.")
    place = platform.locate(event.channel, settings)
    if event.book not in Audience.of(incoming, place).books:
        if place.is_guess and is_in:
            raise Unavailable("An event waits, because its channel's visibility is unknown.")
        raise TurnedAway("Its place may have a wider audience than when it was made.")
    if event.cron or event.is_chained:
        require_budget(settings, tokens_spent_today(services.store))
    take_turn(services, Ticket(job=job, incoming=incoming, book=event.book), free_lane)
