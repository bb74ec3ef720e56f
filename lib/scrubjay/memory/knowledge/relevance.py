"""Orders the passages that a search has read, and judges whether any fits the question. No I/O."""

from collections import Counter
from itertools import pairwise

from scrubjay.memory.search.corpus import Hit
from scrubjay.memory.search.query import Query
from scrubjay.text.terms import search_terms, terms

PHRASE_WORTH, HEADING_WORTH = 0.15, 0.1
"""What a passage gains for the question's pairs of words, and for a heading of them. The best has 1."""
SAME_PAGE_FACTOR = 0.9
"""A passage counts this much less for each better one of its page, so that other pages get a place."""
LEAST_SIMILARITY = 0.3
"""The similarity at which a passage fits a message although it has too few of its words."""
LEAST_SHARE_UNDER_A_HEADING = 0.25
MANY_PASSAGES = 5000
"""Among this many, nearly any word is found somewhere."""
LEAST_SHARE_OF_TWO_WORDS = 0.5


def near_the_best(hits: list[Hit], share: float) -> list[Hit]:
    return [hit for hit in hits if hit.score >= share * hits[0].score]


def in_order(hits: list[Hit], query: Query, least_share: float) -> list[Hit]:
    """Keep the hits near the best, by what the index cannot see too, and spread them over their pages."""
    pairs = set(pairwise(terms(query.text)))

    def rescored(hit: Hit) -> Hit:
        title, text = _title_and_text(hit)
        heading = set(terms(title.rpartition(" > ")[2]))
        held = pairs.intersection(pairwise(terms(f"{title}\n{text}")))
        gain = PHRASE_WORTH * len(held) / max(1, len(pairs))
        gain += HEADING_WORTH * len(heading & query.weights.keys()) / max(1, len(heading))
        return hit._replace(score=hit.score / hits[0].score + gain)

    better: Counter[str] = Counter()

    def place(hit: Hit) -> float:
        better[page := str(hit.line.get("link")).partition("#")[0]] += 1
        return -hit.score * SAME_PAGE_FACTOR ** better[page]

    best = near_the_best(sorted(map(rescored, hits), key=lambda hit: -hit.score), least_share)
    return sorted(best, key=place)


def fits(hit: Hit, query: Query) -> bool:
    """Whether a passage is about the query. If its heading has one of the words, a lesser share will do."""
    if hit.similarity >= LEAST_SIMILARITY:
        return True
    title, text = _title_and_text(hit)
    is_in_title = not query.content_terms.isdisjoint(search_terms(title))
    is_headed = is_in_title and query.is_request and hit.coverage.share >= LEAST_SHARE_UNDER_A_HEADING
    if not (hit.coverage.is_enough or is_headed):
        return False
    if hit.among < MANY_PASSAGES:
        return True
    # One or two words may be there by chance, unless they are most of what was said.
    held = query.weights.keys() & search_terms(f"{title}\n{text}")
    words = len(held - query.function_terms)
    is_most = 2 * len(held.intersection(query.own_terms)) > len(query.own_terms)
    return (
        is_most or words > 2 or (words + is_in_title > 1 and hit.coverage.share >= LEAST_SHARE_OF_TWO_WORDS)
    )


def _title_and_text(hit: Hit) -> tuple[str, str]:
    return str(hit.line.get("title", "")), str(hit.line.get("text", ""))
