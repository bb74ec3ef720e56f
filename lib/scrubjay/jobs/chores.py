"""The scheduled run's tidying: due events, blocks that a dead worker left, and state that has served."""

from contextlib import suppress

from scrubjay.agents.agent import AgentError
from scrubjay.errors import ConfigError
from scrubjay.jobs import commands
from scrubjay.jobs.events import queue_events
from scrubjay.memory.holds import HOLD_SECONDS
from scrubjay.queues import failed
from scrubjay.storage.store import DRAFTS, Conflict
from scrubjay.turn import inbox, limits
from scrubjay.turn.conversation import ANSWERED_SECONDS
from scrubjay.turn.services import Services

_DAY_SECONDS = 24 * 3600
_KEEP_SECONDS = {
    f".state/{commands.FOLDER}": ANSWERED_SECONDS,
    f".state/{limits.FOLDER}": 3600,
    failed.FOLDER: 30 * _DAY_SECONDS,
    ".state/leases": _DAY_SECONDS,
    DRAFTS: 3600,
}


def run_chores(services: Services) -> None:
    store = services.store
    queue_events(services)
    _revive_tickets(services)
    for folder, seconds in _KEEP_SECONDS.items():
        for path in store.list(folder):
            if (stat := store.stat(path)) and stat.modified < services.clock.time() - seconds:
                with suppress(Conflict):
                    store.delete(path, expect=stat.version)
    # The health check reports a Letta that is down.
    with suppress(AgentError, ConfigError):
        services.people.holds.sweep()


def _revive_tickets(services: Services) -> None:
    """A waiting message is some job's to answer, unless the queue has lost that job."""
    store = services.store
    for path in store.list(inbox.FOLDER):
        stat, ticket = store.stat(path), inbox.Inbox(store, "").read(path)
        if stat and ticket and stat.modified < services.clock.time() - HOLD_SECONDS:
            services.queue.put(ticket.job._replace(round=int(services.clock.time())))
