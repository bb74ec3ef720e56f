"""Tools' JSON Schemas: the plain form that every model provider takes, and what a call may hold."""

from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json, encode

# Bounds cost a small model tokens in every turn, and a call that breaks one is told so.
_LEFT_OUT = {"title", "default", "minLength", "maxLength", "maxItems", "minimum", "definitions"}
_CORRECT = "Correct the arguments and call again."
_UNIONS = ("anyOf", "oneOf", "allOf")
_MOST_REFERENCES = 200
"""A few references to references can stand for an enormous schema."""


def plain_schema(root: Json, tells_defaults: bool = False) -> Json:
    """Without references, titles, defaults or nullable unions, which some providers refuse.

    With `tells_defaults`, a field's description says what its default is, and whether it may be null.
    """
    followed = count()

    def plain(schema: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(schema, dict):
            return schema
        schema = dict(schema)
        for union in _UNIONS:
            if isinstance(schema.get(union), list):
                options = [plain(each, within) for each in schema.pop(union) if each != {"type": "null"}]
                is_one = len(options) == 1 and isinstance(options[0], dict)
                schema = (options[0] if is_one else {union: options} if options else {}) | schema
        if isinstance(reference := schema.pop("$ref", None), str):
            if reference in within or next(followed) > _MOST_REFERENCES:
                return plain({"type": "object"} | schema, within)
            return plain(_target(root, reference) | schema, (*within, reference))
        if isinstance(types := schema.get("type"), list) and len(set(map(str, types)) - {"null"}) == 1:
            schema["type"] = next(each for each in types if each != "null")
        if schema.get("type") == "array":
            schema.setdefault("items", {})
        return {key: part(key, value, within) for key, value in schema.items() if _is_kept(key, value)}

    def part(key: str, value: Any, within: tuple[str, ...]) -> Any:
        if key in ("properties", "patternProperties") and isinstance(value, dict):
            return {name: told(field, plain(field, within)) for name, field in value.items()}
        if key in ("prefixItems", "items") and isinstance(value, list):
            return [plain(each, within) for each in value]
        return value if key == "const" else plain(value, within)

    def told(written: Any, field: Any) -> Any:
        if not (tells_defaults and isinstance(written, dict) and isinstance(field, dict)):
            return field
        notes = []
        if written.get("default") is not None:
            notes.append(f"Default: {encode(written['default']).decode()}.")
        # Where null is the default, leaving the field out says the same.
        if written.get("default", True) is not None and _takes_null(root, [written]):
            notes.append("May be null.")
        if not notes:
            return field
        return field | {"description": " ".join([str(field.get("description", "")), *notes]).strip()}

    schema: Json = plain(root, ())
    return schema


def with_nulls(schema: Json) -> Json:
    """Let each optional field of a plain schema be null, which models write for one that they leave out."""

    def nullable(field: Json) -> Json:
        if not isinstance(field.get("type"), str):
            return field
        choices = {"enum": [*field["enum"], None]} if "enum" in field else {}
        return field | {"type": list(dict.fromkeys([field["type"], "null"]))} | choices

    required = _list(schema.get("required"))
    fields = {
        name: each if name in required else nullable(each) for name, each in _properties(schema).items()
    }
    return schema | {"properties": fields}


def fields_of(root: Json) -> Json:
    """The schemas of an object's fields by name, with those that only its unions or references give."""
    fields: Json = {}
    for part in _parts(root, [root]):
        for name, field in _properties(part).items():
            fields.setdefault(name, field)
    return fields


def require_known(root: Json, arguments: Json) -> None:
    """Raise ToolError for an argument, at any depth, that the schema lacks. Most tools would ignore it."""
    for path, known in _unknown(root, [root], arguments, ()):
        advice = f"Use only {', '.join(known)}." if known else "It takes none."
        raise ToolError(f"{_CORRECT} There is no {path[:200]}. {advice[:1000]}")


def invalid_arguments(error: ValidationError) -> ToolError:
    """Tell the model which of a call's arguments are wrong, and why."""
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
    return ToolError(f"{_CORRECT} {'; '.join(faults)}.")


def without_idle_nulls(root: Json, arguments: Json) -> Json:
    """Drop each null that its field cannot take. Models write one for an argument that they leave out."""
    parts = _parts(root, [root])

    def is_meant(name: str) -> bool:
        fields = [_properties(part)[name] for part in parts if name in _properties(part)]
        is_typed = any({"type", "enum", "const"} & each.keys() for each in _parts(root, fields))
        is_required = any(name in _list(part.get("required")) for part in parts)
        return is_required or not is_typed or _takes_null(root, fields)

    return {name: value for name, value in arguments.items() if value is not None or is_meant(name)}


def _unknown(
    root: Json, schemas: list[Any], value: object, path: tuple[str, ...]
) -> Iterator[tuple[str, list[str]]]:
    """The path of each key that none of these schemas has, with the keys that they do have."""
    if not (isinstance(value, dict | list) and (parts := _parts(root, schemas))):
        return
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown(root, [_item(part, index) for part in parts], item, (*path, str(index)))
        return
    known = list(dict.fromkeys(name for part in parts for name in _properties(part)))
    others = [schema for part in parts for schema in _for_other_keys(part)]
    if path:
        # A nested object that names no field is a free-form one.
        is_free_form = not known or any(map(_is_any_object, parts))
    else:
        # A tool that takes no arguments says so with empty `properties`, or by forbidding others.
        is_free_form = not any("properties" in p or p.get("additionalProperties") is False for p in parts)
    for name, item in value.items():
        if name in known:
            yield from _unknown(root, [_properties(part).get(name) for part in parts], item, (*path, name))
        elif others:
            yield from _unknown(root, others, item, (*path, name))
        elif not is_free_form:
            yield ".".join((*path, name)), known


def _parts(root: Json, schemas: list[Any]) -> list[Json]:
    """The schemas, and all that their unions and references lead to, each once."""
    found: dict[int, Json] = {}
    waiting = schemas[::-1]
    while waiting:
        if isinstance(schema := waiting.pop(), dict) and id(schema) not in found:
            found[id(schema)] = schema
            waiting += [each for union in _UNIONS for each in _list(schema.get(union))][::-1]
            waiting += [schema.get("then"), schema.get("else")]
            if isinstance(schema.get("$ref"), str):
                waiting.append(_target(root, schema["$ref"]))
    return list(found.values())


def _properties(schema: Json) -> Json:
    fields = schema.get("properties")
    return fields if isinstance(fields, dict) else {}


def _for_other_keys(schema: Json) -> list[Any]:
    """The schemas for keys that an object does not name. With none, it takes no such key."""
    patterns = schema.get("patternProperties")
    others = list(patterns.values()) if isinstance(patterns, dict) else []
    return [each for each in (*others, schema.get("additionalProperties", False)) if each is not False]


def _is_any_object(schema: Json) -> bool:
    return schema.get("type") == "object" and not {"properties", "$ref", *_UNIONS} & schema.keys()


def _item(schema: Json, index: int) -> object:
    first = _list(schema.get("prefixItems")) or _list(schema.get("items"))
    return first[index] if index < len(first) else schema.get("items")


def _takes_null(root: Json, schemas: list[Any]) -> bool:
    return any(
        "null" in (part.get("type"), *_list(part.get("type")))
        or None in _list(part.get("enum"))
        or part.get("nullable") is True
        for part in _parts(root, schemas)
    )


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _is_kept(key: str, value: object) -> bool:
    if key == "additionalProperties":
        return value is not False
    return key not in _LEFT_OUT and key != "discriminator" and not key.startswith(("$", "x-"))


def _target(root: Json, reference: str) -> Json:
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): each for index, each in enumerate(target)}
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target if isinstance(target, dict) and reference.startswith("#") else {}
