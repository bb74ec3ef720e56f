"""Tools for notes about anything but the speaker's own facts."""

from itertools import islice
from typing import Annotated

from pydantic import AfterValidator, Field

from scrubjay.errors import ToolError
from scrubjay.memory.record import Entity, Memory
from scrubjay.text.json_text import Json, decode_object
from scrubjay.turn.prompt import provenance
from scrubjay.turn.tools.tool import Arguments, Reach

MAX_NOTE_CHARACTERS = 2000
MAX_FOUND = 50
MAX_WITH_SOURCE = 5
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
    with_sources: bool = Field(default=False, description="Add when and where you learned each.")


class Delete(Arguments):
    memory_id: str


def create_memory(reach: Reach, arguments: Create) -> Json:
    """Keep a note for the group. One about a character takes
    attached_to: [{"type": "character", "id": "..."}], and one about a term [{"type": "term", "id": "..."}].
    Reuse the ids that find_memories lists.
    """
    about = _attachments(reach, arguments.attached_to)
    return _shown(reach, reach.memories.add_note(reach.new_id("memory", arguments), arguments.content, about))


def update_memory(reach: Reach, arguments: Update) -> Json:
    """Change a note. If it lacks the right attachment, give attached_to: that list replaces the old one."""
    if arguments.content is None and arguments.attached_to is None:
        raise ToolError("Give content, attached_to, or both.")
    about = None if arguments.attached_to is None else _attachments(reach, arguments.attached_to)
    return _shown(reach, reach.memories.update_note(arguments.memory_id, arguments.content, about))


def find_memories(reach: Reach, arguments: Find) -> Json:
    """Look up notes on a character or term, by entity or query. With neither, it lists the entities."""
    matches = reach.memories.find_notes(arguments.entity, arguments.query)
    found, shown, room = list(islice(matches, MAX_FOUND)), list[Json](), MAX_FOUND_CHARACTERS
    for note in found:
        if (room := room - len(note.text)) >= 0:
            has_source = arguments.with_sources and len(shown) < MAX_WITH_SOURCE
            shown.append(_with_source(reach, note) if has_source else _shown(reach, note))
    result: Json = {"memories": shown}
    if facts := _own_facts(reach, arguments):
        result["about_the_user"] = facts
    elif not found and not (arguments.entity and arguments.entity.type in ("character", "term")):
        # A small model looks here for what the person told it, and takes an empty list for "I do not know".
        result["hint"] = 'No note matches. Answer from "What you know about" in your instructions.'
    if more := len(found) - len(shown) + sum(1 for _ in matches):
        result["more"] = f"{more} more match. Add a query to narrow them."
    if not (arguments.entity or arguments.query.strip()):
        result["entities"] = [
            entity.model_dump() for entity in reach.memories.entities()[:MAX_LISTED_ENTITIES]
        ]
    return result


def delete_memory(reach: Reach, arguments: Delete) -> Json:
    """Delete a note."""
    reach.memories.delete_note(arguments.memory_id)
    return {"deleted": arguments.memory_id}


def people_in(result: str, sender: str) -> list[str]:
    """Those that a saved note is about."""
    return [entity["id"] for entity in decode_object(result)["attached_to"] if entity["type"] == "user"]


def _own_facts(reach: Reach, arguments: Find) -> list[Json]:
    """A prompt has room for only some of them, and not for their sources."""
    is_asked = (
        arguments.entity.id == reach.audience.sender.id if arguments.entity else arguments.query.strip()
    )
    facts = islice(reach.memories.find_own_facts(arguments.query), MAX_WITH_SOURCE) if is_asked else ()
    return [_with_source(reach, fact) for fact in facts]


def _shown(reach: Reach, memory: Memory) -> Json:
    shown = memory.model_dump(include={"id", "text", "about"})
    return shown if memory.owner else shown | {"by": reach.memories.author_of(memory)}


def _with_source(reach: Reach, memory: Memory) -> Json:
    return _shown(reach, memory) | provenance(memory, reach.source_of(memory))


def _attachments(reach: Reach, entities: list[Entity]) -> tuple[Entity, ...]:
    book = Entity(type="book", id=reach.audience.book)
    if any(entity.type == "book" and entity.key != book.key for entity in entities):
        raise ToolError(f"A memory stays in the book where it is made. This book's id is {book.id}.")
    return tuple({entity.key: entity for entity in entities}.values()) or (book,)
