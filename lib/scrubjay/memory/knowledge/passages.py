"""Cuts a document in Markdown into passages that follow its headings, and tidies their text. No I/O."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token

from scrubjay.text.split import split

VERSION = 2
"""Raise it when the cuts change, so that adding a file again cuts it anew."""
MAX_PASSAGE_CHARACTERS = 1200
SHORT_PASSAGE_CHARACTERS = 300
"""Blocks share a passage only up to this. One vector for several subjects is close to none of them."""
MAX_TITLE_CHARACTERS = MAX_TABLE_HEAD_CHARACTERS = 200

_BLOCKS = MarkdownIt("commonmark").disable("inline")
_INLINE = MarkdownIt("commonmark")
_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)\n(?=(?:#.*\n|\n)*[\w-]+ ?[:=])((?s:.{0,10000}?))\n\1(?:\n|\Z)")
_TITLE = re.compile(r"(?m)^title ?[:=] *[\"']?(.+?)[\"']?$")
_PAGE = re.compile(r"<!-- page (\d+) -->\s*")
_OWN_ANCHOR = re.compile(r"\s?\{(?:/\*|:)? ?#([^\s{}]+) ?(?:\*/)?\}$")
_UNSEEN = re.compile(
    r"(?sm)(`[^`\n]*`)|<!--(?:(?!<!--).)*?-->|\{/\*(?:(?!\{/\*).)*?\*/\}"
    r"|^import [^\n]+ from ['\"][^\n]+$"
)
"""Comments and MDX's imports, which the published page does not show. Code is matched so that it stays."""
_TABLE_HEAD = re.compile(r"(?m)^\|.*\n\|[-:| ]+$")
_TABLE = re.compile(_TABLE_HEAD.pattern + r"(?P<rows>(?:\n\|.*)+)")
_RELATIVE_LINK = re.compile(r"((`{1,3})[^`].*?\2)|(?<![\w\])])!?\[([^\[\]]*)\]\((?!//)[\w./%#=-]+\)")
"""A link with no scheme or host. Code is matched so that it stays."""
_MARKUP = re.compile(r"(?m)^\||\|$|[`*]")
_BETWEEN_WORDS = re.compile(r"_|(?<=[a-z])(?=[A-Z][a-z])")
_KEPT_WITH_NEXT = ("heading_open", "hr")
_KEPT_WITH_PREVIOUS = ("fence", "code_block", "ordered_list_open")


class Piece(NamedTuple):
    title: str
    """The headings that it is under, the document's first."""
    anchor: str
    text: str


def pieces_of(markdown: str, title: str, *, has_headings: bool = True) -> Iterator[Piece]:
    """Cut a document into passages. Without `has_headings`, as in plain text, # starts no section."""
    markdown = "\n".join(line.rstrip() for line in markdown.replace("\N{NO-BREAK SPACE}", " ").split("\n"))
    if has_headings and (front := _FRONT_MATTER.match(markdown)):
        markdown, title = markdown[front.end() :], own[1] if (own := _TITLE.search(front[2])) else title
    for section in _sections(markdown, title) if has_headings else [Piece(title, "", markdown)]:
        head = ""
        for text in _cut(section.text.strip("\n")):
            # A row says little without the names of its columns.
            if (
                text.startswith("|")
                and not _TABLE_HEAD.match(text)
                and 0 < len(head) <= MAX_TABLE_HEAD_CHARACTERS
            ):
                text = f"{head}\n{text}"
            head = _last_head(text) or head
            yield Piece(section.title[-MAX_TITLE_CHARACTERS:], section.anchor, text.strip("\n"))


def joined(texts: Mapping[int, str]) -> str:
    """Join one section's passages by number. A gap is marked, so that two tables do not read as one."""
    whole, head = "", ""
    for number, text in sorted(texts.items()):
        if not whole:
            whole = text
        elif number - 1 not in texts:
            whole += "\n\N{HORIZONTAL ELLIPSIS}\n" + text
        elif head and whole.endswith("|") and text.startswith(f"{head}\n"):
            whole += text.removeprefix(head)
        else:
            whole += "\n\n" + text
        head = _last_head(text) or head
    return whole


def without_relative_links(markdown: str) -> str:
    """Reduce each relative link to its words. It leads nowhere from a chat, and a model may cite it."""
    lines, code = markdown.split("\n"), _code_lines(_BLOCKS.parse(markdown))
    return _edit_prose(lines, range(len(lines)), code, lambda prose: _RELATIVE_LINK.sub(r"\1\3", prose))


def plain_words(markdown: str) -> str:
    """Strip a passage for an embedding, with `maxAnswerTokens` as three words."""
    # A table's head goes too, since it would be the same in every row's passage.
    text = _TABLE.sub(r"\g<rows>", _RELATIVE_LINK.sub(r"\1\3", markdown))
    return _BETWEEN_WORDS.sub(" ", _MARKUP.sub("", text).replace(" |", ":"))


def _code_lines(tokens: list[Token]) -> set[int]:
    return {
        n for each in tokens if each.type in ("fence", "code_block") and each.map for n in range(*each.map)
    }


def _edit_prose(lines: list[str], numbers: range, code: set[int], change: Callable[[str], str]) -> str:
    runs = groupby(numbers, code.__contains__)
    parts = (("\n".join(lines[number] for number in run), is_code) for is_code, run in runs)
    return "\n".join(part if is_code else change(part) for part, is_code in parts)


def _last_head(text: str) -> str:
    heads: list[str] = _TABLE_HEAD.findall(text)
    return heads[-1] if heads else ""


def _cut(text: str) -> Iterator[str]:
    passages = [""]
    for block in _blocks(text) if len(text) > SHORT_PASSAGE_CHARACTERS else [text]:
        if len(passages[-1]) + len(block) > SHORT_PASSAGE_CHARACTERS:
            passages.append("")
        passages[-1] += f"{block}\n"
    for passage in passages:
        yield from split(passage.strip("\n"), MAX_PASSAGE_CHARACTERS)


def _blocks(text: str) -> Iterator[str]:
    """Split text into paragraphs, bullets and rows. Code and numbered steps stay with their lead-in."""
    lines, starts, outer = text.split("\n"), {0}, ""
    for token in _BLOCKS.parse(text):
        if token.map and not token.level:
            first, end = token.map
            if outer not in _KEPT_WITH_NEXT and token.type not in _KEPT_WITH_PREVIOUS:
                starts.add(first)
            outer, head = token.type, "\n".join(lines[first : first + 2])
            # The parser's own rule for tables takes memory for every cell. Other tables stay whole.
            if (
                outer == "paragraph_open"
                and len(head) <= MAX_TABLE_HEAD_CHARACTERS
                and _TABLE_HEAD.match(head)
            ):
                starts.update(row for row in range(first + 3, end) if lines[row].startswith("|"))
        elif token.map and (outer, token.level) == ("bullet_list_open", 1) and token.map[0] > first:
            starts.add(token.map[0])
    return ("\n".join(lines[start:end]) for start, end in pairwise([*sorted(starts), len(lines)]))


def _sections(markdown: str, title: str) -> Iterator[Piece]:
    lines, tokens = markdown.split("\n"), _BLOCKS.parse(markdown)
    code = _code_lines(tokens)
    headings: dict[int, str] = {0: title}
    slugs: Counter[str] = Counter()
    start, anchor, page = 0, "", ""

    def section(end: int) -> Piece:
        text = _edit_prose(lines, range(start, end), code, lambda prose: _UNSEEN.sub(r"\1", prose))
        return Piece(" > ".join(dict.fromkeys(filter(None, headings.values()))), page or anchor, text)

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
        # Anchors are made as GitHub makes them, which most sites that render Markdown follow.
        slug = regex.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
        anchor = own[1] if own else f"{slug}-{slugs[slug]}" if slugs[slug] else slug
        slugs[slug] += 1
    yield section(len(lines))


def _plain(heading: str) -> str:
    parts = _INLINE.parseInline(heading[:1000])[0].children or ()
    return " ".join("".join(part.content for part in parts if part.type in ("text", "code_inline")).split())
