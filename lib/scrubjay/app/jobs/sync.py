"""The job that keeps a site or a repository in step, and the chore that queues it."""

from scrubjay.app.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.app.migration import screen_knowledge
from scrubjay.core.clock import INDEX_SECONDS
from scrubjay.memory.knowledge.sources import PROGRESS, SOURCES, Source, find_source
from scrubjay.memory.knowledge.sync import Sync
from scrubjay.storage.lease import Busy
from scrubjay.storage.queues.queue import Job, Later
from scrubjay.storage.store import Files
from scrubjay.turn.services import Services

BUSY_SECONDS = 60
PAUSE_SECONDS = 2
"""Between two steps, so that a command that waits for the source gets its turn."""


class Synced(Payload):
    source: str
    """Its key."""


def due_sources(services: Services, files: Files) -> list[Source]:
    """A folder is never due, since it lies on the operator's machine."""
    sources = SOURCES.at(services.store).read().sources if files.stat(SOURCES.path()) else []
    return [each for each in sources if each.kind != "folder" and each.due <= services.clock.time()]


def queue_syncs(services: Services) -> None:
    for source in due_sources(services, services.store):
        services.queue.put(
            Job(f"sync/{source.key}/{services.clock.time():.0f}", "sync", {"source": source.key})
        )


def run_sync(delivery: Delivery, payload: Synced) -> Later | None:
    services, store = delivery.services, delivery.services.store
    if not (valid_settings(store) and (source := find_source(store, payload.source))):
        return None
    sync = Sync(services, source.server)
    try:
        with sync.lease(source.key) as lease:
            # Whoever had the lease may have removed the source, or read it to its end.
            source = find_source(store, source.key)
            if not source or not (
                source.due <= services.clock.time() or PROGRESS.at(store, source.key).read().waiting
            ):
                return None
            is_done = sync.step(source, lease)
    except Busy:
        return Later(BUSY_SECONDS)
    if sync.has_changed:
        screen_knowledge(services)
        sync.library.prepare(INDEX_SECONDS / 2)
    return None if is_done else Later(PAUSE_SECONDS)
