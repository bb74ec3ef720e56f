"""What a process keeps of its indexes between searches."""

import threading
from typing import Any, Protocol
from weakref import WeakValueDictionary

from cachetools import LRUCache

from scrubjay.storage.collection import Collection, copied
from scrubjay.storage.store import Store

# So that many tiny channels are bounded too.
_OVERHEAD_BYTES = 4096

INDEX = Collection("index", copied)
VECTORS = Collection("vectors", copied)


def stored_vectors(store: Store, name: str) -> list[str]:
    """The paths of a set's blocks, whichever model made them."""
    return list(store.find(VECTORS.path(f"{name}/*")))


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


class Cache:
    def __init__(self, max_bytes: int) -> None:
        self._items: LRUCache[tuple[str, str], Sized] = LRUCache(max_bytes, _size)
        self._lock = threading.Lock()
        self._updating: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def lock(self, corpus: str) -> threading.Lock:
        """The lock that a thread holds while it brings this corpus's items up to date."""
        with self._lock:
            return self._updating.setdefault(corpus, threading.Lock())

    def get(self, corpus: str, name: str) -> Any:
        with self._lock:
            return self._items.get((corpus, name))

    def put(self, corpus: str, name: str, item: Sized) -> None:
        with self._lock:
            self._items.pop((corpus, name), None)
            if _size(item) <= self._items.maxsize:
                self._items[corpus, name] = item

    def forget(self, corpus: str, keep: frozenset[str] = frozenset()) -> None:
        with self._lock:
            for key in [key for key in self._items if key[0] == corpus and key[1] not in keep]:
                del self._items[key]


def _size(item: Sized) -> int:
    return item.nbytes + _OVERHEAD_BYTES
