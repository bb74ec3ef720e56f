"""What a source of excerpts is, and the words that all sources use for names, dates and links. No I/O."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

from scrubjay.core.chat import Channel, Person
from scrubjay.core.json_text import Json, encode
from scrubjay.memory.context import Context
from scrubjay.memory.history.history import Checked, History
from scrubjay.memory.history.record import Reference
from scrubjay.memory.workspace import Workspace
from scrubjay.turn.prompt import Section

MAX_NAME_CHARACTERS = 40
"""Limit (The conversation): A name is given up to {} characters. Past it, it is cut."""
NOT_FOR_YOU = "not for you to see now"


class Item(NamedTuple):
    """One thing that a past turn was given or did, as `why` shows it. All of it is plain text."""

    label: str = ""
    text: str = ""
    note: str = ""
    """What has become of it since."""
    link: str = ""

    @classmethod
    def of(cls, checked: Checked) -> "Item":
        if not (message := checked.message):
            return cls(note=checked.fate)
        return cls(message.author.display_name or message.author.name, message.whole_text, checked.fate)


class Review(NamedTuple):
    """Who is looking back at a past turn, and what is needed to read its references."""

    workspace: Workspace
    history: History
    channel: Channel
    """Where the turn was."""
    reader: Context | None = None
    """None for the operator, who may see everything."""


class Source(NamedTuple):
    """Something that a prompt draws on. A new one needs a module and a row in `SOURCES`, and nothing else."""

    name: str
    """What its references have as their `source`."""
    title: str
    """Its heading in `why`."""
    find: Callable[[Context], Sequence[Section]]
    read: Callable[[Review, Sequence[Reference]], list[Item]]
    """Shows what the references point to today."""
    is_optional: bool = True
    """The turn goes on without it if it fails or is slow."""
    goes_first: bool = False
    """It takes its room before the others, and they do not repeat its messages."""


def first_that_fit(sizes: Iterable[int], room: int) -> list[int]:
    """Return the positions of those that fit when each is taken in turn."""
    kept = []
    for position, size in enumerate(sizes):
        if size <= room:
            kept.append(position)
            room -= size
    return kept


def framed(kind: str, facts: Json) -> str:
    return f"[{kind}] {encode(facts).decode()}"


def plain(name: str) -> str:
    """Make a name safe outside a quotation, with no mark that could frame text or end a sentence."""
    return " ".join(re.sub(r'[\[\](){}<>#:;,!?"\0]|\.(?=\s|$)', " ", name).split())[:MAX_NAME_CHARACTERS]


def name_of(person: Person) -> str:
    return plain(person.display_name) or plain(person.name) or "someone"


def who(person: Person, is_bot: bool = False) -> str:
    name, username = name_of(person), plain(person.name)
    facts = ["a bot" if is_bot else "", f"username {username}" if username != name else "", f"id {person.id}"]
    return f"{name} ({', '.join(filter(None, facts))})"


def time_of(date: datetime) -> str:
    return f"{date.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def address(link: str) -> str:
    return quote(link, safe="%/:?#=&@+~,;!$'()*")
