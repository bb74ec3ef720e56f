"""The index of one corpus. It answers by words, vectors and dates, and updates and repairs itself first."""

import time
from collections.abc import Callable, Collection
from typing import TypeVar

import numpy as np

from scrubjay.core.json_text import Json
from scrubjay.memory.search.corpus import Cache, Corpus, Hit, SearchFilter, date_of, stored_vectors
from scrubjay.memory.search.embeddings import Embeddings, Similarity, Texts, keep_only
from scrubjay.memory.search.ranking import FOR_DOCUMENTS, Weights, parse, rank
from scrubjay.memory.search.segment import AUTHOR, Array, IndexFiles, StaleIndex, text_of
from scrubjay.memory.search.snapshot import Snapshot, View
from scrubjay.memory.search.update import Update
from scrubjay.storage.store import Store, StoreError, checked

MAX_LINES_OF_A_SECOND = 1000
FEW_PASSAGES, RARE_SHARE = 3, 0.03
_ATTEMPTS = 4
_CURRENT = "current"
_TRUST_SECONDS = 3600

Result = TypeVar("Result")


class Index:
    def __init__(self, store: Store, corpus: Corpus, cache: Cache, embeddings: Embeddings | None) -> None:
        self._store, self._corpus, self._embeddings = store, corpus, embeddings
        self._files = IndexFiles(store, cache, corpus)
        self._updating = cache.lock(checked(corpus.name))

    def find(
        self,
        text: str,
        limit: int,
        search_filter: SearchFilter,
        seconds: float,
        when_behind: Callable[[], object],
    ) -> list[Hit]:
        query, weights = parse(text), Weights() if self._corpus.is_chat else FOR_DOCUMENTS

        def search(view: View) -> list[Hit]:
            found: list[Similarity] = []

            def similarity(topic: str) -> Array | None:
                found.extend(filter(None, [self._similarity(view, topic, seconds)]))
                return found[0].values if found else None

            scores = rank(view, query, limit, weights, similarity) if view.count else {}
            if found and found[0].is_behind:
                when_behind()
            holders = {} if self._corpus.is_chat else view.postings(query.terms)
            few = max(FEW_PASSAGES, RARE_SHARE * view.count)
            rare = frozenset(term for term, postings in holders.items() if len(postings.lines) <= few)
            return [
                Hit(log, line, scores[number], float(found[0].values[number]) if found else 0, rare, number)
                for number, (log, line) in view.read(list(scores)).items()
            ]

        return self.use(search_filter, search)

    def beside(self, number: int) -> list[Hit]:
        """Read the lines before and after a hit."""

        def read(view: View) -> list[Hit]:
            near = [n for n in (number - 1, number + 1) if 0 <= n < len(view.hidden) and not view.hidden[n]]
            return [Hit(log, line, number=each) for each, (log, line) in view.read(near).items()]

        return self.use(SearchFilter(), read)

    def in_order(self, search_filter: SearchFilter, count: int, latest: bool) -> list[Hit]:
        return self.use(
            search_filter, lambda view: _by_date(view, np.flatnonzero(~view.hidden), count, latest)
        )

    def last_by(self, search_filter: SearchFilter, person: str) -> Json | None:
        def last(view: View) -> Json | None:
            own = view.snapshot.postings([AUTHOR + person]).get(AUTHOR + person)
            lines = _by_date(view, own.lines[~view.hidden[own.lines]], 1, latest=True) if own else []
            return lines[-1].line if lines else None

        return self.use(search_filter, last)

    def prepare(self, search_filter: SearchFilter, seconds: float) -> bool:
        def embed(view: View) -> bool:
            if not (self._embeddings and view.count):
                return True
            found = self._similarity(view, "anything", seconds)
            return found is not None and not found.is_behind

        return self.use(search_filter, embed)

    def drop(self, log: str) -> None:
        """Remove one log from the index, and the vectors of lines that no log has any more."""
        with self._updating:
            self._retry_while_stale(lambda _: Update(self._files).evict(log))
        # The other lines keep their vectors, which cost time or money to make.
        if blocks := stored_vectors(self._store, self._corpus.name):
            keep_only(self._store, blocks, self._current_keys())

    def use(self, search_filter: SearchFilter, work: Callable[[View], Result]) -> Result:
        """Run `work` on an up-to-date view, and again if the index turns out to disagree with a log."""
        return self._retry_while_stale(lambda suspect: work(self._view(search_filter, suspect)))

    def _retry_while_stale(self, attempt: Callable[[Collection[str] | None], Result]) -> Result:
        suspect = None
        for _ in range(_ATTEMPTS):
            try:
                return attempt(suspect)
            except StaleIndex as stale:
                suspect = stale.args
        raise StoreError(
            f"A log or the index of {self._files.name} kept changing. "
            "Try again, and check that the workspace can be written."
        )

    def _view(self, search_filter: SearchFilter, suspect: Collection[str] | None) -> View:
        files = self._files
        with self._updating:
            cached: View | None = files.cache.get(files.name, _CURRENT)
            before, logs = (cached.snapshot.logs, files.listed_logs()) if cached else ({}, {})
            # A cached view expires, so that the daily check of checksums also runs in a quiet corpus.
            is_fresh = cached and time.time() < cached.snapshot.made_at + _TRUST_SECONDS
            if cached and is_fresh and before == logs and suspect is None:
                if cached.search_filter == search_filter:
                    return cached
                snapshot = cached.snapshot
            else:
                not_grown = [
                    log
                    for log, now in logs.items()
                    if now != before.get(log, now) and now.size <= before[log].size
                ]
                snapshot = self._update([*(suspect or ()), *not_grown])
            view = View(snapshot, search_filter)
            files.cache.put(files.name, _CURRENT, view)
            return view

    def _update(self, suspect: Collection[str]) -> Snapshot:
        first = Update(self._files)
        snapshot = first.run(suspect)
        # An erasure may have run meanwhile, and what was just stored must not outlive it.
        if first.changed_segments and (logs := self._files.stat_logs()) != first.logs:
            again = Update(self._files)
            snapshot = again.run([log for log, stat in first.logs.items() if logs.get(log) != stat])
            again.sweep()
        return snapshot

    def _similarity(self, view: View, topic: str, seconds: float) -> Similarity | None:
        if not self._embeddings:
            return None
        keys = view.snapshot.column("text")
        # The unused numbers between logs have no length, and neither do lines without a word.
        numbers = np.flatnonzero(view.snapshot.traits["length"])
        numbers = numbers[view.snapshot.traits["day"][numbers].argsort(kind="stable")[::-1]]

        def read(positions: list[int]) -> list[str]:
            lines = view.snapshot.read(chosen := numbers[positions].tolist())
            return [text_of(lines[number][1]) if number in lines else "" for number in chosen]

        texts = Texts(self._corpus.name, keys[numbers], read, self._current_keys, ~view.outdated[numbers])
        if not (found := self._embeddings.similarity(texts, topic, seconds)):
            return None
        values = np.zeros(len(keys), np.float32)
        values[numbers] = found.values
        return found._replace(values=values)

    def _current_keys(self) -> Array:
        return self.use(SearchFilter(), lambda view: view.snapshot.column("text"))


def _by_date(view: View, numbers: Array, count: int, latest: bool) -> list[Hit]:
    """Read the first or latest lines. The index has no milliseconds, so the last second is read whole."""
    seconds = view.snapshot.column("second")[numbers].astype(np.int64)
    numbers, rank_by = numbers[seconds > 0], seconds[seconds > 0] * (-1 if latest else 1)
    order = rank_by.argsort(kind="stable")
    end = rank_by[order].searchsorted(rank_by[order[:count]].max(initial=-(2**32)), "right")
    chosen = np.sort(numbers[order[: min(end, count + MAX_LINES_OF_A_SECOND)]])
    return sorted((Hit(*each) for each in view.read(chosen.tolist()).values()), key=lambda h: date_of(h.line))
