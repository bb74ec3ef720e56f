"""The memories as one turn may use them. Every read and change passes its access."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice

from scrubjay.core.chat import Trigger
from scrubjay.core.errors import ToolError
from scrubjay.core.layout import MessageRef, PersonRef
from scrubjay.memory.facts import blocks as entries
from scrubjay.memory.facts.access import Authority, MemoryAccess
from scrubjay.memory.facts.blocks import Entry
from scrubjay.memory.facts.record import TO_FORGET, Entity, Memory, Scope, fact, people_among
from scrubjay.memory.facts.store import Changes, Contents, Memories, MemoryFile
from scrubjay.memory.facts.unlearned import Unlearned
from scrubjay.storage.records import Record
from scrubjay.text.secrets import refuse_card_number
from scrubjay.text.statements import share_told

MAX_FACT_CHARACTERS_PER_BOOK = 5000
"""It is per book, so that hidden facts take no room.

Limit (Memory): A tool may save {} characters of facts about one person in each server or private place. Past
it, the tool asks the model to condense them.
"""
MAX_RECALLED_NOTES = 6
"""Limit (Recall): A turn recalls {} notes, and {LEAST_NOTES_OF_MEMBERS} of each lower standing may follow a
full set. Past it, the rest need `find_memories`.
"""
LEAST_NOTES_OF_MEMBERS = 2
"""Helpers and members each keep this many places, so that loose matches above them cannot hide a good one."""


class PlaceMemories:
    def __init__(
        self,
        memories: Memories,
        unlearned: Record[Unlearned],
        access: MemoryAccess,
        authority: Authority,
        name_of: Callable[[str], str],
        trigger: Trigger,
        date: datetime,
    ) -> None:
        """Bind the memories to one turn.

        `unlearned` is the sender's. The trigger and `date` are recorded on whatever is written.
        """
        self.access, self.audience, self.authority = access, access.audience, authority
        self.has_changed_facts = False
        self.to_forget: set[PersonRef] = set()
        """Whose memories a tool has erased. A job then forgets them, as a command would."""
        self.outdated: set[MessageRef] = set()
        """The sources of the facts that were replaced or erased. No pass may learn those again."""
        self._memories, self._unlearned, self._name_of = memories, unlearned, name_of
        self._books = [MemoryFile.of_notes(trigger.sender.platform, book) for book in self.audience.books]
        self._date, self._source = date, trigger.source
        self._stamp = {
            "author": trigger.sender.id,
            **self.audience.origin,
            "source": (trigger.source,) if trigger.source else (),
            "date": date,
            "origin": "tool",
        }
        author = trigger.message.author
        self._author_name = author.display_name or author.name

    def find_notes(self, entity: Entity | None = None, query: str = "") -> Iterator[Memory]:
        return self.access.readable(self._memories.find(self._books, entity, query))

    def recall_notes(self, text: str, about: Iterable[Entity]) -> list[Memory]:
        """The notes for a prompt, highest standing first. A reversed decision gives way to the later one."""
        by_rank = self._memories.recall_by_standing(self._books, text, about, self.authority.rank)
        notes: list[Memory] = []
        for rank in sorted(by_rank, reverse=True):
            room = max(MAX_RECALLED_NOTES - len(notes), LEAST_NOTES_OF_MEMBERS)
            notes += islice(self.access.readable(by_rank[rank]), room)
        return list({each.id: each for each in map(self._as_last_decided, notes)}.values())

    def reversed_by(self, note: Memory) -> Memory | None:
        """Return what a decision has replaced, if that may be read here."""
        old = self._memories.reversed_by(self._book_of(note), note)
        return old if old and self.access.may_read(old) else None

    def _as_last_decided(self, note: Memory) -> Memory:
        if not note.label:
            return note
        book = self._memories.read(self._book_of(note))
        later = book.get(book.reversed_ids.get(note.id, ""))
        return later if later and self.access.may_read(later) else note

    def _book_of(self, note: Memory) -> MemoryFile:
        return MemoryFile.of_notes(self.audience.sender.platform, str(note.scope.book))

    def _note_stamp(self) -> dict[str, object]:
        by_helper = self.authority.helps_by_group(self.audience.sender.id)
        return self._stamp | {"author_name": self._author_name, "by_helper": by_helper, "is_confirmed": False}

    def author_of(self, note: Memory) -> str:
        """Name the note's author, with their rank. The directory has the name if the note lacks it."""
        name = note.author_name or (note.speaker and self._name_of(note.speaker))
        return self.authority.byline(note, name)

    def find_own_facts(self, query: str) -> Iterator[Memory]:
        own = MemoryFile.of_facts(self.audience.sender)
        return self.access.readable(self._memories.find([own], None, query))

    def entities(self) -> list[Entity]:
        """List the entities that the notes are about, the most used first."""
        used = [entity for note in self.find_notes() for entity in note.about]
        spelling = {entity.key: entity for entity in used}
        return [spelling[key] for key, _ in Counter(entity.key for entity in used).most_common()]

    def add_note(self, note_id: str, text: str, about: tuple[Entity, ...]) -> Memory:
        self._check_may_save(text, about)
        note = Memory(id=note_id, text=text, about=about, scope=self.audience.note_scope)
        note = note.model_copy(update=self._note_stamp())
        self._memories.change(self._books[0], lambda book: {} if book.get(note_id) else {note_id: note})
        return note

    def update_note(self, note_id: str, text: str | None, about: tuple[Entity, ...] | None) -> Memory:
        updated: dict[str, Memory] = {}

        def update(book: Contents) -> Changes:
            old = self._changeable(book, note_id)
            new = old if about is None else old.model_copy(update={"about": about})
            if text is None:
                # A term's id can tell a secret of this place, so the note now comes from here too.
                new = self._also_from_here(new)
            else:
                new = new.model_copy(update={"text": text, **self._note_stamp()})
            self._check_may_save(new.text, new.about)
            updated[note_id] = new
            return updated

        self._memories.change(self._books[0], update)
        return updated[note_id]

    def delete_note(self, note_id: str) -> Memory:
        # Checked once, since a second try at the write may find that the first has gone through.
        note = self._changeable(self._memories.read(self._books[0]), note_id)
        self.to_forget.add(PersonRef(self.audience.sender.platform, note.speaker))
        self._memories.change(self._books[0], lambda _: {note_id: note.closed_by(TO_FORGET)})
        return note

    def remember(self, content: str, replaces: str) -> None:
        """Save a fact of the sender's, in place of the text `replaces` if that is given.

        That text may also be something that they have just said, and that no pass has learned yet.
        """
        here, is_erasing = self.audience.fact_scope, not content.strip()
        if not is_erasing:
            self._check_may_save(content, ())

        def edit(contents: Contents) -> Changes:
            facts = filter(self.audience.may_change, contents.oldest_first())
            before = {Entry(each.scope.book, each.text): each for each in self.access.all_readable(facts)}
            waiting = []
            try:
                after = entries.edit(list(before), str(here.book), content, replaces)
            except ToolError:
                if not (waiting := self._waiting_lines_with(replaces, contents, is_erasing)):
                    raise
                after = (
                    list(before) if is_erasing else entries.edit(list(before), str(here.book), content, "")
                )
            if replaces.strip() and after != list(before) and self._is_edited_already(replaces, before):
                raise ToolError(entries.NOT_ONE_ENTRY)
            learned = {entry for entry, each in before.items() if each.origin == "learned"}
            limit = max(_size(before.keys() - learned, here), MAX_FACT_CHARACTERS_PER_BOOK)
            if _size(set(after) - learned, here) > limit:
                raise ToolError(
                    "This person's memory is full, and nothing was saved. Condense it first: "
                    "pass some of its entries as replaces, and a shorter version as content."
                )
            kept = set(after)
            dropped = [old for entry, old in before.items() if entry not in kept]
            self.outdated.update(ref for old in (*dropped, *waiting) for ref in old.source)
            added = [self._fact(entry, content, dropped) for entry in after if entry not in before]
            if is_erasing:
                dropped += waiting
                self.to_forget.add(self.audience.sender)
            # The fact that replaces the dropped ones may have been stored already.
            newer = [
                *added,
                *(each for entry, each in before.items() if entry in kept and entry.text in content),
            ]
            successor = newer[0].id if newer and not is_erasing else TO_FORGET
            ended = {old.id: old.closed_by(successor) for old in dropped}
            return ended | {new.id: new for new in added}

        self.has_changed_facts = True
        self._memories.change(MemoryFile.of_facts(self.audience.sender), edit)

    def _is_edited_already(self, replaces: str, current: Iterable[Entry]) -> bool:
        """Whether the text was a whole fact, and is now only part of another.

        An edit that is repeated after a crash would otherwise change that other fact too.
        """
        text, texts = replaces.strip(), {each.text for each in current}
        if text in texts or not any(text in each for each in texts):
            return False
        earlier = self._memories.read(MemoryFile.of_facts(self.audience.sender).versions).oldest_first()
        return any(each.text == text for each in filter(self.audience.may_change, earlier))

    def _waiting_lines_with(self, text: str, facts: Contents, is_erasing: bool) -> list[Memory]:
        """The sender's earlier unlearned lines that tell this text, unless a stored fact is what is meant."""

        def telling_it(memories: Iterable[Memory]) -> list[Memory]:
            return self.access.all_readable(each for each in memories if share_told(text, each.text) > 0.5)

        if telling_it(facts.oldest_first()):
            return []
        lines = (line.as_memory() for line in self._unlearned.read().lines if line.said.ref != self._source)
        # Erasing carries no words anywhere, so it reaches the lines of wider places too.
        return telling_it(lines if is_erasing else filter(self.audience.may_change, lines))

    def _check_may_save(self, text: str, about: Iterable[Entity]) -> None:
        """Raise ToolError for a card number, or if the speaker or a subject has paused their memory."""
        refuse_card_number(text)
        sender = self.audience.sender.id
        if self.access.preferences(sender).is_paused:
            raise ToolError("This person has paused their memory, so nothing was saved. Tell them so.")
        if not self.authority.is_admin(sender) and any(
            self.access.preferences(person).is_paused for person in people_among(about)
        ):
            raise ToolError("Nothing may be noted about that person. Tell the user so.")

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

    def _also_from_here(self, note: Memory) -> Memory:
        """Narrow the note to those who may read this place as well as its own."""
        if not self._source or note.places <= {self.audience.folder, self.audience.parent}:
            return note
        return note.with_sources(self._source).model_copy(
            update={"channel": "" if note.source else note.channel}
        )

    def _changeable(self, book: Contents, note_id: str) -> Memory:
        if (note := book.get(note_id)) and self.access.may_change(note):
            if not self.authority.may_change(self.audience.sender.id, note):
                raise ToolError(
                    f"That note is by {self.author_of(note)}, and is not this user's to change. "
                    "Tell them so. If they disagree with it, create_memory keeps their claim beside it."
                )
            return note
        wider = (self._memories.read(file).get(note_id) for file in self._books[1:])
        if any(note and self.access.may_read(note) for note in wider):
            raise ToolError(
                "That memory belongs to a wider place, and is read-only here. Create a new one instead."
            )
        raise ToolError("There is no memory with that memory_id here. Call find_memories for the ids.")


def _size(lines: Iterable[Entry], scope: Scope) -> int:
    return sum(len(line.text) for line in lines if line.book == scope.book)
