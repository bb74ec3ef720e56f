"""What a purge has found. It is saved before anything goes, since erasing destroys the trail. No I/O."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator

from scrubjay.erasure.rewrite import seconds_of
from scrubjay.layout import Folder, MessageRef, asker_of
from scrubjay.memory.record import SAID_IN_DM, Entity, Memory, personal_book
from scrubjay.storage.collection import Erasure
from scrubjay.text.json_text import Json

_ANY_FOLDER = Folder("*")


def _from_format_1(saved: Any) -> Any:
    """Its plans did not say where a message was."""
    return {ts: [_ANY_FOLDER] for ts in saved} if isinstance(saved, list) else saved


FoldersByTs = Annotated[dict[str, set[Folder]], BeforeValidator(_from_format_1)]


class Subject(BaseModel):
    kind: Literal["user", "channel"]
    name: str
    """A person's id, or a channel's folder."""

    @property
    def id(self) -> str:
        return self.name.rpartition("/")[2]

    def is_person(self, person_id: object) -> bool:
        return self.kind == "user" and str(person_id) == self.name


class Plan(BaseModel):
    """Holds ids and dates, and none of the text."""

    subject: Subject
    whole_folders: set[Folder] = set()
    folders: set[Folder] = set()
    """Those that lose some of their lines."""
    messages: FoldersByTs = {}
    answers: set[str] = set()
    """The bot's among them, each as a MessageRef."""
    turns: FoldersByTs = {}
    """By the question's `ts`. What the agent said and did in them goes."""
    conversations: dict[str, float] = {}
    """When each was first given something that is erased. Its later summaries are too."""
    letta_ids: dict[str, set[str]] = {}
    """The Letta conversations that each has had by its context, in case its own record was damaged."""
    records: set[str] = set()
    """The ids of notes and events, which tool results may repeat."""
    dm_people: set[str] = set()
    """Whose facts from DMs are erased with the channel."""

    @property
    def erasure(self) -> Erasure:
        person, channel = (self.subject.id, None) if self.subject.kind == "user" else (None, self.subject.id)
        return Erasure(person, channel, frozenset(self.whole_folders))

    def add_conversation(self, conversation: str, since: float = 0) -> None:
        self.conversations[conversation] = min(since, self.conversations.get(conversation, since))

    def add_message(self, message: MessageRef) -> None:
        self.messages.setdefault(message.ts, set()).add(message.folder)

    def has_message(self, folder: Folder, ts: object, copied_from: object = None) -> bool:
        """A folder of private questions holds copies from channels. One that does not say which is any's."""
        if not (folders := self.messages.get(str(ts))):
            return False
        is_copy = asker_of(folder) is not None and (copied_from is None or copied_from in folders)
        return is_copy or not folders.isdisjoint({folder, _ANY_FOLDER})

    def erases_line(self, folder: Folder, line: Json) -> bool:
        if "ts" in line:
            return self.subject.is_person(line.get("user")) or self.has_message(
                folder, line["ts"], channel_of(line)
            )
        if line.get("type") == "compaction":
            since = self.conversations.get(str(line.get("conversation")))
            return since is not None and (seconds_of(line) or since) >= since
        # A session line has no text, and marks how far back a rebuilt conversation may reach.
        is_in_turn = not self.turns.get(str(line.get("turn")), set()).isdisjoint({folder, _ANY_FOLDER})
        return is_in_turn and line.get("type") != "session"

    def erases_memory(self, memory: Memory) -> bool:
        subject = self.subject
        if memory.is_about(Entity(type=subject.kind, id=subject.id)) or subject.is_person(memory.author):
            return True
        if not self.whole_folders.isdisjoint({memory.channel, *(ref.folder for ref in memory.source)}):
            return True
        if subject.kind == "user" or not memory.owner:
            return subject.is_person(memory.owner)
        # A fact from format 1, or from an operator, does not name its channel.
        books = {subject.id, personal_book(subject.id, memory.owner)}
        return memory.scope.book in books | ({SAID_IN_DM} if memory.owner in self.dm_people else set())


def channel_of(line: Json) -> str | None:
    """The channel that a line of a private question's context came from."""
    return channel if isinstance(channel := line.get("channel"), str) else None


class Findings(BaseModel):
    """What the operator is shown."""

    counts: Counter[str] = Counter()
    unreadable: Counter[str] = Counter()
    """Lines that are kept because nobody can tell whose they are, by file."""
