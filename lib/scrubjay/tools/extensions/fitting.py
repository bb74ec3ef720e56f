"""Fits an added tool's arguments to what providers take, since one that they refuse fails a whole request.

Anthropic is the strictest. It wants valid JSON Schema of draft 2020-12, and only some characters in a name.
"""

import re
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from scrubjay.core.json_text import Json, encode
from scrubjay.text.schemas import fields_of
from scrubjay.tools.extensions.added import AddedTool, Caller

_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_TYPES = ("array", "boolean", "integer", "number", "object", "string")


class Fitted(NamedTuple):
    parameters: Json
    renamed: dict[str, str]
    """The tool's own name for each argument that the model knows by another."""


def fitted(parameters: Json) -> Fitted:
    """Rename each argument whose name would be refused, and put each such schema into words."""
    fields, names = parameters.get("properties") or {}, dict[str, str]()
    for name in fields:
        stem = re.sub(r"[^a-zA-Z0-9_.-]+", "_", name).strip("_")[:60] or "argument"
        spellings = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        free = (each for each in spellings if each not in fields and each not in names.values())
        names[name] = name if _NAME.fullmatch(name) else next(free)
    if not names:
        return Fitted(parameters, {})
    changes: Json = {"properties": {names[name]: _takable(field) for name, field in fields.items()}}
    if "required" in parameters:
        changes["required"] = [names.get(name, name) for name in parameters["required"]]
    return Fitted(parameters | changes, {new: old for old, new in names.items() if new != old})


def with_names(tool: AddedTool, renamed: dict[str, str]) -> AddedTool:
    """Return a tool that takes the model's names for its arguments, and passes on its own."""
    if not renamed:
        return tool

    def run(arguments: Json, caller: Caller) -> object:
        return tool.run({renamed.get(name, name): value for name, value in arguments.items()}, caller)

    shown = {old: new for new, old in renamed.items()}
    fields = {shown.get(name, name): field for name, field in fields_of(tool.schema).items()}
    return replace(tool, schema=tool.schema | {"properties": fields}, run=run)


def _takable(field: Json) -> Json:
    # Imported here, since a turn that reads a stored list has no need of it.
    from jsonschema import Draft202012Validator as Validator

    if _has_plain_names(field) and Validator(Validator.META_SCHEMA).is_valid(field):
        return field
    rest = encode({key: value for key, value in field.items() if key != "description"}).decode()
    kept: Json = {"type": field["type"]} if field.get("type") in _TYPES else {}
    if field.get("type") == "array":
        kept["items"] = {}
    return kept | {"description": f"{field.get('description', '')} Its JSON Schema: {rest}".strip()}


def _has_plain_names(part: Any) -> bool:
    if isinstance(part, dict):
        names = part["properties"] if isinstance(part.get("properties"), dict) else ()
        return all(map(_NAME.fullmatch, names)) and all(map(_has_plain_names, part.values()))
    return not isinstance(part, list) or all(map(_has_plain_names, part))
