"""A clock that keeps the system's pace, and that a test can move ahead."""

import threading
import time

from scrubjay.core.clock import Clock

GLANCE_SECONDS = 0.02


class MovableClock(Clock):
    """It never runs fast by itself, so a busy machine makes nothing on it expire."""

    def __init__(self, skips_pauses=True):
        self._skips_pauses = skips_pauses
        self._advanced = self._skipped = 0.0
        self._lock = threading.Lock()

    def advance(self, seconds):
        """Jobs that are due by then start, and pauses and rate limits that are over by then end."""
        with self._lock:
            self._advanced += seconds

    def time(self):
        return time.time() + self._advanced

    def monotonic(self):
        return time.monotonic() + self._advanced + self._skipped

    def sleep(self, seconds):
        """A skipped pause leaves the date alone, so no job falls due because of it."""
        end = self.monotonic() + seconds
        self.wait(threading.Event(), min(seconds, GLANCE_SECONDS) if self._skips_pauses else seconds)
        with self._lock:
            self._skipped += max(0, end - self.monotonic())

    def wait(self, event, seconds):
        end = self.monotonic() + seconds
        while not event.is_set() and (left := end - self.monotonic()) > 0:
            event.wait(min(left, GLANCE_SECONDS))
        return event.is_set()
