"""An Excel workbook as Markdown: a heading and a table for each sheet, without what is hidden."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from io import BytesIO
from itertools import repeat
from typing import Any

from lxml import etree
from openpyxl import load_workbook

from scrubjay.documents import office
from scrubjay.documents.document import Document, Limits, left_out
from scrubjay.text.tables import as_markdown

_NOT_A_PLACEHOLDER = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
_CURRENCY = re.compile(r"\[\$([^\]-]*)[^\]]*\]|([$€£¥₹])")
_BLANK_FORMAT = ";;;"
"""The number format by which a single cell is hidden."""
_LAST_COLUMN = 16_384


def read(data: bytes, limits: Limits) -> Document:
    with office.opened(data, "xl/", limits) as archive:
        unread = office.embedded(archive, r"xl/(drawings|worksheets)/_rels/.*")
        unread |= {"comments"} if office.xml_parts(archive, r"xl/comments.*") else set()
    values, formulas = (
        load_workbook(BytesIO(data), read_only=True, data_only=is_computed, keep_links=False)
        for is_computed in (True, False)
    )
    blocks, room = [], limits.characters
    for sheet in values.worksheets:
        if sheet.sheet_state != "visible":
            unread.add("hidden sheets")
            continue
        rows = []
        for row in _rows(sheet, formulas[sheet.title], unread):
            if room < 0:
                break
            rows.append(row)
            room -= len(" | ".join(row)) + 1
        # A title above the table is not its head.
        head = next((number for number, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
        if rows:
            blocks += [f"## {sheet.title}", *(row[-1] for row in rows[:head]), as_markdown(rows[head:])]
    return Document("\n\n".join(blocks), "", room < 0, left_out(unread))


def _rows(values: Any, formulas: Any, unread: set[str]) -> Iterator[list[str]]:
    """Yield the rows that show anything, and name in `unread` the kinds of thing that are hidden."""
    # The size that a sheet declares is often wrong.
    values.reset_dimensions()
    formulas.reset_dimensions()
    for cells, sources, (is_hidden, columns) in zip(values.rows, formulas.rows, _hidden(values), strict=True):
        row = []
        for number, cell in enumerate(map(_either, cells, sources), 1):
            text = _shown(cell)
            if text and (is_hidden or number in columns or cell.number_format == _BLANK_FORMAT):
                unread.add(f"hidden {'rows' if is_hidden else 'columns' if number in columns else 'cells'}")
                text = ""
            if number not in columns:
                row.append(text)
        while row and not row[-1]:
            row.pop()
        if row:
            yield row


def _hidden(sheet: Any) -> Iterator[tuple[bool, set[int]]]:
    """Yield for each row whether it is hidden, and the numbers of the hidden columns.

    The library tells neither unless it loads the whole sheet.
    """
    columns, last = set[int](), 0
    tags = "{*}col", "{*}row", "{*}sheetData"
    for _, each in etree.iterparse(sheet._get_source(), tag=tags, resolve_entities=False):
        is_hidden = each.get("hidden") in ("1", "true")
        match etree.QName(each).localname:
            case "col" if is_hidden:
                columns.update(range(int(each.get("min")), min(int(each.get("max")), _LAST_COLUMN) + 1))
            case "row":
                # The library gives an empty row for each that the file skips.
                number = int(float(each.get("r", last + 1)))
                yield from repeat((is_hidden, columns), number - last)
                last = max(last, number)
                each.clear()
                each.getparent().remove(each)
            case "sheetData":
                return


def _either(cell: Any, source: Any) -> Any:
    """Choose a cell's result, or its formula if it was saved with none."""
    # A formula whose result is an empty text has the type "str".
    return (
        source if cell.value is None and cell.data_type != "str" and isinstance(source.value, str) else cell
    )


def _shown(cell: Any) -> str:
    """Write a value with what its format adds to its meaning: a percentage, a currency or leading zeros."""
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value).strip()
    form = cell.number_format or ""
    if "%" in _NOT_A_PLACEHOLDER.sub("", form):
        return f"{value * 100:.13g}%"
    sign = next((named or plain for named, plain in _CURRENCY.findall(form)), "")
    return sign + f"{value:.15g}".zfill(0 if form.strip("0") else len(form))
