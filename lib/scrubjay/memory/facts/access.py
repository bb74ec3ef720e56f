"""Who may be given a memory, who may change it, and which memories are a person's own."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from pydantic import BaseModel

from scrubjay.core.chat import ID_PATTERN, Channel, Person, Place, Viewer
from scrubjay.core.layout import Folder, PersonRef, asker_of, channel_id_of, server_in
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.record import Memory, people_among
from scrubjay.memory.facts.store import Memories, MemoryFile
from scrubjay.memory.history.history import History
from scrubjay.platforms.access import Access
from scrubjay.platforms.platform import Platform, PlatformError
from scrubjay.platforms.standing import Standing
from scrubjay.rules.settings import Settings
from scrubjay.storage.collection import by_person
from scrubjay.storage.records import Records
from scrubjay.storage.store import Store
from scrubjay.text.subjects import is_about_speaker

_OPERATOR = max(Standing) + 1
_BATCH = 8
"""The places of this many memories are asked about at once."""


class Preferences(BaseModel):
    """What a person has asked of the bot's memory."""

    is_private: bool = False
    """Their facts, and the notes about them, load only for their own messages."""
    is_paused: bool = False
    """Nothing is learned about them."""
    switched_by: str = ""
    """The last command, so that running it twice does not switch back."""


PREFERENCES = Records("preferences", by_person, Preferences, guards_privacy=True)
"""Each person's choice of `/memory private` and `/memory pause`. If it is lost, both are off again."""


class Authority(NamedTuple):
    """Whose word counts: the operator's, an admin's, a helper's, a member's. Nobody overrules their equal."""

    standing_of: Callable[[str], Standing]
    """It may ask the platform for roles, so it is only for whoever acts."""
    as_listed: Callable[[str], Standing]

    def is_admin(self, person_id: str) -> bool:
        return self.as_listed(person_id) is Standing.ADMIN

    def is_team(self, person_id: str) -> bool:
        return self.standing_of(person_id) >= Standing.HELPER

    def helps_by_group(self, person_id: str) -> bool:
        """Whether only a role or a user group makes the person a helper, which their notes must record."""
        return self.standing_of(person_id) > self.as_listed(person_id)

    def rank(self, speaker: str, is_vouched_for: bool) -> int:
        """How much a memory's word counts, as a Standing or above them all."""
        if not speaker:
            return _OPERATOR
        return max(self.as_listed(speaker), Standing.HELPER if is_vouched_for else Standing.MEMBER)

    def is_claim(self, memory: Memory) -> bool:
        """Whether there is only a member's word for it."""
        return self._rank_of(memory) == Standing.MEMBER

    def may_change(self, person_id: str, memory: Memory) -> bool:
        if memory.is_by(person_id):
            return not memory.is_confirmed or self.is_team(person_id)
        return self._rank_of(memory) < Standing.ADMIN and self.standing_of(person_id) > self._rank_of(memory)

    def may_reverse(self, person_id: str, decision: Memory) -> bool:
        """Whether the person's later decision is the current one. An equal's stays stored as it is."""
        return self.is_team(person_id) and self.standing_of(person_id) >= self._rank_of(decision)

    def may_forget(self, person_id: str, memory: Memory) -> bool:
        """People may erase their own words, and what a member has had noted about them."""
        return memory.is_by(person_id) or (memory.is_of(person_id) and self.is_claim(memory))

    def byline(self, note: Memory, name: str) -> str:
        """Name a note's author for a prompt. The standing comes first, so that no name can pass for one."""
        if not note.speaker:
            return "the operator"
        standing = Standing(self.rank(note.speaker, note.by_helper)).in_words
        author = f"{standing} with id {note.speaker}" + (f", named {name}" if name else "")
        return f"confirmed by an admin, from {author}" if note.is_confirmed else author

    def _rank_of(self, memory: Memory) -> int:
        return self.rank(memory.speaker, memory.is_vouched_for)


class MemoryAccess:
    """Decides which memories an audience may read or change.

    A memory must be within the audience's books, and come from a place that a search would reach.
    """

    def __init__(self, store: Store, audience: Audience, access: Access) -> None:
        self.audience, self._access = audience, access
        self.preferences = cache(
            lambda person: PREFERENCES.at(store, PersonRef(audience.sender.platform, person)).read()
        )

    def may_read(self, memory: Memory) -> bool:
        return self._is_for_audience(memory) and self._can_read_from(self._places_to_check(memory))

    def may_change(self, memory: Memory) -> bool:
        """Whether its place allows a change from here. Whose word counts is a rule of its own."""
        return self.audience.may_change(memory) and self.may_read(memory)

    def readable(self, memories: Iterable[Memory]) -> Iterator[Memory]:
        """Yield those that may be read, asking about only as many places as the caller needs."""
        candidates = filter(self._is_for_audience, memories)
        while batch := list(islice(candidates, _BATCH)):
            yield from self.all_readable(batch)

    def all_readable(self, memories: Iterable[Memory]) -> list[Memory]:
        """As `readable`, with every place asked about at once."""
        candidates = list(filter(self._is_for_audience, memories))
        self._can_read_from(set().union(*map(self._places_to_check, candidates)))
        return list(filter(self.may_read, candidates))

    def _can_read_from(self, folders: set[Folder]) -> bool:
        here = self.audience.channel.folder
        return _can_read(self._access, folders - {here}) and (here not in folders or self.audience.sees_past)

    def _is_for_audience(self, memory: Memory) -> bool:
        if not self.audience.may_read(memory):
            return False
        # `/memory private` keeps a person's facts, and the notes about them, from other people's turns.
        subjects = people_among(memory.about)
        if memory.owner or is_about_speaker(memory.text, memory.author_name):
            subjects.add(memory.speaker)
        return not any(self.preferences(each).is_private for each in subjects - {"", self.audience.sender.id})

    def _places_to_check(self, memory: Memory) -> set[Folder]:
        audience, here = self.audience, self.audience.channel.folder
        if memory.scope.book == audience.channel.server:
            # A thread has its channel's permissions.
            places = {here if each == audience.parent else each for each in memory.places}
        elif memory.scope.book in audience.private_channels and memory.places:
            # A private channel and its threads have the same permissions.
            places = {here}
        else:
            return set()
        if not memory.is_by(audience.sender.id):
            return places
        # Their own words tell them nothing, so only the others who hear the answer matter.
        return set() if audience.is_personal else places - {here}


class OwnMemories:
    """A person's facts, the notes from their words, and the notes about them that they may read."""

    def __init__(
        self,
        memories: Memories,
        person: PersonRef,
        platform: Platform | None,
        settings: Settings,
        here: MemoryAccess | None = None,
    ) -> None:
        """Cover one person's memories.

        `here` is the access of a private question from where they ask. Without it, as much is covered as in a
        DM.
        """
        self._memories, self._person, self._here = memories, person, here
        self._platform, self._settings = platform, settings
        self._access_in = cache(self._access_as_member)
        self._covers_every_server = not here or (here.audience.channel.is_dm and not here.audience.is_guest)
        self.files = [MemoryFile.of_facts(person), *memories.note_files(person.platform)]

    def covers(self, memory: Memory) -> bool:
        if memory.is_by(self._person.id):
            return True
        if not memory.is_of(self._person.id):
            return False
        if self._here and self._here.may_read(memory):
            return True
        # A note from a place that they cannot read may tell someone else's secret, or be a surprise.
        if not (self._covers_every_server and _is_public(memory)):
            return False
        if not memory.places:
            return True
        access = self._access_in(str(memory.scope.book))
        return access is not None and _can_read(access, memory.places)

    def current(self) -> list[Memory]:
        """Return the person's current memories, newest first within each file."""
        return self._find(self.files)

    def earlier(self) -> list[Memory]:
        return self._find([file.versions for file in self.files])

    def _find(self, files: Sequence[MemoryFile]) -> list[Memory]:
        with ThreadPoolExecutor(8) as pool:
            found = pool.map(lambda file: self._memories.of_person(file, self._person.id), files)
        return [memory for each in found for memory in each if self.covers(memory)]

    def _access_as_member(self, server: str) -> Access | None:
        if not (self._platform and re.match(ID_PATTERN, server)):
            return None
        person = Person(id=self._person.id, name=self._person.id)
        access = self._platform.access(
            Viewer.in_server(self._person.platform, server, person), self._settings
        )
        return None if access.is_guest() else access


class Origins:
    """Tells one person where their memories were learned, as far as they may see those places."""

    def __init__(
        self,
        platform: Platform,
        history: History,
        asker: Person,
        here: Channel,
        at_hand: Callable[[Channel], Place | None] = lambda channel: None,
    ) -> None:
        """`at_hand` gives a channel that the asker is known to see, which saves asking the platform."""
        self._platform, self._history, self._asker, self._here = platform, history, asker, here
        self._settings, self._at_hand = history.rule.settings, at_hand
        self._names: dict[Channel, str] = {}

    def of(self, memory: Memory) -> str:
        """Return a text such as "#general, https://...", or nothing if the asker is not to know."""
        # A note that was written by hand may name any folder.
        with suppress(ValueError):
            return self._describe(memory) if memory.source else ""
        return ""

    def _describe(self, memory: Memory) -> str:
        if asker_of(Folder(memory.channel)):
            return "a private question"
        message, scope, here = memory.source[0], memory.scope, self._here
        server = server_in(message.folder) or (scope.book if scope.kind == "server" else here.server)
        channel = Channel(
            platform=here.platform,
            id=channel_id_of(message.folder),
            server=None if scope.kind == "personal" else server,
            is_dm=scope.kind == "personal",
        )
        if channel not in self._names:
            self._names[channel] = self._name(channel)
        name = self._names[channel]
        return ", ".join(filter(None, [name, self._platform.link(channel, message.ts)])) if name else ""

    def _name(self, channel: Channel) -> str:
        """Ask the platform for a channel's name, and whether the asker can still see it."""
        if channel.is_dm:
            return "a DM"
        with suppress(PlatformError):
            access = self._platform.access(Viewer(channel=channel, person=self._asker), self._settings)
            if (place := self._at_hand(channel)) or channel.folder == self._here.folder or access.can_see():
                name = self._history.name_of(place or self._platform.place(channel, self._settings))
                return f"#{name}" if name else "a channel"
        return ""


def _can_read(access: Access, folders: set[Folder]) -> bool:
    ids = set(map(channel_id_of, folders))
    return all(map(access.readable(ids).get, ids))


def _is_public(note: Memory) -> bool:
    """Whether a note is a server's.

    One with no stored scope is judged by its book and where it was written.
    """
    folder, book = Folder(note.channel), note.scope.book
    if note.scope.kind != "channel" or not folder or asker_of(folder):
        return note.scope.kind == "server"
    return book == server if (server := server_in(folder)) else book != channel_id_of(folder)
