"""The memories as one turn may use them. Every read and change passes its audience."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache

from scrubjay.chat import ID_PATTERN
from scrubjay.errors import ToolError
from scrubjay.layout import MessageRef, PersonRef
from scrubjay.memory import entries
from scrubjay.memory.audience import Audience
from scrubjay.memory.entries import Entry
from scrubjay.memory.preferences import Preferences
from scrubjay.memory.record import TO_FORGET, Entity, Memory, Scope, fact
from scrubjay.memory.store import Changes, Contents, Memories, MemoryFile

MAX_FACT_CHARACTERS_PER_BOOK = 5000
"""Of what the agent saves by tool. Per book, so that what a turn cannot see never fills what it can."""


class PlaceMemories:
    def __init__(
        self,
        memories: Memories,
        audience: Audience,
        source: MessageRef | None,
        date: datetime,
        preferences: Callable[[PersonRef], Preferences],
        is_admin: Callable[[str], bool],
    ) -> None:
        """`source` and `date` are recorded on whatever is written."""
        self.audience = audience
        self.has_changed_facts = self.has_erased_facts = False
        self.outdated: set[MessageRef] = set()
        """The sources of the facts that were replaced or erased. No pass may learn those again."""
        self.preferences = cache(
            lambda person_id: preferences(PersonRef(audience.sender.platform, person_id))
        )
        self._memories = memories
        self._is_admin = is_admin
        self._books = [MemoryFile.of_notes(audience.sender.platform, book) for book in audience.books]
        self._date = date
        self._stamp = {
            "author": audience.sender.id,
            "channel": audience.folder,
            "source": (source,) if source else (),
            "date": date,
            "origin": "tool",
        }

    def find_notes(self, entity: Entity | None = None, query: str = "") -> Iterator[Memory]:
        return filter(self._may_read_note, self._memories.find(self._books, entity, query))

    def recall_notes(self, text: str, about: Iterable[Entity]) -> Iterator[Memory]:
        return filter(self._may_read_note, self._memories.recall(self._books, text, about))

    def find_own_facts(self, query: str) -> Iterator[Memory]:
        own = MemoryFile.of_facts(self.audience.sender)
        return filter(self.audience.may_read, self._memories.find([own], None, query))

    def entities(self) -> list[Entity]:
        """Those that the notes are about, the most used first."""
        used = [entity for note in self.find_notes() for entity in note.about]
        spelling = {entity.key: entity for entity in used}
        return [spelling[key] for key, _ in Counter(entity.key for entity in used).most_common()]

    def add_note(self, note_id: str, text: str, about: tuple[Entity, ...]) -> Memory:
        note = Memory(id=note_id, text=text, about=about, scope=self.audience.note_scope)
        note = note.model_copy(update=self._stamp)
        self._memories.change(self._books[0], lambda book: {} if book.get(note_id) else {note_id: note})
        return note

    def update_note(self, note_id: str, text: str | None, about: tuple[Entity, ...] | None) -> Memory:
        changes: dict[str, object] = {} if text is None else {"text": text, **self._stamp}
        changes |= {} if about is None else {"about": about}
        updated: dict[str, Memory] = {}

        def update(book: Contents) -> Changes:
            updated[note_id] = self._changeable(book, note_id).model_copy(update=changes)
            return updated

        self._memories.change(self._books[0], update)
        return updated[note_id]

    def delete_note(self, note_id: str) -> None:
        # Checked once, since a second try may find that the first has gone through.
        self._changeable(self._memories.read(self._books[0]), note_id)
        self._memories.change(self._books[0], lambda _: {note_id: None})

    def remember(self, content: str, replaces: str) -> None:
        """Save a fact of the sender's, in place of the text `replaces` if that is given."""
        here = self.audience.fact_scope
        if content.strip() and self.preferences(self.audience.sender.id).is_paused:
            raise ToolError("This person has paused their memory, so nothing was saved. Tell them so.")

        def edit(contents: Contents) -> Changes:
            facts = filter(self.audience.may_change, contents.oldest_first())
            before = {Entry(each.scope.book, each.text): each for each in facts}
            after = entries.edit(list(before), str(here.book), content, replaces)
            learned = {entry for entry, each in before.items() if each.origin == "learned"}
            limit = max(_size(before.keys() - learned, here), MAX_FACT_CHARACTERS_PER_BOOK)
            if _size(set(after) - learned, here) > limit:
                raise ToolError(
                    "This person's memory is full, and nothing was saved. Condense it first: "
                    "pass some of its entries as replaces, and a shorter version as content."
                )
            dropped = [old for entry, old in before.items() if entry not in after]
            self.outdated.update(ref for old in dropped for ref in old.source)
            added = [self._fact(entry, content, dropped) for entry in after if entry not in before]
            self.has_erased_facts |= bool(dropped) and not content.strip()
            # What replaces them may have been there already.
            newer = [
                *added,
                *(each for entry, each in before.items() if entry in after and entry.text in content),
            ]
            successor = newer[0].id if newer and content.strip() else TO_FORGET
            ended = {old.id: old.closed_by(successor) for old in dropped}
            return ended | {new.id: new for new in added}

        self.has_changed_facts = True
        self._memories.change(MemoryFile.of_facts(self.audience.sender), edit)

    def _fact(self, entry: Entry, content: str, replaced: list[Memory]) -> Memory:
        scope = Scope(kind=self.audience.fact_scope.kind, book=entry.book)
        made = fact(self.audience.sender, scope, entry.text, "tool", self._date).model_copy(
            update=self._stamp
        )
        if entry.text in content:
            return made
        # It keeps words of what it replaces, which a guest of this channel may never have seen.
        is_all_from_here = all(old.channel == made.channel for old in replaced)
        made = made.with_sources(*(ref for each in replaced for ref in each.source))
        return made.model_copy(update={"channel": made.channel if is_all_from_here else ""})

    def _may_read_note(self, note: Memory) -> bool:
        """`/memory private` keeps a note about a person out of everyone else's turns."""
        others = (e.id for e in note.about if e.type == "user" and e.id != self.audience.sender.id)
        return self.audience.may_read(note) and not any(
            re.fullmatch(ID_PATTERN, person) and self.preferences(person).is_private for person in others
        )

    def _changeable(self, book: Contents, note_id: str) -> Memory:
        if (note := book.get(note_id)) and self.audience.may_change(note) and self._may_read_note(note):
            if not note.may_be_replaced_by(self.audience.sender.id, self._is_admin):
                raise ToolError("An admin wrote that memory, and only an admin may change it.")
            return note
        wider = (self._memories.read(file).get(note_id) for file in self._books[1:])
        if any(note and self._may_read_note(note) for note in wider):
            raise ToolError(
                "That memory belongs to a wider place, and is read-only here. Create a new one instead."
            )
        raise ToolError("There is no memory with that memory_id here. Call find_memories for the ids.")


def _size(lines: Iterable[Entry], scope: Scope) -> int:
    return sum(len(line.text) for line in lines if line.book == scope.book)
