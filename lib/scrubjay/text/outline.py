"""Lists the blocks of a Markdown document of any size, in bounded memory. No I/O."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

PLAIN_BULLETS = "plain_bullets"
"""A kind of block: bullets that hold only words and other bullets. Each starts on a line with no indent."""
_WORDS = r"(?:[*_`]{0,2}[^\s\d\[*+_`~#<>=-]|\d++(?![.)]\s)|\[[^\[\]\\\n]*\][( ]).*\n"
"""The rest of a line, if it can only be part of a paragraph."""
_PLAIN_BULLETS = re.compile(rf"(?m)^(?:[-*+] {_WORDS}(?: {{2,}}(?:[-*+] )?{_WORDS})*+\n*+(?=[-*+] ))++")
"""A list's last bullet is left to the parser, since more of it may follow."""


def _plain_bullets(state: StateBlock, line: int, _end: int, only_looks: bool) -> bool:
    """Take a run of bullets as one block. The parser's own rule tries every kind of block in each of them."""
    if (run := _PLAIN_BULLETS.match(state.src, state.bMarks[line])) and not only_looks:
        state.line = line + run[0].count("\n")
        state.push(PLAIN_BULLETS, "", 0).map = [line, state.line]
    return bool(run)


def _block_parser(*without: str) -> MarkdownIt:
    parser = MarkdownIt("commonmark").disable(["inline", *without])
    parser.block.ruler.before("list", PLAIN_BULLETS, _plain_bullets, {"alt": ["list"]})
    return parser


COMMONMARK = _block_parser()
WITHOUT_HTML = _block_parser("html_block")
"""For MDX, in which Markdown goes on inside a tag."""
_INLINE = MarkdownIt("commonmark")
_WINDOW_LINES = 5000
"""The parser takes some 2 KB for a line of a list, so it is given this many at a time."""


class Block(NamedTuple):
    kind: str
    """The parser's name for it, such as "heading_open" or "fence"."""
    depth: int
    start: int
    end: int
    """The lines that it takes."""
    level: int = 0
    """Of a heading."""
    text: str = ""
    """Of a heading, or of HTML."""


def blocks_of(lines: Sequence[str], parser: MarkdownIt = COMMONMARK) -> Iterator[Block]:
    """Yield each block before those inside it. One that is longer than a window comes in parts."""
    start, opener = 0, ""
    while start < len(lines):
        end = start + _WINDOW_LINES
        window = [opener or lines[start], *lines[start + 1 : end]]
        blocks, opener = list(_parsed(window, start, parser)), ""
        if end < len(lines):
            # The last block or list item may go on past the window, so the next one starts with it.
            starts = [each.start for each in blocks if each.depth == 0 or each[:2] == ("list_item_open", 1)]
            if starts and starts[-1] > start:
                end = starts[-1]
                blocks = [each for each in blocks if each.start < end]
            elif blocks and blocks[0].kind == "fence" and blocks[0].end == end:
                end, opener = end - 2, window[0]
        yield from blocks
        start = end


def code_lines(blocks: Iterable[Block]) -> set[int]:
    return {n for each in blocks if each.kind in ("fence", "code_block") for n in range(each.start, each.end)}


def heading_text(source: str) -> str:
    """Strip a heading of its markup."""
    parts = _INLINE.parseInline(source[:1000])[0].children or ()
    return " ".join("".join(part.content for part in parts if part.type in ("text", "code_inline")).split())


def _parsed(lines: list[str], offset: int, parser: MarkdownIt) -> Iterator[Block]:
    # The parser would count a carriage return, as a progress bar prints, as the end of a line.
    tokens = parser.parse("\n".join(lines).replace("\r", " "))
    for position, token in enumerate(tokens):
        if token.map and token.type != "inline":
            block = Block(token.type, token.level, offset + token.map[0], offset + token.map[1])
            if token.type == "heading_open":
                block = block._replace(level=int(token.tag[1]), text=tokens[position + 1].content)
            yield block._replace(text=token.content) if token.type == "html_block" else block
