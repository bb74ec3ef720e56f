"""Words outside the history and the memories: in waiting work, dead drafts and an old server's home."""

import time
from contextlib import suppress

from scrubjay.chat import Command, Incoming, Trigger
from scrubjay.erasure.plan import Plan
from scrubjay.errors import ScrubjayError
from scrubjay.layout import STATE
from scrubjay.queues.embedded import QUEUE
from scrubjay.queues.failed import FAILED
from scrubjay.queues.queue import Job
from scrubjay.storage.collection import HOUR_SECONDS, Collection, Erasure, Personal, copied
from scrubjay.storage.store import DRAFTS, Store
from scrubjay.text.json_text import SHAPE_ERRORS, decode_object
from scrubjay.turn.pending import PENDING, PendingTurn
from scrubjay.turn.services import Services

DRAFT_SECONDS = 30
"""A draft that has lain still for this long belongs to a dead process."""


def _erase_drafts(store: Store, collection: Collection, erasure: Erasure) -> None:
    """A killed writer's draft may hold anything. A living writer's is waited for."""
    for path in store.list(collection.folder):
        deadline = time.monotonic() + 10 * DRAFT_SECONDS
        while (stat := store.stat(path)) and stat.modified > time.time() - DRAFT_SECONDS:
            if time.monotonic() > deadline:
                break
            time.sleep(0.2)
        store.delete(path)


DRAFT_FILES = Collection(DRAFTS.removeprefix(f"{STATE}/"), Personal(_erase_drafts), keep_seconds=HOUR_SECONDS)
EMBEDDED_HOME = Collection("letta", copied)


def erase_from_old_home(store: Store, conversations: list[str]) -> None:
    """The embedded server's files of these conversations, which stay behind when an install moves on."""
    # The App Server's client loads websockets, which a worker on the REST API should not pay for at start.
    from scrubjay.agents.app_server.files import folder_name

    ids = {conversation.partition(".")[0] for conversation in conversations}
    names = ids | set(map(folder_name, ids))
    for path in store.list(EMBEDDED_HOME.folder) if names else ():
        if path.split("/")[-2] in names:
            store.delete(path)


def work_to_erase(services: Services, plan: Plan) -> dict[str, Trigger | None]:
    """Pending turns, queued jobs and set-aside jobs by path, each with its message if it has one."""
    store, subject = services.store, plan.subject
    found: dict[str, Trigger | None] = {}
    for path in (path for collection in (PENDING, QUEUE, FAILED) for path in store.list(collection.folder)):
        stored = store.read(path)
        # Reading a job may cost a call to its platform.
        if not stored or subject.id.encode() not in stored.data:
            continue
        trigger = _trigger_in(services, path, stored.data)
        if trigger is None:
            if any(f'"{subject.id}{end}'.encode() in stored.data for end in ('"', '\\"')):
                found[path] = None
        elif subject.is_person(trigger.sender.id) or trigger.channel.folder in plan.whole_folders:
            found[path] = trigger
        elif FAILED.claims(path) and any(map(subject.is_person, trigger.other_people)):
            found[path] = None
    return found


def _trigger_in(services: Services, path: str, data: bytes) -> Trigger | None:
    with suppress(ScrubjayError, *SHAPE_ERRORS):
        if PENDING.claims(path):
            return PendingTurn.model_validate_json(data).trigger
        job = Job.decode(decode_object(data)["job"].encode())
        if job.kind in ("turn", "ambient"):
            return PendingTurn(job=job, trigger=job.payload.get("trigger", job.payload)).trigger
        received = services.platforms[job.payload["platform"]].receive(job.payload["event"])
        if isinstance(received, Command | Incoming):
            return received.incoming if isinstance(received, Command) else received
    return None
