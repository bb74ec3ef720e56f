"""Search one channel, repairing its index on the way."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from scrubjay.memory.search.files import Files, Stale
from scrubjay.memory.search.overlay import Overlaid
from scrubjay.memory.search.query import parse
from scrubjay.memory.search.ranking import Weights, rank
from scrubjay.memory.search.snapshot import Snapshot
from scrubjay.memory.search.update import Update
from scrubjay.storage.store import StoreError
from scrubjay.text.json_text import Json

_ATTEMPTS = 4
_CURRENT = "current"
_TRUST_SECONDS = 3600


class ChannelIndex:
    def __init__(self, files: Files, updating: threading.Lock) -> None:
        self._files = files
        self._updating = updating

    def search(self, text: str, limit: int, overlay: Mapping[str, str | None]) -> list[Json]:
        query = parse(text)
        for attempt in range(_ATTEMPTS):
            with suppress(Stale):
                index = self.index(overlay, verify=attempt > 0)
                return index.read(rank(index, query, limit, Weights())) if index else []
        raise StoreError(
            f"The log or the index of {self._files.folder} kept changing during the search. "
            "Try again, and check that the workspace can be written."
        )

    def drop(self) -> None:
        with self._updating:
            self._files.drop()

    def index(self, overlay: Mapping[str, str | None], *, verify: bool = False) -> Overlaid | None:
        """The current index, or None if there is no log."""
        files = self._files
        with self._updating:
            cached: Overlaid | None = files.cache.get(files.folder, _CURRENT)
            log = files.stat_log()
            if (
                cached
                and cached.snapshot.log == log
                and time.time() > cached.snapshot.made_at + _TRUST_SECONDS
            ):
                cached = None  # Gives a due verification its turn, even on a quiet channel.
            if cached and cached.snapshot.log == log and not verify:
                if cached.overlay == overlay:
                    return cached
                snapshot: Snapshot | None = cached.snapshot
            else:
                snapshot = self._update(
                    verify or bool(cached and log and log.size <= cached.snapshot.log.size)
                )
            if snapshot is None:
                return None
            index = Overlaid(snapshot, overlay)
            files.cache.put(files.folder, _CURRENT, index)
            return index

    def _update(self, verify: bool, *, recheck: bool = True) -> Snapshot | None:
        update = Update(self._files)
        if update.log is None:
            self._files.drop()
            return None
        snapshot = update.run(update.log, verify=verify)
        # An erasure may have run meanwhile, and what was just stored must not outlive it.
        if recheck and update.changed_segments and self._files.stat_log() != update.log:
            return self._update(verify=True, recheck=False)
        return snapshot
