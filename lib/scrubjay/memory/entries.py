"""A person's facts as lines of text: how a Letta block shows them, and how the model edits them. No I/O."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from scrubjay.errors import ToolError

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
    return entries + [entry for entry in dict.fromkeys(added) if entry not in entries]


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
    """Swapping "a cat" for "a cat and a dog" finds its target again when a crash repeats it."""
    if not replaces or replaces not in content or replaces not in text:
        return False
    start = text.index(replaces) - content.index(replaces)
    return start >= 0 and text.startswith(content, start)


def _lines(book: str | None, text: str) -> list[Entry]:
    return [Entry(book, line.strip()) for line in text.replace("\0", "").splitlines() if line.strip()]
