"""Tells which questions are about the same thing: by their rarer words, and with embeddings by meaning."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from scrubjay.core.chat import Message
from scrubjay.memory.search.corpus import CLOSE_SIMILARITY
from scrubjay.memory.search.query import FUNCTION_WEIGHT, Query, asks, rarity_of
from scrubjay.text.statements import is_chatter, sentences_of
from scrubjay.text.terms import search_terms

if TYPE_CHECKING:
    from scrubjay.memory.search.embeddings import Embeddings

MAX_CHARACTERS = 600
"""A question's subject is in its start. The rest is often a log, which would drown that.

Limit (The help desk): The first {} characters of a question decide its group of gaps. Past it, the rest is
not compared.
"""
LEAST_LIKENESS = 0.5
"""The cosine of two questions' words, each weighed by its rarity, at which they are alike."""
LEAST_IN_A_GROUP = 0.35
"""This will do for a group, if they share two words. Unlike closing a gap, grouping hides no question."""
MAX_CANDIDATES = 50
"""A question is compared with this many of the latest that share each word, so the time stays linear."""
_MOSTLY = 0.8
_ROWS_AT_ONCE = 256

_Words = dict[str, float]
"""Each term's weight, the heaviest first. Their squares add up to 1."""


def summed_up(message: Message) -> str:
    """Return a post's title, or else the first sentence that asks, or else the start."""
    sentences = [each for each in sentences_of(message.text) if not is_chatter(each)]
    return message.title or next(filter(asks, sentences), "") or message.text or "(a file)"


class Subjects:
    """Compares texts, and names each by its position."""

    def __init__(self, texts: Iterable[str], corpus: Sequence[str], embeddings: "Embeddings | None") -> None:
        """Weigh the texts' words. A word counts for more the fewer of the `corpus` have it."""
        self._texts, self._embeddings = [text[:MAX_CHARACTERS] for text in texts], embeddings
        holders = Counter(term for text in corpus for term in set(search_terms(text[:MAX_CHARACTERS])))
        self._words = [_weighed(Query(text), holders, len(corpus)) for text in self._texts]

    def alike(self, asked: Sequence[int], known: Sequence[int]) -> list[set[int]]:
        """Return, for each of `asked`, those of `known` that are like it."""
        holders = _Holders(self._words)
        for number in known:
            holders.add(number)
        rows = zip(asked, self._near(asked, known), strict=True)
        return [holders.like(number, LEAST_LIKENESS).keys() | near for number, near in rows]

    def groups(self, numbers: Sequence[int]) -> list[list[int]]:
        """Put each text in the group whose first it is most like, so that no chain joins two subjects."""
        firsts, groups = _Holders(self._words), dict[int, list[int]]()
        for number in numbers:
            if like := firsts.like(number, LEAST_IN_A_GROUP):
                groups[max(like, key=like.__getitem__)].append(number)
            else:
                firsts.add(number)
                groups[number] = [number]
        leaders, joined = list(groups), []
        for leader, near in zip(leaders, self._near(leaders, leaders), strict=True):
            if leader in groups:
                joined.append(sorted(each for first in {leader, *near} for each in groups.pop(first, ())))
        return joined

    def _near(self, asked: Sequence[int], known: Sequence[int]) -> Iterator[list[int]]:
        """Yield, for each of `asked`, those of `known` that mean the same. With no model there are none."""
        texts = [self._texts[number] for number in (*asked, *known)]
        if not (asked and known and self._embeddings and (found := self._embeddings.vectors(texts))):
            yield from ([] for _ in asked)
            return
        own, others = found.rows[: len(asked)], found.rows[len(asked) :]
        for start in range(0, len(own), _ROWS_AT_ONCE):
            for row in own[start : start + _ROWS_AT_ONCE] @ others.T >= found.cosine_at(CLOSE_SIMILARITY):
                yield [known[position] for position in row.nonzero()[0]]


class _Holders:
    """Which of the added texts have each word."""

    def __init__(self, words: Sequence[_Words]) -> None:
        self._words, self._by_term = words, defaultdict[str, list[int]](list)

    def add(self, number: int) -> None:
        for term in self._words[number]:
            self._by_term[term].append(number)

    def like(self, number: int, least: float) -> dict[int, float]:
        """Return the likeness of each added text that has at least this much to this one."""
        own, candidates, rest = self._words[number], set[int](), 1.0
        for term, weight in own.items():
            # A text that shares only the lighter words that are left cannot be like it.
            if rest < least**2:
                break
            candidates.update(self._by_term[term][-MAX_CANDIDATES:])
            rest -= weight**2
        likeness = ((each, _likeness(own, self._words[each])) for each in sorted(candidates))
        return {each: value for each, value in likeness if value >= least}


def _likeness(one: _Words, other: _Words) -> float:
    """Return the cosine, or 0 for a low one that comes mostly from one word."""
    parts = [one[term] * other[term] for term in one.keys() & other.keys()]
    cosine = math.fsum(parts)
    return cosine if cosine >= LEAST_LIKENESS or max(parts) < _MOSTLY * cosine else 0


def _weighed(query: Query, holders: Counter[str], count: int) -> _Words:
    weights = {
        term: rarity_of(holders[term] or 1, count) * (FUNCTION_WEIGHT if term in query.function_terms else 1)
        for term in query.own_terms
    }
    length = math.hypot(*weights.values())
    return {term: weights[term] / length for term in sorted(weights, key=lambda term: -weights[term])}
