"""Everything that one worker does to the outside world passes through its gate, where a fault can strike."""

import re
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

from scrubjay.storage.store import StoreError

KILL_BEFORE, KILL_AFTER, FAIL, LOSE_REPLY = "kill before", "kill after", "fail", "lose the reply to"
_READS = ("read", "read_range", "stat", "list", "find")
_PLUMBING = re.compile(r"tests/|storage/records\.py|turn/pending\.py|<|_extend$")


class Point(NamedTuple):
    """Threads reorder calls, so a call is known by its name and by how often that name has come up."""

    fault: str
    call: str
    occurrence: int

    def __str__(self):
        return f"{self.fault} {self.call} #{self.occurrence}"


class Refused(Exception):
    """The call did not take effect."""


class Cut(Exception):
    """The caller gets no reply."""


class Gate:
    """Once killed it lets nothing through, from any thread, so no `finally` can tidy up."""

    def __init__(self, point=None):
        self.point = point
        self.struck = False
        self.dead = False
        self.counts = Counter()
        self.reads = set()
        self._lock = threading.Lock()

    def points(self):
        """For each call so far. A read changes nothing, so its `before` and `after` are one point."""
        return [
            Point(fault, call, occurrence)
            for call, count in sorted(self.counts.items())
            for occurrence in range(1, count + 1)
            for fault in (KILL_BEFORE, FAIL, KILL_AFTER, LOSE_REPLY)[: 2 if call in self.reads else 4]
        ]

    def choose(self, call, occurrence):
        return self.point.fault if self.point and self.point[1:] == (call, occurrence) else None

    @contextmanager
    def passing(self, call, is_read):
        call = re.sub(r"[\w-]{60,}|[\w.-]*\d[\w.-]{5,}|(?<=/)[\w-]{32,}", "*", call)
        with self._lock:
            self.counts[call] += 1
            self.reads.update([call] * is_read)
            fault = None if self.dead else self.choose(call, self.counts[call])
            self.struck |= fault is not None
            self.dead |= fault == KILL_BEFORE
        if self.dead:
            raise Cut
        if fault == FAIL:
            raise Refused
        try:
            yield
        finally:
            if fault == KILL_AFTER:
                self.dead = True
            if self.dead or fault == LOSE_REPLY:
                raise Cut


class GatedStore:
    def __init__(self, store, gate):
        self.write_interval = store.write_interval
        self._store, self._gate = store, gate

    def __getattr__(self, operation):
        def call(path, *arguments, **options):
            try:
                with self._gate.passing(f"store {operation} {path} in {_caller()}", operation in _READS):
                    return getattr(self._store, operation)(path, *arguments, **options)
            except (Refused, Cut):
                raise StoreError("The store is out of reach.") from None

        return call


def _caller():
    """The product's function that wants the call, which tells a poll of a file from other reads of it."""
    frame = sys._getframe()
    while frame:
        file, name = frame.f_code.co_filename, frame.f_code.co_name
        if "/lib/scrubjay/" in file and not _PLUMBING.search(file.rpartition("/lib/scrubjay/")[2] + name):
            return name
        frame = frame.f_back
    return "a pool"
