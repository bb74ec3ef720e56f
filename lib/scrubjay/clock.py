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
