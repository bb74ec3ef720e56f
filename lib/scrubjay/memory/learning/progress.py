"""Which messages of a `learnFrom` channel a pass has read. It holds their ids, and no words."""

from collections.abc import Iterable
from functools import cache, partial

from pydantic import BaseModel

from scrubjay.core.chat import Message
from scrubjay.core.layout import Folder
from scrubjay.storage.collection import Collection, Erasure, Personal
from scrubjay.storage.records import Record, Records
from scrubjay.storage.store import Store


class Read(BaseModel):
    read: set[str] = set()
    """Ids and not a cursor, since backfill and imports add older messages at any time."""
    failures: dict[str, int] = {}
    """By the first unread message of an exchange."""
    done_until: float = 0
    """Every line that was logged before this Unix time is dealt with. Only the file `latest` has it."""


def _erase(store: Store, collection: Collection, erasure: Erasure) -> None:
    for key in collection.keys(store):
        if key.rpartition("/")[0] in erasure.whole_folders:
            store.delete(collection.path(key))


EXCHANGES_READ = Records("exchanges", Personal(_erase), Read)
"""The ids of the messages in `learnFrom` channels that a pass has read. If it is lost, they are read again,
and no decision is stored twice.
"""


class Progress:
    """One channel's record. It reads each month once, so make a new one to see changes."""

    def __init__(self, store: Store, folder: Folder) -> None:
        self._record = cache(lambda month: EXCHANGES_READ.at(store, f"{folder}/{month}"))
        self._read = cache(lambda month: self._record(month).read().read)

    def has_read(self, message: Message) -> bool:
        return message.ts in self._read(_month_of(message))

    def mark_read(self, messages: Iterable[Message]) -> None:
        def mark(ids: set[str], month: Read) -> None:
            month.read |= ids
            month.failures = {ts: count for ts, count in month.failures.items() if ts not in ids}

        by_month: dict[str, set[str]] = {}
        for message in messages:
            by_month.setdefault(_month_of(message), set()).add(message.ts)
        for name, ids in by_month.items():
            self._record(name).update(partial(mark, ids))

    def mark_unread(self, message: Message) -> None:
        self._of(message).update(lambda month: month.read.discard(message.ts))

    @property
    def done_until(self) -> float:
        return self._record("latest").read().done_until

    def mark_done_until(self, time: float) -> None:
        self._record("latest").update(lambda latest: setattr(latest, "done_until", time))

    def count_failure(self, message: Message) -> int:
        """Note that the model has failed on the exchange, and return how often it has."""
        count = self._of(message).read().failures.get(message.ts, 0) + 1
        self._of(message).update(lambda month: month.failures.update({message.ts: count}))
        return count

    def _of(self, message: Message) -> Record[Read]:
        return self._record(_month_of(message))


def _month_of(message: Message) -> str:
    return f"{message.date:%Y-%m}"
