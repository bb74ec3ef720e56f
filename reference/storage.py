"""The page of the workspace's files, from the collections and from the modules that write each format."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

from reference.markdown import capitalised, code, number, prose, table
from reference.source import Undescribed, details, required, sources
from scrubjay.app.jobs.catalog import COLLECTIONS
from scrubjay.core import layout
from scrubjay.memory.facts.record import Memory
from scrubjay.memory.history import context_file, log
from scrubjay.storage.collection import DAY_SECONDS, HOUR_SECONDS
from scrubjay.storage.formats import FORMAT_VERSION
from scrubjay.storage.records import Records

JSON_LINES = """\
The `.jsonl` files are UTF-8, with one JSON object a line. Readers accept a BOM, CRLF, blank lines and a \
torn last line, and keep fields that they do not know."""
EXAMPLE = """\
```json
{"date":"2026-03-02T09:15:00.000Z","ts":"1772442900.000100","user":"U024BE7LH","userName":"example",\
"text":"hello","attachments":[],"isBot":false}
```"""
MEMORIES = """\
A book's notes are in `notes/`, and a person's facts are in `.state/people/<platform>/<user>.jsonl`. Both \
have one current memory a line, oldest first, and earlier versions are in `.state/versions/`. A note that \
you add needs only the first three fields."""


def blocks() -> Iterator[str]:
    yield "# Storage"
    yield "A workspace is a folder or `gs://bucket/prefix`, with the same layout in both."
    yield from (
        prose(details(layout)),
        JSON_LINES,
        prose(details(_docstring("storage.rewrite", "UNFLUSHED"))),
    )
    yield from _log()
    yield from ("## context.jsonl", f"This is what the agent saw and did. {prose(details(context_file))}")
    yield from _memories()
    yield from _state()
    yield from ("## A damaged file", prose(_docstring("storage.records", "DAMAGED")))
    guards = ", ".join(code(c.name) for c in COLLECTIONS if isinstance(c, Records) and c.guards_privacy)
    yield (
        f"Some files stay where they are, because carrying on without them would show what someone has "
        f"hidden or erased: those of {guards}. Whatever needs one fails, and the log names it."
    )
    yield from ("## Format versions", f"`.state/format` holds the version, which is **{FORMAT_VERSION}**.")
    yield prose(_docstring("storage.formats", "FORMAT_VERSION"))


def _docstring(module: str, name: str) -> str:
    return required(sources()[module].assignments()[name].docstring, name)


def _log() -> Iterator[str]:
    source = sources()["memory.history.log"]
    found = (node for node in ast.walk(source.definition("line_of")) if isinstance(node, ast.Dict))
    optional, always = (
        [
            (code(name := key.value), required(" ".join(source.comment_above(key)), f"The field {name!r}"))
            for key in node.keys
            if isinstance(key, ast.Constant)
        ]
        for node in islice(found, 2)
    )
    yield from ("## log.jsonl", f"This is what was said. {prose(details(log))}", EXAMPLE)
    yield table(("Every line has", "Meaning"), always)
    yield table(("Where it applies", "Meaning"), optional)


def _memories() -> Iterator[str]:
    fields = sources()["memory.facts.record"].assignments("Memory")
    rows = [
        (code(field.serialization_alias or name), required(fields[name].docstring, f"Memory.{name}"))
        for name, field in Memory.model_fields.items()
    ]
    yield from ("## Memories", MEMORIES, table(("Field", "Meaning"), rows))


def _state() -> Iterator[str]:
    catalog = sources()["app.jobs.catalog"]
    modules = {
        alias.name: str(node.module).removeprefix("scrubjay.")
        for node in catalog.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    listed = catalog.assignments()["COLLECTIONS"].node
    assert isinstance(listed, ast.AnnAssign) and isinstance(listed.value, ast.Tuple)
    yield "## .state/"
    yield (
        "Each name is a folder, or one file such as `erased.json`. "
        "Where a time is given, a file is deleted that long after its last change."
    )
    for heading, _, rows in catalog.groups((each, each) for each in listed.value.elts):
        names = [node.id for row in rows for node in ast.walk(row) if isinstance(node, ast.Name)]
        yield f"### {heading}"
        yield table(("Name", "Holds", "If it is lost", "Kept for"), [_row(modules[n], n) for n in names])


def _row(module: str, name: str) -> tuple[str, ...]:
    collection = sources()[module].values[name]
    described = " ".join(_docstring(module, name).partition("\n\n")[0].split())
    if not (parts := re.fullmatch(r"(.+) If it is lost, (.+)", described)):
        raise Undescribed(f'Say what {name} holds, and then "If it is lost, ...".')
    return code(collection.name), parts[1], capitalised(parts[2]), _time(collection.keep_seconds)


def _time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    amount, unit = (
        (seconds / DAY_SECONDS, "day") if seconds >= DAY_SECONDS else (seconds / HOUR_SECONDS, "hour")
    )
    return f"{number(amount)} {unit}{'' if amount == 1 else 's'}"
