"""Ranked search of logs and documents. numpy is imported at the first search, and not before."""

from collections.abc import Mapping, Sequence
from copy import copy
from types import MappingProxyType
from typing import TYPE_CHECKING

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.layout import Folder, log_path, server_folders_of
from scrubjay.core.threads import side_by_side
from scrubjay.memory.search.corpus import Cache, Corpus, Effort, Hit, SearchFilter
from scrubjay.memory.search.query import Query
from scrubjay.storage.store import Store

if TYPE_CHECKING:
    from scrubjay.memory.search.embeddings import Embeddings
    from scrubjay.memory.search.index import Index

CACHE_BYTES = 128 * 1024 * 1024
"""Limit (Search): A process caches {} MiB of search indexes. Past it, those used longest ago are read again.
"""
MAX_QUERY_CHARS = 10_000
"""Limit (Search): A query may have {} characters. Past it, it is refused."""
MAX_LIMIT = 1000
"""Limit (Search): `scrubjay search` gives up to {} results. Past it, a higher `--limit` is refused."""
FOR_EVER = float("inf")
THOROUGH = Effort()


class HistorySearch:
    """Searches a workspace's logs and documents. Keep one for each process. Any thread may use it."""

    def __init__(
        self, store: Store, *, cache_bytes: int = CACHE_BYTES, embeddings: "Embeddings | None" = None
    ) -> None:
        self._store = store
        self._cache = Cache(cache_bytes)
        self._embeddings = embeddings

    def search(
        self,
        folder: str,
        query: str,
        limit: int = 10,
        overlay: Mapping[str, str | None] = MappingProxyType({}),
    ) -> list[Json]:
        """Lines of `folder`'s log, best first. `overlay` maps a ts to its edited text, or None if deleted."""
        corpus = Corpus.of_channel(folder)
        visible = SearchFilter(overlays={corpus.pattern: dict(overlay)})
        return [hit.line for hit in self.find(corpus, Query(query), limit, visible)]

    def find(
        self, corpus: Corpus, query: Query, limit: int, search_filter: SearchFilter, effort: Effort = THOROUGH
    ) -> list[Hit]:
        """Search a corpus, best hit first."""
        _require_valid(query, limit)
        return self.index(corpus).find(query, limit, search_filter, effort)

    def exchanges(
        self, corpus: Corpus, query: Query, limit: int, search_filter: SearchFilter, effort: Effort = THOROUGH
    ) -> list[Hit]:
        """As `find`, and each hit has its exchange."""
        _require_valid(query, limit)
        return self.index(corpus).exchanges(query, limit, search_filter, effort)

    def by_words(self) -> "HistorySearch":
        """Return a search of the same indexes that asks no embeddings model."""
        plain = copy(self)
        plain._embeddings = None
        return plain

    def rerank(self, query: str, texts: Sequence[str]) -> list[float] | None:
        """Compare texts with the query token by token. Returns None without a model that can."""
        return self._embeddings.rerank(query, texts) if self._embeddings else None

    def in_order(
        self, corpus: Corpus, search_filter: SearchFilter, count: int, *, latest: bool = False
    ) -> list[Hit]:
        """Return the first or latest `count` lines, oldest first, and any others of the same second."""
        return self.index(corpus).in_order(search_filter, count, latest)

    def last_by(self, corpus: Corpus, search_filter: SearchFilter, person: str) -> Json | None:
        return self.index(corpus).last_by(search_filter, person)

    def prepare(self, corpus: Corpus, search_filter: SearchFilter, seconds: float = FOR_EVER) -> bool:
        """Index now what a search would have to. False if there are lines left without a vector."""
        return self.index(corpus).prepare(search_filter, seconds)

    def drop(self, *folders: str) -> None:
        """Remove what was derived from lines that logs no longer have. To erase, rewrite the logs first.

        A server's index and vectors are gone through once, however many of its folders are given.
        """
        logs: dict[Corpus, list[str]] = {}
        for folder in map(Folder, folders):
            server = server_folders_of(folder)
            for corpus in Corpus.of_channel(folder), *([Corpus.of_server(server)] if server else []):
                logs.setdefault(corpus, []).append(log_path(folder))
        list(side_by_side(lambda corpus: self.index(corpus).drop(*logs[corpus]), logs))

    def index(self, corpus: Corpus) -> "Index":
        # Imported here because it brings in numpy, which most commands never need.
        from scrubjay.memory.search.index import Index

        return Index(self._store, corpus, self._cache, self._embeddings)


def _require_valid(query: Query, limit: int) -> None:
    if len(query.text) > MAX_QUERY_CHARS:
        raise Malformed(f"The query is over {MAX_QUERY_CHARS} characters. Search for its key words.")
    if not 1 <= limit <= MAX_LIMIT:
        raise Malformed(f"The limit is {limit}. Choose one from 1 to {MAX_LIMIT}.")
