"""Parses a query and ranks lines by BM25 and embeddings, with boosts for neighbours, speaker and date."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from math import log
from typing import NamedTuple

import numpy as np

from scrubjay.memory.search.segment import ASKS, DAY_COUNT, EPOCH, SPEAKER, TELLS_TIME, Array, Postings
from scrubjay.memory.search.snapshot import GAP_LINES, View
from scrubjay.text.terms import MONTHS, terms

MAX_PERIODS = 8

_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|{'|'.join(month[:3] for month in MONTHS)}|sept)\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>20\d\d)(?!\d)"
# Most exact first. A bare month or year needs a preposition, as "may" and "2048" are words too.
_DATES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"\b{_YEAR}[-/年](?P<month>\d\d?)(?:[-/月](?P<day>\d\d?))?(?!\d)[月日]?",
        rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"\b(?:in|during|of|last|early|late) {_MONTH}",
        rf"\b(?:in|during|of) {_YEAR}",
    )
]
_ASKS_WHEN = re.compile(r"\W*(when|how long|(in |on )?(what|which) (year|month|day|date))\b")


MAX_TERMS = 32
SATURATION = 1.2
LENGTH_NORMALISATION = 0.5
NEAR_LINES = 2
TOPIC_LINES = GAP_LINES
DAYS_TOLD_AFTER = 3
"""A date in a query also boosts this many later days, on which people still talk about it."""
LEAST_SIMILARITY = 0.2
"""The similarity at which a line is a candidate although it shares no word with the query."""
MAX_SIMILAR_LINES = 200

_BATCH_LINES = 8192
_OFFSETS = np.arange(-TOPIC_LINES, TOPIC_LINES + 1)[:, None]
_TOPIC_SHARES = (1 - abs(_OFFSETS) / (TOPIC_LINES + 1)).astype(np.float32)
_NEAR_ROWS = slice(TOPIC_LINES - NEAR_LINES, TOPIC_LINES + NEAR_LINES + 1)


class Period(NamedTuple):
    """A day, month or year. What the query left out is 0."""

    year: int
    month: int
    day: int


class Query(NamedTuple):
    terms: list[str]
    date_terms: set[str]
    """The terms that are only there to spell a date."""
    periods: list[Period]
    asks_when: bool
    text: str

    def without(self, labels: set[str]) -> str:
        """Return the text without the words that consist only of these terms."""
        return " ".join(
            word for word in self.text.split() if not ((own := set(terms(word))) and own <= labels)
        )


def parse(text: str) -> Query:
    periods = []
    rest = " ".join(text.lower().split())
    for pattern in _DATES:
        for match in pattern.finditer(rest):
            with suppress(ValueError):
                periods.append(_period(match.groupdict()))
                rest = rest.replace(match[0], " ")
    found = list(dict.fromkeys(terms(text)))
    date_terms = set(found) - set(terms(rest)) if periods else set()
    return Query(found, date_terms, periods[:MAX_PERIODS], bool(_ASKS_WHEN.match(text.lower())), text)


def _period(parts: dict[str, str | None]) -> Period:
    month = parts.get("month") or "0"
    number = int(month) if month.isdigit() else [name[:3] for name in MONTHS].index(month[:3]) + 1
    period = Period(int(parts.get("year") or 0), number, int(parts.get("day") or 0))
    date(period.year or 2000, number if parts.get("month") else 1, period.day or 1)  # Refuses 31 June.
    return period


@dataclass(frozen=True)
class Weights:
    neighbour: float = 0.2
    """The share of a match that goes to the two lines after it. The two before it get half of that."""
    answer: float = 0.4
    """The further share that a question gives to the next line."""
    topic: float = 0.5
    """The worth of a term anywhere within TOPIC_LINES."""
    speaker: float = 0.75
    """The gain of a line whose speaker the query names."""
    when: float = 0.5
    """The gain of a line that tells a time, if the query asks for one."""
    date: float = 1.0
    """The gain of a line from a date that the query names."""
    label: float = 0.1
    """The worth, as a word of the text, of a term that names a speaker or a date."""
    similarity: float = 1.5
    """The worth of the most similar embedding, where the best match by words is worth 1."""
    closest: float = 0.9
    """The least score of the most similar line, whatever its words, where the best line has 1."""
    whole: float = 1.0
    """What a line gains for having every term, where the best line has 1."""


FOR_DOCUMENTS = Weights(neighbour=0, answer=0, topic=0, when=0, similarity=2, closest=0, whole=0)
"""Passages gain nothing from neighbours, nor from having every term, which a long one has by chance."""

SimilarityTo = Callable[[str], Array | None]
"""Given what a query is about, returns each line's similarity to it, or None without embeddings."""


def rank(
    view: View, query: Query, limit: int, weights: Weights, similarity_to: SimilarityTo = lambda _: None
) -> dict[int, float]:
    """Score the lines, and return the best ones' scores by line number, best first."""
    found = view.postings(query.terms + [SPEAKER + term for term in query.terms])
    speakers = {term: found[SPEAKER + term].lines for term in query.terms if SPEAKER + term in found}
    labels = query.date_terms | speakers.keys()
    rarest = sorted((term for term in query.terms if term in found), key=lambda term: len(found[term].lines))
    matches = {term: found[term] for term in rarest[:MAX_TERMS]}
    # Names and dates are not embedded, or the model would find every line that greets that person.
    similarity = similarity_to(query.without(labels)) if set(query.terms) - labels else None

    lines = _candidates(view, query, list(matches.values()), speakers, similarity)
    if not len(lines):
        return {}
    # Each line's position among the candidates. All other lines share one spare slot.
    slots = np.full(len(view.traits), len(lines), np.int32)
    slots[lines] = np.arange(len(lines))

    # Scores start above 0, so that the gains also order lines that match only by speaker or date.
    scores = np.full(len(lines), 0.01, np.float32)
    terms_held = np.zeros(len(lines) + 1, np.uint8)
    for term, postings in matches.items():
        rarity = log(1 + (view.count - len(postings.lines) + 0.5) / (len(postings.lines) + 0.5))
        worth = rarity * (weights.label if term in labels else 1)
        scores += worth * _presence(view, postings, slots, len(lines), weights)
        terms_held[slots[postings.lines]] += 1
    named = np.zeros(len(lines) + 1, bool)
    for spoken in speakers.values():
        named[slots[spoken]] = True
    if len(speakers) == len(query.terms):
        terms_held[named] = len(query.terms[:MAX_TERMS])
    gains = _gains(view, query, lines, named[:-1], weights)
    scores *= gains
    if similarity is not None and similarity[lines].any():
        in_context = _scaled(_in_context(view, similarity, lines, weights) * gains)
        by_words = _scaled(scores) if matches else 0
        blend = _scaled(by_words + weights.similarity * in_context)
        # The few closest lines hold their place against the many that share one word with the query.
        scores = np.maximum(blend, weights.closest * _scaled(similarity[lines] * gains) ** 3)
    # Whoever types a line's own words, or only its speaker's name, gets that line before its neighbours.
    scores[terms_held[:-1] == len(query.terms[:MAX_TERMS])] += weights.whole * scores.max()
    return _best(view, lines, scores, limit)


def _candidates(
    view: View, query: Query, matches: list[Postings], speakers: dict[str, Array], similarity: Array | None
) -> Array:
    """Choose the lines worth scoring: those near a match, and those of a named day or speaker."""
    chosen = np.zeros(len(view.traits), bool)
    for postings in matches:
        chosen.put(_OFFSETS[_NEAR_ROWS] + postings.lines, True, mode="clip")
    if similarity is not None:
        closest = similarity.argpartition(-min(len(similarity), MAX_SIMILAR_LINES))[-MAX_SIMILAR_LINES:]
        chosen.put(_OFFSETS[_NEAR_ROWS] + closest[similarity[closest] >= LEAST_SIMILARITY], True, mode="clip")
    has_topic = bool(set(query.terms) - query.date_terms - speakers.keys())
    if periods := [period for period in query.periods if period.day or not has_topic]:
        chosen |= _named_days(periods)[view.traits["day"]]
    elif not has_topic:
        for spoken in speakers.values():
            chosen[spoken] = True
    lines = np.flatnonzero(chosen)
    return lines[~view.hidden[lines]]


def _presence(view: View, postings: Postings, slots: Array, count: int, weights: Weights) -> Array:
    """How strongly a term is present in and around each candidate."""
    share = weights.neighbour
    near_shares = np.array([[share / 2], [share / 2], [1], [share], [share]], np.float32)
    near, topic = np.zeros((2, count + 1), np.float32)
    for start in range(0, len(postings.lines), _BATCH_LINES):
        lines, counts = (column[start : start + _BATCH_LINES] for column in postings)
        traits = view.traits.take(lines)
        relative_length = traits["length"] / np.float32(view.mean_length)
        strength = counts / (1 - LENGTH_NORMALISATION + LENGTH_NORMALISATION * relative_length)
        # An offset beyond either end of a log lands in the unused numbers between logs.
        targets = slots.take(_OFFSETS + lines, mode="wrap")
        np.add.at(topic, targets.ravel(), (_TOPIC_SHARES * strength).ravel())
        given = near_shares * strength
        given[NEAR_LINES + 1] += weights.answer * strength * (traits["flags"] & ASKS)
        np.add.at(near, targets[_NEAR_ROWS].ravel(), given.ravel())
    presence: Array = near / (near + SATURATION) + weights.topic * topic / (topic + SATURATION / 2)
    return presence[:-1]


def _in_context(view: View, similarity: Array, lines: Array, weights: Weights) -> Array:
    """Each candidate's similarity, with its share of that of the lines around it."""
    scores = similarity[lines]
    for offset, share in zip(_OFFSETS.ravel(), _TOPIC_SHARES.ravel(), strict=True):
        scores += similarity.take(lines + offset, mode="wrap") * share * weights.topic / 5
    answered = similarity[lines - 1] * (view.traits["flags"][lines - 1] & ASKS)
    in_context: Array = scores + weights.answer * answered
    return in_context


def _scaled(scores: Array) -> Array:
    scaled: Array = scores / scores.max()
    return scaled


def _gains(view: View, query: Query, lines: Array, by_named_speaker: Array, weights: Weights) -> Array:
    """Compute the factor that each candidate earns for its speaker, its date and telling a time."""
    traits = view.traits.take(lines)
    gains: Array = 1 + weights.speaker * by_named_speaker
    if query.asks_when:
        gains *= 1 + weights.when * (traits["flags"] & TELLS_TIME > 0)
    if query.periods:
        gains *= 1 + weights.date * _named_days(query.periods, DAYS_TOLD_AFTER)[traits["day"]]
    return gains


def _best(view: View, lines: Array, scores: Array, limit: int) -> dict[int, float]:
    """Pick the lines with the highest scores. Of two that score the same, the newer comes first."""
    if len(lines) > limit:
        good = scores >= np.partition(scores, -limit)[-limit]
        lines, scores = lines[good], scores[good]
    order = np.lexsort((view.traits["day"][lines], scores))[::-1][:limit]
    return dict(zip(lines[order].tolist(), scores[order].tolist(), strict=True))


def _named_days(periods: list[Period], days_after: int = 0) -> Array:
    """For each day number, whether it lies in one of the periods or just after."""
    named = np.zeros(DAY_COUNT, bool)
    for period in periods:
        for year in [period.year] if period.year else range(2000, 2100):
            with suppress(ValueError):  # 29 February
                first = date(year, period.month or 1, period.day or 1)
                start = (first - EPOCH).days
                named[start : start + (_day_after(period, first) - first).days + days_after] = True
    return named


def _day_after(period: Period, first: date) -> date:
    if period.day:
        return first + timedelta(1)
    if period.month:
        return (first + timedelta(31)).replace(day=1)
    return first.replace(year=first.year + 1)
