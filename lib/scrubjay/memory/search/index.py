"""The index of one corpus, kept current and repaired on the way."""

import threading
import time
from collections.abc import Callable, Collection
from typing import TypeVar

from scrubjay.memory.search.corpus import Sight
from scrubjay.memory.search.files import Files, Stale
from scrubjay.memory.search.snapshot import Snapshot
from scrubjay.memory.search.update import Update
from scrubjay.memory.search.view import View
from scrubjay.storage.store import StoreError

_ATTEMPTS = 4
_CURRENT = "current"
_TRUST_SECONDS = 3600

Result = TypeVar("Result")


class Index:
    def __init__(self, files: Files, updating: threading.Lock) -> None:
        self._files = files
        self._updating = updating

    def use(self, sight: Sight, work: Callable[[View], Result]) -> Result:
        """`work` runs again if the index turns out to disagree with a log."""
        return self._until_sound(lambda doubted: work(self._view(sight, doubted)))

    def evict(self, log: str) -> None:
        """Leave nothing of this log in the stored index, nor in this process's copy."""
        with self._updating:
            self._until_sound(lambda _: Update(self._files).evict(log))

    def _until_sound(self, attempt: Callable[[Collection[str] | None], Result]) -> Result:
        doubted = None
        for _ in range(_ATTEMPTS):
            try:
                return attempt(doubted)
            except Stale as stale:
                doubted = stale.args
        raise StoreError(
            f"A log or the index of {self._files.name} kept changing. "
            "Try again, and check that the workspace can be written."
        )

    def _view(self, sight: Sight, doubted: Collection[str] | None) -> View:
        files = self._files
        with self._updating:
            cached: View | None = files.cache.get(files.name, _CURRENT)
            before, logs = (cached.snapshot.logs, files.listed_logs()) if cached else ({}, {})
            # The time limit gives a due verification its turn, even in a quiet corpus.
            is_fresh = cached and time.time() < cached.snapshot.made_at + _TRUST_SECONDS
            if cached and is_fresh and before == logs and doubted is None:
                if cached.sight == sight:
                    return cached
                snapshot = cached.snapshot
            else:
                not_grown = [
                    log
                    for log, now in logs.items()
                    if now != before.get(log, now) and now.size <= before[log].size
                ]
                snapshot = self._update([*(doubted or ()), *not_grown])
            view = View(snapshot, sight)
            files.cache.put(files.name, _CURRENT, view)
            return view

    def _update(self, doubted: Collection[str]) -> Snapshot:
        first = Update(self._files)
        snapshot = first.run(doubted)
        # An erasure may have run meanwhile, and what was just stored must not outlive it.
        if first.changed_segments and (logs := self._files.stat_logs()) != first.logs:
            again = Update(self._files)
            snapshot = again.run([log for log, stat in first.logs.items() if logs.get(log) != stat])
            again.sweep()
        return snapshot
