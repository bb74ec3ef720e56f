"""Reads an operator's file of questions, as JSON, JSON Lines or CSV. No I/O."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.documents.document import Unreadable
from scrubjay.documents.plain import decode
from scrubjay.text import commented_json
from scrubjay.text.spelling import closest, plain_key

FIELDS = ("question", "answer", "pattern", "documents", "history")
_NAMES = {name: field for field in FIELDS for name in (field.rstrip("s"), f"{field.rstrip('s')}s")}
_ASKER = ("user", "human", "member", "customer")
_FENCED = re.compile(r"(?s)\A```\w*(\n.*)\n```\s*\Z")
_STARTS_AS_JSON = re.compile(r'\s*(\{|\[\s*([{"\]/]|$)|//|/\*)')


class Exchange(NamedTuple):
    question: str
    answer: str = ""


class Case(NamedTuple):
    question: str
    answer: str = ""
    pattern: re.Pattern[str] | None = None
    """Judges a reply in place of `answer`."""
    documents: tuple[str, ...] | None = None
    """Any one of these has the answer. None if the file does not say."""
    history: tuple[Exchange, ...] = ()

    @property
    def is_answerable(self) -> bool | None:
        """None if the file does not say."""
        if self.documents is not None:
            return bool(self.documents)
        return True if self.answer or self.pattern else None


def read_cases(data: bytes) -> list[Case]:
    """Return the file's questions. Raises Malformed, whose words follow the name of the file."""
    try:
        text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
    except Unreadable:
        raise Malformed("is not text. Save it as CSV or JSON.") from None
    # A list that a model has written is often saved with its code fence.
    text, cases = _FENCED.sub(r"\1", text), []
    for where, entry in _json_entries(text) if _STARTS_AS_JSON.match(text) else _csv_entries(text):
        try:
            cases.append(_case_of(entry))
        except (Malformed, re.error) as error:
            raise Malformed(f"has a fault in {where}: {str(error).rstrip('.')}.") from None
    if not cases:
        raise Malformed("has no questions.")
    return cases


def _json_entries(text: str) -> Iterator[tuple[str, object]]:
    try:
        document = commented_json.read(text)
    except Malformed as error:
        try:
            document = [commented_json.read(line) for line in text.split("\n") if line.strip()]
        except Malformed:
            raise error from None
    if isinstance(document, dict):
        lists = [
            each for key, each in document.items() if _field(key) == "question" and isinstance(each, list)
        ]
        document = lists[0] if lists else [document]
    return ((f"question {number}", entry) for number, entry in enumerate(document or (), 1))


def _csv_entries(text: str) -> Iterator[tuple[str, object]]:
    """Yield the rows under the heading. The delimiter is the one that gives that the most columns."""
    tables = []
    # A tab is first, so that in a file of one column a comma is part of the question.
    for delimiter in "\t,;|":
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t")
            headings = (row for row in rows if "question" in map(_field, row))
            if heading := next(headings, None):
                tables.append((heading, delimiter, rows.line_num))
    if not tables:
        raise Malformed('has no column named "question". Put that name above the questions.')
    heading, delimiter, line = max(tables, key=lambda table: len(table[0]))
    rest, start = io.StringIO(text).readlines()[line:], line
    rows = csv.reader(rest, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True)
    try:
        for row in rows:
            if any(map(str.strip, row[len(heading) :])):
                raise csv.Error("it has more cells than the heading")
            if any(map(str.strip, row)) and row != heading:
                yield f"line {line + 1}", list(zip(heading, row + [""] * len(heading), strict=False))
            line = start + rows.line_num
    except csv.Error as error:
        advice = f"Put a cell in quotes if it holds {delimiter!r} or a quote, and write that quote twice."
        raise Malformed(f"has a fault in line {line + 1}: {error}. {advice}") from None


def _field(name: str) -> str:
    return _NAMES.get(plain_key(name.lstrip("\ufeff")), "")


def _case_of(entry: Any) -> Case:
    """Read a JSON value, or a row's pairs of heading and cell."""
    if isinstance(entry, str):
        entry = {"question": entry}
    if not (isinstance(entry, dict) or (isinstance(entry, list) and entry and isinstance(entry[0], tuple))):
        raise Malformed('give an object, such as {"question": "How do I start?"}')
    fields: Json = {}
    for name, value in entry.items() if isinstance(entry, dict) else entry:
        if _field(name) in fields:
            raise Malformed(f"it has {_field(name)!r} twice")
        if _field(name):
            fields[_field(name)] = value
        elif meant := closest(name, FIELDS, likeness=0.85):
            raise Malformed(f"{name!r} is not a field. Write {meant!r}, or give it another name")
    if not (question := _text(fields.get("question"))):
        raise Malformed('its "question" is missing or empty')
    documents, pattern = fields.get("documents"), _text(fields.get("pattern"))
    return Case(
        question,
        _text(fields.get("answer")),
        re.compile(pattern, re.IGNORECASE) if pattern else None,
        None if documents is None else tuple(filter(None, map(_text, _items(documents, "[\n;|,]")))),
        tuple(_exchanges(_items(fields.get("history") or [], "\n"))),
    )


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        raise Malformed(f"give a text in place of {str(value)[:60]}")
    return "" if value is None else str(value).strip()


def _items(value: object, separator: str) -> list[Any]:
    """Read a list, which in a cell may be written as JSON or Python writes it, or with separators."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    if value.strip().startswith("["):
        with suppress(Malformed):
            return list(commented_json.read(value))
        value = re.sub(r"""[\[\]'"]""", "", value)
    return re.split(separator, value)


def _exchanges(turns: list[Any]) -> list[Exchange]:
    """Pair each of the asker's earlier messages with what the bot said to it."""
    exchanges: list[Exchange] = []
    for turn in turns:
        said = turn if isinstance(turn, dict) else {"text": turn}
        speaker, text = (
            said.get("speaker") or said.get("role"),
            _text(said.get("text") or said.get("content")),
        )
        if text and str(speaker or "user").lower() in _ASKER:
            exchanges.append(Exchange(text))
        elif text and exchanges:
            exchanges[-1] = exchanges[-1]._replace(answer=f"{exchanges[-1].answer}\n\n{text}".strip())
    return exchanges
