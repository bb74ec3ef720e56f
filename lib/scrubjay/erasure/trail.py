"""Follows forgotten memories through history, to every message and conversation that could tell them."""

import math
import re
from collections.abc import Iterable
from itertools import groupby

from pydantic import BaseModel

from scrubjay.erasure.plan import channel_of
from scrubjay.erasure.retention import RETENTION
from scrubjay.erasure.rewrite import read_lines
from scrubjay.history.context_file import said_id
from scrubjay.layout import ConversationRef, Folder, MessageRef, asker_of, context_path, log_path
from scrubjay.memory.record import Memory
from scrubjay.memory.search.terms import terms
from scrubjay.memory.unlearned import line_id
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json
from scrubjay.tombstones import is_among
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.tools.files import send_file

REPEATED_SHARE = 0.6
"""A message that has this much of a memory's words says it again."""
_IN_MANY_FACTS = set(terms("like love want prefer use work live name call keep own move now go get make"))
"""An answer that has only such a word in common with a memory gives nothing away."""
_WORD = re.compile(r"[\w.-]+")


class Trail(BaseModel):
    """It is saved before the memories go, and deleted when the last conversation has."""

    ids: set[str] = set()
    """Of the memories, as a turn's record names them."""
    wordings: list[set[str]] = []
    """The search terms of each."""
    messages: set[str] = set()
    """What is to be withheld, each as a MessageRef."""
    turns: set[str] = set()
    """The turns that were given any of it, each as the MessageRef of its question."""

    def add(self, memory: Memory, with_wording: bool) -> None:
        self.ids |= {memory.id, memory.id_when_current, *map(line_id, memory.source)}
        if with_wording and (wording := set(terms(memory.text))) and wording not in self.wordings:
            self.wordings.append(wording)
        # A private question is logged in its asker's folder, and not in its channel's.
        own = [Folder(memory.channel)] if asker_of(Folder(memory.channel)) else []
        self.messages |= {str(MessageRef(f, ref.ts)) for ref in memory.source for f in (ref.folder, *own)}

    def is_repeated_by(self, text: object) -> bool:
        words = set(terms(str(text)))
        return any(len(words & each) >= math.ceil(REPEATED_SHARE * len(each)) for each in self.wordings)

    def shares_a_word_with(self, text: object) -> bool:
        words = set(terms(str(text))) - _IN_MANY_FACTS
        return any(not words.isdisjoint(each) for each in self.wordings)


def follow(store: Store, trail: Trail, person: str, folders: Iterable[Folder]) -> set[ConversationRef]:
    """Adds to the trail's messages, and returns the conversations that were given any of it."""
    exposed: set[str] = set()
    # Folders of private questions last, since they hold copies of the channels' messages.
    for folder in sorted(folders, key=lambda each: bool(asker_of(each))):
        exposed |= _Follower(trail, person, folder).follow(store)
    return set(map(ConversationRef.parse, exposed))


class _Follower:
    def __init__(self, trail: Trail, person: str, folder: Folder) -> None:
        self._trail, self._person, self._folder = trail, person, folder
        self._exposed: set[str] = set()

    def follow(self, store: Store) -> set[str]:
        for line in read_lines(store, log_path(self._folder)) if self._trail.wordings else ():
            if self._is_said_again(line):
                self._withhold(line.get("ts"))
        # Retention has taken the lines that would show which conversations Letta still holds them in.
        if self._person in RETENTION.at(store, self._folder).read().speakers:
            self._exposed.update(CONVERSATIONS.keys(store, self._folder))
        lines = (line for line in read_lines(store, context_path(self._folder)) if "turn" in line)
        for turn, own in groupby(lines, lambda line: str(line["turn"])):
            self._follow_turn(turn, list(own))
        return self._exposed

    def _follow_turn(self, turn: str, lines: list[Json]) -> None:
        trail, conversation, last = self._trail, str(lines[0].get("conversation")), lines[-1]
        told = [line for line in lines if "ts" in line and self._tells_it(line)]
        self._withhold(*(line["ts"] for line in told))
        has_used_it = (
            self._is_withheld(turn, last)
            or any(
                each in trail.ids or each in trail.messages for each in map(str, last.get("recalled") or ())
            )
            or any(map(self._was_given_by_tool, lines))
        )
        answers = [line for line in lines if line.get("type") == "message" and "ts" not in line]
        # A turn in format 1 did not record what it recalled, which may be of its asker or anyone mentioned.
        may_have_recalled = "recalled" not in last and any(
            "messageType" in line and (line.get("user") == self._person or "@" in str(line.get("text")))
            for line in lines
        )
        could_know = told or may_have_recalled or conversation in self._exposed
        said = [answer.get("text") for answer in answers]
        said += [line.get("arguments") for line in lines if line.get("name") == send_file.__name__]
        if has_used_it or (could_know and any(map(trail.shares_a_word_with, said))):
            self._withhold(*map(said_id, answers), *(last.get("replies") or ()))
            self._exposed.add(conversation)
        if has_used_it:
            trail.turns.add(str(MessageRef(self._folder, turn)))
        if told:
            self._exposed.add(conversation)
        if conversation in self._exposed:
            self._withhold(*(said_id(line) for line in lines if line.get("type") == "compaction"))

    def _tells_it(self, line: Json) -> bool:
        return self._is_withheld(line["ts"], line) or self._is_said_again(line)

    def _is_said_again(self, line: Json) -> bool:
        return line.get("user") == self._person and self._trail.is_repeated_by(line.get("text"))

    def _was_given_by_tool(self, line: Json) -> bool:
        words = set(_WORD.findall(str(line.get("content")))) if line.get("type") == "tool_result" else set()
        # A line from another channel comes with that channel's id.
        elsewhere = (key.split("/")[-2:] for key in self._trail.messages) if words else ()
        has_line = any(map(words.issuperset, elsewhere)) or any(
            self._is_withheld(word, line) for word in words
        )
        return has_line or not words.isdisjoint(self._trail.ids)

    def _is_withheld(self, ts: object, line: Json) -> bool:
        folders = self._folder, Folder(channel_of(line) or self._folder)
        return any(is_among(MessageRef(folder, str(ts)), self._trail.messages) for folder in folders)

    def _withhold(self, *names: object) -> None:
        self._trail.messages.update(str(MessageRef(self._folder, str(name))) for name in names)
