"""The scheduled run. It only fans out jobs, so one slow or broken channel holds up no other."""

import logging
import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from scrubjay.deadlines import ABANDONED_SECONDS
from scrubjay.errors import Malformed, ScrubjayError
from scrubjay.health import Check, basic_checks, damage_in_words
from scrubjay.history.rest import resting_among, unjoined_among
from scrubjay.jobs.backfill import find_targets
from scrubjay.jobs.faults import log_fault, valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.jobs.resting import is_retention_due, passed_over
from scrubjay.layout import folders_with_log, server_in
from scrubjay.platforms.platform import PlatformError
from scrubjay.platforms.upkeep import Upkeep
from scrubjay.queues import failed
from scrubjay.queues.queue import Job
from scrubjay.settings import load_settings
from scrubjay.text.json_text import Json
from scrubjay.turn.pending import PENDING
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)


class OnPlatform(Payload):
    platform: str


def start_run(services: Services) -> None:
    # Cloud Tasks remembers the names of finished tasks, so each run has its own.
    run = os.urandom(8).hex()

    def put(work: tuple[str, Json, float]) -> None:
        kind, payload, delay_seconds = work
        services.queue.put(Job("/".join([kind, *payload.values(), run]), kind, payload), delay_seconds)

    with ThreadPoolExecutor(8) as pool:
        puts = [pool.submit(put, work) for work in _work(services)]
    for finished in puts:
        finished.result()


def _work(services: Services) -> Iterator[tuple[str, Json, float]]:
    """The kind, payload and delay of each job."""
    yield "chores", {}, 0
    for name, platform in services.platforms.items():
        if isinstance(platform, Upkeep):
            yield "directory", {"platform": name}, 0
            yield "profile", {"platform": name}, 0
    settings, paths = load_settings(services.store), set(services.store.list(""))
    folders = folders_with_log(paths)
    unjoined = unjoined_among(paths, folders)
    joined = [folder for folder in folders if folder not in unjoined]
    resting = resting_among(paths, settings, joined)
    skipped = {
        name: passed_over([folder for folder in resting if backlog.channel_id(folder)])
        for name, backlog in services.backlogs.items()
    }
    if settings.retention_days:
        later = unjoined.union(*skipped.values())
        if later and is_retention_due(services, settings.retention_days):
            later.clear()
        yield from (("retention", {"folder": folder}, 0) for folder in folders if folder not in later)
    targets = find_targets(services, joined, settings)
    # So that a rate limit does not meet the same channels every time.
    random.shuffle(targets)
    for name, backlog in services.backlogs.items():
        count, seconds = backlog.channels_at_once
        for server in set(filter(None, map(server_in, skipped[name]))):
            yield "backfill", {"platform": name, "server": server}, 0
        for index, target in enumerate(
            t for t in targets if t.platform == name and t.name not in skipped[name]
        ):
            yield "backfill", {"platform": name, "channel": target.name}, index // count * seconds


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


def scheduled_checks(services: Services) -> dict[str, Check]:
    store = services.store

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
        basic_checks(services)
        | tokens
        | {"stuckJobs": stuck_jobs, "failedJobs": failed_jobs, "damagedFiles": damaged_files}
    )
