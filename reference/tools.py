"""The page of built-in tools, from their docstrings and the schemas that the model is given."""

from collections.abc import Iterator

from reference.markdown import code, prose, table
from reference.source import details, required
from scrubjay.core.json_text import Json
from scrubjay.tools.runner import TOOLS
from scrubjay.tools.tool import Tool

INTRODUCTION = """\
These are the tools that the model can call. [The guide to tools](../tools.md) shows how to add your own, \
and says which calls wait for approval. [The limits](limits.md#built-in-tools) say how much each one gives.

A result is JSON, and a failure is `{"error": ...}`, with what to do instead. A tool acts for the person who \
asked and in the place where they asked, and no argument widens that. A *book* holds the notes of one \
server, private channel or DM, and has that place's id."""
HEADINGS = {
    "memory": "Facts and `memory.md`",
    "notes": "Notes",
    "history": "History and documents",
    "web": "The web",
    "reminders": "Reminders",
    "files": "Files",
    "added": "Finding added tools",
}
"""By the module that defines the tools."""


def blocks() -> Iterator[str]:
    yield from ("# Tools", INTRODUCTION)
    groups: dict[str, list[Tool]] = {}
    for tool in TOOLS.values():
        groups.setdefault(HEADINGS[tool.function.__module__.rpartition(".")[2]], []).append(tool)
    for heading, tools in groups.items():
        yield f"## {heading}"
        for tool in tools:
            yield from _tool(tool)


def _tool(tool: Tool) -> Iterator[str]:
    yield f"### {tool.name}"
    yield prose(required(details(tool.function), f"The tool {tool.name}, after what the model reads,"))
    yield f"The model is told: “{tool.spec.description}”"
    schema = tool.spec.parameters
    rows = [
        (
            code(name),
            "yes" if name in schema.get("required", ()) else "no",
            _kind(each),
            each.get("description", ""),
        )
        for name, each in schema.get("properties", {}).items()
    ]
    columns = 4 if any(row[3] for row in rows) else 3
    if rows:
        yield table(("Argument", "Required", "Type", "Note")[:columns], [row[:columns] for row in rows])


def _kind(schema: Json) -> str:
    if "enum" in schema:
        return "one of " + ", ".join(map(code, schema["enum"]))
    if "items" in schema:
        return f"array, each {_kind(schema['items'])}"
    fields = [f"`{name}` ({_kind(each)})" for name, each in schema.get("properties", {}).items()]
    return f"object with {' and '.join(fields)}" if fields else str(schema["type"])
