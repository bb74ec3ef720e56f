"""Things that the agent has scheduled, and when each falls due."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AwareDatetime, BaseModel

from scrubjay.core.chat import Channel, Message, Person, Reminder
from scrubjay.core.clock import SYSTEM_CLOCK, Clock
from scrubjay.core.errors import ToolError
from scrubjay.core.layout import Folder
from scrubjay.memory.facts.audience import Audience
from scrubjay.storage.collection import Erasure
from scrubjay.storage.queues.queue import Job, Queue
from scrubjay.storage.records import Records, by_editing
from scrubjay.storage.store import Store
from scrubjay.text.periods import zone_named

MAX_EVENTS_PER_CHANNEL = 25
"""Limit (Built-in tools): A place may have {} reminders, which repeat at least {MIN_INTERVAL} minutes apart.
Past it, the tool refuses.
"""
MIN_INTERVAL = timedelta(minutes=5)
QUEUE_HORIZON = timedelta(days=28)
"""Cloud Tasks schedules 30 days ahead.

Limit (Jobs and storage): A reminder's job is queued up to {} days ahead. Past it, a later scheduled run
queues it.
"""


class StoredReminder(BaseModel):
    """A reminder or a repeating task. The tools call it an event."""

    id: str
    text: str
    due: AwareDatetime
    cron: str = ""
    timezone: str = "UTC"
    channel: Channel
    thread: str | None
    private: bool
    book: str
    author: Person
    named: tuple[str, ...] = ()
    """The ids of the people whom its author mentioned in asking for it."""
    is_chained: bool = False
    """Made by another event, and so able to repeat like a cron line."""
    is_digest: bool = False
    """It posts a digest, and wakes no agent."""

    def _pings(self, can_see: Callable[[Person, Channel], bool]) -> tuple[str, ...]:
        """List whom to notify: its author and those whom they named. A DM needs no ping."""
        if self.private or self.channel.is_dm:
            return ()
        # On Discord, a mention would add someone to a private thread.
        people = dict.fromkeys([self.author.id, *self.named])
        return tuple(each for each in people if can_see(Person(id=each, name=each), self.channel))

    def stop_pinging(self, person: str | None) -> None:
        self.named = tuple(each for each in self.named if each != person)

    def trigger(self, can_see: Callable[[Person, Channel], bool]) -> Reminder:
        """Make the trigger of the turn that is due."""
        ts = f"{self.id}-{self.due.timestamp():.0f}"
        return Reminder(
            channel=self.channel,
            message=Message(ts=ts, date=self.due, author=self.author, text=self.text, thread=self.thread),
            private=self.private,
            answer_thread=self.thread,
            book=self.book,
            repeats=bool(self.cron),
            is_chained=self.is_chained,
            pings=self._pings(can_see),
        )

    def is_erased(self, folder: str, erasure: Erasure) -> bool:
        return self.author.id == erasure.person or not erasure.whole_folders.isdisjoint(
            {folder, self.channel.folder}
        )


class Calendar(BaseModel):
    events: dict[str, StoredReminder] = {}


def _erase(calendar: Calendar, folder: str, erasure: Erasure) -> None:
    calendar.events = {
        name: each for name, each in calendar.events.items() if not each.is_erased(folder, erasure)
    }
    for event in calendar.events.values():
        event.stop_pinging(erasure.person)


def _export(calendar: Calendar, folder: str, person: str) -> list[object]:
    """Export the person's own events, and the due times of those that only notify them."""
    events = calendar.events.values()
    own = [each.model_dump(mode="json") for each in events if each.author.id == person]
    return [*own, *({"notifies you at": each.due.isoformat()} for each in events if person in each.named)]


REMINDERS = Records("events", by_editing(_erase, _export), Calendar)
"""Reminders and repeating tasks. If it is lost, they are forgotten."""


class PlaceReminders:
    """The reminders as one turn may use them."""

    def __init__(self, store: Store, queue: Queue, clock: Clock, audience: Audience) -> None:
        self.clock = clock
        self._queue = queue
        self._audience = audience
        self._record = REMINDERS.at(store, audience.folder)

    def add(self, new: StoredReminder) -> StoredReminder:
        def add(calendar: Calendar) -> None:
            calendar.events.setdefault(new.id, new)
            if len(calendar.events) > MAX_EVENTS_PER_CHANNEL:
                raise ToolError(f"This place has {MAX_EVENTS_PER_CHANNEL} events already. Cancel one first.")

        saved = self._record.update(add).events[new.id]
        queue_reminder(self._queue, self._audience.folder, saved, clock=self.clock)
        return saved

    def visible(self) -> list[StoredReminder]:
        return [each for each in self._record.read().events.values() if each.book in self._audience.books]

    def cancel(self, event_id: str, is_admin: bool) -> bool:
        """Cancel it for its author or an admin. For someone whom it names, stop the ping and return False."""
        sender = self._audience.sender.id
        if not (event := next((each for each in self.visible() if each.id == event_id), None)):
            raise ToolError("There is no such event here. Call list_events for the ids.")
        if is_admin or event.author.id == sender:
            self._record.update(lambda calendar: calendar.events.pop(event_id, None))
            return True
        if sender not in event.named:
            raise ToolError("That is someone else's event. Only they or an admin may cancel it.")
        self._record.update(lambda calendar: calendar.events.get(event_id, event).stop_pinging(sender))
        return False


def queue_reminder(
    queue: Queue, folder: Folder, event: StoredReminder, copy: str = "", clock: Clock = SYSTEM_CLOCK
) -> None:
    """Queue a reminder's job if it is due within QUEUE_HORIZON.

    `copy` gives the job a new name, since the queue may still remember the name of a lost one.
    """
    due = event.due.timestamp()
    if due - clock.time() < QUEUE_HORIZON.total_seconds():
        job = Job(
            f"event/{folder}/{event.id}/{due}/{copy}", "event", {"folder": folder, "id": event.id, "due": due}
        )
        queue.put(job, max(0, due - clock.time()))


def zone(name: str) -> ZoneInfo:
    if found := zone_named(name):
        return found
    raise ToolError("Give timezone as an IANA name, such as Europe/Paris or UTC.")


def next_time(cron: str, timezone: str, after: datetime) -> datetime | None:
    times = (due.astimezone(UTC) for due in CronSim(cron, after.astimezone(zone(timezone))))
    # In the hour that repeats when clocks go back, the next local time may already have passed.
    return next((due for due in times if due > after), None)


def last_time(cron: str, timezone: str, until: datetime) -> datetime | None:
    """Return the latest time of a cron line that is not after `until`."""
    start = (until + timedelta(hours=1, seconds=1)).astimezone(zone(timezone))
    # It starts an hour later, for the hour that repeats when clocks go back.
    times = (due.astimezone(UTC) for due in CronSim(cron, start, reverse=True))
    return next((due for due in times if due <= until), None)


def first_time(cron: str, timezone: str, after: datetime) -> datetime:
    try:
        # Two days of the most frequent schedule allowed show every gap that it has.
        times = list(islice(CronSim(cron, after.astimezone(UTC)), 2 * 24 * 12))
    except (CronSimError, ValueError) as error:
        raise ToolError(f"Give cron as five fields, such as '0 9 * * mon-fri'. {error}.") from None
    if any(later - earlier < MIN_INTERVAL for earlier, later in pairwise(times)):
        raise ToolError(
            f"That repeats too often. Leave at least {MIN_INTERVAL.seconds // 60} minutes between runs."
        )
    if (first := next_time(cron, timezone, after)) is None:
        raise ToolError("That cron line never comes true. Correct it.")
    return first
