"""What a server's people have asked and still lack an answer to, by subject."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from scrubjay.app.review.questions import Current, ServerQuestions
from scrubjay.core.chat import Message
from scrubjay.core.json_text import Json
from scrubjay.core.layout import Folder
from scrubjay.memory.desk.kept import Kept
from scrubjay.memory.desk.questions import Outcome
from scrubjay.memory.desk.subjects import Subjects, summed_up
from scrubjay.memory.knowledge.library import Library
from scrubjay.memory.search.corpus import CLOSE_SHARE
from scrubjay.storage.journal import timestamp

LACKING = (Outcome.UNKNOWN, Outcome.WRONG, Outcome.HANDED_OVER)
LEAST_GAIN = 0.1
"""How much more of a question the documents must hold than they did. Any new page moves that a little."""


class Gaps(NamedTuple):
    groups: list[Json]
    """The most asked first. Each has `subject`, `count`, and `questions` with the newest first."""
    private: int
    """How many more questions lack an answer, and may not be shown."""


class _Solved(NamedTuple):
    kept: Kept
    message: Message
    has_answer: bool
    """A post may be tagged as solved although nobody has said how."""

    @property
    def folder(self) -> Folder:
        return self.kept.question.ref.folder

    @property
    def kept_at(self) -> datetime:
        return max(mark.date for mark in self.kept.marks)


def find_gaps(questions: ServerQuestions) -> Gaps:
    """Group the open questions. Nothing private has a part in the groups, or in what closes them."""
    lacking = questions.confirm(
        _uncovered(questions, [each for each in questions.public if each.outcome in LACKING])
    )
    private = sum(each.outcome in LACKING for each in questions.private)
    if not lacking:
        return Gaps([], private)
    solved = _solved_since(questions, lacking[0].message.date)
    subjects = Subjects(
        [each.message.whole_text for each in lacking] + [each.message.whole_text for each in solved],
        [each.message.whole_text for each in questions.public],
        questions.workspace.embeddings,
    )
    groups = subjects.groups(_unsolved(questions, subjects, lacking, solved))
    groups.sort(key=lambda group: (-len(group), -group[-1]))
    return Gaps([_described(questions, [lacking[number] for number in group]) for group in groups], private)


def _uncovered(questions: ServerQuestions, asked: Sequence[Current]) -> list[Current]:
    """Leave out the questions that the documents have come closer to since they were asked."""
    library = Library(questions.workspace.store, questions.workspace.search, questions.server)
    version = library.version()
    stale = [each for each in asked if (then := each.question.documents) and then.version != version]
    shares = library.shares({each.message.whole_text for each in stale})
    covered = {
        each.question.said.ref
        for each in stale
        if (then := each.question.documents)
        and shares[each.message.whole_text] >= max(CLOSE_SHARE, then.share + LEAST_GAIN)
    }
    return [each for each in asked if each.question.said.ref not in covered]


def _solved_since(questions: ServerQuestions, since: datetime) -> list[_Solved]:
    """Read the kept answers of public channels that have been marked since a date."""
    recent = [kept for kept in questions.kept if any(mark.date >= since for mark in kept.marks)]
    homes = {(folder := k.question.ref.folder): questions.parent_of(folder) or folder for k in recent}
    public = questions.public_among(homes.values())
    recent = [kept for kept in recent if homes[kept.question.ref.folder] in public]
    messages = questions.messages
    return [
        _Solved(kept, messages[kept.question.ref], any(each.ref in messages for each in kept.answers))
        for kept in recent
        if kept.question.ref in messages
    ]


def _unsolved(
    questions: ServerQuestions, subjects: Subjects, lacking: Sequence[Current], solved: Sequence[_Solved]
) -> list[int]:
    """Return the positions of the questions for which no answer has been kept since they were asked.

    One counts if it was given to a like question, or to the same person in the same thread.
    """

    def thread_of(folder: Folder, message: Message) -> tuple[str, ...]:
        return folder, "" if questions.parent_of(folder) else message.thread or message.ts, message.author.id

    by_thread = defaultdict(list)
    for each in solved:
        by_thread[thread_of(each.folder, each.message)].append(each)
    answered = {len(lacking) + number: each for number, each in enumerate(solved) if each.has_answer}
    closing = []
    for asked, alike in zip(lacking, subjects.alike(range(len(lacking)), list(answered)), strict=True):
        own = by_thread[thread_of(asked.question.channel.folder, asked.message)]
        found = (*own, *map(answered.__getitem__, alike))
        closing.append({each.folder for each in found if each.kept_at >= asked.message.date})
    # The answer's own thread may be private or deleted, and then the bot does not give it.
    public = questions.public_among(set().union(*closing))
    return [number for number, folders in enumerate(closing) if public.isdisjoint(folders)]


def _described(questions: ServerQuestions, group: Sequence[Current]) -> Json:
    rows = [
        {
            "text": message.text if message.text.startswith(message.title) else message.whole_text,
            "link": questions.platform.link(question.channel, message.ts, message.thread),
            "outcome": outcome.value,
            "date": timestamp(message.date),
        }
        for question, outcome, message in reversed(group)
    ]
    return {"subject": summed_up(group[0].message), "count": len(rows), "questions": rows}
