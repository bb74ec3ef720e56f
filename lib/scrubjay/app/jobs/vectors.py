"""The job that makes the vectors of new logs and documents, before a question needs them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from scrubjay.app.jobs.chores import MAX_INDEX_ROUNDS
from scrubjay.app.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.core.chat import OPERATOR, Place, Viewer
from scrubjay.core.clock import INDEX_SECONDS
from scrubjay.core.layout import (
    Folder,
    folders_with_log,
    is_in_private,
    log_path,
    platform_in,
    server_folders_of,
)
from scrubjay.memory.archive import Archive
from scrubjay.memory.history.history import History
from scrubjay.memory.knowledge.library import KNOWLEDGE, Library
from scrubjay.platforms.platform import PlatformError
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.storage.queues.queue import Later
from scrubjay.storage.store import Files
from scrubjay.turn.services import Services


class Texts(Payload):
    """One server's logs, or its documents."""

    logs: str = ""
    """The pattern of the server's folders."""
    knowledge: str = ""
    """The server's id."""


def texts_in(files: Files, folders: Iterable[Folder]) -> dict[Texts, list[str]]:
    """Return what a job can be queued for, each with its files."""
    texts: dict[Texts, list[str]] = defaultdict(list)
    for folder in folders:
        if not is_in_private(folder) and (pattern := server_folders_of(folder)):
            texts[Texts(logs=pattern)].append(log_path(folder))
    return texts | {Texts(knowledge=server): [KNOWLEDGE.path(server)] for server in KNOWLEDGE.keys(files)}


def run_vectors(delivery: Delivery, texts: Texts) -> Later | None:
    services = delivery.services
    started = services.clock.time()
    if texts.knowledge in KNOWLEDGE.keys(services.store):
        Library(services.store, services.search, texts.knowledge).prepare(INDEX_SECONDS)
    elif texts.logs and (settings := valid_settings(services.store)):
        _prepare_logs(services, settings, texts.logs)
    # A job that ended early is done or has lost its model. A later scheduled run queues another.
    ran_out_of_time = services.clock.time() - started >= INDEX_SECONDS
    return Later(0) if ran_out_of_time and delivery.job.round < MAX_INDEX_ROUNDS else None


def _prepare_logs(services: Services, settings: Settings, pattern: str) -> None:
    """Prepare what a search from one of the server's public channels would cover."""
    folders = [
        each for each in folders_with_log(services.store.list("")) if server_folders_of(each) == pattern
    ]
    if not (place := next(_public_places(services, settings, folders), None)):
        return
    channel = place.channel
    viewer, history = Viewer(channel=channel, person=OPERATOR), History(services.store, settings)
    archive = Archive(services, history, viewer, channel.server, {channel.folder: place})
    # Each channel is looked up first, so that no private one's lines are sent to the model.
    archive.places(folders)
    archive.prepare(INDEX_SECONDS)


def _public_places(services: Services, settings: Settings, folders: list[Folder]) -> Iterator[Place]:
    for folder in folders:
        name = platform_in(folder)
        if (backlog := services.backlogs.get(name)) and backlog.channel_id(folder):
            # An imported channel may be gone.
            with suppress(PlatformError):
                place = services.platforms[name].place(backlog.channel(folder), settings)
                if place.is_public and policy.is_open(settings, place):
                    yield place
