"""Markdown as Slack's messages, blocks and buttons. The result pings nobody. No I/O."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from scrubjay.core.chat import MAX_MENTIONS, Person
from scrubjay.core.commands import Button
from scrubjay.core.json_text import Json
from scrubjay.platforms.platform import Piece
from scrubjay.platforms.slack.blocks import objects, string
from scrubjay.text.split import split, stretches
from scrubjay.text.tables import redraw_tables

MARKDOWN_LIMIT_BYTES = 11_500
"""Slack takes 12,000, which leaves room for a reminder's pings.

Limit (Answers): A Slack message may have {} bytes. Past it, the answer is split.
"""
PLACEHOLDER = "_Thinking…_"
_MENTION = re.compile(r"<@([UW][A-Z0-9]{8,20})(?:\|[^<>\n]{0,80})?>")
_START_OF_MENTION = re.compile(r"<(![a-z]{0,6}|@[a-z0-9]{0,21}(\|[^<>\n]{0,80})?)?\Z", re.IGNORECASE)
SECTION_LIMIT_BYTES = 2900
PREVIEW_CHARACTERS = 200
NO_UNFURLING: Json = {"unfurl_links": False, "unfurl_media": False}
"""The arguments that keep Slack from fetching a message's links to preview them."""
_MARK = "scrubjay-extra-"
_MARKS = {"strong": "*", "em": "_", "s": "~"}
_LINKABLE = ("https://", "http://", "mailto:")


def with_names(markdown: str, person: Callable[[str], Person]) -> str:
    """Write each mention of a person as `@name`, which reads well and notifies nobody."""
    ids = list(dict.fromkeys(_MENTION.findall(markdown)))[:MAX_MENTIONS]
    names = {user_id: person(user_id).name for user_id in ids}
    return _MENTION.sub(lambda mention: f"@{names.get(mention[1], mention[1])}", markdown)


def without_pings(markdown: str) -> str:
    """Escape mentions, which Slack has no switch for. Escaping more would show in code and break links."""
    return re.sub(r"<(?=@|!(?!doctype)[a-z])", "&lt;", markdown, flags=re.IGNORECASE)


def pieces_of(markdown: str, running: bool, cuts: Sequence[int] = ()) -> list[Piece]:
    """Split an answer, also at each cut. A running piece leaves out what a stream could not take back."""
    if running:
        markdown = _START_OF_MENTION.sub("", markdown)
    parts = (markdown[start:end] for start, end in pairwise([0, *cuts, None]))
    texts = [text for part in parts for text in split(without_pings(part), MARKDOWN_LIMIT_BYTES, utf8_size)]
    if running and texts:
        code, _, fence = texts[-1].rpartition("\n")
        if re.fullmatch(r" *(`{3,}|~{3,})", fence) and not markdown.rstrip().endswith(fence):
            texts[-1] = code  # The splitter closed a block that is still being written.
    return [Piece(text=text, running=running and n == len(texts)) for n, text in enumerate(texts, 1)]


def last_block_start(markdown: str) -> int:
    """Find where the last paragraph, list, table or code block begins."""
    tokens = MarkdownIt("js-default").disable("inline").parse(markdown)
    lines = [token.map[0] for token in tokens if token.level == 0 and token.map]
    starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", markdown))]
    return starts[lines[-1]] if len(lines) > 1 else 0


def body_of(markdown: str, name: str, buttons: Sequence[Button] = (), thread: str | None = None) -> Json:
    """Return a card's arguments, with its name in a block's id so that it can be found in history."""
    blocks = [*_card_blocks(markdown), *([actions(buttons, thread)] if buttons else [])]
    blocks[0]["block_id"] = _MARK + name
    # Beside blocks, `text` is only what a notification shows.
    preview = escaped(markdown.strip().partition("\n")[0][:PREVIEW_CHARACTERS])
    return {"text": preview, "blocks": blocks, **NO_UNFURLING}


def name_of(raw: Json) -> str | None:
    ids = (string(block.get("block_id")) for block in objects(raw.get("blocks")))
    return next((each.removeprefix(_MARK) for each in ids if each.startswith(_MARK)), None)


def is_follow_up(raw: Json) -> bool:
    """Whether one of the bot's own messages is a card or a file, and so no part of an answer."""
    return bool(raw.get("files")) or name_of(raw) is not None


def section(mrkdwn: str) -> Json:
    # Without `verbatim`, Slack would turn a bare @here into a mention.
    return {"type": "section", "text": {"type": "mrkdwn", "text": mrkdwn, "verbatim": True}}


def _card_blocks(markdown: str) -> Iterator[Json]:
    for text, is_code in stretches(markdown):
        if is_code:
            # Rich text is the one kind in which Slack reads no markup.
            code = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
            yield {"type": "rich_text", "elements": [code]}
        else:
            yield from map(section, mrkdwn_messages(text, SECTION_LIMIT_BYTES))


def actions(buttons: Sequence[Button], thread: str | None) -> Json:
    """Return a block of buttons. Each one's action is the name of the command that it gives."""
    elements = [
        {
            "type": "button",
            # Slack wants each action of a block to differ.
            "action_id": f"{button.command}#{index}" if index else button.command,
            "text": {"type": "plain_text", "text": button.label},
            # A click on an ephemeral message does not say which thread it is in, so the value does.
            "value": f"{thread or ''}/{button.target}",
            **({"style": "danger"} if button.is_dangerous else {}),
        }
        for index, button in enumerate(buttons)
    ]
    return {"type": "actions", "elements": elements}


def thread_and_target(value: str) -> tuple[str | None, str | None]:
    thread, _, target = value.partition("/")
    return thread or None, target or None


def utf8_size(text: str) -> int:
    return len(text.encode())


def escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def mrkdwn_messages(markdown: str, limit_bytes: int) -> list[str]:
    """Convert Markdown to messages in Slack's own mrkdwn, for where Slack takes no Markdown."""
    # Splitting first keeps links whole. The second split is for what grew in conversion.
    parts = split(redraw_tables(markdown), limit_bytes, lambda text: utf8_size(escaped(text)))
    return [message for part in parts for message in split(_converted(part), limit_bytes, utf8_size)]


def _converted(markdown: str) -> str:
    parser = MarkdownIt("js-default").disable("table")
    try:
        return _blocks(Node(parser.parse(markdown))) or escaped(markdown)
    except RecursionError:  # The parser's limit on nesting does not cover emphasis.
        return escaped(markdown)


def _blocks(parent: Node, gap: str = "\n\n") -> str:
    return gap.join(map(_block, parent.children))


def _block(node: Node) -> str:
    match node.type:
        case "heading":
            title = _inline(node, inside="*")
            return title and f"*{title}*"
        case "fence" | "code_block":
            return _code(node.content)
        case "blockquote":
            return "\n".join(f"> {line}" for line in _blocks(node).split("\n"))
        case "bullet_list":
            return "\n".join(_item("•", item) for item in node.children)
        case "ordered_list":
            first = int(node.attrs.get("start", 1))
            return "\n".join(_item(f"{number}.", item) for number, item in enumerate(node.children, first))
        case "hr":
            return "———"
    return _inline(node)


def _code(text: str) -> str:
    return "```\n" + escaped(text).removesuffix("\n") + "\n```"


def _item(marker: str, item: Node) -> str:
    """Indents what follows the first line, except code, where the indent would be copied with it."""
    parts = _blocks(item, "\n").split("```")
    parts[::2] = [prose.replace("\n", "\n    ") for prose in parts[::2]]
    return f"{marker} " + "```".join(parts).replace("\n    ```", "\n```")


def _plain(node: Node) -> str:
    return "".join(map(_plain, node.children)) if node.children else node.content or " "


def _inline(node: Node, inside: str = "") -> str:
    """Convert inline markup. `inside` has the open marks, as mrkdwn cannot nest a mark in itself."""
    mark = _MARKS.get(node.type, "")
    body = "".join(_inline(child, inside + mark) for child in node.children)
    match node.type:
        case "text":
            return escaped(node.content)
        case "code_inline":
            return f"`{escaped(node.content)}`"
        case "softbreak" | "hardbreak":
            return "\n"
        case "link" | "image":
            url = escaped(str(node.attrs.get("href") or node.attrs.get("src") or ""))
            if not url.lower().startswith(_LINKABLE):
                return f"{body} ({url})" if url else body
            # A label can hold neither a line break nor another link.
            label = escaped(" ".join(_plain(node).split()))
            return f"<{url}>" if label in ("", url) else f"<{url}|{label}>"
    return body if mark in inside else f"{mark}{body}{mark}"
