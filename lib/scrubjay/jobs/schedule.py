"""The scheduled run. It finds what is due and fans out jobs, so one slow channel holds up no other.

Most runs of most bots find nothing, and then write nothing and queue nothing. A full run assumes nothing.
"""

import logging
import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from scrubjay.deadlines import ABANDONED_SECONDS
from scrubjay.errors import Malformed, ScrubjayError
from scrubjay.health import Check, basic_checks, damage_in_words
from scrubjay.history.rest import resting_among, unjoined_among
from scrubjay.jobs.backfill import find_targets
from scrubjay.jobs.chores import CHORES
from scrubjay.jobs.faults import log_fault, valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.jobs.resting import passed_over
from scrubjay.jobs.since import Since, since_last_run
from scrubjay.jobs.visits import visit
from scrubjay.layout import folders_with_log, server_in
from scrubjay.platforms.directory import DIRECTORY
from scrubjay.platforms.platform import PlatformError
from scrubjay.platforms.upkeep import Upkeep
from scrubjay.queues import failed
from scrubjay.queues.queue import Job
from scrubjay.settings import Profile, Settings, load_settings
from scrubjay.storage.listing import Listing
from scrubjay.storage.store import Files
from scrubjay.text.json_text import Json
from scrubjay.turn.pending import PENDING
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)


class OnPlatform(Payload):
    platform: str


Work = tuple[str, Json, float]
"""The kind, payload and delay of a job."""


def start_run(services: Services, files: Files | None = None) -> None:
    # Cloud Tasks remembers the names of finished tasks, so each run has its own.
    run, files = os.urandom(8).hex(), files or Listing(services.store)
    settings = load_settings(services.store)
    since = since_last_run(services, settings, files)

    def start(number: int, kind: str, payload: Json, delay_seconds: float) -> None:
        name = f"{kind}/{run}/{number}"
        if kind == "visit" and not delay_seconds:
            # A job would cost more than the look does.
            visit(services, payload["platform"], payload["channels"], name)
        else:
            services.queue.put(Job(name, kind, payload), delay_seconds)

    work = chain(
        _upkeep(services, settings, files, since),
        _for_logs(services, settings, files, since),
        _chores(services, files, since),
    )
    with ThreadPoolExecutor(8) as pool:
        started = [pool.submit(start, number, *each) for number, each in enumerate(work)]
    for each in started:
        each.result()
    since.note(services.store)


def _chores(services: Services, files: Files, since: Since) -> Iterator[Work]:
    if since.is_full:
        yield "chores", {}, 0
    else:
        yield from (("chores", {"only": name}, 0) for name, c in CHORES.items() if c.is_due(services, files))


def _upkeep(services: Services, settings: Settings, files: Files, since: Since) -> Iterator[Work]:
    for name, platform in services.platforms.items():
        is_due = since.is_full or since.changed or not files.stat(DIRECTORY.path(name))
        if is_due and isinstance(platform, Upkeep):
            yield "directory", {"platform": name}, 0
            if settings.profile != Profile():
                yield "profile", {"platform": name}, 0


def _for_logs(services: Services, settings: Settings, files: Files, since: Since) -> Iterator[Work]:
    paths = set(files.list(""))
    folders = folders_with_log(paths)
    active = set(folders if since.is_full else folders_with_log(since.changed))
    if settings.retention_days:
        yield from (("retention", {"folder": folder}, 0) for folder in active)
    unjoined = unjoined_among(paths, folders)
    joined = [folder for folder in folders if folder not in unjoined]
    resting, targets = resting_among(paths, settings, joined), find_targets(services, joined, settings)
    # So that a rate limit does not meet the same channels every time.
    random.shuffle(targets)
    for name, backlog in services.backlogs.items():
        skipped = passed_over([folder for folder in resting if backlog.channel_id(folder)])
        for server in set(filter(None, map(server_in, skipped))):
            yield "backfill", {"platform": name, "server": server}, 0
        channels = [t.name for t in targets if t.platform == name and t.name not in skipped]
        count, seconds = backlog.channels_at_once
        for start in range(0, len(channels), count):
            batch, delay = channels[start : start + count], start // count * seconds
            quiet = [] if since.is_full else [channel for channel in batch if channel not in active]
            if quiet:
                yield "visit", {"platform": name, "channels": quiet}, delay
            for channel in [each for each in batch if each not in quiet]:
                yield "backfill", {"platform": name, "channel": channel}, delay


def run_directory(delivery: Delivery, payload: OnPlatform) -> None:
    _keep_up(delivery, payload, lambda platform: platform.load_directory())


def run_profile(delivery: Delivery, payload: OnPlatform) -> None:
    def apply(platform: Upkeep) -> None:
        if settings := valid_settings(delivery.services.store):
            for line in platform.apply_profile(settings.profile):
                logger.warning("%s", line)

    _keep_up(delivery, payload, apply)


def _keep_up(delivery: Delivery, payload: OnPlatform, work: Callable[[Upkeep], None]) -> None:
    platform = delivery.services.platforms.get(payload.platform)
    if not isinstance(platform, Upkeep):
        raise Malformed("The job names no platform that is set up.")
    try:
        work(platform)
    except PlatformError as fault:
        log_fault(platform, f"The {delivery.job.kind} on {payload.platform}", fault)


def scheduled_checks(services: Services, files: Files | None = None) -> dict[str, Check]:
    store = files or services.store

    def stuck_jobs() -> str:
        if count := len(list(PENDING.unchanged_since(store, time.time() - ABANDONED_SECONDS))):
            raise ScrubjayError(
                f"Questions in {PENDING.folder} have waited over {ABANDONED_SECONDS // 60} minutes: {count}. "
                "Check that the queue reaches the worker, with `scrubjay doctor`."
            )
        return "No question is stuck."

    def failed_jobs() -> str:
        if count := len(store.list(failed.FOLDER)):
            raise ScrubjayError(f"Jobs are set aside: {count}. Retry or discard them with `scrubjay jobs`.")
        return "No job is set aside."

    def damaged_files() -> str:
        if words := damage_in_words(store):
            raise ScrubjayError(words)
        return "No file is damaged."

    tokens = {name: p.check_token for name, p in services.platforms.items() if isinstance(p, Upkeep)}
    return (
        basic_checks(services, store)
        | tokens
        | {"stuckJobs": stuck_jobs, "failedJobs": failed_jobs, "damagedFiles": damaged_files}
    )
