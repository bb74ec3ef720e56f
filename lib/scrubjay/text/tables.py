"""Markdown tables for a reader that cannot draw them: aligned in a code block, or as a list."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import regex

from scrubjay.text.enclosures import find_enclosures

MAX_WIDTH = 60
"""About what a code block holds in a narrow window before its lines wrap."""
MAX_LABEL_CHARACTERS = 60
"""A list repeats each heading on every row, so a longer one is given once, above it."""
MAX_GROWTH = 3
"""How many times longer a table may get when its cells are named, so that it still fits a prompt."""

_RULE_CELL = re.compile(r":?-+:?")
_PARTIAL_RULE = re.compile(r"[ \t|:-]*")
_BAR = re.compile(r"\\.|`[^`]*`|(?P<bar>\|)")
_BAR_OUTSIDE_SPOILERS = re.compile(r"\\.|`[^`]*`|\|\|[^|]+\|\||(?P<bar>\|)")
_STYLE = re.compile(r"`([^`]+)`|\*\*([^*]+)\*\*|(?<![\w*])\*(?! )([^*]+)\*(?![\w*])|\\(\|)")
_DEAD_IN_CODE = re.compile(r"\|\||\]\(|https?://|<(?:[@#:]|[at]:|br)|```|~~")
_BREAK = re.compile(r"<br ?/?>")


class _Table(NamedTuple):
    start: int
    end: int
    """The lines that it takes."""
    rule: list[str]
    rows: list[list[str]]
    """The headings first."""


def redraw_tables(text: str, running: bool = False) -> str:
    """While `running`, a table is held back until it ends, since each row can change how all are drawn."""
    if "|" not in text:
        return text
    lines = text.split("\n")
    free = list(_start_in_prose(text, lines))
    drawn: list[str] = []
    position = 0
    for table in _tables(lines, free):
        drawn += lines[position : table.start]
        if running and table.end >= len(lines) - 1:
            return "\n".join(drawn)
        drawn.append(_as_block(table) or _as_list(table.rows))
        position = table.end
    end = _before_possible_table(lines, free) if running else len(lines)
    return "\n".join(drawn + lines[position:end])


def with_named_cells(text: str) -> str:
    """Reword each table as a line a row, such as `Name: Ada; Role: admin`.

    A small model loses track of a table's columns. A table stays as it is if it is ragged, if it is indented
    as code may be, or if it would grow too much.
    """
    lines = text.split("\n")
    for table in reversed(list(_tables(lines, list(_start_in_prose(text, lines))))):
        (headings, *rows), source = table.rows, "\n".join(lines[table.start : table.end])
        if rows and source.startswith("|") and all(len(row) == len(headings) for row in rows):
            named = "\n".join("; ".join(_labelled(row, headings)) for row in rows)
            if len(named) <= MAX_GROWTH * len(source):
                lines[table.start : table.end] = [named]
    return "\n".join(lines)


def as_markdown(rows: Sequence[Sequence[str]]) -> str:
    """Write rows of plain text as a table, with the first as its head."""
    width = max(map(len, rows), default=0)
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)
    lines = [f"| {' | '.join([*row, *[''] * (width - len(row))])} |" for row in cells]
    return "\n".join([*lines[:1], "|---" * width + "|", *lines[1:]]) if width else ""


def without_padding(prose: str) -> str:
    """Write each table as a block of its own, in its shortest form, however its source aligns it."""
    if "|" not in prose:
        return prose
    lines = prose.split("\n")
    for table in reversed(list(_tables(lines, [True] * len(lines)))):
        head, *rows = (f"| {' | '.join(row)} |" for row in table.rows)
        gap = [""] if table.start and lines[table.start - 1] else []
        lines[table.start : table.end] = [*gap, head, "|---" * len(table.rule) + "|", *rows]
    return "\n".join(lines)


def _labelled(row: list[str], labels: list[str]) -> list[str]:
    """Put its column's label, if there is one, before each cell that is not empty."""
    pairs = zip_longest(labels, row, fillvalue="")
    return [f"{label}: {cell}" if label else cell for label, cell in pairs if cell]


def _start_in_prose(text: str, lines: list[str]) -> Iterator[bool]:
    enclosed = bytearray(len(text) + 2)
    for found in find_enclosures(text):
        # Not spoilers: two rows with an empty cell each would pass for one.
        if found.is_block:
            enclosed[found.start : found.end] = b"\1" * (found.end - found.start)
    offset = 0
    for line in lines:
        yield not any(enclosed[offset : offset + len(line) + 1])
        offset += len(line) + 1


def _tables(lines: list[str], free: list[bool]) -> Iterator[_Table]:
    start = 0
    while start < len(lines) - 1:
        end = start + 1
        rule = _cells(lines[end], _BAR) if free[start] and free[end] and "|" in lines[end] else []
        is_rule = rule and all(_RULE_CELL.fullmatch(cell) for cell in rule)
        if is_rule and (headings := _row(lines[start], len(rule))) and len(headings) == len(rule):
            rows, end = [headings], end + 1
            while end < len(lines) and free[end] and (row := _row(lines[end], len(rule))):
                rows.append(row)
                end += 1
            yield _Table(start, end, rule, rows)
        start = end


def _row(line: str, columns: int) -> list[str] | None:
    cells = _cells(line, _BAR)
    if "|" not in line or line.lstrip().startswith(">"):
        return None
    if "||" not in line:
        return cells
    # Each `||` is an empty cell or one end of a spoiler, and only the count can tell which.
    hidden = _cells(line, _BAR_OUTSIDE_SPOILERS)
    if len(cells) == columns:
        return cells
    return hidden if line.count("||") % 2 == 0 and hidden != cells else None


def _cells(line: str, bars: re.Pattern[str]) -> list[str]:
    line = line.strip()
    cuts = [-1, *(found.start() for found in bars.finditer(line) if found["bar"]), len(line)]
    cells = [line[cuts[n] + 1 : cuts[n + 1]].strip() for n in range(len(cuts) - 1)]
    return cells[cuts[1] == 0 : len(cells) - (cuts[-2] == len(line) - 1)]


def _before_possible_table(lines: list[str], free: list[bool]) -> int:
    last = len(lines) - 1
    if (
        last
        and free[last - 1]
        and "|" in lines[last - 1].replace("||", "")
        and _PARTIAL_RULE.fullmatch(lines[last])
    ):
        return last - 1
    return last if free[last] and re.match(r"\s*\|(?!\|)", lines[last]) else last + 1


def _as_block(table: _Table) -> str | None:
    columns = len(table.rule)
    if columns > MAX_WIDTH or any(
        len(row) > columns or _DEAD_IN_CODE.search(" ".join(row)) for row in table.rows
    ):
        return None
    rows = [[_plain(cell) for cell in row] + [""] * (columns - len(row)) for row in table.rows]
    widths = [max(1, *map(_width, column)) for column in zip(*rows, strict=True)]
    if sum(widths) + 2 * (columns - 1) > MAX_WIDTH:
        return None
    rows.insert(1, ["-" * width for width in widths])
    lines = ("  ".join(map(_padded, row, widths, table.rule)).rstrip() for row in rows)
    return "\n".join(["```", *lines, "```"])


def _as_list(rows: list[list[str]]) -> str:
    headings, *body = ([_BREAK.sub(" ", cell) for cell in row] for row in rows)
    labelled = bool(body) and max(map(len, headings)) <= MAX_LABEL_CHARACTERS
    labels = headings if labelled else []
    lines = []
    for row in body if labelled else [headings, *body]:
        items = _labelled(row, labels)
        lines += [f"  - {item}" if n else f"- {item}" for n, item in enumerate(items)]
    return "\n".join(lines)


def _plain(cell: str) -> str:
    return _STYLE.sub(lambda found: found[found.lastindex or 0].replace("\\|", "|"), cell)


def _padded(cell: str, width: int, rule: str) -> str:
    room = width - _width(cell)
    left = (room // 2 if rule.startswith(":") else room) if rule.endswith(":") else 0
    return " " * left + cell + " " * (room - left)


def _width(cell: str) -> int:
    # No cell this long fits a block, and \X is quadratic on a row of flags.
    if cell.isascii() or len(cell) > 10 * MAX_WIDTH:
        return len(cell)
    graphemes = regex.findall(r"\X", cell)
    return sum(
        1 + (unicodedata.east_asian_width(each[0]) in ("W", "F") or "\ufe0f" in each) for each in graphemes
    )
