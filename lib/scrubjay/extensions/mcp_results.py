"""What the model is given of an MCP tool's result. No I/O."""

import json
from base64 import b64decode
from contextlib import suppress
from decimal import Decimal

from mcp import types

from scrubjay.errors import Malformed, ToolError
from scrubjay.text.json_text import decode, encode


def for_model(result: types.CallToolResult) -> object:
    """The text and the structured data, each once. Raises ToolError for a result that is an error."""
    parts = [_in_words(part) for part in result.content]
    text, data = "\n".join(parts), result.structured_content
    said = _as_json(text)
    whole: object
    if data is not None and not text:
        whole = data
    elif data is None or _repeats(data, parts):
        whole = said
    else:
        whole = {"text": said, "data": data}
    if result.is_error:
        reason = whole if isinstance(whole, str) else encode(whole).decode()
        raise ToolError(reason or "The tool failed, and gave no reason.")
    return whole


def _repeats(data: object, parts: list[str]) -> bool:
    """Whether the text holds the data already, as it does on most servers."""
    # The SDKs wrap a value that is no object, and give each item of a list as a part of its own.
    if isinstance(data, dict) and list(data) in (["result"], ["content"]):
        [inner] = data.values()
        if _spells("\n".join(parts), inner):
            return True
        if isinstance(inner, list) and len(inner) == len(parts) and all(map(_spells, parts, inner)):
            return True
    return _spells("\n".join(parts), data)


def _spells(text: str, value: object) -> bool:
    return value in (text, _as_json(text)) or text == encode(value).decode()


def _as_json(text: str) -> object:
    """The value that a text spells, since JSON inside a string reaches the model with every quote escaped."""
    with suppress(Malformed, ArithmeticError):
        # Parsing must lose nothing, such as the digits of a long number or a key that comes twice.
        if _exactly(encode(value := decode(text)).decode()) == _exactly(text):
            return value if isinstance(value, dict | list) else text
    return text


def _exactly(text: str) -> object:
    return json.loads(text, parse_float=lambda number: str(Decimal(number)), object_pairs_hook=list)


def _in_words(part: types.ContentBlock) -> str:
    if isinstance(part, types.TextContent):
        return part.text
    if isinstance(part, types.ResourceLink):
        link = f"{part.title or part.name}: {part.uri}"
        return f"{link} ({part.description})" if part.description else link
    if not isinstance(part, types.EmbeddedResource):
        return f"[The {part.type} here cannot be shown.]"
    file = part.resource
    if isinstance(file, types.TextResourceContents):
        return f"{file.uri}:\n{file.text}"
    with suppress(ValueError):
        if "\0" not in (text := b64decode(file.blob).decode()):
            return f"{file.uri}:\n{text}"
    return f"[The file {file.uri} here cannot be shown.]"
