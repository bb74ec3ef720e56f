"""JSON Schemas in the plain form that every model provider takes."""

from itertools import count
from typing import Any

from scrubjay.text.json_text import Json

# Bounds cost a small model tokens in every turn, and a call that breaks one is told so.
_LEFT_OUT = {"title", "default", "minLength", "maxLength", "maxItems", "minimum", "definitions"}
_UNIONS = ("anyOf", "oneOf", "allOf")
_MOST_REFERENCES = 200
"""A few references to references can stand for an enormous schema."""


def plain_schema(root: Json) -> Json:
    """Without references, titles or nullable unions, which some providers refuse."""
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
        if key == "properties" and isinstance(value, dict):
            return {name: plain(field, within) for name, field in value.items()}
        if key == "prefixItems" and isinstance(value, list):
            return [plain(each, within) for each in value]
        return plain(value, within)

    schema: Json = plain(root, ())
    return schema


def _is_kept(key: str, value: object) -> bool:
    if key == "additionalProperties":
        return value is not False
    return key not in _LEFT_OUT and key != "discriminator" and not key.startswith(("$", "x-"))


def _target(root: Json, reference: str) -> Json:
    target: Any = root
    for step in reference.split("/")[1:]:
        target = target.get(step) if isinstance(target, dict) else None
    return target if isinstance(target, dict) and reference.startswith("#") else {}
