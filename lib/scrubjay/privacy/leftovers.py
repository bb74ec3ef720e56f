"""Erases text that is kept outside history and memory: in waiting jobs, drafts and an old Letta's files."""

import time
from collections.abc import Iterable
from contextlib import suppress

from scrubjay.core.chat import Command, Incoming, Trigger
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import SHAPE_ERRORS, decode_object
from scrubjay.core.layout import STATE
from scrubjay.memory.workspace import Workspace
from scrubjay.privacy.plan import Plan
from scrubjay.storage.collection import HOUR_SECONDS, Collection, Erasure, Personal, copied
from scrubjay.storage.lease import LEASES, Lease
from scrubjay.storage.queues.embedded import QUEUE
from scrubjay.storage.queues.failed import FAILED
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.rewrite import WAIT_SECONDS
from scrubjay.storage.store import DRAFTS, Store
from scrubjay.turn.pending import PENDING, PendingTurn

DRAFT_SECONDS = 30
"""A draft that has lain still for this long belongs to a dead process."""


def _erase_drafts(store: Store, collection: Collection, erasure: Erasure) -> None:
    """Delete every draft, since a killed writer's may hold anything. A living writer is waited for."""
    for path in store.list(collection.folder):
        deadline = time.monotonic() + 10 * DRAFT_SECONDS
        while (stat := store.stat(path)) and stat.modified > time.time() - DRAFT_SECONDS:
            if time.monotonic() > deadline:
                break
            time.sleep(0.2)
        store.delete(path)


DRAFT_FILES = Collection(DRAFTS.removeprefix(f"{STATE}/"), Personal(_erase_drafts), keep_seconds=HOUR_SECONDS)
"""Writes in progress. If it is lost, nothing happens, while no worker runs."""
EMBEDDED_HOME = Collection("letta", copied)
"""The embedded Letta server's home. If it is lost, the agent is made again."""


def erase_old_home(store: Store) -> None:
    """Delete the conversations of an embedded server that the install has moved on from."""
    for path in store.list(EMBEDDED_HOME.folder):
        if {"conversations", "transcripts"} & set(path.split("/")):
            store.delete(path)


def wait_for_writers(services: Workspace, kinds: Iterable[str]) -> None:
    """Wait for the holders of these kinds of lease. They have not seen the new tombstones."""
    for name in (name for kind in kinds for name in LEASES.keys(services.store, kind)):
        with Lease(services.store, name, services.config.lease_seconds, wait_seconds=WAIT_SECONDS):
            pass


def work_to_erase(services: Workspace, plan: Plan) -> dict[str, Trigger | None]:
    """Find the pending turns and the queued or set-aside jobs, by path, with their messages."""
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


def _trigger_in(services: Workspace, path: str, data: bytes) -> Trigger | None:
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
