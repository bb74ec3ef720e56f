"""Which waiting job starts next: the one due soonest whose lane is free. No step looks at every job."""

from heapq import heappop, heappush
from typing import NamedTuple


class Waiting(NamedTuple):
    due: float
    id: str
    lane: str
    background: str = ""
    """The kind of a job that has to leave room for questions."""


class Timetable:
    """Not thread-safe."""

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
        """The job holds its lane from now on, until `free`."""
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
        """False if the job was not holding its lane."""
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
