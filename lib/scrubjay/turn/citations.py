"""Finds what a model's words came from, since a small model leaves a link out, or garbles it. No I/O."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from scrubjay.memory.knowledge.library import Passage, by_section
from scrubjay.memory.search.terms import terms
from scrubjay.turn.material import Recalled

LEAST_SHARED_TERMS, LEAST_SHARE = 3, 0.25
"""Of an answer's terms, or of the source's if it is the shorter. The question's own do not count."""
SHARE_OF_BEST = 0.7
MAX_CITED = 2
MAX_CODE_SPANS = 10
MAX_COMPARED_CHARACTERS = 10_000
_LINK = re.compile(r"https?://\S+")
_ANCHOR = r"#[a-zA-Z0-9][a-zA-Z0-9_=.-]{0,200}?"
_END_OF_LINK = r"(?=[.,;:!?*_]{0,4}(?:[\s<>)\]`\"']|$))"
_CODE = re.compile(r"```\w*\n(.+)|`([^`\n]+)`")


class Sources:
    """A word that is shared with a text counts for more the fewer of the texts have it."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.terms = [set(terms(text[:MAX_COMPARED_CHARACTERS])) for text in texts]
        holders = Counter(term for each in self.terms for term in each)
        self._worth = {term: math.log(1 + len(texts) / count) for term, count in holders.items()}

    def likeness(self, words: set[str]) -> list[float]:
        return [math.fsum(map(self._worth.__getitem__, words & each)) for each in self.terms]


def uncited(answer: str, question: str, recalled: Recalled) -> list[str]:
    """The links of the passages and older messages that an answer drew on, if it gives none of those."""
    given = [(f"{each.title}\n{each.text}", each.link) for each in by_section(recalled.passages)]
    given += [(str(each.line.get("text")), each.link) for each in recalled.lines]
    if not given:
        return []
    holders = _holding_its_code(answer[:MAX_COMPARED_CHARACTERS], question, given)
    # A link's own words would make its passage look like the source.
    cited, answer = {link for _, link in given if link and link in answer}, _LINK.sub("", answer)
    sources, asked = Sources([text for text, _ in given]), set(terms(question[:MAX_COMPARED_CHARACTERS]))
    words = set(terms(answer[:MAX_COMPARED_CHARACTERS])) - asked
    drawn_on = []
    for (_, link), own, likeness in zip(given, sources.terms, sources.likeness(words), strict=True):
        shorter = min(len(words), len(own - asked))
        # An answer of one word, such as a name, has no more to share.
        if link and len(words & own) >= max(1, min(LEAST_SHARED_TERMS, shorter // 2), LEAST_SHARE * shorter):
            drawn_on.append((likeness, link))
    drawn_on.sort(key=lambda each: -each[0])
    links = [link for likeness, link in drawn_on if likeness >= SHARE_OF_BEST * drawn_on[0][0]]
    added = list(dict.fromkeys(links))[:MAX_CITED] if cited.isdisjoint(links) else []
    return added + holders[:1] * cited.union(added).isdisjoint(holders)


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
        if links := [link for text, link in given if link and whole.search(text)]:
            return links
    return []
