"""An operator's changes to one memory, from a command or from the console."""

import re

from scrubjay.chat import ID_PATTERN, now
from scrubjay.erasure.forget import Choice, Forget
from scrubjay.errors import Malformed
from scrubjay.layout import PersonRef
from scrubjay.memory.record import Memory
from scrubjay.memory.store import Changes, Contents, MemoryFile
from scrubjay.turn.services import Services
from scrubjay.turn.tools.notes import MAX_NOTE_CHARACTERS

_NOBODY = PersonRef("none", "none")


def as_memory_text(typed: str) -> str:
    """One line, since a Letta block shows one fact a line."""
    text = " ".join(typed.replace("\0", "").split())
    if not 0 < len(text) <= MAX_NOTE_CHARACTERS:
        raise Malformed(f"A memory has 1 to {MAX_NOTE_CHARACTERS:,} characters.")
    return text


def reword(services: Services, file: MemoryFile, before: Memory, text: str) -> None:
    """It keeps its id and scope, and what it said becomes an earlier version."""
    if before.superseded_by:
        raise Malformed(f"That is an earlier version. Edit {before.superseded_by}, or delete this one.")
    changes = {"text": as_memory_text(text), "date": now(), "origin": "operator"}

    def change(contents: Contents) -> Changes:
        return {old.id: old.model_copy(update=changes) for old in [contents.get(before.id)] if old}

    services.memories.change(file, change)
    if file.owner:
        services.catch_up_mirror(file.owner, ours=[before])


def forget(services: Services, file: MemoryFile, memory: Memory) -> None:
    is_by_someone = re.fullmatch(ID_PATTERN, memory.author)
    person = file.owner or (PersonRef(file.platform, memory.author) if is_by_someone else _NOBODY)
    Forget(services, person).run([file], Choice(lambda each: each.id == memory.id))
