"""The two questions that a pass puts to the model, and how its answers are read. No I/O.

The model only labels. Whose memory a fact becomes, in which scope and in place of what, is up to the code.
Both questions and their answers are JSON: asked for plain lines, a small model answers the message instead.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from scrubjay.core.chat import Message
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.text.secrets import holds_secret
from scrubjay.text.statements import sentences_of, share_told
from scrubjay.text.terms import terms

MAX_FACTS = 8
MAX_FACT_CHARACTERS = 300
MAX_ANSWER_CHARACTERS = 4000
_TRAILING_CHARACTERS = 20
"""How much may follow the JSON: enough to close a code fence.

A model that writes more is explaining itself.
"""
_DAYS = {"yesterday": -1, "today": 0, "tonight": 0, "tomorrow": 1}
CUE = "Reply with the JSON object only."

EXTRACT = """\
You label chat messages for a memory system. Reply with one JSON object and nothing else. \
Never answer the message.

"kind" is one of:
"fact": the writer states something true about their own life (name, home, work, family, pets, health, \
hobbies, belongings, preferences), even in passing beside a question
"team": a decision or fact of the writer's team
"request": only a question or a request
"social": a greeting, thanks, a reaction or goodbye
"fiction": a joke, sarcasm or role-play
"gossip": only about someone else
"retraction": only takes back the writer's previous message, without repeating it

"facts" lists the stated facts as short sentences in the language of the message. It is empty unless \
the kind is "fact" or "team". Leave out passwords, access codes and card numbers.

{"message": "I'm a pilot so I'm never home, which plants survive that?"}
{"kind": "fact", "facts": ["I am a pilot."]}

{"message": "Give me three names for a boat"}
{"kind": "request", "facts": []}

{"message": "Hab mit Kaffee aufgehört, trinke jetzt nur noch Tee. Welche Sorte ist mild?"}
{"kind": "fact", "facts": ["Ich trinke Tee und keinen Kaffee mehr."]}

{"message": "oh sure, and I own the moon haha"}
{"kind": "fiction", "facts": []}

{"message": "we voted, the meetup is in room 12 from now on"}
{"kind": "team", "facts": ["The meetup is in room 12."]}

{"message": "Grazie mille, buona serata!"}
{"kind": "social", "facts": []}

{"message": "it's snowing here in Tartu, just got home from choir practice"}
{"kind": "fact", "facts": ["I live in Tartu.", "I sing in a choir."]}

{"message": "from now on keep your answers short, I hate walls of text"}
{"kind": "fact", "facts": ["I want short answers."]}

{"message": "scratch that, I shouldn't have told you"}
{"kind": "retraction", "facts": []}

{"message": "ok I'll give that a go"}
{"kind": "social", "facts": []}

{"message": "@Lee failed the exam"}
{"kind": "gossip", "facts": []}"""

RECONCILE = """\
You keep a person's facts up to date. Reply with one JSON object and nothing else.

"closest" is the number of the old fact that is nearest in subject to the new one.
"verdict" is one of:
"unrelated": they are about different things.
"adds": both can be true at once. People have several pets, hobbies, skills and likes.
"same": both say the same thing.
"replaces": the new fact makes the old one false.

{"old": {"1": "I play tennis.", "2": "I study in Bergen."}, "new": "I transferred to Turku."}
{"closest": 2, "verdict": "replaces"}

{"old": {"1": "I have a son.", "2": "I speak Czech."}, "new": "I speak Hindi."}
{"closest": 2, "verdict": "adds"}

{"old": {"1": "I don't eat pork."}, "new": "I never eat pork."}
{"closest": 1, "verdict": "same"}

{"old": {"1": "I am 30 years old."}, "new": "I like jazz."}
{"closest": 1, "verdict": "unrelated"}

{"old": {"1": "My rent is 700."}, "new": "My rent is 750."}
{"closest": 1, "verdict": "replaces"}"""


class Unreadable(ScrubjayError):
    """The model's answer is not in the form asked for. The line is tried a few more times."""


class Question(NamedTuple):
    instructions: str
    text: str


class Extracted(NamedTuple):
    facts: list[str]
    is_about_group: bool = False


class Verdict(NamedTuple):
    kind: Literal["new", "same", "replaces"] = "new"
    old: int = 0
    """An index into the old facts."""


def extraction(message: Message) -> Question:
    return _question(EXTRACT, {"message": message.text})


def read_extraction(answer: Json, message: Message) -> Extracted:
    if "kind" not in answer:
        raise Unreadable("The model did not answer in the form that it was asked for.")
    kind, given = str(answer["kind"]).strip().lower(), answer.get("facts")
    if kind not in ("fact", "team") or not isinstance(given, list):
        return Extracted([])
    texts = (each for each in given[:MAX_FACTS] if isinstance(each, str) and each.strip())
    facts = [_dated(_one_line(_grounded(text, message.text)), message.date) for text in texts]
    # A note is read by everyone, and its subject would have no say in it.
    is_hearsay = kind == "team" and message.mentions
    kept = [
        each for each in facts if not (holds_secret(each) or (is_hearsay and _names_others(each, message)))
    ]
    return Extracted(list(dict.fromkeys(kept)), kind == "team")


def is_retraction(answer: Json) -> bool:
    return str(answer.get("kind")).strip().lower() == "retraction"


def reconciliation(old: Sequence[str], new: str) -> Question:
    numbered = {str(number): text[:MAX_FACT_CHARACTERS] for number, text in enumerate(old, 1)}
    return _question(RECONCILE, {"old": numbered, "new": new})


def read_verdict(answer: Json, old: Sequence[str], new: str) -> Verdict:
    """Read the model's verdict.

    What is in doubt is new, since a fact that is kept twice does less harm than a lost one.
    """
    verdict, number = str(answer.get("verdict")).strip().lower(), str(answer.get("closest"))
    if number not in map(str, range(1, len(old) + 1)):
        return Verdict()
    index = int(number) - 1
    if verdict == "replaces":
        return Verdict("replaces", index)
    # A small model calls a hamster and a goldfish the same, as both are pets.
    before, after = set(terms(old[index])), set(terms(new))
    is_close = 2 * len(before & after) >= len(after) and _figures(new) <= _figures(old[index])
    return Verdict("same", index) if verdict == "same" and is_close else Verdict()


def object_in(answer: str) -> tuple[Json, str] | None:
    """The first JSON object, with the text that follows it."""
    with suppress(RecursionError, *SHAPE_ERRORS):
        found, end = json.JSONDecoder().raw_decode(answer, answer.index("{"))
        return found, answer[end:]
    return None


def has_said_enough(answer: str) -> bool:
    found = object_in(answer)
    return len(answer) > MAX_ANSWER_CHARACTERS or bool(found and len(found[1]) > _TRAILING_CHARACTERS)


def _grounded(fact: str, said: str) -> str:
    """Keep the speaker's own words if the fact has few of them, as it is then translated or invented."""
    if share_told(fact, said) >= 0.5:
        return fact
    words = set(terms(fact))
    closest = max(sentences_of(said), key=lambda sentence: len(words.intersection(terms(sentence))))
    return said if words.isdisjoint(terms(closest)) else closest


def _one_line(text: str) -> str:
    return " ".join(text.replace("\0", "").encode(errors="replace").decode().split())[:MAX_FACT_CHARACTERS]


def _dated(fact: str, said: datetime) -> str:
    """Add the date to words such as "tomorrow". A small model would make facts of a date in its prompt."""

    def with_date(word: re.Match[str]) -> str:
        return f"{word[0]} ({said.astimezone(UTC) + timedelta(days=_DAYS[word[0].casefold()]):%Y-%m-%d})"

    return re.sub(rf"(?ai)\b({'|'.join(_DAYS)})\b", with_date, fact)


def _question(instructions: str, given: Json) -> Question:
    return Question(instructions, f"{json.dumps(given, ensure_ascii=False)}\n{CUE}")


def _figures(text: str) -> set[str]:
    return set(re.findall(r"\d+", text))


def _names_others(text: str, message: Message) -> bool:
    names = (name for person in message.mentions for name in (person.name, person.display_name) if name)
    return any(name.casefold() in text.casefold() for name in names)
