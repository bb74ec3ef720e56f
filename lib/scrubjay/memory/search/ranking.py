"""Ranks lines by BM25 and embeddings, with boosts for neighbours, speaker and date.

A result may hold no term of the query, and be a match's neighbour, or be from a named day or speaker.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import log

import numpy as np

from scrubjay.memory.search.query import Query
from scrubjay.memory.search.segment import ASKS, RELEASE_NOTE, SPEAKER, TELLS_TIME, Array, Postings
from scrubjay.memory.search.snapshot import GAP_LINES, View
from scrubjay.text.releases import is_about_releases
from scrubjay.text.terms import search_terms

MAX_TERMS = 32
"""Limit (Search): A query is searched by {} terms. Past it, only the rarest count."""
SATURATION = 1.2
LENGTH_NORMALISATION = 0.5
PART_LENGTH_NORMALISATION = 0.75
NEAR_LINES = 2
TOPIC_LINES = GAP_LINES
DAYS_TOLD_AFTER = 3
"""A date in a query also boosts this many later days, on which people still talk about it."""
LEAST_SIMILARITY = 0.2
"""The similarity at which a line is a candidate although it shares no word with the query."""
MAX_SIMILAR_LINES = 200

MAX_LINES_TO_BOT = 6
"""Ranked apart from the others, so that a question that is often asked cannot crowd out its answer."""
MAX_KEPT_LINES = 16
"""The lines of kept answers are ranked apart too, so that no amount of talk can crowd them out."""

_ASKS_WHEN = re.compile(r"(?i)\W*(when|how long|(in |on )?(what|which) (year|month|day|date))\b")
_BATCH_LINES = 8192
_OFFSETS = np.arange(-TOPIC_LINES, TOPIC_LINES + 1)[:, None]
_TOPIC_SHARES = (1 - abs(_OFFSETS) / (TOPIC_LINES + 1)).astype(np.float32)
_NEAR_ROWS = slice(TOPIC_LINES - NEAR_LINES, TOPIC_LINES + NEAR_LINES + 1)


@dataclass(frozen=True)
class Weights:
    """A share is passed on to other lines, a worth is added to a score, and a gain of 1 doubles a score."""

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
    function: float = 0.7
    """The worth of a function word of the query's language."""
    similarity: float = 1.5
    """The worth of the most similar embedding, where the best match by words is worth 1."""
    closest: float = 0.9
    """The least score of the most similar line, whatever its words, where the best line has 1."""
    bystander: float = 1.0
    """The factor for a line that has no term itself, and only stands near one."""
    whole: float = 1.0
    """What a line gains for having every term, where the best line has 1."""
    section: float = 0
    page: float = 0
    """The worth of the best match among whole sections and whole pages, where the best passage has 1."""
    release_note: float = 1.0
    """The factor for a release note, unless the query is about releases. A changelog names every feature."""


FOR_DOCUMENTS = Weights(
    neighbour=0,
    answer=0,
    topic=0,
    when=0,
    similarity=2,
    closest=0,
    whole=0,
    section=0.5,
    page=0.5,
    release_note=0.5,
)
"""Passages gain from their section and page, and not from having every term, as a long one does by chance."""

FOR_EXCHANGES = Weights(neighbour=0.1, topic=0.25, bystander=0.3)
"""Neighbours count for less, since a match brings its own."""

SimilarityTo = Callable[[str], Array | None]
"""Given what a query is about, returns each line's similarity to it, or None without embeddings."""


def postings_of(view: View, query: Query) -> dict[str, Postings]:
    """Look up the query's terms, in texts and in speakers' names."""
    return view.postings([*query.weights, *(SPEAKER + term for term in query.own_terms)])


def rank(
    view: View,
    query: Query,
    found: Mapping[str, Postings],
    limit: int,
    weights: Weights,
    similarity_to: SimilarityTo,
) -> dict[int, float]:
    """Score the lines, and return the best ones' scores by line number, best first."""
    own = query.own_terms
    speakers = {term: found[SPEAKER + term].lines for term in own if SPEAKER + term in found}
    labels = query.date_terms | speakers.keys()
    rarest = sorted(query.weights.keys() & found.keys(), key=lambda t: (t not in own, len(found[t].lines), t))
    matches = {term: found[term] for term in rarest[:MAX_TERMS]}
    # Names and dates are not embedded, or the model would find every line that greets that person.
    similarity = similarity_to(_without(query.text, labels)) if set(own) - labels else None

    lines = _candidates(view, query, list(matches.values()), speakers, similarity)
    if not len(lines):
        return {}
    # Each line's position among the candidates. All other lines share one spare slot.
    slots = np.full(len(view.traits), len(lines), np.int32)
    slots[lines] = np.arange(len(lines))

    # Scores start above 0, so that the gains also order lines that match only by speaker or date.
    scores = np.full(len(lines), 0.01, np.float32)
    terms_held = np.zeros(len(lines) + 1, np.uint8)
    weighted = []
    for term, postings in matches.items():
        weight = query.weights[term] * (weights.label if term in labels else 1)
        weight *= weights.function if term in query.function_terms else 1
        weighted.append((weight, postings))
        worth = weight * _rarity(len(postings.lines), view.count)
        scores += worth * _presence(view, postings, slots, len(lines), weights)
        terms_held[slots[postings.lines]] += 1
    if matches and (weights.section or weights.page):
        sections = view.snapshot.column("ts")
        around = weights.section * _in_parts(view, weighted, sections, lines)
        around += weights.page * _in_parts(view, weighted, sections >> 32, lines)
        scores = _scaled(scores)
        scores += around * (terms_held[:-1] > 0)
    named = np.zeros(len(lines) + 1, bool)
    for spoken in speakers.values():
        named[slots[spoken]] = True
    every = min(len(query.weights), MAX_TERMS)
    if len(speakers) == len(query.weights):
        terms_held[named] = every
    gains = _gains(view, query, lines, named[:-1], weights)
    scores *= gains
    if similarity is not None and similarity[lines].any():
        in_context = _scaled(_in_context(view, similarity, lines, weights) * gains)
        by_words = _scaled(scores) if matches else 0
        blend = _scaled(by_words + weights.similarity * in_context)
        # The few closest lines hold their place against the many that share one word with the query.
        scores = np.maximum(blend, weights.closest * _scaled(similarity[lines] * gains) ** 3)
    # Whoever types a line's own words, or only its speaker's name, gets that line before its neighbours.
    scores[terms_held[:-1] == every] += weights.whole * scores.max()
    if similarity is None:
        scores[(terms_held[:-1] == 0) & ~named[:-1]] *= weights.bystander
    to_bot = view.to_bot[lines]
    best = _best(view, lines[~to_bot], scores[~to_bot], limit)
    best |= _best(view, lines[to_bot], scores[to_bot], MAX_LINES_TO_BOT)
    best |= _best(view, lines[view.kept[lines]], scores[view.kept[lines]], MAX_KEPT_LINES)
    return dict(sorted(best.items(), key=lambda each: -each[1]))


def in_periods(query: Query, seconds: Array, days_after: int = 0) -> Array:
    """Mark the times that lie in one of the query's periods, or up to so many days after it."""
    marked = np.zeros(len(seconds), bool)
    since = datetime.fromtimestamp(int(seconds[seconds > 0].min(initial=2**32 - 1)), UTC) - timedelta(
        days_after
    )
    for start, end in (span for period in query.periods for span in period.occurrences(since)):
        marked |= (seconds >= start.timestamp()) & (seconds < (end + timedelta(days_after)).timestamp())
    return marked


def _without(text: str, labels: set[str]) -> str:
    """Return the text without the words that consist only of these terms."""
    return " ".join(word for word in text.split() if not ((own := set(search_terms(word))) and own <= labels))


def _candidates(
    view: View, query: Query, matches: list[Postings], speakers: dict[str, Array], similarity: Array | None
) -> Array:
    """Choose the lines worth scoring: those near a match, and those of a named day or speaker."""
    chosen = np.zeros(len(view.traits), bool)
    for postings in matches:
        chosen.put(_OFFSETS[_NEAR_ROWS] + postings.lines[~view.to_bot[postings.lines]], True, mode="clip")
        chosen[postings.lines] = True
    if similarity is not None:
        closest = similarity.argpartition(-min(len(similarity), MAX_SIMILAR_LINES))[-MAX_SIMILAR_LINES:]
        chosen.put(_OFFSETS[_NEAR_ROWS] + closest[similarity[closest] >= LEAST_SIMILARITY], True, mode="clip")
    has_topic = bool(query.weights.keys() - query.date_terms - speakers.keys())
    if any(period.end - period.start < timedelta(2) or not has_topic for period in query.periods):
        chosen |= in_periods(query, view.snapshot.column("second"))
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
        # A question to the bot says nothing about its neighbours.
        targets[np.ix_(_OFFSETS.ravel() != 0, view.to_bot[lines])] = count
        np.add.at(topic, targets.ravel(), (_TOPIC_SHARES * strength).ravel())
        given = near_shares * strength
        given[NEAR_LINES + 1] += weights.answer * strength * (traits["flags"] & ASKS)
        np.add.at(near, targets[_NEAR_ROWS].ravel(), given.ravel())
    presence: Array = near / (near + SATURATION) + weights.topic * topic / (topic + SATURATION / 2)
    return presence[:-1]


def _rarity(holders: int, count: int) -> float:
    return log(1 + (count - holders + 0.5) / (holders + 0.5))


def _in_parts(view: View, weighted: list[tuple[float, Postings]], keys: Array, lines: Array) -> Array:
    """Score each run of lines that share a key as one text, and give each candidate its run's score."""
    parts = np.cumsum(np.append(False, keys[1:] != keys[:-1]))
    lengths = np.bincount(parts, view.traits["length"])
    count = np.count_nonzero(lengths)
    norm = 1 - PART_LENGTH_NORMALISATION + PART_LENGTH_NORMALISATION * lengths * count / lengths.sum()
    scores = np.zeros(len(lengths))
    for weight, postings in weighted:
        strength = np.bincount(parts[postings.lines], postings.counts, len(lengths)) / norm
        scores += (
            weight * _rarity(int(np.count_nonzero(strength)), int(count)) * strength / (strength + SATURATION)
        )
    return _scaled(scores[parts[lines]])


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
    """Compute the factor that each candidate earns for its speaker, its date and what it tells."""
    traits = view.traits.take(lines)
    gains: Array = 1 + weights.speaker * by_named_speaker
    if _ASKS_WHEN.match(query.text):
        gains *= 1 + weights.when * (traits["flags"] & TELLS_TIME > 0)
    if weights.release_note != 1 and not is_about_releases(f"{query.text} {query.previous}"):
        gains *= np.where(traits["flags"] & RELEASE_NOTE, weights.release_note, 1)
    if query.periods:
        gains *= 1 + weights.date * in_periods(query, view.snapshot.column("second")[lines], DAYS_TOLD_AFTER)
    return gains


def _best(view: View, lines: Array, scores: Array, limit: int) -> dict[int, float]:
    """Pick the lines with the highest scores. Of two that score the same, the newer comes first."""
    if len(lines) > limit:
        good = scores >= np.partition(scores, -limit)[-limit]
        lines, scores = lines[good], scores[good]
    order = np.lexsort((view.traits["day"][lines], scores))[::-1][:limit]
    return dict(zip(lines[order].tolist(), scores[order].tolist(), strict=True))
