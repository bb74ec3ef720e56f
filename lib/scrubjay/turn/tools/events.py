"""Tools for reminders and recurring tasks."""

from datetime import UTC, datetime, timedelta

from pydantic import Field

from scrubjay.errors import Refused
from scrubjay.text.json_text import Json
from scrubjay.turn import events
from scrubjay.turn.events import Calendar, Event, calendar_record
from scrubjay.turn.tools.tool import Arguments, Scope

_MODEL_DELAY = timedelta(minutes=5)
"""A time this recent has passed while the model was thinking, and fires at once."""


class Schedule(Arguments):
    text: str = Field(min_length=1, max_length=2000, description="What you are told when it is due.")
    at: str = Field(default="", description="For one time: YYYY-MM-DDTHH:MM, in timezone or with an offset.")
    cron: str = Field(default="", max_length=200, description="To repeat: five fields, such as 0 9 * * mon.")
    timezone: str = Field(
        default="", max_length=100, description="An IANA name, such as Europe/Paris or UTC."
    )


class Cancel(Arguments):
    event_id: str


def can_wake(scope: Scope) -> bool:
    return scope.incoming.can_post_later


def schedule_event(scope: Scope, arguments: Schedule) -> Json:
    """Set a reminder or a repeating task. You are woken here with the text, so make it complete."""
    incoming, folder, clock = scope.incoming, scope.audience.folder, scope.services.clock
    platform = scope.services.platforms[incoming.channel.platform]
    # A command also reaches the bot from channels that it is not in. A private event goes by DM.
    may_be_outside = incoming.message.is_command and not incoming.private
    if not incoming.can_post_later or (may_be_outside and not platform.is_in(incoming.channel)):
        raise Refused("You cannot post here later. Have them ask in a DM, or where you have been added.")
    if not arguments.timezone.strip() and (zone := scope.time_zone()):
        arguments = arguments.model_copy(update={"timezone": zone.key})
    event = Event(
        id=scope.new_id("event", arguments),
        text=arguments.text,
        due=_first_time(arguments, clock.now(), incoming.is_event),
        cron=arguments.cron.strip(),
        timezone=arguments.timezone.strip() or "UTC",
        channel=incoming.channel,
        thread=incoming.answer_thread,
        private=incoming.private,
        book=scope.audience.book,
        author=incoming.message.author,
        is_chained=incoming.is_event,
    )

    def add(calendar: Calendar) -> None:
        calendar.events.setdefault(event.id, event)
        if len(calendar.events) > events.MAX_EVENTS_PER_CHANNEL:
            raise Refused(f"This place has {events.MAX_EVENTS_PER_CHANNEL} events already. Cancel one first.")

    saved = calendar_record(scope.services.store, folder).update(add).events[event.id]
    events.queue_event(scope.services.queue, folder, saved, clock=clock)
    return _shown(saved)


def list_events(scope: Scope, arguments: Arguments) -> Json:
    """List the reminders and tasks that are set here."""
    calendar = calendar_record(scope.services.store, scope.audience.folder).read()
    return {
        "events": [_shown(event) for event in calendar.events.values() if event.book in scope.audience.books]
    }


def cancel_event(scope: Scope, arguments: Cancel) -> Json:
    """Cancel a reminder or task."""
    record = calendar_record(scope.services.store, scope.audience.folder)
    event = record.read().events.get(arguments.event_id)
    if event is None or event.book not in scope.audience.books:
        raise Refused("There is no such event here. Call list_events for the ids.")
    record.update(lambda calendar: calendar.events.pop(event.id, None))
    return {"cancelled": event.id}


def _first_time(arguments: Schedule, now: datetime, is_chained: bool) -> datetime:
    at, cron, timezone = arguments.at.strip(), arguments.cron.strip(), arguments.timezone.strip()
    if bool(at) == bool(cron):
        raise Refused("Give either at, or cron with timezone.")
    if cron:
        if not timezone:
            raise Refused("Give timezone with cron, such as Europe/Paris or UTC. Ask if you do not know it.")
        return events.first_time(cron, timezone, now)
    try:
        due = datetime.fromisoformat(at)
        if due.tzinfo is None and not timezone:
            raise Refused("Give at with an offset, such as 2027-01-31T09:00:00Z, or give timezone too.")
        due = due.replace(tzinfo=due.tzinfo or events.zone(timezone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Refused("Give at in ISO 8601, such as 2027-01-31T09:00:00Z.") from None
    # An event may not keep the agent awake by scheduling the next at once.
    earliest = now + events.MIN_INTERVAL if is_chained else None
    if due < (earliest or now - _MODEL_DELAY):
        raise Refused(f"That is too early. Give a time after {earliest or now:%Y-%m-%dT%H:%M:%SZ}.")
    return due


def _shown(event: Event) -> Json:
    repeats = {"cron": event.cron, "timezone": event.timezone} if event.cron else {}
    return {"id": event.id, "text": event.text, "at": event.due.isoformat(), **repeats}
