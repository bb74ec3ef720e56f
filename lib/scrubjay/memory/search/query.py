"""What a search looks for, and whether a text holds enough of it to be worth a place in a prompt. No I/O.

Rarity comes from the corpus. A small corpus cannot tell which words are common, so lists of each language's
function words and of greetings help it.
"""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from scrubjay.core.chat import now
from scrubjay.text.languages import function_words, language_of
from scrubjay.text.periods import Period, periods_in, units_in
from scrubjay.text.statements import is_chatter, only_asks
from scrubjay.text.terms import search_terms, terms

PREVIOUS_WEIGHT, FUNCTION_WEIGHT = 0.5, 0.15
"""How much a term of the previous question counts, and a function word, where any other term counts 1."""
DETAILED_WORDS = 5
"""A request with this many content words is too detailed to be small talk."""
UNSEEN_LINES = 1000
"""Added to a corpus's size, since a few lines cannot show that a word is common."""
LEAST_SHARE, LEAST_RARITY = 0.6, 0.6
"""The share that is "most" of a question, and the rarity of a "rare" word."""
_QUESTION_MARK = re.compile("[?\uff1f\u061f]")


def asks(text: str) -> bool:
    return bool(_QUESTION_MARK.search(text))


def rarity_of(holders: int, count: int) -> float:
    """Rate a term, from 1 if only one of `count` lines has it to nearly 0 if all do."""
    return math.log((count + UNSEEN_LINES) / holders, count + UNSEEN_LINES)


class Coverage(NamedTuple):
    """How much of a question a text holds."""

    share: float = 0
    """The share of the question's terms that it has, each weighed by its rarity."""
    is_enough: bool = False


@dataclass(frozen=True)
class Query:
    text: str
    previous: str = ""
    """What the text may follow up, such as the question before it."""
    asked_at: datetime = field(default_factory=now)
    """In the asker's time zone."""

    @cached_property
    def own_terms(self) -> list[str]:
        return list(dict.fromkeys(search_terms(self.text)))

    @cached_property
    def weights(self) -> dict[str, float]:
        """Each term's weight, the text's own first."""
        own = dict.fromkeys(self.own_terms, 1.0)
        return own | {term: PREVIOUS_WEIGHT for term in search_terms(self.previous) if term not in own}

    @cached_property
    def periods(self) -> list[Period]:
        return periods_in(self.text, self.asked_at)

    @cached_property
    def date_terms(self) -> set[str]:
        """The terms that are only there to name a period."""
        rest = self.text
        for period in self.periods:
            rest = rest.replace(period.words, " ")
        return set(self.own_terms) - set(search_terms(rest)) if self.periods else set()

    @cached_property
    def function_terms(self) -> set[str]:
        words = re.findall(r"\w+", f"{self.text} {self.previous}".lower())
        return set(terms(" ".join(function_words(self._language).intersection(words))))

    @cached_property
    def _language(self) -> str:
        return language_of(f"{self.text} {self.previous}")

    @cached_property
    def _subject(self) -> list[str]:
        """The terms that say what it is about. A time is not such a thing, as in "How was your day?"."""
        times = self.date_terms.union(*map(terms, units_in(self.text, self._language)))
        return [term for term in self.weights if term not in times]

    @cached_property
    def content_terms(self) -> set[str]:
        """The text's own terms that are neither times nor function words."""
        return set(self.own_terms).intersection(self._subject) - self.function_terms

    @cached_property
    def is_request(self) -> bool:
        """Whether it asks, or is only key words. A mere remark needs more to be worth a lookup."""
        is_key_words = len(self.own_terms) >= len(self.text.split()) and not self.function_terms
        is_key_words &= not (self.periods or self.text.rstrip().endswith("!"))
        return asks(self.text) or only_asks(self.text) or is_key_words

    @property
    def has_subject(self) -> bool:
        """Whether any text could be relevant. For "Thanks!" none could, so nothing need be read."""
        everything = self.rarities(dict.fromkeys(self.weights, 1), 1)
        return not is_chatter(self.text) and self.coverage(everything, self.weights).is_enough

    def rarities(self, holders: Mapping[str, int], count: int) -> dict[str, float]:
        """Rate each term by how many of `count` lines hold it."""
        # That a small corpus lacks a word says little.
        unseen = 0.4 + 0.6 * count / (count + UNSEEN_LINES)
        return {
            term: rarity_of(holders[term], count) if term in holders else unseen for term in self._subject
        }

    def coverage(self, rarities: Mapping[str, float], has: Collection[str]) -> Coverage:
        """Measure a text that has these terms, against the question alone or else as a follow-up.

        Two of the question's content words are enough. So is one word that is most of a request, and one
        rare word of a request that is too detailed to be small talk.
        """
        alone = self._coverage_of(self.own_terms, rarities, has, self.is_request)
        if alone.is_enough or not self.previous:
            return alone
        both = self._coverage_of(self.weights, rarities, has, is_request=True)
        # A message has changed the subject if it has two content words of its own, and the text has neither.
        is_follow_up = len(self.content_terms) < 2 or not self.content_terms.isdisjoint(has)
        return both._replace(is_enough=both.is_enough and is_follow_up)

    def _coverage_of(
        self, wanted: Collection[str], rarities: Mapping[str, float], has: Collection[str], is_request: bool
    ) -> Coverage:
        worths = {
            term: rarity * self.weights[term] * (FUNCTION_WEIGHT if term in self.function_terms else 1)
            for term, rarity in rarities.items()
            if term in wanted
        }
        content, held = worths.keys() - self.function_terms, {term for term in worths if term in has}
        share = math.fsum(worths[term] for term in held) / (math.fsum(worths.values()) or 1)
        rare = {term for term in held if rarities[term] >= LEAST_RARITY}
        is_most = share >= LEAST_SHARE and (rare or held & content)
        one_will_do = is_request and (is_most or (len(content) >= DETAILED_WORDS and rare & content))
        return Coverage(share, len(held & content) > 1 or bool(one_will_do))
