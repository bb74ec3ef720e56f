"""Jobs that kept failing, kept where an operator can see and retry them."""

import logging
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, decode_object, encode
from scrubjay.core.logs import redact
from scrubjay.storage.collection import DAY_SECONDS, Collection, in_own_step
from scrubjay.storage.queues.queue import Job, Queue
from scrubjay.storage.store import Store

logger = logging.getLogger(__name__)

FAILED = Collection("failed", in_own_step, keep_seconds=30 * DAY_SECONDS)
"""The jobs that were set aside. If it is lost, they cannot be retried."""
FOLDER = FAILED.folder


class Failed(NamedTuple):
    id: str
    job: Job | None
    reason: str


def set_aside(store: Store, job: Job, reason: str) -> None:
    job = job._replace(round=0, failures=0)
    store.write(FAILED.path(job.id), encode({"job": job.encode().decode(), "reason": reason}))
    logger.error("A job was set aside. %s See it with `scrubjay jobs`.", reason, extra={"job": job.name})


def failed_jobs(store: Store) -> Iterator[Failed]:
    for path in store.list(FOLDER):
        if stored := store.read(path):
            job_id = path.rpartition("/")[2]
            try:
                entry = decode_object(stored.data)
                yield Failed(job_id, Job.decode(str(entry["job"]).encode()), entry["reason"])
            except (Malformed, KeyError):
                yield Failed(job_id, None, "Its file is damaged.")


def summaries(store: Store, secrets: list[str]) -> list[Json]:
    """List the failed jobs, oldest first, without their payloads, which hold people's words and tokens."""
    rows = [
        {
            "id": each.id,
            "date": f"{datetime.fromtimestamp(stat.modified, UTC):%Y-%m-%dT%H:%M:%SZ}" if stat else "",
            "kind": each.job.kind if each.job else "",
            "name": redact(each.job.name, secrets) if each.job else "",
            "reason": redact(str(each.reason), secrets),
        }
        for each in failed_jobs(store)
        for stat in [store.stat(FAILED.path(each.id))]
    ]
    return sorted(rows, key=lambda row: row["date"])


def retry(store: Store, queue: Queue, failed: Failed) -> None:
    if failed.job:
        queue.put(failed.job._replace(retried_at=time.time()))
    discard(store, failed)


def discard(store: Store, failed: Failed) -> None:
    store.delete(FAILED.path(failed.id))
