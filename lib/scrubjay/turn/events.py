"""Things that the agent has scheduled, and when each falls due."""

from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AwareDatetime, BaseModel

from scrubjay.chat import Channel, Person
from scrubjay.clock import SYSTEM_CLOCK, Clock
from scrubjay.errors import Refused
from scrubjay.queues.queue import Job, Queue
from scrubjay.storage.records import Record
from scrubjay.storage.store import Store
from scrubjay.text.time_zones import zone_named

FOLDER = "events"
MAX_EVENTS_PER_CHANNEL = 25
MIN_INTERVAL = timedelta(minutes=5)
QUEUE_HORIZON = timedelta(days=28)
"""Cloud Tasks schedules 30 days ahead. The scheduled run queues later events as they come near."""


class Event(BaseModel):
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
    is_chained: bool = False
    """Made by another event, and so able to repeat like a cron line."""


class Calendar(BaseModel):
    events: dict[str, Event] = {}


def calendar_record(store: Store, folder: str) -> Record[Calendar]:
    return Record(store, f"{FOLDER}/{folder}", Calendar)


def queue_event(queue: Queue, folder: str, event: Event, copy: str = "", clock: Clock = SYSTEM_CLOCK) -> None:
    """`copy` gives the job a new name, where the queue may still remember a lost one."""
    due = event.due.timestamp()
    if due - clock.time() < QUEUE_HORIZON.total_seconds():
        job = Job(
            f"event/{folder}/{event.id}/{due}/{copy}", "event", {"folder": folder, "id": event.id, "due": due}
        )
        queue.put(job, max(0, due - clock.time()))


def zone(name: str) -> ZoneInfo:
    if found := zone_named(name):
        return found
    raise Refused("Give timezone as an IANA name, such as Europe/Paris or UTC.")


def next_time(cron: str, timezone: str, after: datetime) -> datetime | None:
    times = (due.astimezone(UTC) for due in CronSim(cron, after.astimezone(zone(timezone))))
    # In the hour that repeats when clocks go back, the next local time may already have passed.
    return next((due for due in times if due > after), None)


def first_time(cron: str, timezone: str, after: datetime) -> datetime:
    try:
        # Two days of the most frequent schedule allowed show every gap that it has.
        times = list(islice(CronSim(cron, after.astimezone(UTC)), 2 * 24 * 12))
    except (CronSimError, ValueError) as error:
        raise Refused(f"Give cron as five fields, such as '0 9 * * mon-fri'. {error}.") from None
    if any(later - earlier < MIN_INTERVAL for earlier, later in pairwise(times)):
        raise Refused(
            f"That repeats too often. Leave at least {MIN_INTERVAL.seconds // 60} minutes between runs."
        )
    if (first := next_time(cron, timezone, after)) is None:
        raise Refused("That cron line never comes true. Correct it.")
    return first
