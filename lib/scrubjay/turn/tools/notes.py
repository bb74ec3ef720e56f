"""Tools for notes about anything but the speaker's own block."""

from typing import Annotated

from pydantic import AfterValidator, Field

from scrubjay.errors import Refused
from scrubjay.memory.notes import MAX_NOTE_CHARACTERS, Entity, Note
from scrubjay.text.json_text import Json
from scrubjay.turn.tools.tool import Arguments, Scope

MAX_FOUND = 50
MAX_FOUND_CHARACTERS = 30_000
MAX_LISTED_ENTITIES = 300


def _fits(content: str) -> str:
    if not 0 < len(content.strip()) <= MAX_NOTE_CHARACTERS:
        raise ValueError(f"write 1 to {MAX_NOTE_CHARACTERS} characters: shorten it, or make several memories")
    return content.strip()


Content = Annotated[str, AfterValidator(_fits)]
Attachments = Annotated[list[Entity], Field(max_length=25)]


class Create(Arguments):
    content: Content
    attached_to: Attachments = Field(default_factory=list)


class Update(Arguments):
    memory_id: str
    content: Content | None = None
    attached_to: Attachments | None = None


class Find(Arguments):
    entity: Entity | None = None
    query: str = Field(default="", max_length=2000)


class Delete(Arguments):
    memory_id: str


def create_memory(scope: Scope, arguments: Create) -> Json:
    """Keep a note for the group. One about a character takes
    attached_to: [{"type": "character", "id": "..."}], and one about a term [{"type": "term", "id": "..."}].
    Reuse the ids that find_memories lists.
    """
    note = Note(
        id=scope.new_id("memory", arguments),
        content=arguments.content,
        attached_to=_attachments(scope, arguments.attached_to),
        author=scope.audience.sender,
        channel=scope.audience.folder,
    )
    scope.services.notes.change(scope.audience.notes[0], lambda notes: notes.setdefault(note.id, note))
    return _shown(note)


def update_memory(scope: Scope, arguments: Update) -> Json:
    """Change a note. If it lacks the right attachment, give attached_to: that list replaces the old one."""
    changes: Json = {}
    if arguments.content is not None:
        changes |= {
            "content": arguments.content,
            "author": scope.audience.sender,
            "channel": scope.audience.folder,
        }
    if arguments.attached_to is not None:
        changes["attached_to"] = _attachments(scope, arguments.attached_to)
    if not changes:
        raise Refused("Give content, attached_to, or both.")

    def update(notes: dict[str, Note]) -> None:
        if arguments.memory_id not in notes:
            raise _not_here(scope, arguments.memory_id)
        notes[arguments.memory_id] = notes[arguments.memory_id].model_copy(update=changes)

    return _shown(scope.services.notes.change(scope.audience.notes[0], update)[arguments.memory_id])


def find_memories(scope: Scope, arguments: Find) -> Json:
    """Look up notes on a character or term, by entity or query. With neither, it lists the entities."""
    notes, paths = scope.services.notes, scope.audience.notes
    found = notes.find(paths, arguments.entity, arguments.query)
    shown, room = [], MAX_FOUND_CHARACTERS
    for note in found[:MAX_FOUND]:
        if (room := room - len(note.content)) >= 0:
            shown.append(_shown(note))
    result: Json = {"memories": shown}
    if not found and not (arguments.entity and arguments.entity.type in ("character", "term")):
        # A small model looks here for what the person told it, and takes an empty list for "I do not know".
        result["hint"] = 'No note matches. Answer from "What you know about" in your instructions.'
    if len(found) > len(shown):
        result["more"] = f"{len(found) - len(shown)} more match. Add a query to narrow them."
    if not (arguments.entity or arguments.query.strip()):
        result["entities"] = [entity.model_dump() for entity in notes.entities(paths)[:MAX_LISTED_ENTITIES]]
    return result


def delete_memory(scope: Scope, arguments: Delete) -> Json:
    """Delete a note."""
    notes, path = scope.services.notes, scope.audience.notes[0]
    if all(note.id != arguments.memory_id for note in notes.find([path])):
        raise _not_here(scope, arguments.memory_id)
    notes.change(path, lambda book: book.pop(arguments.memory_id, None))
    return {"deleted": arguments.memory_id}


def _attachments(scope: Scope, entities: list[Entity]) -> tuple[Entity, ...]:
    book = Entity(type="book", id=scope.audience.book)
    if any(entity.type == "book" and entity.key != book.key for entity in entities):
        raise Refused(f"A memory stays in the book where it is made. This book's id is {book.id}.")
    return tuple({entity.key: entity for entity in entities}.values()) or (book,)


def _not_here(scope: Scope, memory_id: str) -> Refused:
    if any(note.id == memory_id for note in scope.services.notes.find(scope.audience.notes[1:])):
        return Refused(
            "That memory belongs to a wider place, and is read-only here. Create a new one instead."
        )
    return Refused("There is no memory with that memory_id here. Call find_memories for the ids.")


def _shown(note: Note) -> Json:
    return note.model_dump(include={"id", "content", "attached_to"})
