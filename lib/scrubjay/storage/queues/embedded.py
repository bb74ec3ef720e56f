"""A queue kept in the workspace and drained by the threads of whichever processes share it."""

import logging
import re
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from heapq import heappop, heappush
from typing import NamedTuple

from scrubjay.core.clock import SYSTEM_CLOCK, Clock
from scrubjay.core.errors import Malformed, ScrubjayError
from scrubjay.core.json_text import decode_object, encode
from scrubjay.storage.collection import Collection, in_own_step, nothing_personal
from scrubjay.storage.lease import Busy, Lease
from scrubjay.storage.queues.failed import FAILED
from scrubjay.storage.queues.queue import Handler, Job, QueueError
from scrubjay.storage.store import ABSENT, Conflict, Store, StoreError

logger = logging.getLogger(__name__)

QUEUE = Collection("queue", in_own_step)
"""The embedded queue's jobs. If it is lost, they are not run."""
FREED_LANES = Collection("freed-lanes", nothing_personal)
"""Marks of the running jobs that let the next of their conversation start. If it is lost, that one waits
longer.
"""
FOLDER = QUEUE.folder
_JOB_PATH = re.compile(re.escape(FOLDER) + "/[0-9a-f]{40}")
MAX_RUNNING_JOBS = 64
"""Limit (Jobs and storage): The embedded queue runs {} jobs at once. Past it, the rest wait."""
MAX_BACKGROUND_JOBS = 4
"""It is small so that a question finds a free thread, and a free model.

Limit (Jobs and storage): The embedded queue runs {} background jobs of one kind at once. Past it, the rest
wait, and questions do not.
"""
SCAN_SECONDS = 1.0
"""How often to look for jobs that another process left."""
SCAN_CPU_SHARE = 0.02
"""A long queue is looked through less often, or draining it would take quadratic time."""
RETRY_SECONDS = 2.0


class Waiting(NamedTuple):
    due: float
    id: str
    lane: str
    background: str = ""
    """The kind of a job that has to leave room for questions."""


class Timetable:
    """Which waiting job starts next: the one due soonest whose lane is free.

    No step looks at every job. It is not thread-safe.
    """

    def __init__(self) -> None:
        self._jobs: dict[str, Waiting] = {}
        # These heaps may also hold entries that `_jobs` has since replaced.
        self._by_due: list[Waiting] = []
        self._behind_holder: dict[str, list[Waiting]] = {}
        self._holders: dict[str, str] = {}

    def __contains__(self, job_id: str) -> bool:
        return job_id in self._jobs

    def add(self, job: Waiting) -> None:
        self._jobs[job.id] = job
        heappush(self._by_due, job)

    def next_due(self) -> float:
        return self._by_due[0].due if self._by_due else float("inf")

    def take(self, now: float) -> Waiting | None:
        """Remove and return the next job that can start. It holds its lane until `free`."""
        while self.next_due() <= now:
            job = heappop(self._by_due)
            if self._holders.get(job.lane, job.id) != job.id:
                heappush(self._behind_holder.setdefault(job.lane, []), job)
            elif self._jobs.get(job.id) != job:
                self._advance(job.lane)
            else:
                if job.lane:
                    self._holders[job.lane] = job.id
                return self._jobs.pop(job.id)
        return None

    def free(self, job: Waiting) -> bool:
        """Release the job's lane. Returns False if the job was not holding it."""
        if self._holders.get(job.lane) != job.id:
            return False
        del self._holders[job.lane]
        self._advance(job.lane)
        return True

    def _advance(self, lane: str) -> None:
        if behind := self._behind_holder.get(lane):
            heappush(self._by_due, heappop(behind))
            if not behind:
                del self._behind_holder[lane]


class EmbeddedQueue:
    def __init__(
        self, store: Store, handler: Handler, lease_seconds: float, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._clock = clock
        self._store = store
        self._handler = handler
        self._lease_seconds = lease_seconds
        # A bucket bills each listing, so it is scanned less often.
        self._scan_seconds = max(SCAN_SECONDS, lease_seconds / 3 if store.write_interval else 0)
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closed = False
        self._dispatcher: threading.Thread | None = None
        # Each kind of background job has its own timetable. All other jobs share the one named "".
        self._timetables: dict[str, Timetable] = defaultdict(Timetable)
        self._running: dict[str, threading.Thread] = {}
        self._running_counts: Counter[str] = Counter()

    def put(self, job: Job, delay_seconds: float = 0) -> None:
        due = self._clock.time() + delay_seconds
        data = encode({"due": due, "lane": job.lane, "job": job.encode().decode()})
        try:
            self._store.write(QUEUE.path(job.id), data, expect=ABSENT)
        except Conflict:
            return
        except StoreError as error:
            raise QueueError(str(error)) from error
        with self._lock:
            self._add(Waiting(due, job.id, job.lane, _background(job)))
        self._wake.set()

    def resume(self) -> None:
        with self._lock:
            if self._dispatcher is None:
                self._dispatcher = threading.Thread(target=self._dispatch, name="queue", daemon=True)
                self._dispatcher.start()

    def close(self, wait_seconds: float = 10) -> None:
        """Start no more jobs, and give those that are running some time to end."""
        self._closed = True
        self._wake.set()
        deadline = time.monotonic() + wait_seconds
        # `resume` may be between making the thread and starting it.
        with self._lock:
            dispatcher = self._dispatcher
        if dispatcher:
            dispatcher.join(wait_seconds)
        for thread in list(self._running.values()):
            thread.join(max(0, deadline - time.monotonic()))

    def _dispatch(self) -> None:
        next_scan = 0.0
        while not self._closed:
            self._wake.clear()
            if time.monotonic() >= next_scan:
                cpu_before = time.thread_time()
                try:
                    self._scan()
                except StoreError as error:
                    logger.warning("The queue could not be read: %s", error)
                cpu_seconds = time.thread_time() - cpu_before
                next_scan = time.monotonic() + max(self._scan_seconds, cpu_seconds / SCAN_CPU_SHARE)
            next_due = self._start_due_jobs()
            self._clock.wait(self._wake, min(next_scan - time.monotonic(), next_due - self._clock.time()))

    def _scan(self) -> None:
        for path in self._store.list(FOLDER):
            job_id = path.rpartition("/")[2]
            if not _JOB_PATH.fullmatch(path):
                continue
            if self._knows(job_id) or not (stored := self._store.read(path)):
                continue
            waiting = Waiting(0, job_id, "")
            with suppress(Malformed, KeyError, TypeError, ValueError):
                entry = decode_object(stored.data)
                waiting = Waiting(
                    float(entry["due"]), job_id, str(entry["lane"]), _background(_decode(stored.data))
                )
            with self._lock:
                if not self._knows(job_id):
                    self._add(waiting)

    def _add(self, waiting: Waiting) -> None:
        self._timetables[waiting.background].add(waiting)

    def _knows(self, job_id: str) -> bool:
        return job_id in self._running or any(job_id in each for each in list(self._timetables.values()))

    def _start_due_jobs(self) -> float:
        """Start the jobs that are due, and return when the next one is."""
        with self._lock:
            # The questions' timetable sorts first, so they start first.
            return min(map(self._start_due_jobs_of, sorted(self._timetables)), default=float("inf"))

    def _start_due_jobs_of(self, background: str) -> float:
        timetable, most = (
            self._timetables[background],
            MAX_BACKGROUND_JOBS if background else MAX_RUNNING_JOBS,
        )
        while len(self._running) < MAX_RUNNING_JOBS and self._running_counts[background] < most:
            if (waiting := timetable.take(self._clock.time())) is None:
                return timetable.next_due()
            if waiting.id in self._running:
                # It was queued again just as its last run was ending.
                timetable.add(waiting._replace(due=self._clock.time() + 0.01))
                continue
            thread = threading.Thread(target=self._run, args=(waiting,), name="job", daemon=True)
            self._running[waiting.id] = thread
            self._running_counts[background] += 1
            thread.start()
        return float("inf")

    def _run(self, waiting: Waiting) -> None:
        retry_seconds, keep_lane = None, False
        try:
            try:
                with Lease(self._store, f"queue/{waiting.id}", self._lease_seconds):
                    self._deliver(waiting)
            except Busy:
                # Another process has the job, or died with it. The lane waits here as it does there.
                keep_lane = bool(waiting.lane) and not self._store.stat(FREED_LANES.path(waiting.id))
                retry_seconds = max(
                    0.1 if keep_lane else self._lease_seconds / 12, self._store.write_interval
                )
        except Exception as error:
            logger.error("A job will be run again: %s", error, exc_info=not isinstance(error, ScrubjayError))
            retry_seconds = RETRY_SECONDS
        with self._lock:
            del self._running[waiting.id]
            self._running_counts[waiting.background] -= 1
            if retry_seconds is not None:
                self._add(waiting._replace(due=self._clock.time() + retry_seconds))
            if not keep_lane:
                self._timetables[waiting.background].free(waiting)
        self._wake.set()

    def _deliver(self, waiting: Waiting) -> None:
        _, job_id, lane, background = waiting
        path, marker = QUEUE.path(job_id), FREED_LANES.path(job_id)

        def free_lane() -> None:
            with self._lock:
                if not self._timetables[background].free(waiting):
                    return
            self._wake.set()
            # Without the marker, other processes only wait longer.
            with suppress(StoreError):
                self._store.write(marker, b"")

        if not (stored := self._store.read(path)):
            return
        if job := _decode(stored.data):
            self._handler(job, free_lane)
        else:
            logger.error("A queued job is damaged, and was moved to %s.", FAILED.path(job_id))
            self._store.write(FAILED.path(job_id), stored.data)
        if lane:
            self._store.delete(marker)
        self._store.delete(path)


def _background(job: Job | None) -> str:
    """The kind of a job that can wait, and otherwise the empty string.

    A job in a lane is never held back, because the next in that lane may be a question.
    """
    return job.kind if job and job.can_wait and not job.lane else ""


def _decode(data: bytes) -> Job | None:
    with suppress(Malformed, KeyError):
        return Job.decode(str(decode_object(data)["job"]).encode())
    return None
