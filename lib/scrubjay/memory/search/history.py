"""The front door of search."""

import threading
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from scrubjay.errors import Malformed
from scrubjay.layout import Folder, log_path, server_folders_of
from scrubjay.memory.search.cache import Cache
from scrubjay.memory.search.corpus import Corpus, Hit, Sight
from scrubjay.storage.store import Store, checked
from scrubjay.text.json_text import Json

if TYPE_CHECKING:
    from scrubjay.memory.search.meaning import Meaning
    from scrubjay.memory.search.searcher import Searcher

CACHE_BYTES = 128 * 1024 * 1024
MAX_QUERY_CHARS = 10_000
MAX_LIMIT = 1000
FOR_EVER = float("inf")


class HistorySearch:
    """Keep one for the life of the process. Any thread may use it."""

    def __init__(
        self, store: Store, *, cache_bytes: int = CACHE_BYTES, meaning: "Meaning | None" = None
    ) -> None:
        self._store = store
        self._cache = Cache(cache_bytes)
        self._meaning = meaning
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
        corpus = Corpus.of_channel(folder)
        return [
            hit.line
            for hit in self.find(corpus, query, limit, Sight(overlays={corpus.pattern: dict(overlay)}))
        ]

    def find(
        self,
        corpus: Corpus,
        query: str,
        limit: int,
        sight: Sight,
        seconds: float = FOR_EVER,
        when_behind: Callable[[], object] = lambda: None,
    ) -> list[Hit]:
        """Best first. `when_behind` is called if `seconds` were too few to give every line its vector."""
        if len(query) > MAX_QUERY_CHARS:
            raise Malformed(f"The query is over {MAX_QUERY_CHARS} characters. Search for its key words.")
        if not 1 <= limit <= MAX_LIMIT:
            raise Malformed(f"The limit is {limit}. Choose one from 1 to {MAX_LIMIT}.")
        return self._searcher(corpus).find(query, limit, sight, seconds, when_behind)

    def rerank(self, query: str, texts: Sequence[str]) -> list[float] | None:
        """How close each text is to the query, token by token. None without a model that can tell."""
        return self._meaning.rerank(query, texts) if self._meaning else None

    def beside(self, corpus: Corpus, hit: Hit) -> list[Hit]:
        """The lines before and after one that was found."""
        return self._searcher(corpus).beside(hit.number)

    def in_order(self, corpus: Corpus, sight: Sight, count: int, *, latest: bool = False) -> list[Json]:
        """The first `count` lines by date, or the latest, with the rest of their second. Oldest first."""
        return self._searcher(corpus).in_order(sight, count, latest)

    def last_by(self, corpus: Corpus, sight: Sight, person: str) -> Json | None:
        return self._searcher(corpus).last_by(sight, person)

    def prepare(self, corpus: Corpus, sight: Sight, seconds: float = FOR_EVER) -> bool:
        """Index now what a search would have to. False if there are lines left without a vector."""
        return self._searcher(corpus).prepare(sight, seconds)

    def drop(self, folder: str) -> None:
        """Remove what was derived from lines that a log no longer has. To erase, rewrite the log first."""
        folders = server_folders_of(Folder(folder))
        for corpus in Corpus.of_channel(folder), *([Corpus.of_server(folders)] if folders else []):
            self.drop_from(corpus, log_path(Folder(folder)))

    def drop_from(self, corpus: Corpus, log: str) -> None:
        self._searcher(corpus).drop(log)

    def _searcher(self, corpus: Corpus) -> "Searcher":
        # Imported here because these bring in numpy, which most turns never need.
        from scrubjay.memory.search.files import Files
        from scrubjay.memory.search.index import Index
        from scrubjay.memory.search.searcher import Searcher

        with self._locks_lock:
            lock = self._locks.setdefault(checked(corpus.name), threading.Lock())
        return Searcher(
            self._store, corpus, Index(Files(self._store, self._cache, corpus), lock), self._meaning
        )
