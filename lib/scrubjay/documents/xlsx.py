"""An Excel workbook as Markdown: a heading and a table for each visible sheet."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from io import BytesIO
from typing import Any

from openpyxl import load_workbook

from scrubjay.documents import office
from scrubjay.documents.document import Document, Limits, left_out
from scrubjay.text.tables import as_markdown

_NOT_A_PLACEHOLDER = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
_CURRENCY = re.compile(r"\[\$([^\]-]*)[^\]]*\]|([$€£¥₹])")


def read(data: bytes, limits: Limits) -> Document:
    with office.opened(data, "xl/", limits) as archive:
        unread = office.embedded(archive, r"xl/(drawings|worksheets)/_rels/.*")
        unread |= {"comments"} if office.xml_parts(archive, r"xl/comments.*") else set()
    values, formulas = (
        load_workbook(BytesIO(data), read_only=True, data_only=is_computed, keep_links=False)
        for is_computed in (True, False)
    )
    blocks, room = [], limits.characters
    for sheet in (each for each in values.worksheets if each.sheet_state == "visible"):
        rows = []
        for row in _rows(sheet, formulas[sheet.title]):
            if room < 0:
                break
            rows.append(row)
            room -= len(" | ".join(row)) + 1
        # A title above the table is not its head.
        head = next((number for number, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
        if rows:
            blocks += [f"## {sheet.title}", *(row[-1] for row in rows[:head]), as_markdown(rows[head:])]
    return Document("\n\n".join(blocks), "", room < 0, left_out(unread))


def _rows(values: Any, formulas: Any) -> Iterator[list[str]]:
    """Yield the rows that are not empty. A formula that was saved with no result is given as it is."""
    # The size that a sheet declares is often wrong.
    values.reset_dimensions()
    formulas.reset_dimensions()
    for cells, sources in zip(values.rows, formulas.rows, strict=True):
        row = [_shown(_either(cell, source)) for cell, source in zip(cells, sources, strict=True)]
        while row and not row[-1]:
            row.pop()
        if row:
            yield row


def _either(cell: Any, source: Any) -> Any:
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
