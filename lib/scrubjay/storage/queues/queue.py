"""A job, and what Scrubjay needs from a queue."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple, Protocol

from scrubjay.core.errors import Malformed, ScrubjayError
from scrubjay.core.json_text import Json, decode_object, encode

MAX_JOB_BYTES = 700_000
"""In base64 and with its envelope, still under the 1 MiB of a Cloud Tasks task.

Limit (Requests): An event may have {} bytes once it is wrapped as a job. Past it, the reply is 413, with the
reason.
"""

CAN_WAIT = "canWait"
"""A key of the payload, for a job of another kind than these: a message that is only to be logged."""
_BACKGROUND_KINDS = {
    "backfill",
    "chores",
    "digest",
    "exchanges",
    "index",
    "learn",
    "maintenance",
    "missed",
    "retention",
    "sync",
    "vectors",
}


class QueueError(ScrubjayError):
    """The job may not have been queued."""


class Job(NamedTuple):
    name: str
    """Says what the work is, so that copies of one event make one job."""
    kind: str
    payload: Json
    lane: str = ""
    """Jobs of one lane start in order, where the queue can arrange it."""
    round: int = 0
    """How often the worker has put this job back."""
    failures: int = 0
    retried_at: float = 0.0
    """When an operator last revived this job after it was set aside."""

    @property
    def can_wait(self) -> bool:
        """Nobody is watching for its result, so a question may go first."""
        return CAN_WAIT in self.payload or self.kind in _BACKGROUND_KINDS

    @property
    def id(self) -> str:
        # Hashed because Cloud Tasks slows down on names that share a prefix.
        return hashlib.sha256(encode([self.name, self.round, float(self.retried_at)])).hexdigest()[:40]

    def encode(self) -> bytes:
        return encode(self._asdict())

    @classmethod
    def decode(cls, data: bytes) -> "Job":
        match {**cls._field_defaults, **decode_object(data)}:
            case {
                "name": str(name),
                "kind": str(kind),
                "payload": dict(payload),
                "lane": str(lane),
                "round": int(round_),
                "failures": int(failures),
                "retried_at": int(retried_at) | float(retried_at),
            } if min(round_, failures) >= 0 and 0 <= retried_at < 1e12:
                return cls(name, kind, payload, lane, round_, failures, retried_at)
        raise Malformed("The body is not a job: it needs a name, a kind and a payload.")


class Later(NamedTuple):
    """What a job returns to be run again. Returning None means that it is done."""

    seconds: float


Handler = Callable[[Job, Callable[[], None]], None]
"""Runs a job, and raises if it should be delivered again.

It may call its second argument to let the next job of the lane start before this one ends.
"""


class Queue(Protocol):
    """Delivers each job at least once, in no promised order."""

    def put(self, job: Job, delay_seconds: float = 0) -> None:
        """Return once the job is safe, or raise QueueError. A job whose id is waiting is not added."""

    def resume(self) -> None:
        """Called after each response, for a queue that delivers its jobs inside this process."""
