"""Kept answers: references to a question and to the messages that solved it.

Nothing is copied, so edits, deletions, forgetting and audiences apply as they do to any message.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

from cachetools import LRUCache, cached
from pydantic import ValidationError

from scrubjay.core.chat import Date, Id, Message, Value
from scrubjay.core.json_text import Json
from scrubjay.core.layout import Folder, MessageRef
from scrubjay.memory.history.record import digest_of
from scrubjay.models.usage import NO_SERVER
from scrubjay.storage.collection import Collection, Erasure, Personal
from scrubjay.storage.journal import Journal, timestamp
from scrubjay.storage.rewrite import read_lines, remove_lines
from scrubjay.storage.store import Store

MAX_MESSAGES = 6
"""Limit (The help desk): A kept answer has {} messages, besides those that were marked by hand. Past it, it
keeps the first two and the last ones.
"""
REWRITE_SECONDS = 30
"""The length of the lease under which marks are removed."""

Reply = TypeVar("Reply")
Key = tuple[str, str]
"""A message's `ts` and author. It leaves out the folder, since one that opens a Discord thread is in two."""
ByMessage = Mapping[Key, Sequence[MessageRef]]
"""For each message of a kept answer, its question followed by what solved it."""


class Said(Value):
    """Names a message, and who wrote it."""

    ref: MessageRef
    author: Id
    date: Date
    version: str = ""
    """Tells whether it has been edited since, which ends a helper's word for it."""

    @classmethod
    def of(cls, message: Message, folder: Folder) -> "Said":
        ref, version = MessageRef(folder, message.ts), digest_of(message.text)
        return cls(ref=ref, author=message.author.id, date=message.date, version=version)

    @property
    def key(self) -> Key:
        return self.ref.ts, self.author


class Mark(Value):
    """Says that some messages solve a question."""

    question: Said
    answers: tuple[Said, ...]
    """Empty for a solved post in which no person has replied."""
    how: Literal["marked", "replied", "tagged"]
    """By "Mark as the answer", by a helper's reply to a question that was handed over, or by a post's tag."""
    by: str = ""
    """Who marked it. Discord does not say who has set a tag."""
    date: Date

    @property
    def id(self) -> str:
        answers = (f"{each.ref.ts}:{each.version}" for each in self.answers)
        return "/".join([str(self.question.ref), self.how, self.by, *answers])

    @property
    def messages(self) -> tuple[Said, ...]:
        return self.question, *self.answers

    def keeps(self, ts: str) -> bool:
        return any(each.ref.ts == ts for each in self.answers)


class Kept(NamedTuple):
    """A solved question, with all of its marks."""

    marks: tuple[Mark, ...]

    @property
    def question(self) -> Said:
        return self.marks[0].question

    @property
    def answers(self) -> list[Said]:
        """The messages that solve it, oldest first. Those that were marked by hand are never left out."""
        every = {each.ref: each for mark in self.marks for each in mark.answers}
        marked = [each.ref for mark in self.marks if mark.how == "marked" for each in mark.answers]
        chosen = dict.fromkeys([*marked, *ends_of(list(every))])
        return sorted(map(every.__getitem__, chosen), key=lambda each: each.date)

    def is_edited(self, question: Message) -> bool:
        """Whether the question has changed since it was solved, so that the answer may be to another."""
        return all(mark.question.version != digest_of(question.text) for mark in self.marks)

    def vouching_for(self, answer: Message) -> set[str]:
        """Return its author, and whoever has marked it as it now stands."""
        as_it_stands = answer.ts, digest_of(answer.text)
        return {answer.author.id} | {
            mark.by
            for mark in self.marks
            if mark.by and as_it_stands in ((each.ref.ts, each.version) for each in mark.answers)
        }


def ends_of(replies: Sequence[Reply]) -> Sequence[Reply]:
    """Keep the start and the end of a long thread, since that is where its fix is."""
    return replies if len(replies) <= MAX_MESSAGES else [*replies[:2], *replies[2 - MAX_MESSAGES :]]


class KeptAnswers:
    """Each server's marks, a line each. Keep one for each process, since every lookup reads them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read = cached(LRUCache(16), condition=threading.Condition())(self._parse)

    def of(self, server: str | None) -> Mapping[Key, Kept]:
        """Return the solved questions."""
        return self._current(server)[0]

    def by_message(self, server: str | None) -> ByMessage:
        return self._current(server)[1]

    def marks(self, server: str | None) -> Iterator[Mark]:
        return (mark for kept in self.of(server).values() for mark in kept.marks)

    def add(self, server: str | None, mark: Mark) -> None:
        if mark.id not in {each.id for each in self.of(server).get(mark.question.key, Kept(())).marks}:
            with Journal(self._store, _path(server), "id") as journal:
                journal.add([mark.model_dump(mode="json") | {"id": mark.id, "date": timestamp(mark.date)}])

    def remove(self, server: str | None, is_chosen: Callable[[Mark], bool]) -> bool:
        """Remove some marks, and return whether there were any."""
        if found := any(map(is_chosen, self.marks(server))):
            remove_lines(
                self._store,
                _path(server),
                "id",
                lambda line: any(map(is_chosen, _marks_among([line]))),
                REWRITE_SECONDS,
            )
        return found

    def withdraw(self, server: str | None, is_gone: Callable[[Said], bool]) -> None:
        """Take out messages that no longer exist. A mark goes with its question, or with its last answer."""
        touched = [mark for mark in self.marks(server) if any(map(is_gone, mark.messages))]
        for mark in touched:
            if not is_gone(mark.question) and (rest := [each for each in mark.answers if not is_gone(each)]):
                self.add(server, mark.model_copy(update={"answers": tuple(rest)}))
        self.remove(server, touched.__contains__)

    def _current(self, server: str | None) -> tuple[Mapping[Key, Kept], ByMessage]:
        stat = self._store.stat(path := _path(server))
        return self._read(path, stat.version) if stat else ({}, {})

    def _parse(self, path: str, version: str) -> tuple[Mapping[Key, Kept], ByMessage]:
        marks: dict[Key, list[Mark]] = {}
        for mark in _marks_among(read_lines(self._store, path)):
            marks.setdefault(mark.question.key, []).append(mark)
        solved = {key: Kept(tuple(each)) for key, each in marks.items()}
        exchanges = ([kept.question, *kept.answers] for kept in solved.values())
        return solved, {said.key: [one.ref for one in each] for each in exchanges for said in each}


def _path(server: str | None) -> str:
    return KEPT.path(server or NO_SERVER)


def _marks_among(lines: Iterable[Json]) -> Iterator[Mark]:
    for line in lines:
        with suppress(ValidationError):
            yield Mark.model_validate(line)


def _erase(store: Store, collection: Collection, erasure: Erasure) -> None:
    kept = KeptAnswers(store)
    for server in collection.keys(store):
        kept.withdraw(
            server, lambda said: said.author == erasure.person or said.ref.folder in erasure.whole_folders
        )
        kept.remove(server, lambda mark: mark.by == erasure.person)


def _export(store: Store, collection: Collection, person: str) -> Json:
    def own_part(mark: Mark) -> Json:
        messages = [str(each.ref) for each in mark.messages if each.author == person]
        return {"their messages": messages, "marked by them": mark.by == person, "date": timestamp(mark.date)}

    kept = KeptAnswers(store)
    parts = {
        server: [own_part(m) for m in kept.marks(server) if person in (m.by, *(s.author for s in m.messages))]
        for server in collection.keys(store)
    }
    return {server: marks for server, marks in parts.items() if marks}


KEPT = Collection("kept", Personal(_erase, _export), suffix=".jsonl")
"""The ids of the messages that solved a question, and no words. If it is lost, kept answers start again."""
