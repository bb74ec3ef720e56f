"""Which memories are a person's to see, from where they ask."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

from scrubjay.layout import Folder, PersonRef, asker_of, channel_id_of, server_in
from scrubjay.memory.access import MemoryAccess
from scrubjay.memory.record import Memory
from scrubjay.memory.store import Memories, MemoryFile


class OwnMemories:
    """All of their facts, the notes from their words, and the notes about them that they may read."""

    def __init__(
        self,
        memories: Memories,
        person: PersonRef,
        here: MemoryAccess | None,
        can_read_in: Callable[[str], Callable[[set[Folder]], bool]],
    ) -> None:
        """`here` is for a private question from where they ask, and None covers as much as a DM.

        `can_read_in` gives, for a server, the rule for which of its channels the person may read.
        """
        self._memories, self._person, self._here = memories, person, here
        self._can_read_in = cache(can_read_in)
        self._covers_every_server = not here or (here.audience.channel.is_dm and not here.audience.is_guest)

    @cached_property
    def files(self) -> list[MemoryFile]:
        return [MemoryFile.of_facts(self._person), *self._memories.note_files(self._person.platform)]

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
        return not memory.places or self._can_read_in(str(memory.scope.book))(memory.places)

    def current(self) -> list[Memory]:
        """Newest first within each file."""
        return self._find(self.files)

    def earlier(self) -> list[Memory]:
        return self._find([file.versions for file in self.files])

    def _find(self, files: Sequence[MemoryFile]) -> list[Memory]:
        with ThreadPoolExecutor(8) as pool:
            found = pool.map(lambda file: self._memories.of_person(file, self._person.id), files)
        return [memory for each in found for memory in each if self.covers(memory)]


def _is_public(note: Memory) -> bool:
    """A note from format 1 has no scope, so its book is compared with the place where it was written."""
    folder, book = Folder(note.channel), note.scope.book
    if note.scope.kind != "channel" or not folder or asker_of(folder):
        return note.scope.kind == "server"
    return book == server if (server := server_in(folder)) else book != channel_id_of(folder)
