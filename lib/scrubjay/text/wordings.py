"""Tells whether a text says again what was forgotten, from hashes of the forgotten words alone. No I/O."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from scrubjay.text.languages import function_word_counts, function_words
from scrubjay.text.terms import STOP_WORDS, short_hash, terms

REPEATED_SHARE = 0.6
"""A text that has this much of a wording says it again."""

_IN_MANY_FACTS = "like love want prefer use work live name call keep own move now go get make"
"""A text that has only such a word in common with a fact gives nothing away."""


def wording_of(text: str) -> str:
    """Return the hashes of a text's telling words, with spaces between them."""
    words = set(re.findall(r"\w+", text.lower()))
    # The usual list for English has words of many languages, and would take "J'ai un chat" for English.
    counts = function_word_counts(text) | {"english": len(words & STOP_WORDS)}
    language = max(counts, key=counts.__getitem__)
    # `terms` has left out the function words of English already.
    common = set() if language == "english" else words & function_words(language)
    return " ".join(sorted(_hashes(text) - _hashes(" ".join(common)) or _hashes(text)))


class Wordings:
    """An index of wordings, which takes about the same time to ask however many it holds."""

    def __init__(self, wordings: Iterable[str]) -> None:
        split = {wording: wording.split() for wording in wordings}
        self._counts = Counter(word for words in split.values() for word in words)
        self._by_word: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
        for wording, words in split.items():
            # A text that repeats the wording has at least one of these, its rarest words.
            for word in sorted(words, key=self._counts.__getitem__)[: len(words) - _needed(words) + 1]:
                self._by_word[word].append((wording, words))

    def __bool__(self) -> bool:
        return bool(self._counts)

    def repeated_by(self, text: str) -> Iterator[str]:
        has = _hashes(text) if self else set()
        for wording, words in (each for word in has for each in self._by_word.get(word, ())):
            if len(has.intersection(words)) >= _needed(words):
                yield wording

    def share_a_word_with(self, text: str) -> bool:
        return bool(self) and any(word in self._counts for word in _hashes(text) - _hashes(_IN_MANY_FACTS))


def _needed(words: list[str]) -> int:
    return math.ceil(REPEATED_SHARE * len(words))


def _hashes(text: str) -> set[str]:
    return set(map(hash_of_term, terms(text)))


def hash_of_term(term: str) -> str:
    return short_hash(term)[:4].hex()
