"""Backfill's share of a rate limit that answers need too."""

import math
import threading
from collections import deque
from collections.abc import Iterator

from scrubjay.clock import Clock
from scrubjay.platforms.platform import RateLimited
from scrubjay.text.json_text import Json

CALLS_A_MINUTE = 35
"""Of the 50 that Slack promises for each method that reads history."""
WARY_SECONDS = 3600


class Share:
    """Slack often allows more than it promises, so this holds back only once the limit has been met."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._calls: deque[float] = deque(maxlen=CALLS_A_MINUTE)
        self._wary_until = -math.inf
        self._lock = threading.Lock()

    def paced(self, pages: Iterator[Json]) -> Iterator[Json]:
        """Raises RateLimited in place of a call that is over the share."""
        while True:
            self._spend()
            try:
                page = next(pages)
            except RateLimited:
                self._wary_until = self._clock.monotonic() + WARY_SECONDS
                raise
            yield page
            if not (page.get("response_metadata") or {}).get("next_cursor"):
                return

    def _spend(self) -> None:
        with self._lock:
            now = self._clock.monotonic()
            is_spent = len(self._calls) == CALLS_A_MINUTE and self._calls[0] > now - 60
            if is_spent and now < self._wary_until:
                self._wary_until = now + WARY_SECONDS
                # Long enough for a step to get somewhere, since each one begins with other calls.
                wait = self._calls[CALLS_A_MINUTE // 2] + 60 - now
                raise RateLimited("The rest of Slack's rate limit is kept for answers.", wait)
            self._calls.append(now)
