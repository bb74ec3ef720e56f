"""Moves one channel's messages from the spool to its log.

`Journal.add` searches the end of the log for each line that it is given. That suits a turn, but here it would
take quadratic time and miss what is further back. So the log is read once, and then only what others add.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence

from scrubjay.chat import Channel, Message, MessageType, now
from scrubjay.erasure.rewrite import WAIT_SECONDS, rewrite_lease
from scrubjay.history.cursor import backfill_lease
from scrubjay.history.log import ChannelLog, line_of
from scrubjay.importing.spool import Spool
from scrubjay.importing.summary import Fate
from scrubjay.layout import log_path
from scrubjay.policy import LogRule, is_ignored
from scrubjay.storage.journal import timestamp
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Store
from scrubjay.text.json_text import Json, encode

BATCH_BYTES = 2 * 1024 * 1024


class LogWriter:
    def __init__(self, store: Store, spool: Spool, channel: Channel, lease_seconds: float) -> None:
        self._store = store
        self._spool = spool
        self._folder = channel.folder
        self._path = log_path(channel.folder)
        self._is_dm_with_bot = channel.is_dm and spool.is_one_person_and_bot(channel.folder)
        self._leases = [
            backfill_lease(store, self._folder, lease_seconds, WAIT_SECONDS),
            rewrite_lease(store, self._path, lease_seconds),
        ]
        self._counts: Counter[Fate] = Counter()
        self._known_bytes = 0

    def write(self, read_rule: Callable[[], LogRule]) -> Counter[Fate]:
        with self._leases[0], self._leases[1]:
            # Only now, or a purge that ended just before the leases were taken would be undone.
            rule = read_rule()
            self._known_bytes = stat.size if (stat := self._store.stat(self._path)) else 0
            self._drop_logged(None)
            while self._append_batch(rule):
                pass
            ChannelLog(self._store, self._folder).update_zone_map()
        return self._counts

    def _drop_logged(self, last_bytes: int | None) -> None:
        with ChannelLog(self._store, self._folder) as log:
            ids = (str(line.get("ts")) for line in log.newest_first(last_bytes))
            self._counts[Fate.PRESENT] += self._spool.drop(self._folder, ids)

    @retry_conflicts
    def _append_batch(self, rule: LogRule) -> bool:
        """False once nothing is left. The precondition fails if the bot has logged anything meanwhile."""
        stat = self._store.stat(self._path)
        size = stat.size if stat else 0
        if size != self._known_bytes:
            # From the line break before what was added. A purge of the whole channel shrinks the log.
            self._drop_logged(size - self._known_bytes + 1 if size > self._known_bytes else None)
        batch = self._spool.oldest(self._folder, BATCH_BYTES)
        fates = [self._fate(message, rule) for message in batch]
        if new := [message for message, fate in zip(batch, fates, strict=True) if fate is Fate.NEW]:
            is_torn = size and self._store.read_range(self._path, size - 1, size) != b"\n"
            data = (b"\n" if is_torn else b"") + self._encoded(new)
            for lease in self._leases:
                lease.check()
            self._store.append(self._path, data, expect=stat.version if stat else ABSENT)
            self._known_bytes = size + len(data)
        self._counts.update(fates)
        self._spool.drop(self._folder, (message.ts for message in batch))
        has_more = bool(self._spool.oldest(self._folder, 1))
        if new and has_more:
            # Every other write that the bucket allows is left to the bot.
            time.sleep(2 * self._store.write_interval)
        return has_more

    def _fate(self, message: Message, rule: LogRule) -> Fate:
        if rule.may_record(self._folder, message):
            return Fate.NEW
        if is_ignored(rule.settings, message.author.id):
            return Fate.DENIED
        return Fate.ERASED if rule.tombstones.cover(self._folder, message) else Fate.EXPIRED

    def _encoded(self, messages: Sequence[Message]) -> bytes:
        # The journal's search for duplicates would stop short at an old line that lacked this.
        stamp = {"loggedAt": timestamp(now())}
        return b"".join(encode(self._line(message) | stamp) + b"\n" for message in messages)

    def _line(self, message: Message) -> Json:
        # A purge knows a person's DM by this, and then erases the bot's side of it too.
        is_to_bot = self._is_dm_with_bot and not message.is_own
        return line_of(message) | ({"messageType": MessageType.DM} if is_to_bot else {})
