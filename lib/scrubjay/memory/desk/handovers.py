"""The questions that wait for a helper's reply, and the rule that gives each of them one call."""

import threading
from datetime import datetime

from cachetools import LRUCache, cached
from pydantic import BaseModel

from scrubjay.core.chat import Channel, Message
from scrubjay.core.layout import Folder
from scrubjay.memory.desk.questions import Question, is_erased
from scrubjay.models.usage import NO_SERVER
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS, Erasure
from scrubjay.storage.records import Record, Records, by_editing
from scrubjay.storage.store import Store

CALLS_PER_HOUR = 3
"""Limit (The help desk): One person can have the helpers called {} times an hour. Past it, the bot says so,
and gives a button for later.
"""
WAITS_SECONDS = 30 * DAY_SECONDS
"""How long a helper's reply to a question that was handed over is kept as its answer with no mark."""
MAX_WAITING = 2000
"""Limit (The help desk): Up to {} questions of a server wait for a helper's reply, each for
{WAITS_SECONDS} days. Past it, a reply must be marked to be kept.
"""


class Handover(BaseModel):
    """A question that waits for a helper's reply."""

    question: Question
    by: str
    at: float
    folder: Folder
    """Where the reply is expected."""
    anchors: list[str]
    """The thread, or else the messages, that a reply must belong to."""
    is_call: bool
    """The helpers are notified of it. Otherwise one of them is there, or has been called, already."""
    is_posted: bool = False
    has_reply: bool = False
    corrector: str = ""
    """A helper who has called the answer wrong. Their next reply counts, even to their own question."""

    def is_answered_by(self, channel: Channel, message: Message) -> bool:
        is_reply = message.thread in self.anchors or message.reply_to in self.anchors
        is_linked = is_reply and channel.folder == self.folder
        # A Discord thread has the id of the message that it hangs from.
        return (is_linked or channel.id in self.anchors) and message.date > self.question.said.date


class Handovers(BaseModel):
    by_question: dict[str, Handover] = {}

    def add(self, handover: Handover) -> None:
        kept = [each for each in self.by_question.items() if each[1].at > handover.at - WAITS_SECONDS]
        self.by_question = dict(kept[1 - MAX_WAITING :]) | {str(handover.question.said.ref): handover}

    def expect(self, wanted: Handover) -> None:
        """Add a question that waits with no call, unless it is there."""
        if known := self.by_question.get(str(wanted.question.said.ref)):
            known.corrector = wanted.corrector or known.corrector
        else:
            self.add(wanted)

    def note_reply(self, key: str) -> None:
        if key in self.by_question:
            self.by_question[key].has_reply, self.by_question[key].corrector = True, ""

    def claim(self, wanted: Handover) -> None:
        """Add a call, unless it is there or its caller is at their limit. One call serves a whole thread."""
        calls = [each for each in self.by_question.values() if each.is_call]
        if any(each.question.said.ref == wanted.question.said.ref for each in calls):
            return
        thread = wanted.folder, wanted.anchors[:1]
        if wanted.anchors and any(not c.has_reply and (c.folder, c.anchors[:1]) == thread for c in calls):
            self.add(wanted.model_copy(update={"is_call": False}))
        elif (
            sum(each.by == wanted.by and each.at > wanted.at - HOUR_SECONDS for each in calls)
            < CALLS_PER_HOUR
        ):
            self.add(wanted)
        else:
            self.by_question.pop(str(wanted.question.said.ref), None)


class WaitingQuestions:
    """Finds the questions that a message may answer.

    Keep one for each process: every message in a Discord server is checked, and a full record is megabytes.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read = cached(LRUCache(16), condition=threading.Condition())(self._parse)

    def answered_by(self, channel: Channel, messages: list[Message]) -> list[tuple[Message, Handover]]:
        stat = messages and channel.server and self._store.stat(HANDOVERS.path(channel.server))
        every = self._read(channel.server, stat.version) if stat else ()
        return [(m, each) for m in messages for each in every if each.is_answered_by(channel, m)]

    def _parse(self, server: str, version: str) -> tuple[Handover, ...]:
        return tuple(HANDOVERS.at(self._store, server).read().by_question.values())


def _erase(waiting: Handovers, server: str, erasure: Erasure) -> None:
    waiting.by_question = {
        ref: each
        for ref, each in waiting.by_question.items()
        if not (is_erased(each.question, erasure) or erasure.person in (each.by, each.corrector))
    }


def _export(waiting: Handovers, server: str, person: str) -> list[str]:
    return [ref for ref, each in waiting.by_question.items() if person in (each.by, each.corrector)]


HANDOVERS = Records("handovers", by_editing(_erase, _export), Handovers, keep_seconds=WAITS_SECONDS)
"""The questions that wait for a helper's reply. If it is lost, a reply must be marked to be kept."""


def expire_handovers(store: Store, cutoff: datetime) -> None:
    def keep_later(waiting: Handovers) -> None:
        waiting.by_question = {
            ref: h for ref, h in waiting.by_question.items() if h.question.said.date >= cutoff
        }

    for server in HANDOVERS.keys(store):
        HANDOVERS.at(store, server).update(keep_later)


def handovers_in(store: Store, channel: Channel) -> Record[Handovers]:
    return HANDOVERS.at(store, channel.server or NO_SERVER)
