"""What can be asked of one corpus, by its words, its vectors and its dates."""

from collections.abc import Callable

import numpy as np

from scrubjay.memory.search.cache import stored_vectors
from scrubjay.memory.search.corpus import Corpus, Hit, Sight, date_of
from scrubjay.memory.search.index import Index
from scrubjay.memory.search.meaning import Closeness, Meaning, Texts
from scrubjay.memory.search.query import parse
from scrubjay.memory.search.ranking import FOR_DOCUMENTS, Weights, rank
from scrubjay.memory.search.segment import AUTHOR, Array, text_of
from scrubjay.memory.search.vectors import keep_only
from scrubjay.memory.search.view import View
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json

MAX_LINES_OF_A_SECOND = 1000
FEW_PASSAGES, RARE_SHARE = 3, 0.03


class Searcher:
    def __init__(self, store: Store, corpus: Corpus, index: Index, meaning: Meaning | None) -> None:
        self._store, self._corpus, self._index, self._meaning = store, corpus, index, meaning

    def find(
        self, text: str, limit: int, sight: Sight, seconds: float, when_behind: Callable[[], object]
    ) -> list[Hit]:
        query, weights = parse(text), Weights() if self._corpus.is_chat else FOR_DOCUMENTS

        def search(view: View) -> list[Hit]:
            found: list[Closeness] = []

            def closeness(topic: str) -> Array | None:
                found.extend(filter(None, [self._closeness(view, topic, seconds)]))
                return found[0].values if found else None

            scores = rank(view, query, limit, weights, closeness) if view.count else {}
            if found and found[0].is_behind:
                when_behind()
            holders = {} if self._corpus.is_chat else view.postings(query.terms)
            few = max(FEW_PASSAGES, RARE_SHARE * view.count)
            rare = frozenset(term for term, postings in holders.items() if len(postings.lines) <= few)
            return [
                Hit(log, line, scores[number], float(found[0].values[number]) if found else 0, rare, number)
                for number, (log, line) in view.read(list(scores)).items()
            ]

        return self._index.use(sight, search)

    def beside(self, number: int) -> list[Hit]:
        def read(view: View) -> list[Hit]:
            near = [n for n in (number - 1, number + 1) if 0 <= n < len(view.hidden) and not view.hidden[n]]
            return [Hit(log, line, number=each) for each, (log, line) in view.read(near).items()]

        return self._index.use(Sight(), read)

    def in_order(self, sight: Sight, count: int, latest: bool) -> list[Json]:
        return self._index.use(
            sight, lambda view: _by_date(view, np.flatnonzero(~view.hidden), count, latest)
        )

    def last_by(self, sight: Sight, person: str) -> Json | None:
        def last(view: View) -> Json | None:
            own = view.snapshot.postings([AUTHOR + person]).get(AUTHOR + person)
            lines = _by_date(view, own.lines[~view.hidden[own.lines]], 1, latest=True) if own else []
            return lines[-1] if lines else None

        return self._index.use(sight, last)

    def prepare(self, sight: Sight, seconds: float) -> bool:
        def embed(view: View) -> bool:
            if not (self._meaning and view.count):
                return True
            found = self._closeness(view, "anything", seconds)
            return found is not None and not found.is_behind

        return self._index.use(sight, embed)

    def drop(self, log: str) -> None:
        self._index.evict(log)
        # The other lines keep their vectors, which cost time or money to make.
        if blocks := stored_vectors(self._store, self._corpus.name):
            keep_only(self._store, blocks, self._current_keys())

    def _closeness(self, view: View, topic: str, seconds: float) -> Closeness | None:
        if not self._meaning:
            return None
        keys = view.snapshot.column("text")
        # Gaps, and lines with no word to go by, have no length.
        numbers = np.flatnonzero(view.snapshot.traits["length"])
        numbers = numbers[view.snapshot.traits["day"][numbers].argsort(kind="stable")[::-1]]

        def read(positions: list[int]) -> list[str]:
            lines = view.snapshot.read(chosen := numbers[positions].tolist())
            return [text_of(lines[number][1]) if number in lines else "" for number in chosen]

        texts = Texts(self._corpus.name, keys[numbers], read, self._current_keys, ~view.outdated[numbers])
        if not (found := self._meaning.closeness(texts, topic, seconds)):
            return None
        values = np.zeros(len(keys), np.float32)
        values[numbers] = found.values
        return found._replace(values=values)

    def _current_keys(self) -> Array:
        return self._index.use(Sight(), lambda view: view.snapshot.column("text"))


def _by_date(view: View, numbers: Array, count: int, latest: bool) -> list[Json]:
    """The index knows a line's second, and only the line its millisecond."""
    seconds = view.snapshot.column("second")[numbers].astype(np.int64)
    numbers, rank_by = numbers[seconds > 0], seconds[seconds > 0] * (-1 if latest else 1)
    order = rank_by.argsort(kind="stable")
    end = rank_by[order].searchsorted(rank_by[order[:count]].max(initial=-(2**32)), "right")
    chosen = np.sort(numbers[order[: min(end, count + MAX_LINES_OF_A_SECOND)]])
    return sorted((line for _, line in view.read(chosen.tolist()).values()), key=date_of)
