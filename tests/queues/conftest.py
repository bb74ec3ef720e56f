import pytest

from scrubjay.storage.queues import embedded
from tests.queues.carriers import Inbox, Worker
from tests.standins.cloud_tasks import CloudTasks
from tests.storage.stores import open_bucket, open_store, storage, store, write_interval

__all__ = ["open_bucket", "open_store", "storage", "store", "write_interval"]


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
def worker(inbox):
    with Worker(inbox) as worker:
        yield worker


@pytest.fixture
def tasks(worker):
    with CloudTasks([f"{worker.url}/worker"]) as tasks:
        yield tasks
    assert tasks.violations == []


@pytest.fixture
def open_embedded(inbox, monkeypatch):
    monkeypatch.setattr(embedded, "RETRY_SECONDS", 0.1)
    queues = []

    def open_embedded(store, lease_seconds=30):
        queues.append(embedded.EmbeddedQueue(store, inbox, lease_seconds))
        return queues[-1]

    yield open_embedded
    for queue in queues:
        queue.close()
