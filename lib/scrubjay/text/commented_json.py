"""JSON with comments and trailing commas, as people write it by hand: reading it, and changing a value."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import rapidjson

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json

_TOKEN = re.compile(
    r'(?P<comment>//[^\r\n]*|/\*(?s:.*?)\*/)|"[^"\\]*+(?:\\.[^"\\]*+)*+"|[{}\[\],:]|[^\s{}\[\],:"/]+'
)
_CAUSES = {
    r"[\r\n]": "a text has a line break inside its quotes, or lacks its last quote. Write a break as \\n",
    r"\t": "a text has a tab inside its quotes. Write it as \\t",
    r"\\": "a text has a single backslash. Write it twice",
    "[\u2018\u2019\u201c\u201d']": 'use straight double quotes, as in "this"',
    "#": "start a comment with //",
    "`": "remove the lines of ``` around it",
    "[\xa0\u200b]": "there is an invisible character, as in text from a web page. Type that space again",
}
"""Advice for a syntax error, by the character at which reading stopped."""


class _Decoder(rapidjson.Decoder):
    def start_object(self) -> list[tuple[str, Any]]:
        return []

    def end_object(self, pairs: Any) -> Json:
        """Refuse a key with two values. JSON would keep the last of two deny lists, and drop the first."""
        document: Json = {}
        for key, value in pairs:
            if key in document and document[key] != value:
                raise Malformed(f"sets {key[:60]!r} twice. Keep one.")
            document[key] = value
        return document


def text_of(data: bytes) -> str:
    """Decode a JSON file. Raises Malformed, whose words follow the name of the file."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise Malformed("is not UTF-8. Save it again with that encoding.") from None


def read(text: str) -> Any:
    """Parse a text, which gives None if it has only comments. Raises Malformed, as `text_of` does."""
    if all(token["comment"] for token in _TOKEN.finditer(text)) and not _TOKEN.sub("", text).strip():
        return None
    try:
        return _Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(text)
    except (ValueError, RecursionError) as error:
        raise Malformed(_in_words(text, str(error))) from None


def _in_words(text: str, error: str) -> str:
    offset, reason = re.findall(r"(?:offset (\d+): )?([^:]*)$", error)[0]
    before = text.encode()[: int(offset or 0)].decode(errors="ignore")
    causes = (cause for pattern, cause in _CAUSES.items() if re.match(pattern, text[len(before) :]))
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    return f"is not valid JSON at line {line}, column {column}: {next(causes, reason.rstrip('.'))}."


def comments(text: str) -> list[str]:
    return [token[0] for token in _TOKEN.finditer(text) if token["comment"]]


def rewritten(text: str, document: Json) -> str:
    """Edit a text until it reads as `document`. It loses only the comments inside changed values."""
    if not comments(text):
        return f"{_dumped(document, '')}\n"
    if read(text) is None:
        return f"{text.rstrip()}\n{_dumped(document, '')}\n"
    tokens = [token for token in _TOKEN.finditer(text) if not token["comment"]]
    for start, end, new in sorted(_edits(text, tokens, document, "  "), reverse=True):
        text = text[:start] + new + text[end:]
    return text


class _Member(NamedTuple):
    key: re.Match[str]
    value: list[re.Match[str]]
    end: int
    """After its comma, if it has one."""


def _edits(
    text: str, tokens: list[re.Match[str]], wanted: Json, indent: str
) -> Iterator[tuple[int, int, str]]:
    """Yield each (start, end, new text) that turns the object in these tokens into `wanted`."""
    members = [(read(member.key[0]), member) for member in _members(tokens)]
    added = [key for key in wanted if key not in dict(members)]
    # New keys go first, where no comma has to be put after another value.
    lines = ",".join(f"\n{indent}{_dumped(key, '')}: {_dumped(wanted[key], indent)}" for key in added)
    if lines:
        yield tokens[0].end(), tokens[0].end(), lines + ("," if members else f"\n{indent[2:]}")
    for key, member in members:
        start, end = member.value[0].start(), member.value[-1].end()
        if key not in wanted:
            yield member.key.start(), member.end, ""
        elif member.value[0][0] == "{" and isinstance(wanted[key], dict):
            yield from _edits(text, member.value, wanted[key], f"{indent}  ")
        elif json.dumps(read(text[start:end])) != json.dumps(wanted[key]):
            yield start, end, _dumped(wanted[key], indent)


def _members(tokens: list[re.Match[str]]) -> Iterator[_Member]:
    depth, own = 0, list[re.Match[str]]()
    for token in tokens[1:]:
        if depth or token[0] not in (",", "}"):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            own.append(token)
        elif own:
            yield _Member(own[0], own[2:], (token if token[0] == "," else own[-1]).end())
            own = []


def _dumped(value: object, indent: str) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).replace("\n", f"\n{indent}")
