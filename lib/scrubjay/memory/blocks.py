"""Which Letta block shows a fact, and which facts a block's text stands for. No I/O."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from scrubjay.chat import ID_PATTERN
from scrubjay.layout import PersonRef
from scrubjay.memory import entries
from scrubjay.memory.audience import Audience
from scrubjay.memory.record import SAID_IN_DM, Memory, Origin, Scope, fact

_PERSONAL = "private"


class BlockRef(NamedTuple):
    person: PersonRef
    place: str = ""
    """Empty for what is said in public, `private` for what is personal, or a private channel's id."""

    def label(self, agent_id: str) -> str:
        return f"/{agent_id}/{self.person.platform}/users/{self.person.id}" + f"/{self.place}" * bool(
            self.place
        )

    @classmethod
    def parse(cls, label: str) -> "BlockRef | None":
        match label.split("/"):
            case ["", _, platform, "users", person, *place] if len(place) < 2 and all(
                re.fullmatch(ID_PATTERN, part) for part in (platform, person, *place)
            ):
                return cls(PersonRef(platform, person), *place)
        return None

    @classmethod
    def showing(cls, person: PersonRef, scope: Scope) -> "BlockRef":
        return cls(person, {"server": "", "personal": _PERSONAL, "channel": scope.book or ""}[scope.kind])

    def facts_in(self, text: str, origin: Origin, date: datetime) -> dict[str, Memory]:
        """By id."""
        facts = (
            fact(self.person, self._scope(line.book), line.text, origin, date) for line in entries.parse(text)
        )
        return {each.id: each for each in facts}

    def lines_of(self, facts: Iterable[Memory], limit: int) -> str:
        """The text for those of the facts that belong in this block. If it is full, the newest stay."""
        own = (each for each in facts if self.showing(self.person, each.scope) == self)
        text = entries.render(entries.Entry(each.scope.book, each.text) for each in own)
        return text if len(text) <= limit else text[-limit - 1 :].partition("\n")[2]

    def _scope(self, book: str | None) -> Scope:
        if not self.place:
            return Scope(kind="server", book=book)
        if self.place == _PERSONAL:
            return Scope(kind="personal", book=book or SAID_IN_DM)
        return Scope(kind="channel", book=self.place)


def blocks_for(audience: Audience, person: PersonRef) -> list[BlockRef]:
    """The person's blocks that are attached for a turn."""
    personal = [_PERSONAL] if audience.is_personal and person == audience.sender else []
    return [BlockRef(person, place) for place in ("", *audience.private_channels, *personal)]
