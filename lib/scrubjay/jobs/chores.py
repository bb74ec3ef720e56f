"""The scheduled run's tidying: due reminders, what a dead worker left, and data that has had its time."""

from contextlib import suppress

from scrubjay.agents.agent import AgentError
from scrubjay.erasure.retention import apply_retention
from scrubjay.errors import ConfigError
from scrubjay.jobs.catalog import COLLECTIONS
from scrubjay.jobs.faults import valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.jobs.learning import queue_overdue_passes
from scrubjay.jobs.reminders import queue_reminders
from scrubjay.jobs.turns import revive
from scrubjay.layout import Folder
from scrubjay.migration import import_from_letta


class InFolder(Payload):
    folder: Folder


def run_chores(delivery: Delivery, payload: Payload) -> None:
    services = delivery.services
    queue_reminders(services)
    queue_overdue_passes(services)
    revive(services)
    for collection in COLLECTIONS:
        collection.expire(services.store, services.clock.time())
    import_from_letta(services)
    # The health check reports a Letta that is down.
    with suppress(AgentError, ConfigError):
        services.mirror.detach_abandoned()


def run_retention(delivery: Delivery, payload: InFolder) -> None:
    settings = valid_settings(delivery.services.store)
    if settings and settings.retention_days:
        apply_retention(delivery.services, payload.folder, settings.retention_days)
