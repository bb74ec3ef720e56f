"""The job that reads a `learnFrom` channel's finished exchanges, and what queues it."""

import logging
import time
from collections.abc import Iterable

from pydantic import Field

from scrubjay.app.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.core.chat import Channel, Date, Message, now
from scrubjay.core.clock import START_TURNS_SECONDS
from scrubjay.core.errors import ConfigError, Denied, Malformed, ToolError
from scrubjay.core.layout import Folder, channel_id_of, is_in_private, platform_in
from scrubjay.memory.learning.channel_pass import ChannelPass, is_learned_from
from scrubjay.memory.learning.progress import Progress
from scrubjay.memory.learning.questions import Unreadable
from scrubjay.models.agent import AgentError
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import PlatformError
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.storage.queues.queue import Job, Later
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

FAULTS = AgentError, ConfigError, PlatformError, ToolError, Unreadable
RETRY_SECONDS, MAX_ROUNDS = 60, 6
"""A job tries again this often. After that the scheduled run does, every few hours."""


class ToRead(Payload):
    folder: Folder
    edited: Date | None = None
    """The date of a message that is to be read again, however old it is."""
    due: float = Field(default=0, gt=-1e12, lt=1e12)


def run_exchanges(delivery: Delivery, payload: ToRead) -> Later | None:
    services, started = delivery.services, time.monotonic()
    backlog = services.backlogs.get(platform_in(payload.folder))
    if not (backlog and backlog.channel_id(payload.folder)):
        raise Malformed("The job names no channel of a platform that is set up.")
    if not (settings := valid_settings(services.store)):
        return None
    # The queue's clock may be ahead of ours.
    quiet_from = max(services.clock.time(), payload.due) - settings.learn_after_seconds
    done_until, waits = time.time(), []
    try:
        channel, edited = backlog.channel(payload.folder), payload.edited
        if not is_learned_from(services.store, settings, channel):
            return None
        reader = ChannelPass(services, settings, channel)
        for exchange in reader.unread_since(edited, edited) if edited else reader.newly_logged():
            if time.monotonic() > started + START_TURNS_SECONDS:
                return Later(0)
            if not edited and exchange.open_since and exchange.open_since.timestamp() > quiet_from:
                waits.append(exchange.open_since.timestamp() - quiet_from)
                done_until = min(done_until, exchange.unread[0].date.timestamp())
            else:
                reader.read(exchange)
        if not edited:
            Progress(services.store, channel.folder).mark_done_until(done_until)
    except Denied:
        return Later(policy.until_tomorrow(now()).total_seconds())
    except FAULTS as fault:
        logger.warning("A pass over a channel failed, and is tried again later. %s", fault)
        waits = [RETRY_SECONDS * 2 ** min(delivery.job.round, MAX_ROUNDS)]
    return Later(min(waits)) if waits and delivery.job.round < MAX_ROUNDS else None


def queue_reading(services: Services, settings: Settings, channel: Channel) -> None:
    """Have a channel read once it may be quiet, if `learnFrom` has it. Messages close in time share a job."""
    if is_learned_from(services.store, settings, channel):
        step, time_now = max(settings.learn_after_seconds, 0.001), services.clock.time()
        name = f"exchanges/{channel.folder}/{time_now // step:.0f}"
        payload = ToRead(folder=channel.folder, due=time_now + step)
        services.queue.put(Job(name, "exchanges", payload.model_dump(mode="json")), step)


def queue_rereading(services: Services, channel: Channel, edited: Message, name: str) -> None:
    Progress(services.store, channel.folder).mark_unread(edited)
    payload = ToRead(folder=channel.folder, edited=edited.date)
    services.queue.put(Job(f"exchanges/{name}", "exchanges", payload.model_dump(mode="json")))


def folders_to_read(services: Services, settings: Settings, folders: Iterable[Folder]) -> list[Folder]:
    """Return those that any `learnFrom` lists, with their threads. It asks no platform."""
    if not (listed := set(listed_channels(settings))):
        return []
    directories = {name: Directory(services.store, name) for name in services.backlogs}
    return [
        folder
        for folder in folders
        if (directory := directories.get(platform_in(folder))) and not is_in_private(folder)
        if {channel_id_of(folder), directory.parent_of(channel_id_of(folder))} & listed
    ]


def listed_channels(settings: Settings) -> list[str]:
    """The ids in every `learnFrom` that is in use."""
    own = map(settings.of, (None, *settings.servers))
    return list(dict.fromkeys(name for each in own if each.learning for name in each.learn_from))
