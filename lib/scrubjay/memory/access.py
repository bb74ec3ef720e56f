"""Which memories one asker may be given in one place."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice

from scrubjay.layout import Folder, PersonRef
from scrubjay.memory.audience import Audience
from scrubjay.memory.preferences import Preferences
from scrubjay.memory.record import Memory, people_among
from scrubjay.memory.statements import is_about_speaker

_BATCH = 8
"""The places of this many memories are asked about at once."""


class MemoryAccess:
    """A memory must be within the audience's books, and come from a place that a search would reach."""

    def __init__(
        self,
        audience: Audience,
        can_read_from: Callable[[set[Folder]], bool],
        preferences: Callable[[PersonRef], Preferences],
    ) -> None:
        """`can_read_from` is the rule that a search uses. It remembers its answers."""
        self.audience = audience
        self._can_read_from = can_read_from
        self.preferences = cache(lambda person: preferences(PersonRef(audience.sender.platform, person)))

    def may_read(self, memory: Memory) -> bool:
        return self._is_for_audience(memory) and self._can_read_from(self._places_to_check(memory))

    def may_change(self, memory: Memory) -> bool:
        """Whether its place allows a change from here. Whose word counts is a rule of its own."""
        return self.audience.may_change(memory) and self.may_read(memory)

    def readable(self, memories: Iterable[Memory]) -> Iterator[Memory]:
        """Those that may be read, in their order. Only as many places are asked about as the caller needs."""
        candidates = filter(self._is_for_audience, memories)
        while batch := list(islice(candidates, _BATCH)):
            yield from self.all_readable(batch)

    def all_readable(self, memories: Iterable[Memory]) -> list[Memory]:
        """As `readable`, with every place asked about at once."""
        candidates = list(filter(self._is_for_audience, memories))
        self._can_read_from(set().union(*map(self._places_to_check, candidates)))
        return list(filter(self.may_read, candidates))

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
