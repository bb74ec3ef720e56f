"""A passage's Markdown, reworded for a model to read. No I/O."""

import re

from scrubjay.memory.knowledge.passages import outside_code

MOST_GROWTH = 3
"""A table that would grow more than this many times stays a table, or it might not fit the prompt."""

_RELATIVE_LINK = re.compile(r"((`{1,3})[^`].*?\2)|(?<![\w\])])!?\[([^\[\]]*)\]\((?!//)[\w./%#=-]+\)")
"""Code is matched so that it stays."""
_TABLE = re.compile(r"(?m)^(?P<head>\|.*)\n\|[-:| ]+(?P<rows>(?:\n\|.*)+)")
_BETWEEN_CELLS = re.compile(r"(?<!\\)\|")
_MARKUP, _BETWEEN_WORDS = re.compile(r"(?m)^\||\|$|[`*]"), re.compile(r"_|(?<=[a-z])(?=[A-Z][a-z])")


def for_a_prompt(text: str) -> str:
    """A small model loses track of a table's columns, so each cell gets its column's name."""
    return outside_code(text, lambda prose: _TABLE.sub(_with_named_cells, _without_relative_links(prose)))


def for_an_embedding(text: str) -> str:
    """Plain words, with `maxAnswerTokens` as three. A table's head would be the same in every row."""
    text = _TABLE.sub(r"\g<rows>", _without_relative_links(text))
    return _BETWEEN_WORDS.sub(" ", _MARKUP.sub("", text).replace(" |", ":"))


def _without_relative_links(text: str) -> str:
    """They lead nowhere from a chat, and a small model cites them in place of the passage's own."""
    return _RELATIVE_LINK.sub(r"\1\3", text)


def _with_named_cells(table: re.Match[str]) -> str:
    head, *rows = map(_cells, (table["head"] + table["rows"]).split("\n"))
    if any(len(row) != len(head) for row in rows):
        return table[0]
    named = "\n".join(
        "; ".join(f"{name}: {cell}" if name else cell for name, cell in zip(head, row, strict=True) if cell)
        for row in rows
    )
    return named if len(named) <= MOST_GROWTH * len(table[0]) else table[0]


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in _BETWEEN_CELLS.split(row.removesuffix("|"))[1:]]
