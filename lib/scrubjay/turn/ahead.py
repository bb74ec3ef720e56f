"""The reads that take several calls in a row, begun while the turn still waits for its lease.

They are only of the channel and the sender. Nothing here reaches a prompt before the turn is admitted.
"""

import time
from concurrent.futures import Executor

from scrubjay.chat import Trigger
from scrubjay.history.log import RECENT_BYTES, ChannelLog
from scrubjay.history.revisions import Revisions
from scrubjay.memory.unlearned import UNLEARNED
from scrubjay.storage.journal import unflushed_parts
from scrubjay.storage.store import Store

FRESH_SECONDS = 0.5
"""After a longer wait, the turn before this one may have ended in between."""


class ReadAhead:
    def __init__(self, store: Store, trigger: Trigger, pool: Executor) -> None:
        folder, self._begun = trigger.channel.folder, time.monotonic()
        self.unflushed = pool.submit(unflushed_parts, store)
        self.unlearned = pool.submit(UNLEARNED.at(store, trigger.sender).read)
        self.log = pool.submit(lambda: ChannelLog(store, folder).read_ahead(self.unflushed.result()))
        self.overlay = pool.submit(
            lambda: Revisions(store, folder).read_ahead(self.unflushed.result()).overlay(RECENT_BYTES)
        )

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() < self._begun + FRESH_SECONDS
