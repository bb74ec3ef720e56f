"""Follows what is being erased to every turn, answer and summary that was made from it.

Forgetting and a purge share this walk. It only adds to its trail, so one that is saved can be taken up again.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from scrubjay.core.chat import Message
from scrubjay.core.json_text import SHAPE_ERRORS
from scrubjay.core.layout import Folder, MessageRef, asker_of, channel_id_of, context_path, log_path
from scrubjay.memory.history.context_file import PastTurn, turns_among
from scrubjay.memory.history.log import message_of
from scrubjay.memory.history.record import Reference
from scrubjay.memory.history.revisions import Edit, Revisions
from scrubjay.privacy.retention import RETENTION
from scrubjay.storage import older
from scrubjay.storage.rewrite import read_lines
from scrubjay.storage.store import Store
from scrubjay.text.wordings import Wordings

FoldersByTs = Annotated[dict[str, set[Folder]], BeforeValidator(older.folders_by_ts)]
_ANY_FOLDER = Folder(older.ANY_FOLDER)


class Trail(BaseModel):
    """What is being erased, and all that has been found to come from it.

    It holds ids and hashes, and no text.
    """

    whole_folders: set[Folder] = set()
    records: set[str] = set()
    """The ids of memories and reminders."""
    repeats: set[str] = set()
    """The wordings of forgotten memories."""
    messages: FoldersByTs = {}
    """What people said, and the answers and summaries that drew on any of this."""
    answers: set[str] = set()
    """Those of the messages that the bot posted, each as a MessageRef."""
    turns: FoldersByTs = {}
    """The turns whose own words and calls are affected, by the question's `ts`."""
    conversations: dict[str, float] = {}
    """When each conversation was first given anything that is erased. Its later summaries are affected."""

    def add_message(self, folder: Folder, ts: str) -> None:
        self.messages.setdefault(ts, set()).add(folder)

    def has_message(self, ts: str, *folders: Folder) -> bool:
        if not (known := self.messages.get(ts)):
            return False
        # The message that opens a Discord thread has the thread's id, and is also in the thread's parent.
        opens_thread = any(channel_id_of(folder) == ts for folder in (*known, *folders))
        return opens_thread or _ANY_FOLDER in (*known, *folders) or not known.isdisjoint(folders)

    def has_turn(self, ts: str, folder: Folder) -> bool:
        return not self.turns.get(ts, set()).isdisjoint({folder, _ANY_FOLDER})

    def message_refs(self) -> set[str]:
        return {str(MessageRef(folder, ts)) for ts, folders in self.messages.items() for folder in folders}


def follow(
    store: Store, trail: Trail, folders: Iterable[Folder], person: str = "", names: Collection[str] = ()
) -> None:
    """Add to the trail until nothing more is found, since a search can carry an answer on to another turn.

    `person` is whose words and memories these are. With `names`, by which others mention them, all that
    is by or about that person is followed.
    """
    walk = _Walk(store, trail, person, names)
    # Folders of private questions go last, since they hold copies of the channels' messages.
    folders = sorted(set(folders) - trail.whole_folders, key=lambda folder: bool(asker_of(folder)))
    for folder in folders if trail.repeats else ():
        walk.find_repeats(folder)
    while True:
        found = sum(map(len, trail.messages.values()))
        for folder in folders:
            walk.follow_turns(folder)
        if sum(map(len, trail.messages.values())) == found:
            return


class _Walk:
    def __init__(self, store: Store, trail: Trail, person: str, names: Collection[str]) -> None:
        self._store, self._trail, self._person = store, trail, person
        self._wordings = Wordings(trail.repeats)
        self._purged = person if names else None
        self._mention = re.compile(rf"@(?:{'|'.join(map(re.escape, names))})(?![.-]?\w)") if names else None
        self._ids = [*filter(None, [self._purged]), *map(channel_id_of, trail.whole_folders)]

    def find_repeats(self, folder: Folder) -> None:
        """Add the person's logged messages that say a forgotten memory again, as written or as edited."""
        edits = Revisions(self._store, folder).edits()
        for message in _messages_of(self._store, folder, self._person):
            edited = edits.get(message.ts, Edit(None)).whole_text
            if any(any(self._wordings.repeated_by(text)) for text in (message.whole_text, edited) if text):
                self._trail.add_message(folder, message.ts)

    def follow_turns(self, folder: Folder) -> None:
        # Retention has taken the lines that would show which summaries hold the person's words.
        has_expired_lines = self._person in RETENTION.at(self._store, folder).read().speakers
        for turn in turns_among(folder, read_lines(self._store, context_path(folder))):
            if has_expired_lines:
                self._trail.conversations[turn.conversation] = 0
            self._follow(turn)

    def _follow(self, turn: PastTurn) -> None:
        trail = self._trail
        told = [message for message in turn.messages if self._is_erased(turn, message)]
        for message in told:
            trail.add_message(turn.folder, message.ts)
        since = trail.conversations.get(turn.conversation, float("inf"))
        could_know = bool(told) or since <= turn.written or self._may_have_recalled(turn)
        is_affected = (
            self._was_given_it(turn)
            or (could_know and self._may_repeat_it(turn))
            or self._repeats_it_to_its_owner(turn)
        )
        if is_affected:
            trail.turns.setdefault(turn.id, set()).add(turn.folder)
            for ts in turn.answer_id, *turn.replies:
                trail.add_message(turn.folder, ts)
            trail.answers.update(str(MessageRef(turn.folder, ts)) for ts in turn.replies)
        if is_affected or told:
            since = trail.conversations[turn.conversation] = min(since, turn.written)
        if (summary := turn.summary) and (
            since <= turn.written
            or self._purged in summary.people
            or any(trail.has_message(ts, *summary.channels) for ts in summary.covers)
        ):
            trail.add_message(turn.folder, turn.summary_id)

    def _is_erased(self, turn: PastTurn, message: Message) -> bool:
        if turn.channel in self._trail.whole_folders or self._trail.has_message(
            message.ts, turn.folder, turn.channel
        ):
            return True
        is_theirs = message.author.id == self._person
        return is_theirs and bool(self._purged or any(self._wordings.repeated_by(message.whole_text)))

    def _was_given_it(self, turn: PastTurn) -> bool:
        trail, record = self._trail, turn.record
        if turn.channel in trail.whole_folders or trail.has_message(turn.id, turn.folder, turn.channel):
            return True
        if any(map(self._covers, turn.given)):
            return True
        # An operator's tool keeps no references, and may name a person or a channel by its id.
        if any(name in step.text for step in turn.steps if step.tool for name in self._ids):
            return True
        named = [record.person.id, *record.named] if record else []
        named += [str(line["quotes"]) for line in turn.lines if "quotes" in line]
        is_mentioned = self._mention and turn.question and self._mention.search(turn.question.whole_text)
        return self._purged in named or bool(is_mentioned)

    def _covers(self, reference: Reference) -> bool:
        trail, message = self._trail, reference.message
        return (
            reference.id in trail.records
            or self._purged in reference.people
            or reference.folder in trail.whole_folders
            or (message is not None and trail.has_message(message.ts, message.folder))
        )

    def _may_have_recalled(self, turn: PastTurn) -> bool:
        """Whether a turn with no record may have recalled the person's facts: they asked, or it has an @."""
        question = turn.question
        return bool(
            not turn.record and question and (question.author.id == self._person or "@" in question.text)
        )

    def _may_repeat_it(self, turn: PastTurn) -> bool:
        """Whether the turn's answer, or a call of its that later turns are told of, has a forgotten word."""
        return any(map(self._wordings.share_a_word_with, _written_in(turn)))

    def _repeats_it_to_its_owner(self, turn: PastTurn) -> bool:
        """Whether a turn of the person's own says it again, as after "remind me of that" or from a file."""
        is_theirs = turn.question and turn.question.author.id == self._person
        return bool(is_theirs) and any(any(self._wordings.repeated_by(text)) for text in _written_in(turn))


def _written_in(turn: PastTurn) -> Iterator[str]:
    return (step.text for step in turn.steps if step.kind in ("message", "tool_call"))


def _messages_of(store: Store, folder: Folder, person: str) -> Iterator[Message]:
    for line in read_lines(store, log_path(folder)):
        with suppress(*SHAPE_ERRORS):
            if line["user"] == person:
                yield message_of(line)
