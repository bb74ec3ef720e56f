"""Keeps the playground's messages from a queue whose workers could not show their answers."""

from collections.abc import Callable

from scrubjay.playground.world import PLATFORM
from scrubjay.queues.queue import Job, Queue


class OwnJobs:
    def __init__(self, shared: Queue, keep: Callable[[Job, float], object]) -> None:
        self._shared = shared
        self._keep = keep

    def put(self, job: Job, delay_seconds: float = 0) -> None:
        if _is_own(job):
            self._keep(job, delay_seconds)
        else:
            self._shared.put(job, delay_seconds)

    def resume(self) -> None:
        """The shared queue's jobs are for other processes."""


def _is_own(job: Job) -> bool:
    """A message, or the turn that a command here sets off."""
    match job.kind, job.payload:
        case ("message", {"platform": name}) | ("turn", {"trigger": {"channel": {"platform": name}}}):
            return bool(name == PLATFORM)
    return False
