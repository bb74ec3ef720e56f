"""Which memories are a person's to see and erase, from where they ask."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from scrubjay.layout import Folder, PersonRef, asker_of, channel_id_of, server_in
from scrubjay.memory.audience import Audience
from scrubjay.memory.record import Entity, Memory
from scrubjay.memory.store import Memories, MemoryFile


class OwnMemories:
    """All of their facts, and the notes about them or learned from them that they may read."""

    def __init__(self, memories: Memories, person: PersonRef, audience: Audience | None) -> None:
        """`audience` is that of a private question from where they ask. None covers as much as a DM."""
        self._memories, self._person, self._audience = memories, person, audience
        self._covers_every_server = not audience or (audience.channel.is_dm and not audience.is_guest)

    @cached_property
    def files(self) -> list[MemoryFile]:
        platform = self._person.platform
        if self._audience and not self._covers_every_server:
            notes = [MemoryFile.of_notes(platform, book) for book in self._audience.books]
        else:
            notes = self._memories.note_files(platform)
        return [MemoryFile.of_facts(self._person), *notes]

    def covers(self, memory: Memory) -> bool:
        if not memory.is_of(self._person.id):
            return False
        if memory.owner or (self._audience and self._audience.may_read(memory)):
            return True
        # A note from someone else's private place may tell that person's secrets.
        return self._covers_every_server and (memory.author == self._person.id or _is_public(memory))

    def current(self) -> list[Memory]:
        """Newest first within each file."""
        return self._find(self.files)

    def earlier(self) -> list[Memory]:
        return self._find([file.versions for file in self.files])

    def _find(self, files: list[MemoryFile]) -> list[Memory]:
        about = Entity(type="user", id=self._person.id)

        def find(file: MemoryFile) -> list[Memory]:
            return list(filter(self.covers, self._memories.find([file], None if file.owner else about, "")))

        with ThreadPoolExecutor(8) as pool:
            return [memory for found in pool.map(find, files) for memory in found]


def _is_public(note: Memory) -> bool:
    """A note from format 1 has no scope, so its book is compared with the place where it was written."""
    folder, book = Folder(note.channel), note.scope.book
    if note.scope.kind != "channel" or not folder or asker_of(folder):
        return note.scope.kind == "server"
    return book == server if (server := server_in(folder)) else book != channel_id_of(folder)
