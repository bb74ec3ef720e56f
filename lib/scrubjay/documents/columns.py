"""Finds the tables of a page from where its words stand, since a PDF does not mark them. No I/O."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

GAP = 0.8
"""A space of this many times a line's height ends a cell."""
ROW_GAP = 3
"""One of this many ends a table."""
MAX_COLUMNS, MAX_LINES_OF_A_CELL = 50, 8
_LIST_MARK = re.compile(r"\W{1,2}|o|[(\[]?(\w|\d+|[ivx]+)[.)\]]|[\d.]+")


class Box(NamedTuple):
    """A stretch of the page's text, and where it is drawn. Heights count upwards."""

    start: int
    end: int
    left: float
    bottom: float
    right: float
    top: float

    def joined(self, later: "Box") -> "Box":
        corners = (*map(min, self[2:4], later[2:4]), *map(max, self[4:], later[4:]))
        return Box(self.start, later.end, *corners)

    def is_level_with(self, other: "Box") -> bool:
        shared = min(self.top, other.top) - max(self.bottom, other.bottom)
        return shared > 0.3 * min(self.top - self.bottom, other.top - other.bottom)

    def is_in_line_with(self, other: "Box") -> bool:
        return self.left < other.right and other.left < self.right


class Table(NamedTuple):
    start: int
    end: int
    rows: list[list[str]]


def tables_in(text: str, words: Iterable[Box]) -> Iterator[Table]:
    """Find each run of rows whose cells line up. The words come in the order of the text."""
    for rows in _runs(_rows(text, _phrases(words))):
        while rows and len(rows[-1]) == 1 and rows[-1][0].is_in_line_with(rows[0][0]):
            rows = rows[:-1]
        if sum(len(row) > 1 for row in rows) and len(rows) > 1 and (cells := _in_columns(text, rows)):
            is_list = len(cells[0]) == 2 and all(_LIST_MARK.fullmatch(row[0] or "-") for row in cells)
            if not is_list:
                yield Table(rows[0][0].start, rows[-1][-1].end, cells)


def _phrases(words: Iterable[Box]) -> list[Box]:
    phrases: list[Box] = []
    for word in words:
        last = phrases[-1] if phrases else None
        if last and last.is_level_with(word) and word.left - last.right < GAP * (word.top - word.bottom):
            phrases[-1] = last.joined(word)
        else:
            phrases.append(word)
    return phrases


def _rows(text: str, phrases: list[Box]) -> list[list[Box]]:
    """Group phrases that stand side by side. A cell's further lines are written before the next cell."""
    rows: list[list[Box]] = []
    for phrase in phrases:
        row, height = rows[-1] if rows else [], phrase.top - phrase.bottom
        rise = (phrase.top - min(each.bottom for each in row)) / (height or 1) if row else 0
        if 0.3 < rise < MAX_LINES_OF_A_CELL and phrase.left > row[-1].right:
            # The lines that it also stands beside were the start of the first cell.
            while len(row) == 1 and len(rows) > 1 and len(rows[-2]) == 1:
                earlier = rows[-2][0]
                if earlier.right > phrase.left or earlier.bottom > phrase.top - 0.3 * height:
                    break
                if not _goes_on(earlier, row[0]):
                    break
                row[0] = rows.pop(-2)[0].joined(row[0])
            row.append(phrase)
        elif (
            len(row) > 1
            and phrase.left > row[-2].right
            and _goes_on(row[-1], phrase)
            # A number under a number is the next row's.
            and any(map(str.isalpha, text[row[-1].start : row[-1].end]))
        ):
            row[-1] = row[-1].joined(phrase)
        else:
            rows.append([phrase])
    return rows


def _goes_on(cell: Box, below: Box) -> bool:
    return cell.is_in_line_with(below) and abs(cell.bottom - below.top) < (below.top - below.bottom) / 2


def _runs(rows: list[list[Box]]) -> Iterator[list[list[Box]]]:
    """Group the rows that follow each other closely. A line that crosses columns ends a run."""
    run: list[list[Box]] = []
    for row in rows:
        if run:
            gap = min(each.bottom for each in run[-1]) - max(each.top for each in row)
            height = min(each.top - each.bottom for each in row)
            crosses = len(row) == 1 and any(sum(map(row[0].is_in_line_with, each)) > 1 for each in run)
            if crosses or not -height < gap < ROW_GAP * height:
                yield run
                run = []
        if run or len(row) > 1:
            run.append(row)
    yield run


def _in_columns(text: str, rows: list[list[Box]]) -> list[list[str]]:
    """Put each cell's text in its column. Gives nothing if the cells do not line up."""
    fullest = max(rows, key=len)
    if len(fullest) > MAX_COLUMNS:
        return []
    # A cell that spans columns says nothing of where they are.
    narrow = (cell for row in rows for cell in row if sum(map(cell.is_in_line_with, fullest)) < 2)
    columns: list[Box] = []
    for cell in sorted(narrow, key=lambda each: each.left):
        if columns and cell.left < columns[-1].right:
            columns[-1] = columns[-1].joined(cell)
        else:
            columns.append(cell)
    cells = [[""] * len(columns) for _ in rows]
    for row, texts in zip(rows, cells, strict=True):
        for cell in row:
            column = next((n for n, each in enumerate(columns) if cell.is_in_line_with(each)), None)
            if column is None or texts[column]:
                return []
            texts[column] = " ".join(text[cell.start : cell.end].split())
    return _under_their_names(cells) if len(columns) <= MAX_COLUMNS else []


def _under_their_names(cells: list[list[str]]) -> list[list[str]]:
    """Numbers that are set to the right may lie wholly beside their column's name, as if in the next one."""
    columns = [list(each) for each in zip(*cells, strict=True)]
    for named, following in pairwise(columns):
        if any(map(str.isalpha, named[0])) and not any(named[1:]) and not following[0]:
            following[0], named[0] = named[0], ""
    return [list(row) for row in zip(*filter(any, columns), strict=True)]
