"""The questions that a person's pass puts to the model, and how its answers are read. No I/O.

The model only labels. Whose memory a fact becomes, in which scope and in place of what, is up to the code.
The questions and their answers are JSON: asked for plain lines, a small model answers the message instead.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from typing import Literal, NamedTuple

from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.text.relative_days import changes_a_day, with_dates
from scrubjay.text.secrets import holds_secret
from scrubjay.text.statements import sentences_of, share_told
from scrubjay.text.terms import terms

MAX_FACTS = 8
"""Limit (Memory): One message gives up to {} facts of {MAX_FACT_CHARACTERS} characters. Past it, the rest is
not learned.
"""
MAX_FACT_CHARACTERS = 300
MAX_ANSWER_CHARACTERS = 4000
_TRAILING_CHARACTERS = 20
"""How much may follow the JSON: enough to close a code fence.

A model that writes more is explaining itself.
"""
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

WITH_QUESTION = """

"asked" is what the writer was just asked. Read the message as its answer, and take no fact from "asked".

{"asked": "Which languages do you speak?", "message": "Czech and some Hindi"}
{"kind": "fact", "facts": ["I speak Czech and some Hindi."]}

{"asked": "Shall I list the steps for you?", "message": "the short version"}
{"kind": "request", "facts": []}"""

NAMING = """\
You say what one word of a sentence stands for. Reply with one JSON object and nothing else.

{"sentence": "Rose has left the project.", "word": "Rose"}
{"stands_for": "person"}

{"sentence": "The fair is in April.", "word": "April"}
{"stands_for": "other"}

{"sentence": "Builds run on the new server.", "word": "Builds"}
{"stands_for": "other"}

{"sentence": "The keys are with kit.", "word": "kit"}
{"stands_for": "person"}"""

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

    def __init__(self) -> None:
        super().__init__("The model did not answer in the form that it was asked for.")


class Question(NamedTuple):
    instructions: str
    text: str


Ask = Callable[[Question], Json]


class Extracted(NamedTuple):
    facts: list[str]
    is_about_group: bool = False


class Verdict(NamedTuple):
    kind: Literal["new", "same", "replaces"] = "new"
    old: int = 0
    """An index into the old facts."""


def extraction(said: str, asked: str = "") -> Question:
    """Ask what a message states. `asked` is the bot's question that it answers, if any."""
    if asked:
        return question_of(EXTRACT + WITH_QUESTION, {"asked": asked, "message": said})
    return question_of(EXTRACT, {"message": said})


def read_extraction(answer: Json, said: str, today: date | None = None, asked: str = "") -> Extracted:
    """Read the model's facts. `today` is the speaker's date, if their time zone is known."""
    if "kind" not in answer:
        raise Unreadable
    kind, given = str(answer["kind"]).strip().lower(), answer.get("facts")
    if kind not in ("fact", "team") or not isinstance(given, list):
        return Extracted([])
    texts = (each for each in given[:MAX_FACTS] if isinstance(each, str) and each.strip())
    facts = (as_kept(_grounded(text, said, asked), today) for text in texts)
    return Extracted(list(dict.fromkeys(filter(None, facts))), kind == "team")


def as_kept(text: str, today: date | None) -> str:
    """Return a fact on one line and with its dates, or nothing if it holds a secret."""
    line = " ".join(text.replace("\0", "").encode(errors="replace").decode().split())[:MAX_FACT_CHARACTERS]
    if holds_secret(line):
        return ""
    # Code adds the dates, since a small model would make facts of a date in its prompt.
    return with_dates(line, today) if today else line


def naming(text: str, word: str) -> Question:
    return question_of(NAMING, {"sentence": text, "word": word})


def is_person(answer: Json) -> bool:
    """Read the answer to `naming`. In doubt, the word is a person."""
    return str(answer.get("stands_for", "person")).strip().lower() != "other"


def is_retraction(answer: Json) -> bool:
    return str(answer.get("kind")).strip().lower() == "retraction"


def reconciliation(old: Sequence[str], new: str) -> Question:
    numbered = {str(number): text[:MAX_FACT_CHARACTERS] for number, text in enumerate(old, 1)}
    return question_of(RECONCILE, {"old": numbered, "new": new})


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


def closest_sentence(fact: str, said: str) -> str:
    """Return the speaker's own sentence for a fact, or nothing if none shares a word with it."""
    words = set(terms(fact))
    closest = max(sentences_of(said), key=lambda each: len(words.intersection(terms(each))), default="")
    return "" if words.isdisjoint(terms(closest)) else closest


def question_of(instructions: str, given: Json) -> Question:
    return Question(instructions, f"{json.dumps(given, ensure_ascii=False)}\n{CUE}")


def _grounded(fact: str, said: str, asked: str) -> str:
    """Keep the speaker's own words if the fact has few of them, as it is then translated or invented.

    The question may lend an answer its subject, but a fact with no word of the answer is not the speaker's.
    """
    closest = closest_sentence(fact, said)
    if asked and not closest:
        return ""
    if share_told(fact, f"{asked} {said}") >= 0.5 and not changes_a_day(fact, said):
        return fact
    return closest or said


def _figures(text: str) -> set[str]:
    return set(re.findall(r"\d+", text))
