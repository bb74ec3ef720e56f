"""Tools for notes about anything but the speaker's own facts."""

from itertools import islice
from typing import Annotated

from pydantic import AfterValidator, Field

from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json, decode_object
from scrubjay.memory.facts.record import Entity, Memory
from scrubjay.tools.tool import Arguments, ToolContext

MAX_NOTE_CHARACTERS = 2000
"""Limit (Memory): A note may have {} characters. Past it, the tool refuses it."""
MAX_FOUND = 50
"""Limit (Built-in tools): `find_memories` gives {} notes in {MAX_FOUND_CHARACTERS} characters, and lists
{MAX_LISTED_ENTITIES} entities. Past it, the model is told how many more notes match.
"""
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
    with_sources: bool = False


class Delete(Arguments):
    memory_id: str


def create_memory(context: ToolContext, arguments: Create) -> Json:
    """Keep a note for the group. One about a character takes [{"type": "character", "id": "..."}],
    a term [{"type": "term", "id": "..."}]. Reuse find_memories' ids.

    It keeps a note, which by default is attached to this book. The result is the note, with `id`, `content`,
    `attached_to` and `by`, which is its author and their standing.
    """
    about = _attachments(context, arguments.attached_to)
    return _shown(
        context, context.memories.add_note(context.new_id("memory", arguments), arguments.content, about)
    )


def update_memory(context: ToolContext, arguments: Update) -> Json:
    """Change a note. If it lacks the right attachment, attached_to replaces the old one.

    It changes a note and returns it. An empty `attached_to` returns the note to the book. The asker's
    standing decides whether they may: see docs/privacy.md.
    """
    if arguments.content is None and arguments.attached_to is None:
        raise ToolError("Give content, attached_to, or both.")
    about = None if arguments.attached_to is None else _attachments(context, arguments.attached_to)
    return _shown(context, context.memories.update_note(arguments.memory_id, arguments.content, about))


def find_memories(context: ToolContext, arguments: Find) -> Json:
    """Find notes, or with no arguments list entities.

    It gives notes as `memories`, and up to five of the sender's own facts as `about_the_user`. The facts, and
    with `with_sources` the first five notes, have their date and source. With neither `entity` nor `query`,
    it also lists the `entities` that exist.
    """
    context.taint.heard_others = True
    matches = context.memories.find_notes(arguments.entity, arguments.query)
    found, shown, room = list(islice(matches, MAX_FOUND)), list[Json](), MAX_FOUND_CHARACTERS
    for note in found:
        if (room := room - len(note.text)) >= 0:
            has_source = arguments.with_sources and len(shown) < MAX_WITH_SOURCE
            shown.append(_with_source(context, note) if has_source else _shown(context, note))
    result: Json = {"memories": shown}
    if facts := _own_facts(context, arguments):
        result["about_the_user"] = facts
    elif context.no_notes_hint and not (
        found or (arguments.entity and arguments.entity.type in ("character", "term"))
    ):
        result["hint"] = context.no_notes_hint
    if more := len(found) - len(shown) + sum(1 for _ in matches):
        result["more"] = f"{more} more match. Add a query to narrow them."
    if not (arguments.entity or arguments.query.strip()):
        result["entities"] = [
            entity.model_dump() for entity in context.memories.entities()[:MAX_LISTED_ENTITIES]
        ]
    return result


def delete_memory(context: ToolContext, arguments: Delete) -> Json:
    """Delete a note.

    It deletes a note, if the asker's standing allows, and forgets it as `/memory forget` would.
    """
    context.record(context.memories.delete_note(arguments.memory_id).reference)
    return {"deleted": arguments.memory_id}


def people_in(result: str, sender: str) -> list[str]:
    """List the people whom a saved note is about."""
    return [entity["id"] for entity in decode_object(result)["attached_to"] if entity["type"] == "user"]


def _own_facts(context: ToolContext, arguments: Find) -> list[Json]:
    """Find the asker's own facts with their sources, since a prompt has room for only some of either."""
    is_asked = (
        arguments.entity.id == context.audience.sender.id if arguments.entity else arguments.query.strip()
    )
    facts = islice(context.memories.find_own_facts(arguments.query), MAX_WITH_SOURCE) if is_asked else ()
    return [_with_source(context, fact) for fact in facts]


def _shown(context: ToolContext, memory: Memory) -> Json:
    context.record(memory.reference)
    shown = memory.model_dump(include={"id", "text", "about"})
    return shown if memory.owner else shown | {"by": context.memories.author_of(memory)}


def _with_source(context: ToolContext, memory: Memory) -> Json:
    return _shown(context, memory) | memory.learned(context.request.origins.of(memory))


def _attachments(context: ToolContext, entities: list[Entity]) -> tuple[Entity, ...]:
    book = Entity(type="book", id=context.audience.book)
    if any(entity.type == "book" and entity.key != book.key for entity in entities):
        raise ToolError(f"A memory stays in the book where it is made. This book's id is {book.id}.")
    return tuple({entity.key: entity for entity in entities}.values()) or (book,)
