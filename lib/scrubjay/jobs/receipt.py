"""Proof that a queued job reaches a worker, and that the worker has this workspace."""

import os
import time

from pydantic import Field

from scrubjay.health import RECEIPTS
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.queues.queue import Job, Queue
from scrubjay.storage.store import Store


class Receipt(Payload):
    name: str = Field(pattern="^[0-9a-f]+$")


def reaches_worker(store: Store, queue: Queue, patience_seconds: float) -> bool:
    """Leave a file, and have the worker take it away."""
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


def run_receipt(delivery: Delivery, receipt: Receipt) -> None:
    delivery.services.store.delete(RECEIPTS.path(receipt.name))
