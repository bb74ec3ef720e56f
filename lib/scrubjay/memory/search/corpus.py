"""The part of search that needs no numpy: corpora, filters, hits, and the cache of loaded indexes."""

import threading
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol
from weakref import WeakValueDictionary

from cachetools import LRUCache

from scrubjay.core.json_text import Json
from scrubjay.core.layout import Folder, MessageRef, log_path
from scrubjay.memory.search.query import Coverage
from scrubjay.storage.collection import Collection, copied
from scrubjay.storage.store import Stat, Store

# Counted for each cached item, so that many tiny channels also fill the cache.
_OVERHEAD_BYTES = 4096

INDEX = Collection("index", copied)
"""The search indexes. If it is lost, they are made again."""
VECTORS = Collection("vectors", copied)
"""The vectors for search by meaning. If it is lost, they are made again."""
CLOSE_SHARE, CLOSE_SIMILARITY = 0.5, 0.65
IN_BACKGROUND = 0
"""Given as a search's seconds for embedding, this leaves the missing vectors to another thread."""


class Corpus(NamedTuple):
    """Files of JSON lines that are searched together: a channel's log, a server's logs, or its knowledge."""

    name: str
    """The key under which its index and its vectors are stored."""
    pattern: str
    """The path of its one file, or a pattern for `Store.find`."""
    is_chat: bool = True
    listing: Mapping[str, Stat] | None = None
    """Its files, if the caller has just listed them."""
    listed_at: float = inf
    """The monotonic time at which that listing began."""

    @classmethod
    def of_channel(cls, folder: str) -> "Corpus":
        return cls(folder, log_path(Folder(folder)))

    @classmethod
    def of_server(cls, folders: str) -> "Corpus":
        """Name all of a server's logs. `folders` is the pattern from `layout.server_folders`."""
        return cls(f"servers/{folders.replace('*', 'all')}", log_path(Folder(folders)))


class Evidence(NamedTuple):
    """Limits a search to what people and the chosen feeds have said. The bot's own words prove nothing."""

    bot: str
    """The bot's own id. The messages that it has answered are ranked apart."""
    feeds: frozenset[str] = frozenset()
    kept: Mapping[tuple[str, str], Sequence[MessageRef]] = MappingProxyType({})
    """By a message's `ts` and author, the kept answer that it is part of: its question and what solved it."""


@dataclass(frozen=True)
class SearchFilter:
    """The lines that a search may see. The others match nothing, and change no score."""

    logs: Container[str] | None = None
    """The paths of the logs to search, or None for all."""
    overlays: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)
    """For each log, a message's edited text by its `ts`, or None if it is deleted."""
    since: datetime | None = None
    until: datetime | None = None
    """`since` and `until` are inclusive, and count whole seconds."""
    without_people: Iterable[str] = ()
    evidence: Evidence | None = None


class Effort(NamedTuple):
    """What a search may spend on the lines that have no vector yet."""

    embed_seconds: float = float("inf")
    when_behind: Callable[[], object] = lambda: None
    """Called if the search ends with lines that still have no vector."""


class Hit(NamedTuple):
    log: str
    line: Json
    score: float = 0
    similarity: float = 0
    """The similarity of its embedding to the query's, from 0 to 1."""
    coverage: Coverage = Coverage()
    number: int = 0
    """Its position in the corpus. Consecutive lines of a file have consecutive numbers."""
    exchange: Sequence["Hit"] = ()
    """In a search for exchanges, the line's question, its replies or the rest of its thread, in order."""
    among: int = 0
    """How many lines were searched."""
    is_kept: bool = False
    """Its exchange is a kept answer."""

    @property
    def is_close(self) -> bool:
        """Whether it may well answer the question, and does not only share some of its words."""
        return self.coverage.share >= CLOSE_SHARE or self.similarity >= CLOSE_SIMILARITY


def date_of(line: Json) -> datetime:
    """Read a line's date, or raise ValueError."""
    date = datetime.fromisoformat(str(line.get("date")))
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def stored_vectors(store: Store, name: str) -> list[str]:
    """List the files of vectors of one corpus or file of memories, whichever model made them."""
    return list(store.find(VECTORS.path(f"{name}/*")))


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


class Cache:
    """What a process keeps of its indexes between searches, within a number of bytes."""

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
