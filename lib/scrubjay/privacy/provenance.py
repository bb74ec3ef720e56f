"""Follows what is being erased to every turn, answer and summary that was made from it.

Forgetting and a purge share this walk. It only adds to its trail, so one that is saved can be taken up again.

Forgetting reaches a memory's source messages, the person's other messages that have most of its words, the
answers of every turn that was given any of those, and in such a conversation the summaries and the answers
that share a word with it. A purge of a person reaches every turn that answered, mentioned or quoted them, or
was given their lines, memories or reminders, and each later summary of its conversation.
"""

import re
from array import array
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator

from scrubjay.core.chat import Message
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.core.layout import Folder, MessageRef, asker_of, channel_id_of, context_path, log_path
from scrubjay.core.threads import side_by_side
from scrubjay.memory.history.context_file import PastTurn, turns_among
from scrubjay.memory.history.log import message_of
from scrubjay.memory.history.record import Reference
from scrubjay.memory.history.revisions import REVISIONS, Edit, Revisions
from scrubjay.privacy.retention import RETENTION
from scrubjay.storage import older
from scrubjay.storage.rewrite import Journals
from scrubjay.storage.store import Store
from scrubjay.text.wordings import Wordings

FoldersByTs = Annotated[dict[str, set[Folder]], BeforeValidator(older.folders_by_ts)]
_NEVER = float("inf")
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


class _Walked(NamedTuple):
    """What the walk of one context has found not to be erased. It need not be repeated while that holds."""

    version: str
    messages: "array[int]"
    """The hash of each `ts`."""
    conversations: dict[str, float]
    """When each conversation's last turn was written, of those from before it was given anything erased."""


class Follower:
    """Adds to a trail, as often as it is asked. It reads a file again only if it could find more there."""

    def __init__(self, store: Store, trail: Trail, person: str = "") -> None:
        """`person` is whose words and memories these are."""
        self._store, self._trail, self._person = store, trail, person
        self._sought: object = None
        self._walked: dict[Folder, _Walked] = {}
        self._searched_logs: dict[Folder, object] = {}
        self._known: set[tuple[str, Folder]] = set()

    def follow(self, folders: Iterable[Folder], names: Collection[str] = ()) -> None:
        """Add to the trail until nothing more is found, since a search can carry an answer to another turn.

        With `names`, by which others mention the person, all that is by or about them is followed.
        """
        trail, journals = self._trail, Journals(self._store)
        walk = _Walk(self._store, journals, trail, self._person, names)
        sought = set(trail.records), set(trail.repeats), set(trail.whole_folders), set(names)
        if sought != self._sought:
            self._sought, self._walked, self._searched_logs = sought, {}, {}
        # Folders of private questions go last, since they hold copies of the channels' messages.
        folders = sorted(set(folders) - trail.whole_folders, key=lambda each: (bool(asker_of(each)), each))
        if trail.repeats:
            logs = {f: (journals.version(log_path(f)), journals.version(REVISIONS.path(f))) for f in folders}
            changed = [f for f in folders if logs[f] != self._searched_logs.get(f, ("", ""))]
            for folder, found in zip(changed, side_by_side(walk.repeats_in, changed), strict=True):
                for ts in found:
                    trail.add_message(folder, ts)
            self._searched_logs |= logs
        contexts = {f: version for f in folders if (version := journals.version(context_path(f)))}
        while due := self._due(contexts):
            for folder, opened in zip(due, side_by_side(walk.open, due), strict=True):
                self._walked[folder] = walk.follow_turns(folder, contexts[folder], *opened)

    def _due(self, contexts: dict[Folder, str]) -> list[Folder]:
        """List the contexts that have changed, or that hold something which the trail has gained since."""
        known = {(ts, folder) for ts, folders in self._trail.messages.items() for folder in folders}
        gained, self._known = {hash(ts) for ts, _ in known - self._known}, known
        affected_since = self._trail.conversations
        self._walked = {
            folder: walked
            for folder, walked in self._walked.items()
            if walked.version == contexts.get(folder)
            and gained.isdisjoint(walked.messages)
            and all(last < affected_since.get(name, _NEVER) for name, last in walked.conversations.items())
        }
        return [folder for folder in contexts if folder not in self._walked]


class _Walk:
    def __init__(
        self, store: Store, journals: Journals, trail: Trail, person: str, names: Collection[str]
    ) -> None:
        self._store, self._journals, self._trail, self._person = store, journals, trail, person
        self._wordings = Wordings(trail.repeats)
        self._purged = person if names else None
        self._mention = re.compile(rf"@(?:{'|'.join(map(re.escape, names))})(?![.-]?\w)") if names else None
        self._ids = [*filter(None, [self._purged]), *map(channel_id_of, trail.whole_folders)]
        self._missed: set[int] = set()

    def repeats_in(self, folder: Folder) -> list[str]:
        """List the person's logged messages that say a forgotten memory again, as written or as edited."""
        own, found = list(_messages_of(self._journals, folder, self._person)), []
        is_revised = self._journals.version(REVISIONS.path(folder))
        edits = Revisions(self._store, folder).edits() if own and is_revised else {}
        for message in own:
            edited = edits.get(message.ts, Edit(None)).whole_text
            if any(any(self._wordings.repeated_by(text)) for text in (message.whole_text, edited) if text):
                found.append(message.ts)
        return found

    def open(self, folder: Folder) -> tuple[Iterator[Json], bool]:
        """Begin to read a context, and learn whether lines of the person's have expired from it."""
        lines = self._journals.lines(context_path(folder))
        first = list(islice(lines, 1))
        return chain(first, lines), self._person in RETENTION.at(self._store, folder).read().speakers

    def follow_turns(self, folder: Folder, version: str, lines: Iterator[Json], has_expired: bool) -> _Walked:
        self._missed, before = set(), dict[str, float]()
        for turn in turns_among(folder, lines):
            # Retention has taken the lines that would show which summaries hold the person's words.
            if has_expired:
                self._trail.conversations[turn.conversation] = 0
            self._follow(turn)
            if turn.written < self._trail.conversations.get(turn.conversation, _NEVER):
                before[turn.conversation] = max(turn.written, before.get(turn.conversation, 0))
        return _Walked(version, array("q", self._missed), before)

    def _has(self, ts: str, *folders: Folder) -> bool:
        if not (is_erased := self._trail.has_message(ts, *folders)):
            self._missed.add(hash(ts))
        return is_erased

    def _follow(self, turn: PastTurn) -> None:
        trail = self._trail
        told = [message for message in turn.messages if self._is_erased(turn, message)]
        for message in told:
            trail.add_message(turn.folder, message.ts)
        since = trail.conversations.get(turn.conversation, _NEVER)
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
            or any(self._has(ts, *summary.channels) for ts in summary.covers)
        ):
            trail.add_message(turn.folder, turn.summary_id)

    def _is_erased(self, turn: PastTurn, message: Message) -> bool:
        if turn.channel in self._trail.whole_folders or self._has(message.ts, turn.folder, turn.channel):
            return True
        is_theirs = message.author.id == self._person
        return is_theirs and bool(self._purged or any(self._wordings.repeated_by(message.whole_text)))

    def _was_given_it(self, turn: PastTurn) -> bool:
        trail, record = self._trail, turn.record
        if turn.channel in trail.whole_folders or self._has(turn.id, turn.folder, turn.channel):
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
            or (message is not None and self._has(message.ts, message.folder))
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


def _messages_of(journals: Journals, folder: Folder, person: str) -> Iterator[Message]:
    for line in journals.lines(log_path(folder), holding=person):
        with suppress(*SHAPE_ERRORS):
            if line["user"] == person:
                yield message_of(line)
