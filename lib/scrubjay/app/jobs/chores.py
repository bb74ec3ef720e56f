"""The small background jobs: tidying, retention, names and profile, the search index and lists of tools."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from pydantic import Field

from scrubjay.app.health import RECEIPTS
from scrubjay.app.jobs.catalog import COLLECTIONS
from scrubjay.app.jobs.kind import Delivery, Payload, log_fault, valid_settings
from scrubjay.app.jobs.learning import (
    finish_forgetting,
    overdue_passes,
    queue_overdue_passes,
    unfinished_forgetting,
)
from scrubjay.app.jobs.reminders import is_any_due_soon, queue_reminders
from scrubjay.app.jobs.sync import due_sources, queue_syncs
from scrubjay.app.jobs.turns import abandoned, revive
from scrubjay.app.migration import awaits_letta, finish_in_letta
from scrubjay.core.chat import OPERATOR, Channel, Viewer
from scrubjay.core.clock import INDEX_SECONDS
from scrubjay.core.errors import ConfigError, Malformed
from scrubjay.core.layout import Folder
from scrubjay.memory.archive import Archive
from scrubjay.memory.desk.handovers import expire_handovers
from scrubjay.memory.desk.kept import KEPT
from scrubjay.memory.desk.questions import expire_questions
from scrubjay.memory.facts.holds import HOLDS
from scrubjay.memory.history.history import History
from scrubjay.memory.knowledge.library import Library
from scrubjay.models.agent import AgentError
from scrubjay.platforms.platform import Maintenance, PlatformError
from scrubjay.privacy.retention import apply_retention
from scrubjay.rules import policy
from scrubjay.rules.settings import Profile
from scrubjay.storage.queues.queue import Later
from scrubjay.storage.store import Files
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

MAX_INDEX_ROUNDS = 20


class Chores(Payload):
    only: str = ""
    """The name of the chore to do. Without a name, all are done."""


class InFolder(Payload):
    folder: Folder


class Chore(NamedTuple):
    has_work: Callable[[Services, Files], object]
    """Tells whether the chore has work.

    Every scheduled run calls it, so it must use the given listing of files, and write nothing.
    """
    do: Callable[[Services], None]
    repeats: bool = False
    """Whether the chore is also due every few hours."""


def _has_expired(services: Services, files: Files) -> bool:
    return any(any(each.expired(files, services.clock.time())) for each in COLLECTIONS)


def _expire(services: Services) -> None:
    for collection in COLLECTIONS:
        collection.expire(services.store, services.clock.time())


def _expire_outcomes(services: Services) -> None:
    """Erase the help desk's references to messages that `retentionDays` has taken."""
    if (settings := valid_settings(services.store)) and settings.retention_days:
        cutoff = services.clock.now() - timedelta(days=settings.retention_days)
        expire_questions(services.store, cutoff)
        expire_handovers(services.store, cutoff)
        for server in KEPT.keys(services.store):
            services.kept_answers.withdraw(server, lambda said: said.date < cutoff)


def _detach_abandoned(services: Services) -> None:
    # The health check reports a Letta that is down.
    with suppress(AgentError, ConfigError):
        services.mirror.detach_abandoned()


CHORES = {
    "reminders": Chore(is_any_due_soon, queue_reminders, repeats=True),
    "passes": Chore(lambda services, files: any(overdue_passes(services, files)), queue_overdue_passes),
    "turns": Chore(abandoned, revive),
    "forgetting": Chore(unfinished_forgetting, finish_forgetting),
    "expiry": Chore(_has_expired, _expire),
    "outcomes": Chore(lambda *_: False, _expire_outcomes),
    "migration": Chore(awaits_letta, finish_in_letta),
    "sources": Chore(due_sources, queue_syncs),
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
        if not isinstance(platform, Maintenance):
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


class Indexed(Payload):
    channel: Channel


def run_index(delivery: Delivery, payload: Indexed) -> Later | None:
    """Build the search index, and make the vectors that a turn had no time for."""
    services, channel, started = delivery.services, payload.channel, time.monotonic()
    if not (platform := services.platforms.get(channel.platform)):
        raise Malformed("The job names no platform that is set up.")
    settings = valid_settings(services.store)
    if not (settings and policy.is_open(settings, place := platform.place(channel, settings))):
        return None
    viewer = Viewer(channel=channel, person=OPERATOR)
    archive = Archive(
        services, History(services.store, settings), viewer, channel.server, {channel.folder: place}
    )
    if channel.server:
        Library(services.store, services.search, channel.server).prepare(INDEX_SECONDS / 2)
    archive.prepare(INDEX_SECONDS / 2)
    # A job that ended early is done or has lost its embeddings model. The next search queues another.
    ran_out_of_time = time.monotonic() - started >= INDEX_SECONDS / 2
    return Later(0) if ran_out_of_time and delivery.job.round < MAX_INDEX_ROUNDS else None


class StaleList(Payload):
    key: str


def run_refresh(delivery: Delivery, payload: StaleList) -> None:
    """Ask an MCP server for its tools again, away from any turn."""
    delivery.services.extensions.refresh(payload.key)


class Receipt(Payload):
    name: str = Field(pattern="^[0-9a-f]+$")


def run_receipt(delivery: Delivery, receipt: Receipt) -> None:
    """Delete the file that `reaches_worker` has left."""
    delivery.services.store.delete(RECEIPTS.path(receipt.name))
