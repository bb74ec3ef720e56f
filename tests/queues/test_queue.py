"""The contract that every queue keeps, and the jobs that it carries."""

import time
from types import SimpleNamespace

import pytest

from scrubjay.core.errors import Malformed
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.queues.embedded import FOLDER
from scrubjay.storage.queues.queue import Job, QueueError
from tests.processes import wait_until
from tests.queues.carriers import tasks_queue
from tests.storage.stores import at_once


@pytest.fixture(params=["embedded in a folder", "embedded in a bucket", "Cloud Tasks"])
def carrier(request, tmp_path):
    """A queue that delivers nothing until `drain`, and a way to break what it stands on."""
    fixture = request.getfixturevalue
    if request.param == "Cloud Tasks":
        tasks = fixture("tasks")
        tasks.hold()
        queue, start, pending = tasks_queue(tasks), tasks.release, tasks.pending

        def sabotage():
            tasks.fail("", 403)
    else:
        in_bucket = request.param == "embedded in a bucket"
        store = fixture("open_bucket")() if in_bucket else FolderStore(tmp_path / "workspace")
        queue = fixture("open_embedded")(store)
        start, pending = queue.resume, lambda: store.list(FOLDER)
        sabotage = (lambda: fixture("storage").fail("", 403)) if in_bucket else store.root.touch

    def drain(leaving=0):
        start()
        queue.resume()
        wait_until(lambda: len(pending()) == leaving)

    return SimpleNamespace(put=queue.put, drain=drain, sabotage=sabotage)


def test_a_job_arrives_as_it_was_put(carrier, inbox):
    job = Job("slack/1.2 é", "turn", {"text": "\u2028\0🐦" * 20_000, "list": [1, None]}, "C1", 2, 1, 5.5)
    carrier.put(job)
    carrier.put(Job("torn", "turn", {"text": "\ud83d"}))
    carrier.drain()
    assert sorted(inbox.jobs) == [job, Job("torn", "turn", {"text": "?"})]


def test_copies_of_a_waiting_job_make_one_job(carrier, inbox):
    at_once(carrier.put, [Job(str(number % 5), "turn", {"copy": number}) for number in range(15)])
    carrier.drain()
    assert sorted(inbox.names) == list("01234")


def test_a_job_can_put_itself_back_as_a_new_round(carrier, inbox):
    inbox.action = lambda job, _: job.round < 2 and carrier.put(job._replace(round=job.round + 1))
    carrier.put(Job("a", "turn", {}, "lane"))
    carrier.drain()
    wait_until(lambda: [job.round for job in inbox.jobs] == [0, 1, 2])


def test_a_delayed_job_waits_and_holds_up_no_other(carrier, inbox):
    arrived, start = {}, time.time()
    inbox.action = lambda job, _: arrived.update({job.name: time.time()})
    carrier.put(Job("next week", "turn", {}, "lane"), 7 * 24 * 3600)
    carrier.put(Job("soon", "turn", {}, "lane"), 0.5)
    carrier.put(Job("now", "turn", {}, "lane"))
    carrier.drain(leaving=1)
    assert set(arrived) == {"now", "soon"}
    assert arrived["soon"] >= start + 0.5


def test_a_job_whose_handler_fails_is_delivered_again(carrier, inbox):
    def fail_twice(*_):
        if len(inbox.jobs) <= 2:
            raise RuntimeError("not yet")

    inbox.action = fail_twice
    carrier.put(Job("a", "turn", {}))
    carrier.drain()
    assert inbox.names == ["a"] * 3


def test_a_job_that_is_not_safe_is_an_error(carrier):
    carrier.sabotage()
    with pytest.raises(QueueError):
        carrier.put(Job("a", "turn", {}))


def test_an_id_follows_the_name_the_round_and_the_revival():
    job = Job("a", "turn", {})
    assert job._replace(payload={"x": 1}, failures=1, retried_at=0).id == job.id
    others = job._replace(name="b"), job._replace(round=1), job._replace(retried_at=1)
    assert len({job.id, *(other.id for other in others)}) == 4


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"name": "a"}', b'{"name": "a", "kind": "k", "payload": {}, "round": -1}']
)
def test_what_is_not_a_job_is_refused(body):
    with pytest.raises(Malformed):
        Job.decode(body)
