"""Whom or what a purge is for, and what it has found.

The plan is saved first, since erasing destroys the trail.
"""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from scrubjay.core.chat import ID_PATTERN
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.layout import (
    Folder,
    asked_in,
    asker_of,
    attachments_path,
    channel_id_of,
    context_path,
    folders_among,
    log_path,
    platform_in,
)
from scrubjay.core.threads import side_by_side
from scrubjay.memory.facts.record import SAID_IN_DM, Entity, Memory, personal_book
from scrubjay.memory.history.attachments import possible_messages
from scrubjay.memory.history.context_file import channel_of
from scrubjay.memory.history.revisions import REVISIONS
from scrubjay.platforms.directory import DIRECTORY, Directory
from scrubjay.platforms.spec import is_channel_id, is_person_id
from scrubjay.privacy.provenance import Trail
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage import older
from scrubjay.storage.collection import Collection, Erasure, copied
from scrubjay.storage.rewrite import Journals, read_lines
from scrubjay.storage.store import Store

PURGES = Collection("purges", copied, suffix=".json")
"""The plan of each purge that is under way. If it is lost, that purge does not resume."""


class Subject(BaseModel):
    kind: Literal["user", "channel"]
    name: str
    """A person's id, or a channel's folder."""

    @property
    def id(self) -> str:
        return self.name.rpartition("/")[2]

    def is_person(self, person_id: object) -> bool:
        return self.kind == "user" and str(person_id) == self.name


class Plan(Trail):
    subject: Subject
    folders: set[Folder] = set()
    """The folders that lose only some of their lines."""
    dm_people: set[str] = set()
    """The ids of the people whose facts from DMs are erased with the channel."""
    _names: set[str] = set()
    _searched: dict[str, str] = {}
    """The version at which this process has searched each file for the person's lines."""

    @property
    def erasure(self) -> Erasure:
        person, channel = (self.subject.id, None) if self.subject.kind == "user" else (None, self.subject.id)
        return Erasure(person, channel, frozenset(self.whole_folders))

    def erases_line(self, folder: Folder, line: Json) -> bool:
        """Whether the purge erases this line of a folder's log, context or revisions."""
        if "ts" in line:
            is_copy = asker_of(folder) and "channel" not in line
            source = Folder(older.ANY_FOLDER) if is_copy else channel_of(folder, line)
            return self.subject.is_person(line.get("user")) or self.has_message(
                str(line["ts"]), folder, source
            )
        if line.get("type") == "compaction":
            return self.has_message(f"{line.get('turn')}:compaction", folder)
        # A session line has no text, and marks where a conversation starts.
        return self.has_turn(str(line.get("turn")), folder) and line.get("type") != "session"

    def erases_file(self, folder: Folder, path: str) -> bool:
        """Whether the purge erases an attachment.

        It goes by name, to find one whose message was never logged.
        """
        if not path.startswith(f"{attachments_path(folder)}/"):
            return False
        lines = ({"ts": ts} for ts in possible_messages(folder, path))
        return folder in self.whole_folders or any(self.erases_line(folder, line) for line in lines)

    def erases_memory(self, memory: Memory) -> bool:
        subject = self.subject
        if memory.is_about(Entity(type=subject.kind, id=subject.id)) or subject.is_person(memory.author):
            return True
        if not self.whole_folders.isdisjoint(
            {memory.channel, memory.parent, *(ref.folder for ref in memory.source)}
        ):
            return True
        if subject.kind == "user" or not memory.owner:
            return subject.is_person(memory.owner)
        # A fact from format 1, or from an operator, does not name its channel.
        books = {subject.id, personal_book(subject.id, memory.owner)}
        return memory.scope.book in books | ({SAID_IN_DM} if memory.owner in self.dm_people else set())

    def find_persons_lines(self, store: Store, journals: Journals, folders: list[Folder]) -> set[str]:
        """Add the person's messages and their own folders.

        Returns the names by which others may mention them.
        """
        person, names = self.subject.name, self._names
        names.add(person)
        for platform in DIRECTORY.keys(store):
            names.update(DIRECTORY.at(store, platform).read().people.get(person, ())[:1])

        def own_lines(folder: Folder) -> list[Json]:
            changed = (
                path for path in journals_of(folder) if journals.version(path) != self._searched.get(path)
            )
            lines = (line for path in changed for line in journals.lines(path, holding=person))
            theirs = (line for line in lines if self.subject.is_person(line.get("user")))
            return [{k: line[k] for k in ("ts", "userName", "messageType") if k in line} for line in theirs]

        def has_others(folder: Folder) -> bool:
            said = (line for line in lines_in(store, folder) if "user" in line and not line.get("isBot"))
            return any(not self.subject.is_person(line["user"]) for line in said)

        for folder, lines in zip(folders, side_by_side(own_lines, folders), strict=True):
            for line in lines:
                if "ts" in line:
                    self.add_message(folder, str(line["ts"]))
                self.folders.add(folder)
                names.add(str(line.get("userName") or person))
            is_dm = any(line.get("messageType") == "DM" for line in lines)
            if (is_dm and not has_others(folder)) or asker_of(folder) == person:
                self.whole_folders.add(folder)
        self._searched = {path: journals.version(path) for f in folders for path in journals_of(f)}
        return names

    def find_channels_lines(self, store: Store, folders: list[Folder]) -> None:
        """Add the channel's folder, its threads', and the copies of its messages in private questions."""
        channel, private = Folder(self.subject.name), list(filter(asker_of, folders))
        threads = Directory(store, platform_in(channel)).threads_of(self.subject.id)
        own = {channel, *(_beside(channel, thread) for thread in threads)}
        self.whole_folders |= own | {
            each for each in private if asked_in(each) in (self.subject.id, *threads)
        }
        copies = {
            str(line["ts"]) for f in private for line in read_lines(store, context_path(f)) if "ts" in line
        }
        for folder in own:
            for line in lines_in(store, folder):
                if str(line.get("ts")) in copies:
                    self.add_message(folder, str(line["ts"]))
                if line.get("messageType") == "DM":
                    self.dm_people.add(str(line.get("user")))


def journals_of(folder: Folder) -> tuple[str, ...]:
    return log_path(folder), context_path(folder), REVISIONS.path(folder)


def lines_in(store: Store, folder: Folder) -> Iterator[Json]:
    for path in log_path(folder), context_path(folder):
        yield from read_lines(store, path)


def person_named(given: str) -> Subject:
    name = _bare(given)
    if not re.fullmatch(ID_PATTERN, name):
        raise Malformed(f"{given[:60]!r} is not a person's id. Copy the id from their profile.")
    return Subject(kind="user", name=name.upper() if is_person_id(name) else name)


def channel_named(store: Store, given: str) -> Subject:
    match _channels(store, given):
        case [folder]:
            return Subject(kind="channel", name=folder)
        case []:
            raise Malformed(
                f"The workspace has no channel {given[:60]!r}. Give its id, or the folder of its log."
            )
        case folders:
            raise Malformed(f"That could be {' or '.join(folders)}. Give the whole folder.")


def either_named(store: Store, given: str) -> Subject:
    """Find a person or a channel. On Discord both have ids of one shape, so the workspace decides."""
    looks_like_channel = "/" in given or "#" in given or is_channel_id(_bare(given))
    if looks_like_channel or ("@" not in given and _channels(store, given)):
        return channel_named(store, given)
    return person_named(given)


def _channels(store: Store, given: str) -> list[str]:
    name = _bare(given).casefold()
    unfinished = (Folder(key.removeprefix("channel/")) for key in PURGES.keys(store, "channel"))
    known = {*folders_among(store.list("")), *TOMBSTONES.at(store).read().folders, *unfinished}
    channels = {folder for folder in known if not asker_of(folder)}
    # A Discord forum has no folder of its own, and nor has a channel of which only threads are logged.
    parents = {
        t: p for each in DIRECTORY.keys(store) for t, p in DIRECTORY.at(store, each).read().parents.items()
    }
    channels |= {_beside(f, parent) for f in channels if (parent := parents.get(channel_id_of(f)))}
    return sorted(f for f in channels if name in (f.casefold(), channel_id_of(f).casefold()))


def _beside(folder: Folder, channel_id: str) -> Folder:
    """Return the folder of another channel or thread of the same server."""
    return Folder(f"{folder.rpartition('/')[0]}/{channel_id}")


def _bare(given: str) -> str:
    """Strip a name as people paste it: <@123>, <#C1|general>, or a folder with a slash at its end."""
    return given.strip().strip("\"'<@!#>").partition("|")[0].removeprefix("./").strip("/")
