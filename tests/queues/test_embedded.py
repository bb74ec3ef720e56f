import sys
import threading
import time

import pytest

from scrubjay.storage.folder import FolderStore
from scrubjay.storage.queues.embedded import FOLDER
from scrubjay.storage.queues.queue import CAN_WAIT, Job
from tests.processes import kill, running, wait_until


def drain(store, *queues):
    for queue in queues:
        queue.resume()
    wait_until(lambda: not store.list(FOLDER))


def test_a_new_process_runs_each_lane_in_order_one_job_at_a_time(store, open_store, open_embedded, inbox):
    events = {"a": [], "b": []}

    def run(job, _):
        events[job.lane].append(job.name)
        time.sleep(0.01)
        events[job.lane].append(job.name)

    inbox.action = run
    ended = open_embedded(store)
    for number in range(6):
        for lane in "ab":
            ended.put(Job(f"{lane}{number}", "turn", {}, lane))
    drain(store, open_embedded(open_store()))
    assert events == {lane: [f"{lane}{number // 2}" for number in range(12)] for lane in "ab"}


def test_a_message_that_can_wait_keeps_its_place_in_its_lane(store, open_embedded, inbox):
    queue = open_embedded(store)
    inbox.action = lambda *_: time.sleep(0.01)
    for number in range(6):
        queue.put(Job(str(number), "message", {} if number % 3 == 2 else {CAN_WAIT: True}, "lane"))
    drain(store, queue)
    assert inbox.names == list("012345")


def test_other_lanes_and_a_freed_lane_run_meanwhile(store, open_embedded, inbox):
    together, met = threading.Barrier(3), []

    def meet(job, free_lane):
        if job.name == "first":
            free_lane()
        met.append(together.wait(30))

    inbox.action = meet
    queue = open_embedded(store)
    for name, lane in (("first", "a"), ("second", "a"), ("elsewhere", "b")):
        queue.put(Job(name, "turn", {}, lane))
    drain(store, queue)
    assert sorted(met) == [0, 1, 2]


def test_a_lane_freed_in_one_process_is_free_in_another(store, open_store, open_embedded, inbox):
    def outlast_the_next(job, free_lane):
        if job.name == "long":
            free_lane()
            wait_until(lambda: "stop" in inbox.names, 20)

    inbox.action = outlast_the_next
    one, other = open_embedded(store), open_embedded(open_store())
    one.put(Job("long", "turn", {}, "lane"))
    one.resume()
    wait_until(lambda: inbox.names)
    one.close(wait_seconds=0)
    other.put(Job("stop", "turn", {}, "lane"))
    drain(store, other)
    assert inbox.names == ["long", "stop"]
    wait_until(lambda: not store.list(""))


def test_two_processes_run_each_job_once(store, open_store, open_embedded, inbox):
    queues = [open_embedded(open_store()) for _ in range(2)]
    for number in range(20):
        queues[number % 2].put(Job(str(number), "turn", {}))
    drain(store, *queues)
    assert sorted(map(int, inbox.names)) == list(range(20))


@pytest.mark.slow
def test_a_killed_processs_jobs_are_taken_over(tmp_path, open_embedded, inbox):
    script = """if True:
        import sys, time
        from scrubjay.storage.queues.embedded import EmbeddedQueue, Job
        from scrubjay.storage.folder import FolderStore
        store = FolderStore(sys.argv[1])
        queue = EmbeddedQueue(store, lambda *_: (store.write("started", b""), time.sleep(60)), 1.5)
        for name in "abc":
            queue.put(Job(name, "turn", {}, "lane"))
        queue.resume()
        time.sleep(60)
    """
    store = FolderStore(tmp_path / "workspace")
    with running([sys.executable, "-c", script, store.root], tmp_path / "log") as process:
        wait_until(lambda: store.stat("started"), process=process)
        kill(process)
    drain(store, open_embedded(store, 1.5))
    assert inbox.names == ["a", "b", "c"]


def test_a_failing_job_does_not_block_its_lane(store, open_embedded, inbox):
    def fail_until_the_next_has_run(*_):
        if "next" not in inbox.names:
            raise RuntimeError("not yet")

    inbox.action = fail_until_the_next_has_run
    queue = open_embedded(store)
    for name in ("failing", "next"):
        queue.put(Job(name, "turn", {}, "lane"))
    drain(store, queue)
    assert inbox.names[-2:] == ["next", "failing"]


def test_a_damaged_job_is_set_aside_and_a_stray_file_is_ignored(store, open_embedded, inbox):
    store.write(f"{FOLDER}/{'0' * 40}", b"{torn")
    store.write(f"{FOLDER}/.DS_Store", b"")
    queue = open_embedded(store)
    queue.put(Job("whole", "turn", {}))
    queue.resume()
    wait_until(lambda: store.list(FOLDER) == [f"{FOLDER}/.DS_Store"])
    assert (inbox.names, store.read(f".state/failed/{'0' * 40}").data) == (["whole"], b"{torn")


def test_a_closed_queue_keeps_its_jobs_for_the_next_process(store, open_embedded, inbox):
    queue = open_embedded(store)
    queue.resume()
    queue.close()
    queue.put(Job("a", "turn", {}))
    assert (inbox.names, len(store.list(FOLDER))) == ([], 1)
    drain(store, open_embedded(store))
    assert inbox.names == ["a"]
