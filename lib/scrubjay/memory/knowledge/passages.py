"""Cuts a document in Markdown into passages that follow its headings. No I/O."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import regex
from markdown_it import MarkdownIt

from scrubjay.text.split import split

MAX_PASSAGE_CHARACTERS = 1200
MAX_TITLE_CHARACTERS = 200

_BLOCKS = MarkdownIt("commonmark").disable("inline")
_INLINE = MarkdownIt("commonmark")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(?=[\w-]+:)(?s:.{0,10000}?)\n---[ \t]*\n")
_PAGE = re.compile(r"<!-- page (\d+) -->\s*")
_OWN_ANCHOR = re.compile(r"\s?\{#([^\s{}]+)\}$")


class Piece(NamedTuple):
    title: str
    """The headings that it is under, the document's first."""
    anchor: str
    text: str


def pieces_of(markdown: str, title: str, *, has_headings: bool = True) -> Iterator[Piece]:
    """Without `has_headings`, as in plain text, a line that starts with # is only a line."""
    markdown = "\n".join(line.rstrip() for line in markdown.replace("\N{NO-BREAK SPACE}", " ").split("\n"))
    sections = (
        _sections(_FRONT_MATTER.sub("", markdown), title) if has_headings else [Piece(title, "", markdown)]
    )
    for section in sections:
        for text in split(section.text.strip("\n"), MAX_PASSAGE_CHARACTERS):
            if text.strip():
                yield Piece(section.title[-MAX_TITLE_CHARACTERS:], section.anchor, text.strip("\n"))


def _sections(markdown: str, title: str) -> Iterator[Piece]:
    lines, tokens = markdown.split("\n"), _BLOCKS.parse(markdown)
    headings: dict[int, str] = {0: title}
    slugs: Counter[str] = Counter()
    start, anchor, page = 0, "", ""

    def section(end: int) -> Piece:
        return Piece(
            " > ".join(dict.fromkeys(filter(None, headings.values()))),
            page or anchor,
            "\n".join(lines[start:end]),
        )

    for position, token in enumerate(tokens):
        new_page = _PAGE.fullmatch(token.content) if token.type == "html_block" else None
        if token.level or not token.map or not (new_page or token.type == "heading_open"):
            continue
        yield section(token.map[0])
        start = token.map[1]
        if new_page:
            page = f"page={new_page[1]}"
            continue
        source, level = tokens[position + 1].content, int(token.tag[1])
        text, own = _plain(_OWN_ANCHOR.sub("", source)), _OWN_ANCHOR.search(source)
        headings = {each: name for each, name in headings.items() if each < level} | {level: text}
        # As GitHub makes them, which most sites that render Markdown follow.
        slug = regex.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
        anchor = own[1] if own else f"{slug}-{slugs[slug]}" if slugs[slug] else slug
        slugs[slug] += 1
    yield section(len(lines))


def _plain(heading: str) -> str:
    parts = _INLINE.parseInline(heading[:1000])[0].children or ()
    return " ".join("".join(part.content for part in parts if part.type in ("text", "code_inline")).split())
