"""Whose word counts: who may change a note, and how a prompt names its author. No I/O."""

from collections.abc import Callable
from typing import NamedTuple

from scrubjay.memory.record import Memory


class Standings(NamedTuple):
    """The operator and the admins stand above members. Nobody overrules someone of their own standing."""

    is_admin: Callable[[str], bool]

    def is_senior(self, speaker: str) -> bool:
        """Whether this `Memory.speaker` is the operator or an admin."""
        return not speaker or self.is_admin(speaker)

    def may_change(self, person_id: str, memory: Memory) -> bool:
        return memory.is_by(person_id) or (self.is_admin(person_id) and not self.is_senior(memory.speaker))

    def may_forget(self, person_id: str, memory: Memory) -> bool:
        """People may erase their own words, and what a member has had noted about them."""
        return memory.is_by(person_id) or (memory.is_of(person_id) and not self.is_senior(memory.speaker))

    def byline(self, note: Memory, name: str) -> str:
        """The standing comes first, so that no name can pass for one."""
        if not note.speaker:
            return "the operator"
        standing = "an admin" if self.is_admin(note.speaker) else "a member"
        return (
            f"{standing} with id {note.speaker}, named {name}"
            if name
            else f"{standing} with id {note.speaker}"
        )
