"""Which turns are using a block, so that the last one to finish detaches it."""

import time
from functools import partial
from urllib.parse import quote, unquote

from pydantic import BaseModel

from scrubjay.agents.agent import AgentError, Blocks
from scrubjay.deadlines import ABANDONED_SECONDS
from scrubjay.storage.collection import nothing_personal
from scrubjay.storage.records import Record, Records
from scrubjay.storage.store import Store

DETACH_SECONDS = 10


class _Holders(BaseModel):
    until: dict[str, float] = {}
    detaching_until: float = 0


HOLDS = Records("holds", nothing_personal, _Holders)


class Holds:
    def __init__(self, store: Store, blocks: Blocks) -> None:
        self._store = store
        self._blocks = blocks
        self._records: dict[str, Record[_Holders]] = {}

    def take(self, block_id: str, holder: str) -> None:
        until = time.time() + ABANDONED_SECONDS
        record = self._record(block_id)
        holders = record.update(lambda holders: holders.until.update({holder: until}))
        # A detach that is already on its way would undo our attach.
        while holders.detaching_until > time.time():
            time.sleep(0.05)
            holders = record.read()
        self._blocks.attach(block_id)

    def release(self, block_id: str, holder: str) -> None:
        mark = time.time() + DETACH_SECONDS

        def leave(holders: _Holders) -> None:
            holders.until = {
                name: until for name, until in holders.until.items() if name != holder and until > time.time()
            }
            if not holders.until:
                holders.detaching_until = mark

        def finish(holders: _Holders, has_failed: bool = False) -> None:
            if holders.detaching_until == mark:
                # A time in the past makes no turn wait, and keeps the record for a sweep to find.
                holders.detaching_until = 1 if has_failed else 0

        record = self._record(block_id)
        if record.update(leave).detaching_until == mark:
            try:
                self._blocks.detach(block_id)
            except AgentError:
                record.update(partial(finish, has_failed=True))
                raise
            record.update(finish)

    def sweep(self) -> None:
        """Detach the blocks that no living turn holds."""
        for key in HOLDS.keys(self._store):
            self.release(unquote(key), holder="")

    def _record(self, block_id: str) -> Record[_Holders]:
        return self._records.setdefault(block_id, HOLDS.at(self._store, quote(block_id, safe="")))
