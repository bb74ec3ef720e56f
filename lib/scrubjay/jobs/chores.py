"""The scheduled run's tidying: due reminders, what a dead worker left, and data that has had its time."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from scrubjay.agents.agent import AgentError
from scrubjay.erasure.retention import apply_retention
from scrubjay.errors import ConfigError, Malformed
from scrubjay.jobs.catalog import COLLECTIONS
from scrubjay.jobs.faults import log_fault, valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.jobs.learning import overdue_passes, queue_overdue_passes
from scrubjay.jobs.reminders import is_any_due_soon, queue_reminders
from scrubjay.jobs.turns import abandoned, revive
from scrubjay.layout import Folder
from scrubjay.memory.holds import HOLDS
from scrubjay.migration import awaits_letta, import_from_letta
from scrubjay.platforms.platform import PlatformError
from scrubjay.platforms.upkeep import Upkeep
from scrubjay.settings import Profile
from scrubjay.storage.store import Files
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)


class Chores(Payload):
    only: str = ""
    """The name of the chore to do. Without a name, all are done."""


class InFolder(Payload):
    folder: Folder


class Chore(NamedTuple):
    has_work: Callable[[Services, Files], object]
    """Every scheduled run asks this, so it may list nothing and write nothing."""
    do: Callable[[Services], None]
    repeats: bool = False
    """Whether the chore is also due every few hours."""


def _has_expired(services: Services, files: Files) -> bool:
    return any(any(each.expired(files, services.clock.time())) for each in COLLECTIONS)


def _expire(services: Services) -> None:
    for collection in COLLECTIONS:
        collection.expire(services.store, services.clock.time())


def _detach_abandoned(services: Services) -> None:
    # The health check reports a Letta that is down.
    with suppress(AgentError, ConfigError):
        services.mirror.detach_abandoned()


CHORES = {
    "reminders": Chore(is_any_due_soon, queue_reminders, repeats=True),
    "passes": Chore(lambda services, files: any(overdue_passes(services, files)), queue_overdue_passes),
    "turns": Chore(abandoned, revive),
    "expiry": Chore(_has_expired, _expire),
    "migration": Chore(awaits_letta, import_from_letta),
    "blocks": Chore(lambda _, files: HOLDS.keys(files), _detach_abandoned),
}


def run_chores(delivery: Delivery, payload: Chores) -> None:
    if payload.only and payload.only not in CHORES:
        raise Malformed("The job names no chore.")
    for name in [payload.only] if payload.only else CHORES:
        CHORES[name].do(delivery.services)


def run_retention(delivery: Delivery, payload: InFolder) -> None:
    settings = valid_settings(delivery.services.store)
    if settings and settings.retention_days:
        apply_retention(delivery.services, payload.folder, settings.retention_days)


def run_maintenance(delivery: Delivery, payload: Payload) -> None:
    """Cache each platform's names of channels and people, and apply the `profile` setting there."""
    settings = valid_settings(delivery.services.store)
    for name, platform in delivery.services.platforms.items():
        if not isinstance(platform, Upkeep):
            continue
        try:
            platform.load_directory()
        except PlatformError as fault:
            log_fault(platform, f"The directory on {name}", fault)
        if settings and settings.profile != Profile():
            try:
                for line in platform.apply_profile(settings.profile):
                    logger.warning("%s", line)
            except PlatformError as fault:
                log_fault(platform, f"The profile on {name}", fault)
