"""How the demo model learns: fixed rules that answer the same questions as a real model."""

import re
from collections.abc import Sequence

from scrubjay.core.json_text import decode_object, encode
from scrubjay.memory.learning.exchanges import SETTLED
from scrubjay.memory.learning.questions import CUE, EXTRACT, RECONCILE
from scrubjay.text.statements import sentences_of

_MOVED = r"\bi(?:'ve| have)? (?:just )?moved to\b"
_HAS_ONE_VALUE = r"my [\w' -]{1,40}? (?:is|are|runs)|i (?:live|work)|(?:i'm|i am) (?:in|from)|call me"
_HAS_SEVERAL = r"i (?:like|love|prefer|hate|have|keep|play|speak)|(?:i'm|i am) (?:an?|allergic to)"
_OF_GROUP = r"we (?:decided|agreed|chose)|our [\w' -]{1,40}? (?:is|are)"
_LEAD_IN = r"^|[,;] |(?:news|btw|fyi): |\b(?:remember that|and|but|please) "
_STATEMENT = rf"(?i)(?:{_LEAD_IN})((?:{_HAS_ONE_VALUE}|{_HAS_SEVERAL}|{_OF_GROUP}) .+)"
_PRETENDING = r"(?i)\b(?:pretend|imagine|role-?play|kidding|said|says|told)\b"


def answer(system: str, question: str) -> str:
    """Empty if this is not one of a learning pass's questions."""
    if not (system.startswith((EXTRACT, RECONCILE, SETTLED)) and CUE in question):
        return ""
    given = decode_object(question[question.index("{") : question.rindex(CUE)])
    if "exchange" in given:
        found = re.findall(r"(?im)^(\d+) team \w: decision: (.+)", "\n".join(given["exchange"]))
        return encode(
            {"notes": [{"line": n, "kind": "decision", "text": text} for n, text in found]}
        ).decode()
    if "message" in given:
        facts = facts_in(given["message"])
        kind = "team" if facts and all(map(is_of_group, facts)) else "fact"
        return encode({"kind": kind if facts else "social", "facts": facts}).decode()
    for number, old in given["old"].items():
        if _subject(old) == _subject(given["new"]):
            verdict = "same" if _plain(old) == _plain(given["new"]) else "replaces"
            return encode({"closest": int(number), "verdict": verdict}).decode()
    return encode({"closest": 1, "verdict": "unrelated"}).decode()


def facts_in(text: str) -> list[str]:
    text = re.sub(_MOVED, "I live in", text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"), flags=re.I)
    sentences = [] if re.search(_PRETENDING, text) else sentences_of(text)
    return [found[1] for each in sentences if "?" not in each and (found := re.search(_STATEMENT, each))]


def is_of_group(fact: str) -> bool:
    return bool(re.match(_OF_GROUP, fact, re.I))


def current(lines: Sequence[str]) -> list[str]:
    """Lines that wait for their pass still stand beside what they correct. The later one is true."""
    return list({_subject(fact): fact for line in lines for fact in facts_in(line) or [line]}.values())


def _subject(fact: str) -> str:
    found = re.match(rf"(?:{_HAS_ONE_VALUE}|our [\w' -]{{1,40}}? (?:is|are))\b", _plain(fact))
    return found[0] if found else _plain(fact)


def _plain(fact: str) -> str:
    return fact.lower().rstrip(".!")
