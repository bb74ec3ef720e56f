"""What the demo model says: a few fixed rules over the same prompt that a real model gets."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar, NamedTuple

from scrubjay.admin.local import demo_grounds, demo_learning
from scrubjay.admin.local.demo_grounds import unquoted
from scrubjay.core.json_text import Json, encode
from scrubjay.text.control import UNKNOWN
from scrubjay.text.enclosures import as_typed
from scrubjay.text.statements import is_chatter, statements_in
from scrubjay.turn import digest, help_desk, verdict
from scrubjay.turn.sources.memories import LATELY, SPEAKER

INTRODUCTION = """\
I am Scrubjay's demo model: a few fixed rules, and no AI. The memory and streaming around me are real. Try:

- **my name is Ada**, **I like tea** or **remember that I keep bees**
- **I live in Porto**, and later **I moved to Ghent**
- **what do you know about me?** or **where do I live?**
- **give me a long answer**
- **how do I export my data?**, which I will admit that I do not know

To connect a real model, put one of these lines in `.env` and start again:

```
ANTHROPIC_API_KEY=...
OPENAI_API_KEY=...
SCRUBJAY_MODEL=ollama/NAME
SCRUBJAY_MODEL_URL=http://127.0.0.1:1234/v1
```"""
SUMMARY = "Earlier messages were dropped, because the demo model cannot summarise."

_GREETING = r"(?:(?:hi|hello|hey|please|also|and|ok)\b\W*)*"
_TOLD_TO_REMEMBER = _GREETING + r"(?:(?:can|could|will) you )?remember\b:?(?: that\b)? (?P<fact>.*\w.*)"
_TO_BE_REMINDED = r"\bremind(?:er)?\b|\bremember to\b"
_ASKED_FOR_ALL = (
    r"\b(?:know|remember) about (?P<who>[^?.!]+)|\bwho am i\b|\bwhat do you (?:know|remember)\W*$"
)
_ASKED_FOR_ONE = (
    r"\b(?:what(?:'s| is| are)|remember) my (?P<topic>[^?.!]+)|\b(?:what|where) do i (?P<verb>\w+)"
)
_ASKED_FOR_GROUP = r"\b(?:what|when|where)\b.*\b(?:we|our)\b.*\?"
_ASKED_FOR_LENGTH = r"\b(?:long|longer|lengthy|essay)\b"
_ASKED_HOW = r"\b(?:(?:how|where|what) (?:do|can|should) (?:i|we)|why (?:does|is|do) (?:the|my|our))\b.*\?"
_ASKED_FOR_VERDICT = re.escape(verdict.QUESTION.partition("{")[0])
_IN_HELP_PLACE = re.escape(help_desk.PLACE.partition("{")[0])
_CORRECTS = r"\b(?:moved|now|actually)\b"
_TIME = r"\d{4}-\d\d-\d\dT[\d:]{8}Z"
_MAY_BE_UNLEARNED = timedelta(minutes=10)
"""What was said in the conversation this lately overrules the memory, as its pass may not have run."""

_NOT_KNOWN = f"{UNKNOWN} I could not find that in the documents, or in the answers that people have given."
_SAVED = "Noted, I have saved that. Ask me what I know about you, here or somewhere else."
_NOT_SAVED = "I could not save that: my memory of you may be full, or paused."
_HEARD = "I hear you. Unless learning is off or paused, I will know that wherever it may be heard."
_NOT_YOURS = "I have not saved that. I only keep what you tell me about yourself."
_NO_REMINDERS = "The demo model cannot set reminders, so none is set. A real model can."


@dataclass(frozen=True)
class Remember:
    TOOL: ClassVar = "update_user_memory"
    content: str


class _Memory(NamedTuple):
    name: str
    is_speaking: bool
    lines: list[str]


def reply_to(request: Json) -> str | Remember:
    newest = request["messages"][-1]
    tools = {tool["function"]["name"] for tool in request.get("tools") or []}
    system = _text(request["messages"][0])
    if answer := demo_learning.answer(system, _text(newest)):
        return answer
    if system.startswith(digest.INSTRUCTIONS):
        return "\n".join(f"- {line}" for line in unquoted(_text(newest))[-5:])
    if newest["role"] == "tool":
        return _NOT_SAVED if '"error"' in _text(newest) else _SAVED
    if not tools and "summar" in system[:200].lower():
        return SUMMARY
    heading, lines = [("", ""), *re.findall(r"(?m)^(This is a .*)((?:\n>.*)*)", _text(newest))][-1]
    words = " ".join(" ".join(unquoted(lines)).split()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    given = "\n".join(_text(each) for each in request["messages"][:-1])
    reply = _reply(words, given, _memories(given, heading), Remember.TOOL in tools)
    if re.search(rf"(?m)^{_ASKED_FOR_VERDICT}", _text(newest)):
        return encode({"answered": reply != _NOT_KNOWN}).decode()
    return reply


def _reply(words: str, given: str, memories: list[_Memory], can_save: bool) -> str | Remember:
    is_for_desk = bool(re.search(rf"(?m)^{_IN_HELP_PLACE}", given)) and not is_chatter(words)
    if re.search(_TO_BE_REMINDED, words, re.I) and not is_for_desk:
        return _NO_REMINDERS
    told = re.fullmatch(_TOLD_TO_REMEMBER, words, re.I)
    if told and ("?" not in words or re.search(r"\bremember that\b", words, re.I)):
        if not re.match(r"(?i)(?:i|my|we|our)\b", told["fact"]):
            return _NOT_YOURS
        return Remember(told["fact"].rstrip("?")) if can_save else "I cannot save memories here."
    if is_for_desk:
        return demo_grounds.answer(words, given) or _NOT_KNOWN
    if asked := re.search(_ASKED_FOR_ALL, words, re.I):
        return _recall(memories, who=asked["who"] or "me")
    if asked := re.search(_ASKED_FOR_ONE, words, re.I):
        return _recall(memories, topic=asked["topic"] or asked["verb"])
    if "?" in words and (grounded := demo_grounds.answer(words, given)):
        return grounded
    if re.search(_ASKED_FOR_GROUP, words, re.I):
        return _recall_notes(given, memories) or _NOT_KNOWN
    if re.search(_ASKED_HOW, words, re.I):
        return _NOT_KNOWN
    if demo_learning.facts_in(statements_in(words)):
        return _HEARD
    return _long_answer() if re.search(_ASKED_FOR_LENGTH, words, re.I) else INTRODUCTION


def _memories(given: str, heading: str) -> list[_Memory]:
    """Read what is known of each person, oldest first. `heading` is the line above the newest message."""
    sections = re.findall(r"(?m)^# What you know about (.*)\n(.*)((?:\n[>(].*)*)", given)
    lately = unquoted("".join(re.findall(rf"(?m)^{LATELY} .*\n.*((?:\n[>(].*)*)", given)))
    older, fresh = _said_here(given, heading)
    # The prompt does not say which of these came last, so one that sounds like a correction is taken to.
    unlearned = sorted([*lately, *fresh], key=lambda line: bool(re.search(_CORRECTS, line, re.I)))
    return [
        _Memory(name, is_speaking, [*older, *unquoted(lines), *unlearned] if is_speaking else unquoted(lines))
        for name, role, lines in sections
        for is_speaking in [role.startswith(SPEAKER)]
    ]


def _said_here(given: str, heading: str) -> tuple[list[str], list[str]]:
    """Return what the speaker has told of themselves in this conversation: a while ago, and just now."""
    older: list[str] = []
    fresh: list[str] = []
    if asked := re.search(rf"({_TIME}).*, from .*\bid ([^ )]+)\):$", heading):
        theirs = rf"(?m)^\[earlier\] ({_TIME}).*, from .*\bid {re.escape(asked[2])}\)((?:\n>.*)*)"
        for time, lines in re.findall(theirs, given):
            if demo_learning.facts_in(said := statements_in("\n".join(unquoted(lines)))):
                age = datetime.fromisoformat(asked[1]) - datetime.fromisoformat(time)
                (fresh if age < _MAY_BE_UNLEARNED else older).append(said)
    return older, fresh


def _recall(memories: list[_Memory], who: str = "me", topic: str = "") -> str:
    if _words(who) in ({"me"}, {"myself"}):
        name, people = "you", [memory for memory in memories if memory.is_speaking]
    else:
        people = [memory for memory in memories if _words(who) and _words(who) <= _words(memory.name)][:1]
        name = people[0].name if people else "them"
    known = demo_learning.current([line for memory in people for line in memory.lines if line])
    entries = [line for line in known if _words(topic) <= _words(line)]
    if not entries:
        return f"The memory I was given here has nothing about {'that' if topic else name}."
    listed = "\n".join(f"- {as_typed(entry.removeprefix('- '))}" for entry in entries)
    return f"The memory I was given here says this about {name}:\n\n{listed}"


def _recall_notes(given: str, memories: list[_Memory]) -> str:
    own = (line for memory in memories if memory.is_speaking for line in memory.lines)
    notes = re.findall(r"(?m)^\[note\] .*\n> (.*)", given)[::-1]
    known = [line for line in demo_learning.current([*notes, *own]) if demo_learning.is_of_group(line)]
    listed = "".join(f"\n- {as_typed(line)}" for line in known)
    return listed and f"The memory I was given here says this about the group.\n{listed}"


def _long_answer() -> str:
    table = "\n".join(f"{n:>3} squared is {n**2:>5} and cubed is {n**3:>7}" for n in range(1, 101))
    return (
        "## A long answer\n\n"
        "I am no AI, so here is some arithmetic. Watch it arrive. On Discord it would be split "
        "into several messages, with the code block closed and opened again at each cut.\n\n"
        f"```text\n{table}\n```\n\nThat is all **100** lines."
    )


def _text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
