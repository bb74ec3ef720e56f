"""Which dates each stretch of a journal holds, for a file that gets old lines after newer ones.

A chart describes the file's first bytes, and knows a hash of the last of them. So one that lags behind
the file is still true, and one whose file was rewritten is found out and drawn again.
"""

import hashlib
import heapq
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel

from scrubjay.text.json_text import SHAPE_ERRORS

ZONE_BYTES = 32 * 1024
MAX_ZONES = 512
"""Beyond this, zones are joined, so that a chart costs the same to read however long its file is."""
FINE_ZONES = 64
"""Those with the latest lines are never joined, because turns read them."""
READ_BYTES = 2 * 1024 * 1024
_LANDMARK_BYTES = 1024
_DATE = re.compile(rb'"date"\s*:\s*"([^"]{1,40})"')

ReadRange = Callable[[int, int], bytes]


class Zone(NamedTuple):
    """Whole lines. Their dates are in Unix time, rounded outwards."""

    start: int
    end: int
    oldest: int
    newest: int

    def through(self, later: "Zone") -> "Zone":
        return Zone(self.start, later.end, min(self.oldest, later.oldest), max(self.newest, later.newest))


class Chart(BaseModel):
    size: int = 0
    landmark: str = ""
    zones: list[Zone] = []
    """In the file's order."""

    def fits(self, read: ReadRange) -> bool:
        return not self.size or self.landmark == _landmark(read, self.size)

    def extended(self, read: ReadRange, size: int) -> "Chart":
        """A chart of the whole file, but for a torn last line."""
        zones, end, last = list(self.zones), self.size, b""
        for data in _stretches(read, self.size, size):
            if dates := list(_dates(data)):
                zones.append(Zone(end, end + len(data), math.floor(min(dates)), math.ceil(max(dates))))
            end, last = end + len(data), (last + data)[-_LANDMARK_BYTES:]
        chart = Chart(size=end, landmark=_landmark(read, end), zones=_joined(zones))
        # A file that was rewritten meanwhile has other lines where the first or the last ones were.
        return chart if self.fits(read) and read(end - len(last), end) == last else Chart()


def adjoined(zones: list[Zone]) -> list[Zone]:
    """Neighbours as one, to be read in one call."""
    runs = zones[:1]
    for zone in zones[1:]:
        runs[-1:] = [runs[-1].through(zone)] if runs[-1].end == zone.start else [runs[-1], zone]
    return runs


def _landmark(read: ReadRange, end: int) -> str:
    return hashlib.sha256(read(max(0, end - _LANDMARK_BYTES), end)).hexdigest()[:16]


def _stretches(read: ReadRange, start: int, end: int) -> Iterator[bytes]:
    rest = b""
    for offset in range(start, end, READ_BYTES):
        data, taken = rest + read(offset, min(end, offset + READ_BYTES)), 0
        while cut := data.find(b"\n", taken + ZONE_BYTES) + 1:
            yield data[taken:cut]
            taken = cut
        rest = data[taken:]
    if cut := rest.rfind(b"\n") + 1:
        yield rest[:cut]


def _dates(data: bytes) -> Iterator[float]:
    """Far faster than parsing each line. A quote within a text is escaped, so no text can match."""
    for date in _DATE.findall(data):
        with suppress(*SHAPE_ERRORS):
            yield datetime.fromisoformat(date.decode()).timestamp()


def _joined(zones: list[Zone]) -> list[Zone]:
    fine = set(heapq.nlargest(FINE_ZONES, zones, key=lambda zone: (zone.newest, zone.start)))
    most_bytes = ZONE_BYTES
    while len(zones) > MAX_ZONES:
        most_bytes += most_bytes // 2
        joined = zones[:1]
        for zone in zones[1:]:
            last = joined[-1]
            if last in fine or zone in fine or zone.end - last.start > most_bytes:
                joined.append(zone)
            else:
                joined[-1] = last.through(zone)
        zones = joined
    return zones
