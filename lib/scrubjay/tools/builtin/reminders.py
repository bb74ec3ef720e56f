"""Tools for reminders and recurring tasks."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from pydantic import Field

from scrubjay.core.chat import Channel, Person
from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json
from scrubjay.memory.context import Context
from scrubjay.memory.history.record import Reference
from scrubjay.tools import calendar
from scrubjay.tools.calendar import PlaceReminders, StoredReminder
from scrubjay.tools.tool import Arguments, ToolContext

_MODEL_DELAY = timedelta(minutes=5)
"""A time this recent has passed while the model was thinking, and fires at once."""


class Schedule(Arguments):
    text: str = Field(min_length=1, max_length=2000)
    at: str = Field(default="", description="Once: ISO 8601.")
    cron: str = Field(default="", max_length=200)
    timezone: str = Field(default="", max_length=100, description="IANA name.")
    notify: list[str] = Field(default=[], description="@names from earlier messages.")
    channel: str = Field(default="", max_length=200, description="Admins: post there instead.")
    digest: bool = Field(default=False, description="Admins: post the server's digest.")


class Cancel(Arguments):
    event_id: str


def can_wake(request: Context) -> bool:
    return request.trigger.can_post_later


def schedule_event(context: ToolContext, arguments: Schedule) -> Json:
    """Set a reminder or task. You are woken with only the text. It pings the user and those mentioned.

    It takes `at` for one time, or `cron` with `timezone`, which defaults to the asker's. The result is the
    event, with its `id`. The three event tools are offered only where the bot can post later.
    """
    trigger, is_chained = context.trigger, context.trigger.said is None
    # A command also reaches the bot from channels that it is not in. A private event goes by DM.
    may_be_outside = trigger.message.is_command and not trigger.private
    if not trigger.can_post_later or (may_be_outside and not context.request.access.has_bot()):
        raise ToolError("You cannot post here later. Have them ask in a DM, or where you have been added.")
    channel = _channel_of(context, arguments)
    is_here = channel.folder == trigger.channel.folder and not arguments.digest
    if not arguments.timezone.strip() and (zone := context.request.zone()):
        arguments = arguments.model_copy(update={"timezone": zone.key})
    people = [person for person in trigger.message.mentions if person.id in trigger.named]
    people += to_notify(context, arguments.notify)
    named = tuple(dict.fromkeys([*trigger.named, *(person.id for person in people)]))
    event = StoredReminder(
        id=context.new_id("event", arguments),
        text=arguments.text,
        due=_first_time(arguments, context.request.workspace.clock.now(), is_chained),
        cron=arguments.cron.strip(),
        timezone=arguments.timezone.strip() or "UTC",
        channel=channel,
        thread=trigger.answer_thread if is_here else None,
        private=trigger.private and is_here,
        book=context.audience.book,
        author=trigger.message.author,
        named=() if context.audience.is_personal or arguments.digest else named,
        is_chained=is_chained,
        is_digest=arguments.digest,
    )
    if event.is_digest:
        calendar.zone(event.timezone)
        return _shown(context, _reminders(context).add(event))
    names = {person.id: f"@{person.name}" for person in people}
    others = [names.get(each, "someone whom they named") for each in event.named if each != event.author.id]
    return _shown(context, _reminders(context).add(event)) | {"notifies only": ["the user", *others]}


def _channel_of(context: ToolContext, arguments: Schedule) -> Channel:
    """Return where an event is to post. Words from a private place stay there, and a digest takes none."""
    request, here, given = context.request, context.trigger.channel, arguments.channel.strip()
    is_named = given and given.strip("<#>") != here.id
    place = request.archive().place_named(given) if is_named else request.place
    if place.channel.folder == here.folder and not arguments.digest:
        return here
    if not request.asker.is_admin:
        raise ToolError("Only an admin may order a digest, or an event in another channel. Tell the user.")
    if not (arguments.digest or context.audience.is_public):
        raise ToolError("What is said here is private. Have them ask in that channel, or in a public one.")
    viewer = context.trigger.destination.model_copy(update={"channel": place.channel})
    if (
        place.channel.is_dm
        or place.is_forum
        or not request.platform.access(viewer, request.settings).has_bot()
    ):
        raise ToolError("You cannot post that there. Give a channel that you are in, and no forum or DM.")
    return place.channel


def to_notify(context: ToolContext, names: Sequence[object]) -> list[Person]:
    """Find these names among the people whom the asker mentioned in the last hour. No other can be added."""
    chosen = {str(name).strip("<@> ").casefold() for name in names}
    people = (
        context.request.last_hour.read().named_in(context.trigger) if chosen and context.trigger.said else []
    )
    return [person for person in people if chosen & {person.id.casefold(), person.name.casefold()}]


def list_events(context: ToolContext, arguments: Arguments) -> Json:
    """List reminders and tasks.

    It gives the `events` that may be seen from this place, each with `id`, `text` and `at`.
    """
    return {"events": [_shown(context, each) for each in _reminders(context).visible()]}


def cancel_event(context: ToolContext, arguments: Cancel) -> Json:
    """Cancel a reminder or task.

    It cancels the asker's own event, or for an admin anyone's. If someone else's event pings the asker, it
    stays and no longer pings them.
    """
    if _reminders(context).cancel(arguments.event_id, context.request.asker.is_admin):
        return {"cancelled": arguments.event_id}
    return {"result": "It is someone else's, so it stays, but it no longer notifies the user."}


def _first_time(arguments: Schedule, now: datetime, is_chained: bool) -> datetime:
    at, cron, timezone = arguments.at.strip(), arguments.cron.strip(), arguments.timezone.strip()
    if bool(at) == bool(cron):
        raise ToolError("Give either at, or cron with timezone.")
    if cron:
        if not timezone:
            raise ToolError(
                "Give timezone with cron, such as Europe/Paris or UTC. Ask if you do not know it."
            )
        return calendar.first_time(cron, timezone, now)
    try:
        due = datetime.fromisoformat(at)
        if due.tzinfo is None and not timezone:
            raise ToolError("Give at with an offset, such as 2027-01-31T09:00:00Z, or give timezone too.")
        due = due.replace(tzinfo=due.tzinfo or calendar.zone(timezone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ToolError("Give at in ISO 8601, such as 2027-01-31T09:00:00Z.") from None
    # An event may not keep the agent awake by scheduling the next at once.
    earliest = now + calendar.MIN_INTERVAL if is_chained else None
    if due < (earliest or now - _MODEL_DELAY):
        raise ToolError(f"That is too early. Give a time after {earliest or now:%Y-%m-%dT%H:%M:%SZ}.")
    return due


def _reminders(context: ToolContext) -> PlaceReminders:
    workspace = context.request.workspace
    return PlaceReminders(workspace.store, workspace.queue, workspace.clock, context.audience)


def _shown(context: ToolContext, event: StoredReminder) -> Json:
    context.record(Reference(source="reminders", id=event.id, people=[event.author.id]))
    repeats = {"cron": event.cron, "timezone": event.timezone} if event.cron else {}
    shown: Json = {"id": event.id, "text": event.text, "at": event.due.isoformat(), **repeats}
    if not event.private and event.channel.folder != context.trigger.channel.folder:
        shown["channel"] = event.channel.id
    return shown | ({"digest": True} if event.is_digest else {})
