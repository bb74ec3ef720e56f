"""An answer's Markdown as the texts of Slack messages. No I/O."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from markdown_it import MarkdownIt

from scrubjay.chat import MAX_MENTIONS, Person
from scrubjay.platforms.platform import Piece
from scrubjay.platforms.slack.mrkdwn import utf8_size
from scrubjay.text.split import split

MARKDOWN_LIMIT_BYTES = 11_500
"""Slack takes 12,000, which leaves room for a reminder's pings."""
PLACEHOLDER = "_Thinking…_"
_MENTION = re.compile(r"<@([UW][A-Z0-9]{8,20})(?:\|[^<>\n]{0,80})?>")
_START_OF_MENTION = re.compile(r"<(![a-z]{0,6}|@[a-z0-9]{0,21}(\|[^<>\n]{0,80})?)?\Z", re.IGNORECASE)


def with_names(markdown: str, person: Callable[[str], Person]) -> str:
    """Writes each mention of a person as `@name`, which reads well and notifies nobody."""
    ids = list(dict.fromkeys(_MENTION.findall(markdown)))[:MAX_MENTIONS]
    names = {user_id: person(user_id).name for user_id in ids}
    return _MENTION.sub(lambda mention: f"@{names.get(mention[1], mention[1])}", markdown)


def without_pings(markdown: str) -> str:
    """Slack has no switch for mentions. Escaping more than this would show in code and break links."""
    return re.sub(r"<(?=@|!(?!doctype)[a-z])", "&lt;", markdown, flags=re.IGNORECASE)


def pieces_of(markdown: str, running: bool, cuts: Sequence[int] = ()) -> list[Piece]:
    """A new message starts at each cut. A running piece holds back what a stream could not take back."""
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
    """Where the last paragraph, list, table or code block begins."""
    tokens = MarkdownIt("js-default").disable("inline").parse(markdown)
    lines = [token.map[0] for token in tokens if token.level == 0 and token.map]
    starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", markdown))]
    return starts[lines[-1]] if len(lines) > 1 else 0
