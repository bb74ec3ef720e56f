"""The text and the files that a reader sees, wherever in a message Slack keeps them. No I/O."""

import re
from collections.abc import Iterator

from scrubjay.platforms.slack.blocks import TOO_DEEP, lines, objects, quoted, string, text_of
from scrubjay.text.json_text import MAX_NESTING, Json

_WORD = re.compile(r"[^\W_]+")
_LIST_NUMBER = re.compile(r"^ *\d+\. ", re.MULTILINE)
_NO_PREVIEW = "[no preview available]"


def visible_markup(raw: Json, depth: int = 0) -> str:
    if depth > MAX_NESTING:
        return TOO_DEEP
    text = string(raw.get("text"))
    blocks = [(block.get("type") == "rich_text", text_of(block)) for block in objects(raw.get("blocks"))]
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
    """As Slack's file objects, each once: the message's own, then what it forwards, then its pictures."""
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
    """A forwarded message, a link's preview, a pasted table, or an app's card in the older style."""
    originals = objects([each.get("message") for each in objects(attachment.get("message_blocks"))])
    if not (originals or attachment.get("is_msg_unfurl") or attachment.get("is_share")):
        listed = [f"(list) {string(file.get('title'))}" for file in objects([attachment.get("list")])]
        parts = [*listed, text_of(attachment | {"attachments": None}).removesuffix(_NO_PREVIEW)]
        return lines([*parts, visible_markup({"attachments": attachment.get("attachments")}, depth + 1)])
    message: Json = {
        "text": string(attachment.get("text")) or lines(string(m.get("text")) for m in originals)
    }
    for key in "blocks", "attachments", "files":
        each = [part for source in originals for part in objects(source.get(key))]
        message[key] = each + [part for part in objects(attachment.get(key)) if part not in each]
    author = string(attachment.get("author_name")) or string(attachment.get("author_subname")) or "someone"
    rest = {key: attachment.get(key) for key in ("pretext", "title", "fields", "footer")}
    shown = lines([visible_markup(message, depth + 1), text_of(rest)]) or string(attachment.get("fallback"))
    return lines([f"(forwarded from {author})", quoted(shown)])


def _transcript(file: Json) -> str:
    match file:
        case {"transcription": {"preview": {"content": str(words)} as preview}} if words:
            return f"({'the start of the ' * bool(preview.get('has_more'))}transcript of a clip) {words}"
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
