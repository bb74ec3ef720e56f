"""A journal that also takes lines far older than those it has, and is read by date through a zone map.

The zone map gives the oldest and newest date in each byte range of the file. It describes the file's first
bytes, and holds a hash of the last of them. So a map that lags behind the file is still true, and one whose
file was rewritten is detected and built again.
"""

import hashlib
import heapq
import logging
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.storage.journal import (
    CLOCK_SKEW_SECONDS,
    FIRST_READ_BYTES,
    ByteRange,
    Journal,
    added_at,
    decode_lines,
    seconds_of,
)
from scrubjay.storage.store import Stat, Store, StoreError

logger = logging.getLogger(__name__)

UNMAPPED_BYTES = 128 * 1024
"""About how many old lines a bulk writer leaves at the file's end before it maps them."""
ZONE_BYTES = 32 * 1024
MAX_ZONES = 512
"""Beyond this, zones are joined, so that a zone map costs the same to read however long its file is."""
FINE_ZONES = 64
"""This many zones with the latest lines are never joined, because turns read them."""
READ_BYTES = 2 * 1024 * 1024
_LANDMARK_BYTES = 1024
_DATE = re.compile(rb'"date"\s*:\s*"([^"]{1,40})"')

ReadRange = Callable[[int, int], bytes]


class Zone(NamedTuple):
    """A byte range of whole lines, with the oldest and newest of their dates in Unix time."""

    start: int
    end: int
    oldest: int
    newest: int

    def through(self, later: "Zone") -> "Zone":
        return Zone(self.start, later.end, min(self.oldest, later.oldest), max(self.newest, later.newest))


class ZoneMap(BaseModel):
    size: int = 0
    landmark: str = ""
    zones: list[Zone] = []
    """The zones are in the file's order. `landmark` is a hash of the last bytes before `size`."""

    def fits(self, read: ReadRange) -> bool:
        return not self.size or self.landmark == _landmark(read, self.size)

    def extended(self, read: ReadRange, size: int) -> "ZoneMap":
        """Extend the map to the end of the file, leaving out an unfinished last line."""
        zones, end, last = list(self.zones), self.size, b""
        for data in _zone_blocks(read, self.size, size):
            if dates := list(_dates(data)):
                zones.append(Zone(end, end + len(data), math.floor(min(dates)), math.ceil(max(dates))))
            end, last = end + len(data), (last + data)[-_LANDMARK_BYTES:]
        zone_map = ZoneMap(size=end, landmark=_landmark(read, end), zones=_coarsened(zones))
        # A file that was rewritten meanwhile has other lines where the first or the last ones were.
        return zone_map if self.fits(read) and read(end - len(last), end) == last else ZoneMap()


def _adjacent_merged(zones: list[Zone]) -> list[Zone]:
    """Merge zones that touch, so that they are read in one call."""
    runs = zones[:1]
    for zone in zones[1:]:
        runs[-1:] = [runs[-1].through(zone)] if runs[-1].end == zone.start else [runs[-1], zone]
    return runs


def _landmark(read: ReadRange, end: int) -> str:
    return hashlib.sha256(read(max(0, end - _LANDMARK_BYTES), end)).hexdigest()[:16]


def _zone_blocks(read: ReadRange, start: int, end: int) -> Iterator[bytes]:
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
    """Find the lines' dates without parsing the lines. A text cannot match, as its quotes are escaped."""
    for date in _DATE.findall(data):
        with suppress(*SHAPE_ERRORS):
            yield datetime.fromisoformat(date.decode()).timestamp()


def _coarsened(zones: list[Zone]) -> list[Zone]:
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


class ZoneMappedJournal(Journal):
    """A journal that can be read by date. It makes a zone map only once its end is not in date order."""

    def __init__(self, store: Store, path: str, key: str, map_path: str) -> None:
        super().__init__(store, path, key)
        self._map_path = map_path
        self._zone_map: tuple[str, ZoneMap] | None = None
        """The zone map, with the version of the file that it is known to fit."""

    def latest_first(self, max_bytes: int) -> Iterator[Json]:
        """Yield lines by date, latest first, as far as reading `max_bytes` can be sure of their order."""
        pending, stat = self._pending()
        given: set[str] = set()
        if (yield from self._by_date(pending, stat, max_bytes, given)) and stat:
            # The file was rewritten, or another program added old lines. This is paid once.
            self._build_map(stat)
            yield from self._by_date(pending, stat, max_bytes, given)

    def update_zone_map(self) -> None:
        """Bring the zone map up to date after a rewrite or a bulk append, so that no reader has to."""
        if (stat := self._store.stat(self._path)) and stat.size - self._valid_map(stat).size > UNMAPPED_BYTES:
            self._build_map(stat)

    def _by_date(
        self, pending: list[Json], stat: Stat | None, max_bytes: int, given: set[str]
    ) -> Generator[Json, None, bool]:
        """Yield lines by date. Stops and returns True if the latest are buried under unmapped old ones."""
        waiting: list[tuple[float, int, int, Json]] = []
        waiting_bytes = read_bytes = 0

        def wait(line: Json, offset: int, size: int) -> int:
            with suppress(*SHAPE_ERRORS):
                heapq.heappush(waiting, (-seconds_of(line["date"]), -offset, size, line))
                return size
            return 0

        for offset, line in enumerate(pending, stat.size if stat else 0):
            wait(line, offset, 0)
        for start, block, others_until, is_mapped in self._latest_blocks(stat):
            read_bytes += len(block)
            for raw in block.split(b"\n"):
                waiting_bytes += sum(wait(line, start, len(raw)) for line in decode_lines([raw]))
                start += len(raw) + 1
            while waiting and -waiting[0][0] >= others_until:
                *_, size, line = heapq.heappop(waiting)
                waiting_bytes -= size
                if (key := str(line.get(self._key))) not in given:
                    given.add(key)
                    yield line
            if waiting_bytes > max_bytes // 2 and not is_mapped:
                return True
            if read_bytes >= max_bytes:
                break
        return False

    def _latest_blocks(self, stat: Stat | None) -> Iterator[tuple[int, bytes, float, bool]]:
        """Yield each block with its offset, the latest date still to come, and whether it is mapped."""
        if stat:
            for start, block in self._unmapped(stat):
                yield start, block, added_at(block) if start else -math.inf, not start
                if not start:
                    return
            zones = sorted(self._valid_map(stat).zones, key=lambda zone: (zone.newest, zone.start))
            yield 0, b"", zones[-1].newest if zones else -math.inf, True
            while zones:
                start, end, *_ = zones.pop()
                block = self._read_range(stat.version, start, end)
                yield start, block, zones[-1].newest if zones else -math.inf, True
        yield 0, b"", -math.inf, True

    def _ranges_for(self, stat: Stat, dates: Sequence[float], is_bulk: bool) -> Iterator[ByteRange]:
        start = stat.size
        for start, block in self._unmapped(stat):
            yield ByteRange(block, added_at(block) + CLOCK_SKEW_SECONDS)
            if is_bulk and stat.size - start > UNMAPPED_BYTES:
                self._build_map(stat)
                break
        zones = [
            zone
            for zone in (self._valid_map(stat).zones if start else ())
            if zone.start < start
            and (index := bisect_left(dates, zone.oldest - CLOCK_SKEW_SECONDS)) < len(dates)
            and dates[index] <= zone.newest + CLOCK_SKEW_SECONDS
        ]
        for zone in sorted(_adjacent_merged(zones), key=lambda zone: -zone.newest):
            for _, block in self._blocks(stat, zone.start, zone.end, zone.end - zone.start):
                yield ByteRange(block, zone.newest + CLOCK_SKEW_SECONDS)

    def _after_append(self, size: int) -> None:
        if size > UNMAPPED_BYTES:
            self.update_zone_map()

    def _unmapped(self, stat: Stat) -> Iterator[tuple[int, bytes]]:
        """Yield the file's last block, and then the blocks back to where the zone map ends."""
        for end, block in self._blocks(stat):
            yield end, block
            if end:
                yield from self._blocks(stat, self._valid_map(stat).size, end, FIRST_READ_BYTES * 4)
            return

    def _valid_map(self, stat: Stat) -> ZoneMap:
        if self._zone_map and self._zone_map[0] == stat.version:
            return self._zone_map[1]
        zone_map = ZoneMap()
        with suppress(ValidationError):
            if stored := self._store.read(self._map_path):
                zone_map = ZoneMap.model_validate_json(stored.data)
        self._zone_map = (
            stat.version,
            zone_map if zone_map.fits(partial(self._store.read_range, self._path)) else ZoneMap(),
        )
        return self._zone_map[1]

    def _build_map(self, stat: Stat) -> None:
        zone_map = self._valid_map(stat).extended(partial(self._store.read_range, self._path), stat.size)
        self._zone_map = stat.version, zone_map
        try:
            # Any zone map is checked before use, so it does not matter which of two writers wins.
            self._store.write(self._map_path, zone_map.model_dump_json().encode())
        except StoreError as error:
            logger.warning("The zone map of %s was not saved. %s", self._path, error)
