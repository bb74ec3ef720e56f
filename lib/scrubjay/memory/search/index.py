"""The index of one corpus. It answers by words, vectors and dates, and updates and repairs itself first."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import chain, compress
from math import inf
from typing import TypeVar

import numpy as np

from scrubjay.core.json_text import Json
from scrubjay.memory.search.corpus import Cache, Corpus, Effort, Hit, SearchFilter, date_of, stored_vectors
from scrubjay.memory.search.embeddings import Embeddings, Similarity, Texts, keep_only
from scrubjay.memory.search.exchanges import Exchanges, newest_on_subject
from scrubjay.memory.search.query import Query
from scrubjay.memory.search.ranking import (
    FOR_DOCUMENTS,
    FOR_EXCHANGES,
    Weights,
    in_periods,
    postings_of,
    rank,
)
from scrubjay.memory.search.segment import SPEAKER, Array, IndexFiles, Postings, StaleIndex, text_of
from scrubjay.memory.search.snapshot import Snapshot, View
from scrubjay.memory.search.update import Update
from scrubjay.storage.store import Stat, Store, StoreError, checked
from scrubjay.text.terms import search_terms

MAX_LINES_OF_A_SECOND = 1000
JUDGED_HITS = 10
"""One of the first this many hits must be relevant, or none is given."""
LEAST_SHARE_OF_BEST = 0.15
LEAST_SHARE_IF_KEPT = 1 / 3
LEAST_SHARE_IN_PERIOD = 0.9
"""A period narrows a lookup if a hit in it covers the question nearly as well as any."""
LEAST_SIMILARITY = 0.5
"""The similarity at which a line is relevant although it has too few of the question's words."""
_ATTEMPTS = 4
_CURRENT = "current"
_VIEW_LIFETIME_SECONDS = 3600

Result = TypeVar("Result")


class Index:
    def __init__(self, store: Store, corpus: Corpus, cache: Cache, embeddings: Embeddings | None) -> None:
        self._store, self._corpus, self._embeddings = store, corpus, embeddings
        self._files = IndexFiles(store, cache, corpus)
        self._listed = corpus.listing, corpus.listed_at
        self._updating = cache.lock(checked(corpus.name))

    def find(self, query: Query, limit: int, search_filter: SearchFilter, effort: Effort) -> list[Hit]:
        def search(view: View) -> list[Hit]:
            postings, weights = postings_of(view, query), Weights() if self._corpus.is_chat else FOR_DOCUMENTS
            hits = self._ranked(view, query, postings, limit, effort, weights)
            read = [hits[n]._replace(log=log, line=line) for n, (log, line) in view.read(list(hits)).items()]
            return read if self._corpus.is_chat else _with_coverage(view, query, postings, read)

        return self.use(search_filter, search)

    def exchanges(self, query: Query, limit: int, search_filter: SearchFilter, effort: Effort) -> list[Hit]:
        """Find lines, each with its exchange. In a search for evidence, only the relevant ones are given."""

        def search(view: View) -> list[Hit]:
            postings, exchanges = postings_of(view, query), Exchanges(view)
            weights = FOR_EXCHANGES if search_filter.evidence else Weights()
            hits = exchanges.around(
                list(self._ranked(view, query, postings, limit, effort, weights).values())
            )
            if not search_filter.evidence:
                return hits
            hits = _relevant(view, query, _with_coverage(view, query, postings, hits))
            best = next((hit for hit in hits if not view.to_bot[hit.number]), None)
            if best and not query.periods and (newest := newest_on_subject(view, best)) is not None:
                hits[1:1] = exchanges.around([best._replace(number=newest)])
            return hits

        return self.use(search_filter, search)

    def _ranked(
        self,
        view: View,
        query: Query,
        postings: Mapping[str, Postings],
        limit: int,
        effort: Effort,
        weights: Weights,
    ) -> dict[int, Hit]:
        """Return the best lines by their numbers, as yet unread."""
        found: list[Similarity] = []

        def similarity(topic: str) -> Array | None:
            found.extend(filter(None, [self._similarity(view, topic, effort.embed_seconds)]))
            return found[0].values if found else None

        scores = rank(view, query, postings, limit, weights, similarity) if view.count else {}
        if found and found[0].is_behind:
            effort.when_behind()
        return {
            number: Hit(
                "", {}, score, float(found[0].values[number]) if found else 0, number=number, among=view.count
            )
            for number, score in scores.items()
        }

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
            own = view.snapshot.lines_by([person])
            lines = _by_date(view, own[~view.hidden[own]], 1, latest=True)
            return lines[-1].line if lines else None

        return self.use(search_filter, last)

    def update(self) -> None:
        self.use(SearchFilter(), lambda view: None)

    def prepare(self, search_filter: SearchFilter, seconds: float) -> bool:
        def embed(view: View) -> bool:
            if not (self._embeddings and view.count):
                return True
            found = self._similarity(view, "anything", seconds)
            return found is not None and not found.is_behind

        return self.use(search_filter, embed)

    def drop(self, *logs: str) -> None:
        """Remove logs from the index, and the vectors of lines that no log has any more."""
        with self._updating:
            self._retry_while_stale(lambda _: Update(self._files).evict(logs))
        # The other lines keep their vectors, which cost time or money to make.
        if blocks := stored_vectors(self._store, self._corpus.name):
            keep_only(self._store, blocks, self._current_keys())

    def use(self, search_filter: SearchFilter, work: Callable[[View], Result]) -> Result:
        """Run `work` on an up-to-date view, and again if the index turns out to disagree with a log."""
        return self._retry_while_stale(lambda suspect: work(self._view(search_filter, suspect)))

    def _retry_while_stale(self, attempt: Callable[[Collection[str] | None], Result]) -> Result:
        """Repeat `attempt`, giving it the logs that the last one found to differ from the index."""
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
        """Return a view of the logs as they were when the caller listed them, or else now, or later."""
        # The caller's listing serves only once, and not after a wait: a new one serves all who are waiting.
        (listed, since), self._listed = self._listed, (None, inf)
        since, listed = min(since, time.monotonic()), None if self._updating.locked() else listed
        with self._updating:
            cached: View | None = self._files.cache.get(self._files.name, _CURRENT)
            if cached and suspect is None and cached.snapshot.listed_at >= since:
                snapshot = cached.snapshot
            else:
                listed_at = time.monotonic() if listed is None else since
                snapshot = self._current(cached.snapshot if cached else None, listed, suspect)
                snapshot.listed_at = listed_at
            if cached and cached.snapshot is snapshot and cached.search_filter == search_filter:
                return cached
            view = View(snapshot, search_filter)
            self._files.cache.put(self._files.name, _CURRENT, view)
            return view

    def _current(
        self, cached: Snapshot | None, logs: Mapping[str, Stat] | None, suspect: Collection[str] | None
    ) -> Snapshot:
        before = cached.logs if cached else {}
        # The caller's listing may only be older than the cached one, which another search made.
        if logs is None or _not_grown(before, logs):
            logs = self._files.stat_logs()
        # A snapshot expires, so that the daily check of checksums also runs in a quiet corpus.
        is_fresh = cached and time.time() < cached.made_at + _VIEW_LIFETIME_SECONDS
        if cached and is_fresh and before == logs and suspect is None:
            return cached
        return self._update([*(suspect or ()), *_not_grown(before, logs)], logs if suspect is None else None)

    def _update(self, suspect: Collection[str], listed: Mapping[str, Stat] | None) -> Snapshot:
        first = Update(self._files, listed)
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


def _not_grown(before: Mapping[str, Stat], logs: Mapping[str, Stat]) -> list[str]:
    """Return the logs that have changed without growing, and so have been rewritten."""
    return [log for log, now in logs.items() if now != before.get(log, now) and now.size <= before[log].size]


def _by_date(view: View, numbers: Array, count: int, latest: bool) -> list[Hit]:
    """Read the first or latest lines. Lines of one second have no order here, so all of those are read."""
    seconds = view.snapshot.column("second")[numbers].astype(np.int64)
    numbers, rank_by = numbers[seconds > 0], seconds[seconds > 0] * (-1 if latest else 1)
    order = rank_by.argsort(kind="stable")
    end = rank_by[order].searchsorted(rank_by[order[:count]].max(initial=-(2**32)), "right")
    chosen = np.sort(numbers[order[: min(end, count + MAX_LINES_OF_A_SECOND)]])
    return sorted((Hit(*each) for each in view.read(chosen.tolist()).values()), key=lambda h: date_of(h.line))


def _with_coverage(view: View, query: Query, postings: Mapping[str, Postings], hits: list[Hit]) -> list[Hit]:
    """Measure how much of the query each hit's exchange holds, in its texts and its speakers' names."""
    rarities = query.rarities({term: len(each.lines) for term, each in postings.items()}, view.count)
    exchanges = [[each.number for each in hit.exchange or [hit]] for hit in hits]
    is_given = np.zeros(len(view.hidden), bool)
    is_given[list(chain.from_iterable(exchanges))] = True
    held = defaultdict[int, set[str]](set)
    for term, (lines, _) in postings.items():
        for number in lines[is_given[lines]].tolist():
            held[number].add(term.removeprefix(SPEAKER))
    return [
        hit._replace(coverage=query.coverage(rarities, set().union(*map(held.__getitem__, numbers))))
        for hit, numbers in zip(hits, exchanges, strict=True)
    ]


def _relevant(view: View, query: Query, hits: list[Hit]) -> list[Hit]:
    """Keep the hits near the best, if any is about the question. A named period narrows them if it can."""
    if query.periods and hits:
        seconds = np.array([view.snapshot.field("second", hit.number) for hit in hits])
        timely = list(compress(hits, in_periods(query, seconds)))
        least = LEAST_SHARE_IN_PERIOD * max(hit.coverage.share for hit in hits)
        hits = timely if any(_fits(hit) and hit.coverage.share >= least for hit in timely) else hits
    hits = [hit._replace(is_kept=hit.is_kept and _is_like(hit, query)) for hit in hits]
    said = [hit for hit in hits if not view.to_bot[hit.number]]
    least = LEAST_SHARE_OF_BEST * said[0].score if any(map(_fits, said[:JUDGED_HITS])) else inf

    def is_given(hit: Hit) -> bool:
        if hit.is_kept:
            return True
        if not view.to_bot[hit.number]:
            return hit.score >= least
        # What people tell the bot reaches prompts as memories. It is evidence only once someone has replied.
        return _fits(hit) and not all(view.to_bot[each.number] for each in hit.exchange)

    return list(filter(is_given, hits))


def _fits(hit: Hit) -> bool:
    return hit.coverage.is_enough or hit.similarity >= LEAST_SIMILARITY


def _is_like(hit: Hit, query: Query) -> bool:
    """Whether a kept answer is about the question. It is given first, so two shared words are too few."""
    question = min((each.line for each in hit.exchange), key=lambda line: str(line.get("date")))
    shares_subject = not query.content_terms.isdisjoint(search_terms(text_of(question)))
    has_words = shares_subject and hit.coverage.is_enough and hit.coverage.share >= LEAST_SHARE_IF_KEPT
    return has_words or hit.similarity >= LEAST_SIMILARITY
