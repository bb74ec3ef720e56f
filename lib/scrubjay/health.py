"""Whether a question could be answered right now."""

import logging
import os
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from cachetools import TTLCache, cached

from scrubjay.errors import ScrubjayError
from scrubjay.layout import STATE
from scrubjay.logs import redact
from scrubjay.migration import upgrade
from scrubjay.settings import load_settings
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS, Collection, by_content, nothing_personal
from scrubjay.storage.records import DAMAGED
from scrubjay.storage.store import ABSENT, Files, Store, StoreError
from scrubjay.text.json_text import Json
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

RECEIPTS = Collection("receipts", nothing_personal, keep_seconds=HOUR_SECONDS)
DAMAGED_FILES = Collection(DAMAGED.removeprefix(f"{STATE}/"), by_content, keep_seconds=30 * DAY_SECONDS)
PROBE_BYTES = 16 * 1024
BUCKET_PROBE_SECONDS = 60

Check = Callable[[], str]
"""Says what it proved, or raises a ScrubjayError that names the fix."""


def basic_checks(services: Services, files: Files | None = None) -> dict[str, Check]:
    def environment() -> str:
        services.config.require_valid()
        return "The environment is valid."

    def store() -> str:
        upgrade(services)
        (_prove_writable_lately if services.store.write_interval else prove_writable)(services.store)
        return f"The workspace can be used. {damage_in_words(files or services.store)}".strip()

    def settings() -> str:
        load_settings(services.store).require_valid()
        return "The settings are valid."

    return {
        "environment": environment,
        "letta": lambda: services.agent.check(),
        "store": store,
        "settings": settings,
    }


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
    """Names kinds of file only, since a path holds ids and /health has no guard."""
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


def log_faults(report: Json) -> None:
    for name, result in report["checks"].items():
        if not result["ok"]:
            logger.error("%s", result["detail"], extra={"check": name})
