"""BM25 and similarity in meaning, for chat: a line also earns from its neighbours, speaker and date."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from math import log

import numpy as np

from scrubjay.memory.search.query import Period, Query
from scrubjay.memory.search.segment import ASKS, DAY_COUNT, EPOCH, SPEAKER, TELLS_TIME, Array, Postings
from scrubjay.memory.search.snapshot import GAP_LINES, View

MAX_TERMS = 32
SATURATION = 1.2
LENGTH_NORMALISATION = 0.5
NEAR_LINES = 2
TOPIC_LINES = GAP_LINES
DAYS_TOLD_AFTER = 3
"""People tell of a day on the days that follow it."""
LEAST_SIMILARITY = 0.2
"""A line that shares no word with the query is a candidate from here on."""
MAX_SIMILAR_LINES = 200

_BATCH_LINES = 8192
_OFFSETS = np.arange(-TOPIC_LINES, TOPIC_LINES + 1)[:, None]
_TOPIC_SHARES = (1 - abs(_OFFSETS) / (TOPIC_LINES + 1)).astype(np.float32)
_NEAR_ROWS = slice(TOPIC_LINES - NEAR_LINES, TOPIC_LINES + NEAR_LINES + 1)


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
    """The worth of the closest meaning, where the best match by words is worth 1."""
    closest: float = 0.9
    """The least score of the line that is closest by itself, where the best line has 1."""
    whole: float = 1.0
    """What a line gains for having every term, where the best line has 1."""


FOR_DOCUMENTS = Weights(neighbour=0, answer=0, topic=0, when=0, similarity=2, closest=0, whole=0)
"""A passage stands by itself, and a long one has every term of a short question by chance."""

SimilarityTo = Callable[[str], Array | None]
"""Given what a query is about, how close in meaning each line is. None if that is not known."""


def rank(
    index: View, query: Query, limit: int, weights: Weights, similarity_to: SimilarityTo = lambda _: None
) -> dict[int, float]:
    """The scores of the best lines by their numbers, best first."""
    found = index.postings(query.terms + [SPEAKER + term for term in query.terms])
    speakers = {term: found[SPEAKER + term].lines for term in query.terms if SPEAKER + term in found}
    labels = query.date_terms | speakers.keys()
    rarest = sorted((term for term in query.terms if term in found), key=lambda term: len(found[term].lines))
    matches = {term: found[term] for term in rarest[:MAX_TERMS]}
    # A model takes a name for the subject, and would find every line that greets that person.
    similarity = similarity_to(query.without(labels)) if set(query.terms) - labels else None

    lines = _candidates(index, query, list(matches.values()), speakers, similarity)
    if not len(lines):
        return {}
    # Each line's position among the candidates. All other lines share one spare slot.
    slots = np.full(len(index.traits), len(lines), np.int32)
    slots[lines] = np.arange(len(lines))

    # Not 0, so that the gains also order lines that are here for their speaker or date alone.
    scores = np.full(len(lines), 0.01, np.float32)
    held = np.zeros(len(lines) + 1, np.uint8)
    for term, postings in matches.items():
        rarity = log(1 + (index.count - len(postings.lines) + 0.5) / (len(postings.lines) + 0.5))
        worth = rarity * (weights.label if term in labels else 1)
        scores += worth * _presence(index, postings, slots, len(lines), weights)
        held[slots[postings.lines]] += 1
    named = np.zeros(len(lines) + 1, bool)
    for spoken in speakers.values():
        named[slots[spoken]] = True
    if len(speakers) == len(query.terms):
        held[named] = len(query.terms[:MAX_TERMS])
    gains = _gains(index, query, lines, named[:-1], weights)
    scores *= gains
    if similarity is not None and similarity[lines].any():
        in_context = _scaled(_in_context(index, similarity, lines, weights) * gains)
        blend = _scaled(_scaled(scores) * bool(matches) + weights.similarity * in_context)
        # The few closest lines hold their place against the many that share one word with the query.
        scores = np.maximum(blend, weights.closest * _scaled(similarity[lines] * gains) ** 3)
    # Whoever types a line's own words, or only its speaker's name, gets that line before its neighbours.
    scores[held[:-1] == len(query.terms[:MAX_TERMS])] += weights.whole * scores.max()
    return _best(index, lines, scores, limit)


def _candidates(
    index: View, query: Query, matches: list[Postings], speakers: dict[str, Array], similarity: Array | None
) -> Array:
    chosen = np.zeros(len(index.traits), bool)
    for postings in matches:
        chosen.put(_OFFSETS[_NEAR_ROWS] + postings.lines, True, mode="clip")
    if similarity is not None:
        closest = similarity.argpartition(-min(len(similarity), MAX_SIMILAR_LINES))[-MAX_SIMILAR_LINES:]
        chosen.put(_OFFSETS[_NEAR_ROWS] + closest[similarity[closest] >= LEAST_SIMILARITY], True, mode="clip")
    has_topic = bool(set(query.terms) - query.date_terms - speakers.keys())
    if periods := [period for period in query.periods if period.day or not has_topic]:
        chosen |= _named_days(periods)[index.traits["day"]]
    elif not has_topic:
        for spoken in speakers.values():
            chosen[spoken] = True
    lines = np.flatnonzero(chosen)
    return lines[~index.hidden[lines]]


def _presence(index: View, postings: Postings, slots: Array, count: int, weights: Weights) -> Array:
    """How strongly a term is present in and around each candidate."""
    share = weights.neighbour
    near_shares = np.array([[share / 2], [share / 2], [1], [share], [share]], np.float32)
    near, topic = np.zeros((2, count + 1), np.float32)
    for start in range(0, len(postings.lines), _BATCH_LINES):
        lines, counts = (column[start : start + _BATCH_LINES] for column in postings)
        traits = index.traits.take(lines)
        relative_length = traits["length"] / np.float32(index.mean_length)
        strength = counts / (1 - LENGTH_NORMALISATION + LENGTH_NORMALISATION * relative_length)
        # What falls off either end of a log lands in a gap.
        targets = slots.take(_OFFSETS + lines, mode="wrap")
        np.add.at(topic, targets.ravel(), (_TOPIC_SHARES * strength).ravel())
        given = near_shares * strength
        given[NEAR_LINES + 1] += weights.answer * strength * (traits["flags"] & ASKS)
        np.add.at(near, targets[_NEAR_ROWS].ravel(), given.ravel())
    presence: Array = near / (near + SATURATION) + weights.topic * topic / (topic + SATURATION / 2)
    return presence[:-1]


def _in_context(index: View, similarity: Array, lines: Array, weights: Weights) -> Array:
    """Each candidate's similarity, with its share of that of the lines around it."""
    scores = similarity[lines]
    for offset, share in zip(_OFFSETS.ravel(), _TOPIC_SHARES.ravel(), strict=True):
        scores += similarity.take(lines + offset, mode="wrap") * share * weights.topic / 5
    answered = similarity[lines - 1] * (index.traits["flags"][lines - 1] & ASKS)
    in_context: Array = scores + weights.answer * answered
    return in_context


def _scaled(scores: Array) -> Array:
    scaled: Array = scores / scores.max()
    return scaled


def _gains(index: View, query: Query, lines: Array, by_named_speaker: Array, weights: Weights) -> Array:
    traits = index.traits.take(lines)
    gains: Array = 1 + weights.speaker * by_named_speaker
    if query.asks_when:
        gains *= 1 + weights.when * (traits["flags"] & TELLS_TIME > 0)
    if query.periods:
        gains *= 1 + weights.date * _named_days(query.periods, DAYS_TOLD_AFTER)[traits["day"]]
    return gains


def _best(index: View, lines: Array, scores: Array, limit: int) -> dict[int, float]:
    """Of lines that score the same, the newer is better."""
    if len(lines) > limit:
        good = scores >= np.partition(scores, -limit)[-limit]
        lines, scores = lines[good], scores[good]
    order = np.lexsort((index.traits["day"][lines], scores))[::-1][:limit]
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
