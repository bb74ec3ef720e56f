"""A person's facts as lines of text: how Letta's blocks show them, and how the model edits them. No I/O."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from scrubjay.core.chat import ID_PATTERN
from scrubjay.core.errors import ToolError
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.record import SAID_IN_DM, Memory, Origin, Scope, fact

_PERSONAL = "private"
NOT_ONE_ENTRY = "The text in replaces could mean more than one thing. Copy the whole entry."


class BlockRef(NamedTuple):
    person: PersonRef
    place: str = ""
    """Empty for what is said in public, `private` for what is personal, or a private channel's id."""

    def label(self, agent_id: str) -> str:
        own = f"/{agent_id}/{self.person.platform}/users/{self.person.id}"
        return f"{own}/{self.place}" if self.place else own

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
        """Parse a block's text into facts, by their ids."""
        facts = (fact(self.person, self._scope(line.book), line.text, origin, date) for line in parse(text))
        return {each.id: each for each in facts}

    def lines_of(self, facts: Iterable[Memory], limit: int) -> str:
        """The text for those of the facts that belong in this block. If it is full, the newest stay."""
        own = (each for each in facts if self.showing(self.person, each.scope) == self)
        text = render(Entry(each.scope.book, each.text) for each in own)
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


_MARKED = re.compile(r"\s*\[book:([^\]\s]+)\]\s*(.*)", re.IGNORECASE)


class Entry(NamedTuple):
    book: str | None
    text: str


def parse(value: str) -> list[Entry]:
    lines = (line for line in value.removeprefix("\ufeff").split("\n") if line.strip())
    return [
        Entry(marked[1], marked[2].strip())
        if (marked := _MARKED.fullmatch(line))
        else Entry(None, line.strip())
        for line in lines
    ]


def render(entries: Iterable[Entry]) -> str:
    return "\n".join(f"[book:{book}] {text}" if book else text for book, text in entries)


def edit(entries: list[Entry], book: str, content: str, replaces: str) -> list[Entry]:
    """Add `content` under `book`, in place of `replaces` if that is given."""
    added = _lines(book, content)
    if replaces.strip():
        return _replace(entries, book, content, replaces)
    if not added:
        raise ToolError("Give the text to remember in content.")
    return list(dict.fromkeys([*entries, *added]))


def _replace(entries: list[Entry], book: str, content: str, replaces: str) -> list[Entry]:
    text = "\n".join(entry.text for entry in entries)
    if _is_extended_already(text, content.strip(), replaces.strip()):
        return entries
    # The model sees entries as a quotation, and may copy the marks along.
    unquoted = re.sub(r"(?m)^> ", "", replaces)
    wanted = "\n".join(entry.text for entry in _lines(book, replaces if replaces in text else unquoted))
    before, found, after = text.partition(wanted) if wanted else (text, "", "")
    if not found:
        if content.strip() and set(_lines(book, content)) <= set(entries):
            return entries
        raise ToolError(
            "The text in replaces is not in what you saved about this person in this place. "
            "Copy it exactly, or leave replaces out to add an entry."
        )
    if f"\n{text}\n".count(f"\n{wanted}\n") == 1:
        at = f"\n{text}\n".index(f"\n{wanted}\n")
        before, after = text[:at], text[at + len(wanted) :]
    elif wanted in after:
        raise ToolError(NOT_ONE_ENTRY)
    first, end = before.count("\n"), len(entries) - after.count("\n")
    head = Entry(entries[first].book, before.rpartition("\n")[2])
    tail = Entry(entries[end - 1].book, after.partition("\n")[0])
    if head.book == tail.book == book:
        swapped = _lines(book, head.text + content + tail.text)
    else:
        # New words must not inherit a wider audience from the entry that they land in.
        swapped = _lines(*head) + _lines(book, content) + _lines(*tail)
    return entries[:first] + swapped + entries[end:]


def _is_extended_already(text: str, content: str, replaces: str) -> bool:
    """Whether an attempt before a crash has made this replacement already.

    After "a cat" has become "a cat and a dog", the old text is still there, and would be replaced again.
    """
    if not replaces or replaces not in content or replaces not in text:
        return False
    start = text.index(replaces) - content.index(replaces)
    return start >= 0 and text.startswith(content, start)


def _lines(book: str | None, text: str) -> list[Entry]:
    return [Entry(book, line.strip()) for line in text.replace("\0", "").splitlines() if line.strip()]
