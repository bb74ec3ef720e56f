"""Finds what a model's words came from, to link a catch-up's points and a small model's answers. No I/O."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from scrubjay.text.terms import terms
from scrubjay.tools.taint import links_in
from scrubjay.turn.prompt import Excerpt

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


class Likeness:
    """Compares words with texts. A word counts for more the fewer of the texts have it."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.terms = [_terms_of(text) for text in texts]
        holders = Counter(term for each in self.terms for term in each)
        self._worth = {term: math.log(1 + len(texts) / count) for term, count in holders.items()}

    def to(self, words: set[str]) -> list[float]:
        return [math.fsum(map(self._worth.__getitem__, words & each)) for each in self.terms]


def uncited(
    answer: str, question: str, excerpts: Sequence[Excerpt], other_texts: Iterable[str] = ()
) -> list[str]:
    """Return the links to add to an answer: those of the excerpts that hold what it says.

    `other_texts` is whatever else the model has read. In doubt nothing is added, since a link that does not
    support the answer is worse than none.
    """
    given = [
        (" ".join([*(r.label for r in each.references[:1]), each.text]), each.link)
        for each in excerpts
        if each.link
    ]
    if not given or _links_elsewhere(answer, excerpts):
        return []
    sources, asked = Likeness([text for text, _ in given]), _terms_of(question)
    # A link's own words would make its passage look like the source.
    words = _terms_of(_LINK_OR_LIST_NUMBER.sub(" ", answer)) - asked
    held: dict[str, set[str]] = defaultdict(set)
    likeness: dict[str, float] = defaultdict(float)
    for (_, link), own, score in zip(given, sources.terms, sources.to(words), strict=True):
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
    others = (*(each.text for each in excerpts if not each.link), *other_texts) if added and rest else ()
    return [] if any(_is_source_of(rest, set(terms(text)), words | asked) for text in others) else added


def _terms_of(text: str) -> set[str]:
    return set(terms(text[:MAX_COMPARED_CHARACTERS]))


def _is_source_of(words: set[str], other: set[str], subject: set[str]) -> bool:
    """Whether another text is the source of one of these words.

    It must share at least two words with the subject, since one may be chance.
    """
    return not other.isdisjoint(words) and len(other & subject) > 1


def _links_elsewhere(answer: str, excerpts: Sequence[Excerpt]) -> bool:
    """Whether the answer names a source of its own: an address that is no passage's, and in no given text."""
    linked = [each for each in excerpts if each.link]
    known = "\n".join(each.text if each.message else f"{each.link} {each.text}" for each in linked)
    prose = _BLOCK_OR_SPAN.sub(" ", answer)
    return any(link.partition("#")[0] not in known for link in links_in(prose))


def without_invented_anchors(answer: str, excerpts: Sequence[Excerpt], shown: str) -> str:
    """Take the anchor off a link to an excerpt's page, unless it is in `shown`, all that the model has read.

    Only a plain anchor is judged, since elsewhere it is not clear where the link ends.
    """
    pages = {re.escape(each.link.partition("#")[0]) for each in excerpts if _LINK.match(each.link)}

    def sound(link: re.Match[str]) -> str:
        return link[0] if re.search(rf"{re.escape(link[0])}(?![a-zA-Z0-9%-])", shown) else link[1]

    return re.sub(rf"({'|'.join(pages)}){_ANCHOR}{_END_OF_LINK}", sound, answer) if pages else answer


def _holding_its_code(answer: str, question: str, given: list[tuple[str, str]]) -> list[str]:
    """Return the links of the passages that hold the answer's first command or setting.

    That is the part which a reader most wants to check.
    """
    for code in ("".join(groups).strip() for groups in _CODE.findall(answer)[:MAX_CODE_SPANS]):
        if code in question or not re.search(r"\w{3}", code):
            continue
        whole = re.compile(rf"(?<!\w){re.escape(code)}(?!\w)")
        if links := [link for text, link in given if whole.search(text)]:
            return links
    return []
