"""The front door of history search."""

import threading
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from scrubjay.errors import Malformed
from scrubjay.memory.search.cache import Cache
from scrubjay.storage.store import Store, checked
from scrubjay.text.json_text import Json

if TYPE_CHECKING:
    from scrubjay.memory.search.channel import ChannelIndex

CACHE_BYTES = 128 * 1024 * 1024
MAX_QUERY_CHARS = 10_000
MAX_LIMIT = 1000


class HistorySearch:
    """Keep one for the life of the process. Any thread may use it."""

    def __init__(self, store: Store, *, cache_bytes: int = CACHE_BYTES) -> None:
        self._store = store
        self._cache = Cache(cache_bytes)
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._locks_lock = threading.Lock()

    def search(
        self,
        folder: str,
        query: str,
        limit: int = 10,
        overlay: Mapping[str, str | None] = MappingProxyType({}),
    ) -> list[Json]:
        """Lines of `folder`'s log, best first. `overlay` maps a ts to its edited text, or None if deleted."""
        if len(query) > MAX_QUERY_CHARS:
            raise Malformed(f"The query is over {MAX_QUERY_CHARS} characters. Search for its key words.")
        if not 1 <= limit <= MAX_LIMIT:
            raise Malformed(f"The limit is {limit}. Choose one from 1 to {MAX_LIMIT}.")
        return self._channel(folder).search(query, limit, overlay)

    def drop(self, folder: str) -> None:
        """Remove the stored index, and this process's copy. To erase, rewrite the log first."""
        self._channel(folder).drop()

    def _channel(self, folder: str) -> "ChannelIndex":
        # Imported here because these bring in numpy, which most turns never need.
        from scrubjay.memory.search.channel import ChannelIndex
        from scrubjay.memory.search.files import Files

        with self._locks_lock:
            lock = self._locks.setdefault(checked(folder), threading.Lock())
        return ChannelIndex(Files(self._store, self._cache, folder), lock)
