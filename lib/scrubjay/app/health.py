"""Whether a question could be answered right now."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cachetools import TTLCache, cached
from pydantic import BaseModel

from scrubjay.app.migration import upgrade
from scrubjay.core.clock import ABANDONED_SECONDS
from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.core.json_text import Json
from scrubjay.core.layout import STATE
from scrubjay.core.logs import redact
from scrubjay.memory.knowledge.sources import SOURCES, Source
from scrubjay.models.outages import check_models
from scrubjay.platforms.platform import Maintenance, PlatformError
from scrubjay.rules.settings import load_settings
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS, Collection, by_content, nothing_personal
from scrubjay.storage.queues import failed
from scrubjay.storage.queues.queue import Job, Queue
from scrubjay.storage.records import DAMAGED, Records, still_blocking
from scrubjay.storage.store import ABSENT, Files, Store, StoreError
from scrubjay.turn.pending import PENDING
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

RECEIPTS = Collection("receipts", nothing_personal, keep_seconds=HOUR_SECONDS)
"""The test files of the health check and the doctor. If it is lost, nothing happens."""
DAMAGED_FILES = Collection(DAMAGED.removeprefix(f"{STATE}/"), by_content, keep_seconds=30 * DAY_SECONDS)
"""The files that could not be read. If it is lost, they cannot be repaired."""
PROBE_BYTES = 16 * 1024
BUCKET_PROBE_SECONDS = 60
TOKEN_PROBE_SECONDS = 5

Check = Callable[[], str]
"""Says what it proved, or raises a ScrubjayError that names the fix."""


class Connections(BaseModel):
    faults: dict[str, str] = {}
    """Why `serve --connect` is not connected, by platform."""


CONNECTIONS = Records("connections", nothing_personal, Connections)
"""Each connection's last fault. If it is lost, health passes until the fault is met again."""


def basic_checks(services: Services, files: Files | None = None) -> dict[str, Check]:
    """The checks of /health. Anyone may read what they say, and none calls a model."""

    def environment() -> str:
        services.config.require_valid()
        return "The environment is valid."

    def store() -> str:
        upgrade(services)
        (_prove_writable_lately if services.store.write_interval else prove_writable)(services.store)
        _require_privacy_records(services.store, files or services.store)
        return f"The workspace can be used. {damage_in_words(files or services.store)}".strip()

    def settings() -> str:
        load_settings(services.store).require_valid()
        return "The settings are valid."

    def connections() -> str:
        # An install that no longer connects may still hold the last fault from when it did.
        if services.config.connects and (faults := CONNECTIONS.at(services.store).read().faults):
            raise ConfigError(f"`scrubjay serve` could not connect. {' '.join(faults.values())}")
        return "No connection has failed."

    def knowledge() -> str:
        # A site that is down stops no answer, and its address may be private.
        count = len(_failing_sources(services.store, files))
        words = f"Sources of documents whose last sync failed: {count}. See `scrubjay knowledge list`."
        return words if count else "No source of documents is failing."

    with_token = {name: services.platforms[name] for name in services.backlogs}
    return {
        "environment": environment,
        "letta": lambda: services.models.agent.check(),
        "store": store,
        "settings": settings,
        "model": lambda: check_models(
            services.store, services.config, services.clock.time(), load_settings(services.store)
        ),
        "connections": connections,
        "knowledge": knowledge,
        **{name: partial(_token, name, p) for name, p in with_token.items() if isinstance(p, Maintenance)},
    }


def _failing_sources(store: Store, files: Files | None) -> list[Source]:
    is_absent = files and not files.stat(SOURCES.path())
    return [] if is_absent else [each for each in SOURCES.at(store).read().sources if each.fault]


def _require_privacy_records(store: Store, files: Files) -> None:
    """Raise if the tombstones are damaged, or a person's privacy record was found to be."""
    TOMBSTONES.at(store).read()
    if names := still_blocking(store, files):
        kinds = ", ".join(sorted({f"{STATE}/{name.partition('/')[0]}" for name in names}))
        raise ConfigError(
            f"A file in {kinds} is damaged, which stops whatever needs it. "
            "The log names it. Restore it, or delete it."
        )


def _token(name: str, platform: Maintenance) -> str:
    if fault := _token_fault_lately(platform):
        raise PlatformError(fault)
    return f"{name.title()} accepts the token."


# Anyone may call /health, and Discord bans an address that keeps sending a refused token.
@cached(TTLCache(16, TOKEN_PROBE_SECONDS), lock=threading.Lock())
def _token_fault_lately(platform: Maintenance) -> str:
    try:
        platform.check_token()
    except PlatformError as fault:
        return str(fault)
    return ""


def prove_writable(store: Store) -> None:
    path, data = RECEIPTS.path(os.urandom(12).hex()), os.urandom(PROBE_BYTES)
    store.write(path, data, expect=ABSENT)
    try:
        stored = store.read(path)
    finally:
        store.delete(path)
    if not stored or stored.data != data or store.stat(path):
        raise StoreError("A test file was not kept, or not deleted. Point SCRUBJAY_WORKSPACE elsewhere.")


# Anyone may call /health, and a bucket bills each write.
_prove_writable_lately = cached(TTLCache(16, BUCKET_PROBE_SECONDS), lock=threading.Lock())(prove_writable)


def damage_in_words(store: Files) -> str:
    """Say which kinds of file are damaged. It gives no path, which holds ids, since /health has no guard."""
    kinds = sorted({re.split("[/.]", key)[0] for key in DAMAGED_FILES.keys(store)})
    advice = (
        f"Damaged files were moved to {DAMAGED}: {', '.join(kinds)}. Repair and put back each, or delete it."
    )
    return advice if kinds else ""


def run_checks(checks: Mapping[str, Check], secrets: list[str]) -> Json:
    def run(check: Check) -> Json:
        try:
            return {"ok": True, "detail": check()}
        except ScrubjayError as error:
            return {"ok": False, "detail": redact(str(error), secrets)}
        except Exception as error:
            logger.warning("A check met a fault.", exc_info=True)
            return {
                "ok": False,
                "detail": f"The check met a fault: {type(error).__name__}. The log has more.",
            }

    with ThreadPoolExecutor(len(checks)) as pool:
        results = dict(zip(checks, pool.map(run, checks.values()), strict=True))
    return {"ok": all(result["ok"] for result in results.values()), "checks": results}


def scheduled_checks(services: Services, files: Files | None = None) -> dict[str, Check]:
    """The checks of /scheduled, whose answer only the operator sees."""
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

    def knowledge() -> str:
        if failing := _failing_sources(services.store, files):
            faults = " ".join(f"{each.address} is not in step. {each.fault}" for each in failing)
            raise ScrubjayError(f"{faults} Nothing was removed. Try again with `scrubjay knowledge sync`.")
        return "No source of documents is failing."

    tokens = {name: p.check_token for name, p in services.platforms.items() if isinstance(p, Maintenance)}
    return (
        basic_checks(services, store)
        | tokens
        | {"stuckJobs": stuck_jobs, "failedJobs": failed_jobs, "damagedFiles": damaged_files}
        | {"knowledge": knowledge}
    )


def reaches_worker(store: Store, queue: Queue, patience_seconds: float) -> bool:
    """Prove that a job reaches a worker that has this workspace, by leaving a file for it to delete."""
    name = os.urandom(12).hex()
    path, deadline = RECEIPTS.path(name), time.monotonic() + patience_seconds
    store.write(path, b"")
    try:
        queue.put(Job(f"receipt/{name}", "receipt", {"name": name}))
        while (is_waiting := store.stat(path)) and time.monotonic() < deadline:
            time.sleep(0.3)
        return not is_waiting
    finally:
        store.delete(path)
