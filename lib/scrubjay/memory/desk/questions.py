"""How each question to the help desk went. Gaps, digests and charts are views of these outcomes.

A question is stored by reference, in the file of its server and day. Its words are only in the log.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from pydantic import BaseModel

from scrubjay.core.chat import Channel, Id, Value
from scrubjay.core.json_text import Json
from scrubjay.memory.desk.kept import Kept, KeptAnswers, Said
from scrubjay.models.usage import NO_SERVER
from scrubjay.storage.collection import Erasure
from scrubjay.storage.records import Record, Records, by_editing
from scrubjay.storage.store import Store

_DAYS_AT_ONCE = 16


class Outcome(StrEnum):
    ANSWERED = "answered"
    UNKNOWN = "unknown"
    FAILED = "failed"
    HELPFUL = "helpful"
    WRONG = "wrong"
    HANDED_OVER = "handed_over"
    SOLVED = "solved"

    @property
    def is_open(self) -> bool:
        """Whether the asker still has no answer."""
        return self not in (Outcome.ANSWERED, Outcome.HELPFUL, Outcome.SOLVED)


Result = Literal[Outcome.ANSWERED, Outcome.UNKNOWN, Outcome.FAILED]


class Vote(Value):
    is_helpful: bool
    is_helpers: bool = False


class Cover(Value):
    """How close the server's documents were to a question."""

    version: str
    share: float
    """As `Library.shares` measures it."""


class Question(BaseModel):
    channel: Channel
    said: Said
    """Its folder is the one that logs it, which for a private question is not the channel's."""
    thread: Id | None = None
    """Where it is answered, on a platform whose threads are not channels."""
    is_public: bool
    """Everyone in the server could see it. Reports only count the others."""
    result: Result
    """What the bot made of it."""
    replies: tuple[str, ...] = ()
    """The `ts` of each message of the bot's answer."""
    documents: Cover | None = None
    """As they were when it was asked. None for a private question, or if they could not be read."""
    votes: dict[str, Vote] = {}
    is_handed_over: bool = False

    @property
    def target(self) -> str:
        return target_of(self.said.date, self.said.ref.ts)

    @property
    def is_personal(self) -> bool:
        """Whether it was asked in a DM, or as a private question."""
        return self.channel.is_dm or self.said.ref.folder != self.channel.folder

    @property
    def is_wrong_by_helper(self) -> bool:
        return Vote(is_helpful=False, is_helpers=True) in self.votes.values()

    def outcome(self, is_solved: bool) -> Outcome:
        """Helpers' votes decide, or else the asker's, or else everyone's. A tie counts as wrong."""
        if is_solved or self.is_handed_over:
            return Outcome.SOLVED if is_solved else Outcome.HANDED_OVER
        every = list(self.votes.values())
        own = [vote for voter, vote in self.votes.items() if voter == self.said.author]
        if not (votes := [each for each in every if each.is_helpers] or own or every):
            return self.result
        is_helpful = 2 * sum(each.is_helpful for each in votes) > len(votes) and not self.is_wrong_by_helper
        return Outcome.HELPFUL if is_helpful else Outcome.WRONG


class Day(BaseModel):
    questions: dict[str, Question] = {}
    """By the message's reference."""


class Asked(NamedTuple):
    """A question as it stands now."""

    question: Question
    outcome: Outcome
    kept: Kept | None


def target_of(date: datetime, ts: str) -> str:
    """Name a question for a button. The day says which file holds it."""
    return f"{_day_of(date)}-{ts}"


def note_question(store: Store, question: Question) -> None:
    """Store a question. A repeated turn keeps the votes and the handover that the first one got."""

    def add(day: Day) -> None:
        known = day.questions.get(key := str(question.said.ref), question)
        since = {"votes": known.votes, "is_handed_over": known.is_handed_over}
        day.questions[key] = question.model_copy(update=since)

    _record(store, question.channel.server, question.said.date).update(add)


def find_question(store: Store, channel: Channel, target: str) -> Question | None:
    """Find the question that a button in this channel is about."""
    day, _, ts = target.partition("-")
    if not day.isdecimal():
        return None
    every = QUESTIONS.at(store, f"{channel.server or NO_SERVER}/{day}").read().questions.values()
    return next((q for q in every if q.said.ref.ts == ts and q.channel.folder == channel.folder), None)


def change_question(
    store: Store, question: Question, change: Callable[[Question], object]
) -> Question | None:
    """Change a stored question in place, and return it. None if it has been erased."""
    key, record = str(question.said.ref), _record(store, question.channel.server, question.said.date)
    return record.update(lambda day: key in day.questions and change(day.questions[key])).questions.get(key)


def questions_of(
    store: Store, kept_answers: KeptAnswers, server: str | None, since: datetime | None = None
) -> list[Asked]:
    """List a server's questions, oldest first. With no server, those of Discord's DMs."""
    name, first = server or NO_SERVER, _day_of(since) if since else ""
    keys = [key for key in QUESTIONS.keys(store, name) if key.rpartition("/")[2] >= first]
    with ThreadPoolExecutor(_DAYS_AT_ONCE) as pool:
        days = list(pool.map(lambda key: QUESTIONS.at(store, key).read(), keys))
    kept = kept_answers.of(server)
    every = sorted((q for day in days for q in day.questions.values()), key=lambda q: q.said.date)
    return [
        Asked(each, each.outcome(each.said.key in kept), kept.get(each.said.key))
        for each in every
        if not since or each.said.date >= since
    ]


def expire_questions(store: Store, cutoff: datetime) -> None:
    def keep_later(day: Day) -> None:
        day.questions = {ref: each for ref, each in day.questions.items() if each.said.date >= cutoff}

    for key in QUESTIONS.keys(store):
        if key.rpartition("/")[2] <= _day_of(cutoff):
            QUESTIONS.at(store, key).update(keep_later)


def _day_of(date: datetime) -> str:
    return f"{date.astimezone(UTC):%Y%m%d}"


def _record(store: Store, server: str | None, date: datetime) -> Record[Day]:
    return QUESTIONS.at(store, f"{server or NO_SERVER}/{_day_of(date)}")


def is_erased(question: Question, erasure: Erasure) -> bool:
    folders = question.channel.folder, question.said.ref.folder
    return question.said.author == erasure.person or not erasure.whole_folders.isdisjoint(folders)


def _erase(day: Day, key: str, erasure: Erasure) -> None:
    day.questions = {ref: each for ref, each in day.questions.items() if not is_erased(each, erasure)}
    for question in day.questions.values():
        question.votes.pop(erasure.id, None)


def _export(day: Day, key: str, person: str) -> Json:
    every = day.questions.items()
    parts = {
        "asked": {ref: each.result for ref, each in every if each.said.author == person},
        "found helpful": {ref: each.votes[person].is_helpful for ref, each in every if person in each.votes},
    }
    return {name: part for name, part in parts.items() if part}


QUESTIONS = Records("questions", by_editing(_erase, _export), Day)
"""Each question's outcome and votes, by id, and no words. If it is lost, the report of gaps starts again."""
