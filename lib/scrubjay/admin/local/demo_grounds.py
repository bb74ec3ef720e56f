"""How the demo model answers about the community: it quotes what shares the question's words, or nothing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scrubjay.memory.search.query import Query
from scrubjay.text.enclosures import as_typed
from scrubjay.text.split import fenced
from scrubjay.text.terms import search_terms
from scrubjay.turn.sources.documents import LOOSE

LEAST_SHARED_WORDS = 2
_QUOTATION = r"((?:\n>.*)*)"
_ASKED = r"(?m)^(?=[^>\n].* asked on [\d-]+:$)"
_STANDING = r"An? \w+(?:, confirmed by an? \w+)?"
_ANSWERED = rf"(?m)^({_STANDING}), named (.*), answered on ([\d-]+)(?:, at (\S+))?:{_QUOTATION}"
_NOTE = rf"(?m)^\[note\] .*{_QUOTATION}"
_DOCUMENT = rf'(?m)^(".*"), at (\S+), says:{_QUOTATION}'


class _Ground(NamedTuple):
    rank: int
    """The prompt puts a helper's word above the documents, and those above a member's."""
    words: str
    reply: str


def answer(question: str, given: str) -> str:
    """Quote the best of what was given. Empty if none of it is about the question."""
    wanted = Query(question).content_terms
    least = max(1, min(LEAST_SHARED_WORDS, len(wanted)))
    scored = [(len(wanted.intersection(search_terms(each.words))), each) for each in _grounds(given)]
    close = [(each.rank, shared, each.reply) for shared, each in scored if shared >= least]
    return max(close, key=lambda each: each[:2])[2] if close else ""


def unquoted(lines: str) -> list[str]:
    return [line[2:] for line in lines.split("\n") if line.startswith(">")]


def _grounds(given: str) -> Iterator[_Ground]:
    """Yield each kind's best first."""
    for solved in re.split(_ASKED, given)[1:]:
        exchange = solved.partition("\n\n")[0]
        for standing, name, date, link, lines in reversed(re.findall(_ANSWERED, exchange)):
            where = f", at <{link}>" if link else ""
            reply = (
                f"{as_typed(name)} ({standing.lower()}) answered this on {date}{where}:\n\n{_quote(lines)}"
            )
            yield _Ground(0 if standing == "A member" else 2, " ".join(unquoted(exchange)), reply)
    if not re.search(rf"(?m)^[^>\n].*{LOOSE}", given):
        for title, link, lines in reversed(re.findall(_DOCUMENT, given)):
            yield _Ground(1, title + lines, f"The documents that I was given say this, in {link}:\n{lines}")
    for lines in re.findall(_NOTE, given):
        yield _Ground(0, lines, f"A note that I was given says this:\n\n{_quote(lines)}")


def _quote(lines: str) -> str:
    text = "\n".join(unquoted(lines))
    return fenced(text) if "\n" in text or "`" in text else f"> {as_typed(text)}"
