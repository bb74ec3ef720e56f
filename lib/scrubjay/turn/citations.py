"""Finds what a model's words came from, since a small model leaves a link out, or garbles it. No I/O."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from scrubjay.memory.knowledge.library import Passage, by_section
from scrubjay.memory.search.terms import terms
from scrubjay.turn.material import Recalled
from scrubjay.turn.tools.exposure import links_in

LEAST_SHARE = 1 / 2
"""Links are added only if their passages hold this share of the answer's terms that the question lacks."""
LEAST_SHARE_OF_SECOND = 1 / 3
"""A second link is added only if its passages hold this share of those terms beyond what the first holds."""
SHARE_OF_BEST = 0.7
MAX_CODE_SPANS = 10
MAX_COMPARED_CHARACTERS = 10_000
_LINK = re.compile(r"https?://\S+")
_LINK_OR_LIST_NUMBER = re.compile(r"https?://\S+|^ {0,12}\d{1,2}[.)] ", re.MULTILINE)
_BLOCK_OR_SPAN = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)
_ANCHOR = r"#[a-zA-Z0-9][a-zA-Z0-9_=.-]{0,200}?"
_END_OF_LINK = r"(?=[.,;:!?*_]{0,4}(?:[\s<>)\]`\"']|$))"
_CODE = re.compile(r"```\w*\n(.+)|`([^`\n]+)`")


class Sources:
    """A word that is shared with a text counts for more the fewer of the texts have it."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.terms = [_terms_of(text) for text in texts]
        holders = Counter(term for each in self.terms for term in each)
        self._worth = {term: math.log(1 + len(texts) / count) for term, count in holders.items()}

    def likeness(self, words: set[str]) -> list[float]:
        return [math.fsum(map(self._worth.__getitem__, words & each)) for each in self.terms]


def uncited(answer: str, question: str, recalled: Recalled, other_texts: Iterable[str] = ()) -> list[str]:
    """The links to add to an answer: those of the passages and older messages that hold what it says.

    `other_texts` is whatever else the model has read. In doubt nothing is added, since a link that does not
    support the answer is worse than none.
    """
    given = [(f"{each.title}\n{each.text}", each.link) for each in by_section(recalled.passages)]
    given += [(str(each.line.get("text")), each.link) for each in recalled.lines]
    given = [(text, link) for text, link in given if link]
    if not given or _links_elsewhere(answer, given, recalled.passages):
        return []
    sources, asked = Sources([text for text, _ in given]), _terms_of(question)
    # A link's own words would make its passage look like the source.
    words = _terms_of(_LINK_OR_LIST_NUMBER.sub(" ", answer)) - asked
    held: dict[str, set[str]] = defaultdict(set)
    likeness: dict[str, float] = defaultdict(float)
    for (_, link), own, score in zip(given, sources.terms, sources.likeness(words), strict=True):
        held[link] |= words & own
        likeness[link] = max(likeness[link], score)

    cited, added = [link for link in held if link in answer], []
    best = max(likeness, key=likeness.__getitem__)
    if all(likeness[link] < SHARE_OF_BEST * likeness[best] for link in cited):
        second = max(held, key=lambda link: len(held[link] - held[best]))
        has_more = len(held[second] - held[best]) >= max(2, LEAST_SHARE_OF_SECOND * len(words))
        added = [best, second] if has_more and second not in cited else [best]
    holders = _holding_its_code(answer[:MAX_COMPARED_CHARACTERS], question, given)
    if {*cited, *added}.isdisjoint(holders):
        added += holders[:1]

    supported = {word for link in (*cited, *added) for word in held[link]}
    rest = words - supported
    has_other_number = any(character.isdigit() for word in rest for character in word)
    if has_other_number or len(supported) < max(1, LEAST_SHARE * len(words)):
        return []
    others = (*_memories_in(recalled), *other_texts) if added and rest else ()
    return [] if any(_is_source_of(rest, set(terms(text)), words | asked) for text in others) else added


def _terms_of(text: str) -> set[str]:
    return set(terms(text[:MAX_COMPARED_CHARACTERS]))


def _is_source_of(words: set[str], other: set[str], subject: set[str]) -> bool:
    """Whether another text gave the answer one of these words. With no second word in common it is chance."""
    return not other.isdisjoint(words) and len(other & subject) > 1


def _memories_in(recalled: Recalled) -> Iterator[str]:
    yield from (each.text for each in recalled.rules)
    yield from (each.text for each in recalled.notes)
    yield from (fact.text for known in recalled.people for fact in known.facts)


def _links_elsewhere(answer: str, given: list[tuple[str, str]], passages: Sequence[Passage]) -> bool:
    """Whether the answer names a source of its own: an address that is no passage's, and in no given text."""
    known = "\n".join([*(each.link for each in passages), *(text for text, _ in given)])
    prose = _BLOCK_OR_SPAN.sub(" ", answer)
    return any(link.partition("#")[0] not in known for link in links_in(prose))


def without_invented_anchors(answer: str, passages: Sequence[Passage], shown: str) -> str:
    """A link to a passage's page keeps its anchor only if that is in `shown`, all that the model has read.

    Only a plain anchor is judged, since elsewhere it is not clear where the link ends.
    """
    pages = {re.escape(each.link.partition("#")[0]) for each in passages if _LINK.match(each.link)}

    def sound(link: re.Match[str]) -> str:
        return link[0] if re.search(rf"{re.escape(link[0])}(?![a-zA-Z0-9%-])", shown) else link[1]

    return re.sub(rf"({'|'.join(pages)}){_ANCHOR}{_END_OF_LINK}", sound, answer) if pages else answer


def _holding_its_code(answer: str, question: str, given: list[tuple[str, str]]) -> list[str]:
    """Where the answer's first command or setting stands, since that is what a reader wants to check."""
    for code in ("".join(groups).strip() for groups in _CODE.findall(answer)[:MAX_CODE_SPANS]):
        if code in question or not re.search(r"\w{3}", code):
            continue
        whole = re.compile(rf"(?<!\w){re.escape(code)}(?!\w)")
        if links := [link for text, link in given if whole.search(text)]:
            return links
    return []
