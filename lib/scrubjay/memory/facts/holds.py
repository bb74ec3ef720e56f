"""Which turns are using a block, so that the last one to finish detaches it."""

import time
from functools import partial
from urllib.parse import quote, unquote

from pydantic import BaseModel

from scrubjay.core.clock import ABANDONED_SECONDS
from scrubjay.models.agent import AgentError, Blocks
from scrubjay.storage.collection import nothing_personal
from scrubjay.storage.records import Record, Records
from scrubjay.storage.store import Store


class _Holders(BaseModel):
    until: dict[str, float] = {}
    last_taken: float = 0
    """Shows that a turn has come and gone, and so may have attached the block."""

    def without(self, holder: str) -> "_Holders":
        staying = {
            name: until for name, until in self.until.items() if name != holder and until > time.time()
        }
        return _Holders(until=staying, last_taken=self.last_taken) if staying else _Holders()


HOLDS = Records("holds", nothing_personal, _Holders)
"""Which turns are using a person's Letta block. If it is lost, nothing happens, while no worker runs."""


class Holds:
    def __init__(self, store: Store, blocks: Blocks) -> None:
        self._store = store
        self._blocks = blocks
        self._records: dict[str, Record[_Holders]] = {}

    def take(self, block_id: str, holder: str) -> None:
        """Record that a turn uses the block. Call this before attaching it."""
        now = time.time()

        def join(holders: _Holders) -> None:
            holders.until[holder], holders.last_taken = now + ABANDONED_SECONDS, now

        self._record(block_id).update(join)

    def release(self, block_id: str, holder: str) -> None:
        """End a turn's hold, and detach the block if no other turn holds it.

        The hold is removed last, so that a failure leaves a record for a sweep to find.
        """
        record, has_detached = self._record(block_id), False
        seen = record.read()
        while True:
            staying = seen.without(holder)
            if not staying.until:
                self._detach(block_id, holder)
            elif has_detached and seen.until.get(holder, 0) > time.time():
                # The detach may have undone the attach of a turn that began meanwhile.
                self._blocks.attach(block_id)
            has_detached = not staying.until
            if (seen := record.update(partial(_swap, seen, staying))) == staying:
                return

    def sweep(self) -> None:
        """Detach the blocks that no living turn holds."""
        for key in HOLDS.keys(self._store):
            self.release(unquote(key), holder="")

    def _detach(self, block_id: str, holder: str) -> None:
        try:
            self._blocks.detach(block_id)
        except AgentError:
            # The hold is marked as expired, so that the next sweep tries the detach again.
            self._record(block_id).update(lambda holders: holders.until.update({holder: 0}))
            raise

    def _record(self, block_id: str) -> Record[_Holders]:
        return self._records.setdefault(block_id, HOLDS.at(self._store, quote(block_id, safe="")))


def _swap(old: _Holders, new: _Holders, holders: _Holders) -> None:
    if holders == old:
        vars(holders).update(new.model_dump())
