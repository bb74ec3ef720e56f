"""What `.state/` holds of a person or a channel beside the history: waiting work, counts and names."""

import time
from contextlib import suppress
from functools import partial

from scrubjay.chat import Command, Incoming
from scrubjay.erasure import retention
from scrubjay.erasure.plan import Plan, Subject
from scrubjay.errors import ScrubjayError
from scrubjay.history import cursor
from scrubjay.platforms.directory import Names
from scrubjay.queues import embedded, failed
from scrubjay.queues.queue import Job
from scrubjay.storage.records import Record
from scrubjay.storage.store import DRAFTS, Store
from scrubjay.text.json_text import SHAPE_ERRORS, decode_object
from scrubjay.turn import inbox, usage
from scrubjay.turn.services import Services

DRAFT_SECONDS = 30
"""A draft that has lain still for this long belongs to a dead process."""
ANONYMOUS = "erased"
_PERSONAL_RECORDS = "preferences", "limits", "commands"


def record_names(store: Store, folder: str) -> list[str]:
    return [
        path.removeprefix(f".state/{folder}/").removesuffix(".json")
        for path in store.list(f".state/{folder}")
    ]


def is_ticket(path: str) -> bool:
    return path.startswith(f"{inbox.FOLDER}/")


def doomed_work(services: Services, plan: Plan) -> dict[str, Incoming | None]:
    """Tickets, queued jobs and set-aside jobs by path, each with its message if it has one."""
    store, subject = services.store, plan.subject
    found: dict[str, Incoming | None] = {}
    for path in (
        path for folder in (inbox.FOLDER, embedded.FOLDER, failed.FOLDER) for path in store.list(folder)
    ):
        stored = store.read(path)
        # Reading a job may cost a call to its platform.
        if not stored or subject.id.encode() not in stored.data:
            continue
        incoming = _message_in(services, path, stored.data)
        if incoming is None:
            if any(f'"{subject.id}{end}'.encode() in stored.data for end in ('"', '\\"')):
                found[path] = None
        elif subject.is_person(incoming.message.author.id) or incoming.channel.folder in plan.whole_folders:
            found[path] = incoming
        elif (
            path.startswith(failed.FOLDER)
            and incoming.quoted
            and subject.is_person(incoming.quoted.author.id)
        ):
            found[path] = None
    return found


def erase_holdings(store: Store, plan: Plan) -> None:
    subject = plan.subject
    for day in record_names(store, usage.FOLDER):
        Record(store, f"{usage.FOLDER}/{day}", usage.Day).update(partial(_anonymise, plan))
    for platform in record_names(store, "directory"):
        Record(store, f"directory/{platform}", Names).update(partial(_drop_name, subject))
    for folder in plan.folders:
        retention.retention_record(store, folder).update(lambda saved: saved.speakers.discard(subject.name))
    for folder in _PERSONAL_RECORDS:
        for name in record_names(store, folder):
            if subject.is_person(name.rpartition("/")[2]):
                store.delete(f".state/{folder}/{name}.json")
    # Backfill fetches a lost page again.
    for path in store.list(cursor.FOLDER):
        folder, is_staged, _ = path.removeprefix(f"{cursor.FOLDER}/").partition("/staged/")
        if is_staged and (folder in plan.whole_folders | plan.folders or _names(store, path, subject)):
            store.delete(path)


def erase_drafts(store: Store) -> None:
    """A killed writer's draft may hold anything. A living writer's is waited for."""
    for path in store.list(DRAFTS):
        deadline = time.monotonic() + 10 * DRAFT_SECONDS
        while (stat := store.stat(path)) and stat.modified > time.time() - DRAFT_SECONDS:
            if time.monotonic() > deadline:
                break
            time.sleep(0.2)
        store.delete(path)


def _message_in(services: Services, path: str, data: bytes) -> Incoming | None:
    with suppress(ScrubjayError, *SHAPE_ERRORS):
        if is_ticket(path):
            return inbox.Ticket.model_validate_json(data).incoming
        job = Job.decode(decode_object(data)["job"].encode())
        if job.kind == "ambient":
            return Incoming.model_validate(job.payload)
        received = services.platforms[job.payload["platform"]].receive(job.payload["event"])
        if isinstance(received, Command | Incoming):
            return received.incoming if isinstance(received, Command) else received
    return None


def _names(store: Store, path: str, subject: Subject) -> bool:
    stored = store.read(path)
    return stored is not None and f'"{subject.id}"'.encode() in stored.data


def _anonymise(plan: Plan, day: usage.Day) -> None:
    """The tokens stay, because the day's budget counts them."""
    for channel, people in list(day.channels.items()):
        for person in [p for p in people if channel in plan.whole_folders or plan.subject.is_person(p)]:
            nobody = day.channels.setdefault(ANONYMOUS, {})
            nobody[ANONYMOUS] = nobody.get(ANONYMOUS, usage.Tally()) + people.pop(person)
    day.channels = {channel: people for channel, people in day.channels.items() if people}


def _drop_name(subject: Subject, names: Names) -> None:
    for table in (names.people,) if subject.kind == "user" else (names.channels, names.servers):
        table.pop(subject.id, None)
