"""JSON in and out, for text that strangers wrote."""

import json
from bisect import bisect_right
from typing import Any

from scrubjay.core.errors import Malformed

Json = dict[str, Any]
MAX_NESTING = 64
"""Limit (Requests): JSON may be nested {} levels deep, a job's wrapping included. Past it, the reply is 400,
with the reason.
"""
SHAPE_ERRORS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What comes of reading JSON that lacks the expected shape. Their text may quote it, so never log that."""

# Legal inside a JSON string, but many readers would end a line at them.
_LINE_BREAKS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}


def encode(value: object) -> bytes:
    """One line of UTF-8. A lone surrogate, which UTF-8 cannot hold, becomes a question mark."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.translate(_LINE_BREAKS).encode(errors="replace")


def decode(data: bytes | str) -> Any:
    """Parse JSON into a value whose strings are all valid Unicode. NaN and infinity become null."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Malformed("The body is not valid JSON.") from error
    _check_nesting(value)
    return json.loads(encode(value), parse_constant=lambda _: None)


def decode_object(data: bytes | str) -> Json:
    value = decode(data)
    if not isinstance(value, dict):
        raise Malformed("The body is not a JSON object.")
    return value


def _check_nesting(value: object) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise Malformed(f"The body is nested more than {MAX_NESTING} levels deep.")


def shortened(value: object, most: int) -> object:
    """The value in about `most` bytes, and still of its shape. Lists keep their first items."""
    if len(encode(value)) <= most:
        return value
    if isinstance(value, dict):
        return {name: shortened(part, most * 3 // 4) for name, part in value.items()}
    if isinstance(value, list):
        count = bisect_right(range(1, len(value)), most, key=lambda end: len(encode(value[:end])))
        return value[:count] or [shortened(value[0], most)]
    return (
        f"{value.encode(errors='replace')[:most].decode(errors='ignore')}…"
        if isinstance(value, str)
        else value
    )
