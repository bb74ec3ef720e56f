"""The time that paces answers, spaces retries and makes jobs fall due. Tests put in a clock of their own.

Leases, signatures, the dates on stored data and the limits on a call that hangs read the system's time
instead. They are compared across processes, and must not run out because one process's clock moved.
"""

import threading
import time
from datetime import UTC, datetime


class Clock:
    def time(self) -> float:
        """Seconds since 1970."""
        return time.time()

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.time(), UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        """Pause before trying again. A test's clock may skip the pause, so never poll with this."""
        time.sleep(seconds)

    def wait(self, event: threading.Event, seconds: float) -> bool:
        """Wait for the event, at most this long. True if it is set."""
        return event.wait(seconds)


SYSTEM_CLOCK = Clock()


# How a worker's time is shared out. The parts must add up to less than the whole, and a test adds them.
WORKER_SECONDS = 28 * 60
"""The platform ends a job that runs longer. infra/ sets the same figure."""
START_TURNS_SECONDS = 3 * 60
"""A job that has run this long starts no further turn, and queues itself again."""
RUN_SECONDS = 17 * 60
"""Limit (Answers): The model and its tools may take {} minutes, in all of a turn's attempts. Past it, the
answer is stopped, with an apology.
"""
DELIVERY_SECONDS = 3 * 60
"""How long a finished answer waits out rate limits and faults, before its job is put back."""
BACKFILL_SECONDS = 10 * 60
"""Files can make a backfill slow, so it stops here and the next run goes on."""
INDEX_SECONDS = 10 * 60
"""For making vectors, after which the job queues itself again."""
SYNC_SECONDS = 5 * 60
"""Limit (Knowledge): One step of reading a site or a repository takes up to {} minutes. Past it, the job
queues itself again, and the next step goes on.
"""
CATCH_UP_SECONDS = 8 * 60
"""Discord takes an answer for 15 minutes.

Limit (Catch-ups and digests): Summing up may take {} minutes. Past it, the oldest messages are left out, and
the answer says so.
"""
ABANDONED_SECONDS = 30 * 60
"""Whatever has lain untouched this long was left by a dead worker."""
REMINDER_RETRY_SECONDS = 30
"""How long a reminder waits for the model, before its own text is posted."""
