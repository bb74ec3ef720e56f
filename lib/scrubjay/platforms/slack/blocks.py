"""The text and the files that a reader sees in a message, whose blocks may have any shape. No I/O."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from scrubjay.core.json_text import MAX_NESTING, SHAPE_ERRORS, Json

_WORD = re.compile(r"[^\W_]+")
_LIST_NUMBER = re.compile(r"^ *\d+\. ", re.MULTILINE)
_NO_PREVIEW = "[no preview available]"
TOO_DEEP = "(more is nested here, too deeply to read)"
# In reading order. Under any other key a string is taken to be an id or a setting, but an object is still
# entered, so that a new kind of block is read too.
_SHOWN = (
    *("pretext", "service_name", "provider_name", "author_name", "author_subname", "title", "title_link"),
    *("rich_text_title", "title_url", "subtitle", "caption", "label", "name", "text", "body", "description"),
    *("alt_text", "subtext", "status", "details", "output", "fields", "elements", "blocks", "child_blocks"),
    *("x_label", "y_label", "placeholder", "initial_value", "initial_date", "initial_time", "hint", "url"),
    *("join_url", "video_url", "connected_identity", "connected_context", "accessory", "actions", "footer"),
)
_NOT_SHOWN = {"confirm", "fallback", "files", "icon", "list", "metadata", "slack_file", "workflow"}
_RUNS = {
    "user_id": "<@{}>",
    "usergroup_id": "<!subteam^{}>",
    "range": "<!{}>",
    "name": ":{}:",
    "channel_id": "<#{}>",
    **dict.fromkeys(("value", "file_id", "team_id", "salesforce_field_label"), "{}"),
}


def visible_markup(raw: Json, depth: int = 0) -> str:
    if depth > MAX_NESTING:
        return TOO_DEEP
    text = string(raw.get("text"))
    blocks = [(block.get("type") == "rich_text", _text_of(block)) for block in objects(raw.get("blocks"))]
    # Slack keeps an app's Markdown as rich_text, and our own answers' text is just their start.
    is_markdown = raw.get("bot_id") and any(is_rich for is_rich, _ in blocks)
    if is_markdown and sum(len(part) for _, part in blocks) > len(text):
        text = ""
    # What a person types comes twice, as text and as rich_text. An app's text is only a summary.
    parts = [
        text,
        *(part for is_rich, part in blocks if not (_says(text, part) if is_rich else part in text)),
    ]
    parts += (_attached(attachment, depth) for attachment in objects(raw.get("attachments")))
    parts += map(_transcript, objects(raw.get("files")))
    if isinstance(room := raw.get("room"), dict):
        parts.append(f"(huddle) {string(room.get('name'))}".strip())
    return lines(parts)


def visible_files(raw: Json) -> list[Json]:
    """Return Slack's file objects, each once: the message's own, what it forwards, and its pictures."""
    nested = _nested_files([raw.get("attachments"), raw.get("blocks")], 0)
    found: dict[object, Json] = {}
    for file in (*objects(raw.get("files")), *nested):
        address = string(file.get("url_private"))
        if not (address and any(address == other.get("url_private") for other in found.values())):
            found.setdefault(string(file.get("id")) or len(found), file)
    return list(found.values())


def _says(text: str, other: str) -> bool:
    """Whether `text` has every word of `other`, however each is marked up."""
    letters = "".join(_WORD.findall(text))
    return bool(text) and all(word in letters for word in set(_WORD.findall(_LIST_NUMBER.sub("", other))))


def _attached(attachment: Json, depth: int) -> str:
    """Read a forwarded message, a link's preview, a pasted table, or an app's card in the older style."""
    originals = objects([each.get("message") for each in objects(attachment.get("message_blocks"))])
    if not (originals or attachment.get("is_msg_unfurl") or attachment.get("is_share")):
        listed = [f"(list) {string(file.get('title'))}" for file in objects([attachment.get("list")])]
        parts = [*listed, _text_of(attachment | {"attachments": None}).removesuffix(_NO_PREVIEW)]
        return lines([*parts, visible_markup({"attachments": attachment.get("attachments")}, depth + 1)])
    message: Json = {
        "text": string(attachment.get("text")) or lines(string(m.get("text")) for m in originals)
    }
    for key in "blocks", "attachments", "files":
        each = [part for source in originals for part in objects(source.get(key))]
        message[key] = each + [part for part in objects(attachment.get(key)) if part not in each]
    author = string(attachment.get("author_name")) or string(attachment.get("author_subname")) or "someone"
    rest = {key: attachment.get(key) for key in ("pretext", "title", "fields", "footer")}
    shown = lines([visible_markup(message, depth + 1), _text_of(rest)]) or string(attachment.get("fallback"))
    return lines([f"(forwarded from {author})", _quoted(shown)])


def _transcript(file: Json) -> str:
    match file:
        case {"transcription": {"preview": {"content": str(words)} as preview}} if words:
            what = "the start of the transcript" if preview.get("has_more") else "transcript"
            return f"({what} of a clip) {words}"
    return ""


def _nested_files(node: object, depth: int) -> Iterator[Json]:
    if isinstance(node, dict):
        yield from objects(node.get("files"))
        name = string(node.get("alt_text")) or "image"
        match node:
            case {"type": "file", "file": dict(file)}:
                yield file
            case {"slack_file": {"url": str(url)}}:
                yield {"name": name, "url_private": url}
            case {"slack_file": {"id": str(file_id)}}:
                yield {"name": name, "id": file_id, "file_access": "check_file_info"}
            # The picture in a link's preview is not the sender's, and one in a context line is an icon.
            case {"image_url": str(url)} if not (node.get("from_url") or node.get("original_url")):
                yield {"name": name, "url_private": url, "is_external": True}
        node = [] if node.get("type") == "context" else [v for key, v in node.items() if key != "files"]
    if isinstance(node, list) and depth <= MAX_NESTING:
        for child in node:
            yield from _nested_files(child, depth + 1)


def _text_of(node: object, depth: int = 0) -> str:
    return lines(_parts(node, depth)) if depth <= MAX_NESTING else TOO_DEEP


def lines(parts: Iterable[str]) -> str:
    return "\n".join(filter(None, parts))


def _quoted(text: str) -> str:
    return lines(f"> {line}" for line in text.splitlines())


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _parts(node: Any, depth: int) -> Iterator[str]:
    def inner(child: object) -> str:
        return _text_of(child, depth + 1)

    match node:
        case str():
            yield node
        case list():
            yield from map(inner, node)
        case {"type": "rich_text_section", "elements": runs}:
            yield _runs(runs, depth)
        case {"type": "rich_text_quote", "elements": runs}:
            yield _quoted(_runs(runs, depth))
        case {"type": "rich_text_preformatted", "elements": runs}:
            yield f"```\n{_runs(runs, depth)}\n```"
        case {"type": "rich_text_list", "elements": list(items)}:
            indent = "  " * min(_count(node.get("indent")), 8)
            for number, item in enumerate(items, _count(node.get("offset")) + 1):
                yield f"{indent}{f'{number}.' if node.get('style') == 'ordered' else '-'} {inner(item)}"
        case {"type": "table" | "data_table", "rows": list(rows)}:
            yield inner(node.get("caption"))
            for row in (row for row in rows if isinstance(row, list)):
                # An empty cell may be null, and must keep its place.
                cells = (" ".join(inner(cell).split()).replace("|", r"\|") for cell in row)
                yield f"| {' | '.join(cells)} |"
        case {"type": "raw_number"}:
            yield string(node.get("text")) or _value(node)
        case {"type": "button" | "workflow_button" | "icon_button" | "image" | "video" as kind}:
            yield f"({kind.rpartition('_')[2]}) {' '.join(_shown(node, depth).splitlines())}".strip()
        case {"type": "call" | "file" as kind}:
            yield f"({kind}) {_shown(node, depth)}".strip()
        case {"title": str(name), "value": _} | {"label": str(name), "value": _}:
            yield f"{name}: {_value(node)}"
        case {"column_id": _} | {"key": _, "value": _}:
            yield string(node.get("text")) or inner(node.get("rich_text")) or _value(node)
        case dict():
            yield _shown(node, depth) or inner(node.get("fallback"))


def _shown(node: Json, depth: int) -> str:
    known = [node[key] for key in _SHOWN if key in node]
    others = {key: value for key, value in node.items() if key not in _SHOWN and key not in _NOT_SHOWN}
    chosen = [others.pop(key) for key in ("initial_option", "initial_options") if key in others]
    children = known + [
        value for value in others.values() if isinstance(value, dict | list) and _nests(value)
    ]
    marked = (f"(chosen) {_text_of(option, depth + 1)}" for option in chosen)
    return lines([*(_text_of(child, depth + 1) for child in children), *marked])


def _nests(value: Json | list[object]) -> bool:
    """Whether it holds objects. A list of bare strings has only ids or settings."""
    return isinstance(value, dict) or any(isinstance(item, dict | list) for item in value)


def _runs(runs: object, depth: int) -> str:
    # Slack documents no element here that holds others, but one that does is read as a block.
    return "".join(f"\n{_text_of(r, depth + 2)}\n" if "elements" in r else _run(r) for r in objects(runs))


def _run(run: Json) -> str:
    text = string(run.get("text")) or string(run.get("label")) or string(run.get("fallback")) or _date(run)
    if url := string(run.get("url")):
        text = url if text in url else f"{text} ({url})"
    text = text or next((form.format(run[key]) for key, form in _RUNS.items() if string(run.get(key))), "")
    style = run.get("style")
    return f"~{text}~" if isinstance(style, dict) and style.get("strike") else text


def _date(run: Json) -> str:
    with suppress(*SHAPE_ERRORS, OSError):
        return f"{datetime.fromtimestamp(run['timestamp'], UTC):%Y-%m-%d %H:%M} UTC"
    return ""


def _value(node: Json) -> str:
    return str(value) if isinstance(value := node.get("value"), str | int | float) else ""


def _count(value: object) -> int:
    return value if isinstance(value, int) else 0
