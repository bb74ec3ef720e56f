"""Block Kit as the text that a reader sees. Apps send blocks of any shape. No I/O."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from scrubjay.text.json_text import MAX_NESTING, SHAPE_ERRORS, Json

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


def text_of(node: object, depth: int = 0) -> str:
    return lines(_parts(node, depth)) if depth <= MAX_NESTING else TOO_DEEP


def lines(parts: Iterable[str]) -> str:
    return "\n".join(filter(None, parts))


def quoted(text: str) -> str:
    return lines(f"> {line}" for line in text.splitlines())


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _parts(node: Any, depth: int) -> Iterator[str]:
    def inner(child: object) -> str:
        return text_of(child, depth + 1)

    match node:
        case str():
            yield node
        case list():
            yield from map(inner, node)
        case {"type": "rich_text_section", "elements": runs}:
            yield _runs(runs, depth)
        case {"type": "rich_text_quote", "elements": runs}:
            yield quoted(_runs(runs, depth))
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
    marked = (f"(chosen) {text_of(option, depth + 1)}" for option in chosen)
    return lines([*(text_of(child, depth + 1) for child in children), *marked])


def _nests(value: Json | list[object]) -> bool:
    """A list of bare strings holds ids or settings."""
    return isinstance(value, dict) or any(isinstance(item, dict | list) for item in value)


def _runs(runs: object, depth: int) -> str:
    # An element that holds others is no run, though Slack's own list has none such.
    return "".join(f"\n{text_of(r, depth + 2)}\n" if "elements" in r else _run(r) for r in objects(runs))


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
