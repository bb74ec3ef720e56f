"""Cuts a document in Markdown into passages that follow its headings, and tidies their text. No I/O."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

from scrubjay.memory.knowledge.anchors import Anchors, Generator
from scrubjay.text.outline import PLAIN_BULLETS, WITHOUT_HTML, blocks_of, code_lines, heading_text
from scrubjay.text.split import split
from scrubjay.text.tables import without_padding

VERSION = 5
"""Raise it when the cuts or the readers change, so that adding a file again cuts it anew."""
MAX_PASSAGE_CHARACTERS = 1200
"""Limit (Knowledge): A passage has up to {} characters. Past it, the text goes on in the next passage."""
SHORT_PASSAGE_CHARACTERS = 300
"""Blocks share a passage only up to this. One vector for several subjects is close to none of them."""
MAX_TITLE_CHARACTERS = 200
MAX_TABLE_HEAD_CHARACTERS = 800

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)\n(?=(?:#.*\n|\n)*[\w-]+ ?[:=])((?s:.{0,10000}?))\n\1(?:\n|\Z)")
_TITLE = re.compile(r"(?m)^title ?[:=] *[\"']?(.+?)[\"']?$")
_PAGE = re.compile(r"<!-- page (\d+) -->\s*")
_OWN_ANCHOR = re.compile(r"\s?\{(?:/\*|:)? ?#([^\s{}]+)(?: [^{}]*)?\}$")
_ANCHOR_TAG = re.compile(r"<a (?:name|id)=[\"']([^\s\"']+)[\"'] ?(?:/>|></a>)")
_UNSEEN = re.compile(
    r"(?sm)(`[^`\n]*`)|<!--(?:(?!<!--).)*?-->|\{/\*(?:(?!\{/\*).)*?\*/\}"
    r"|^import [^\n]+ from ['\"][^\n]+$|" + _ANCHOR_TAG.pattern
)
"""Comments, anchors and MDX's imports, which a page does not show. Code is matched so that it stays."""
_NEEDLESS_ESCAPE = re.compile(r"(`[^`\n]*`|\$\$?[^$\n]+\$|\\\\|^ *\d+\\[.)])|(?<=.)\\([-.()+_#!])", re.M)
"""A search finds no version or name with a backslash inside. Code, formulas and false list marks stay."""
_COMPONENT = re.compile(r"(?m)^[ \t]*(?:</[A-Z][a-z][\w.]*>$|<\w+ className=|<[A-Z][a-z].*/>$)")
_EXPORT = re.compile(r"(?m)^export (?:const|let|function|default) (?:.*[{(\[]\n(?:.*\n){0,500}?[})\]])?.*")
_TAG_OVER_LINES = re.compile(r"(?m)^[ \t]*<[A-Za-z][\w.]*(?: [^>\n]*)?\n(?:.*[^>\n]\n){0,20}.*>$")
_OPENING_TAG = re.compile(r"<[A-Za-z][\w.]* [^>\n]*[^/]>\s*")
_BARE_TAG = re.compile(r"\s*</?[A-Za-z][\w.]*>")
"""A tag with attributes stays, since it may hold a title or a parameter's name."""
_TAG_LINE = re.compile(r"\s*<[A-Za-z/].*>")
_HEADING = re.compile(r"\s*#{1,6} ")
_STRETCH = re.compile(r"(?s).{1,100000}(?:\n|\Z)|.{1,100000} |.{1,100000}")
"""Splitting takes memory for every character, so a huge block is first cut at a line or a space."""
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


def pieces_of(
    markdown: str, title: str, *, has_headings: bool = True, generator: Generator = ""
) -> Iterator[Piece]:
    """Cut a document into passages. Without `has_headings`, as in plain text, # starts no section."""
    markdown = "\n".join(line.rstrip() for line in markdown.replace("\N{NO-BREAK SPACE}", " ").split("\n"))
    if has_headings and (front := _FRONT_MATTER.match(markdown)):
        markdown, title = markdown[front.end() :], own[1] if (own := _TITLE.search(front[2])) else title
    if has_headings and _COMPONENT.search(markdown):
        markdown = _without_nesting(markdown)
    sections = (
        _sections(markdown, title, Anchors(generator)) if has_headings else [Piece(title, "", markdown)]
    )
    for section in sections:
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
    lines = markdown.split("\n")
    code = code_lines(blocks_of(lines))
    return _edit_prose(lines, range(len(lines)), code, lambda prose: _RELATIVE_LINK.sub(r"\1\3", prose))


def plain_words(markdown: str) -> str:
    """Strip a passage for an embedding, with `maxAnswerTokens` as three words."""
    # A table's head goes too, since it would be the same in every row's passage.
    text = _TABLE.sub(r"\g<rows>", _RELATIVE_LINK.sub(r"\1\3", markdown))
    return _BETWEEN_WORDS.sub(" ", _MARKUP.sub("", text).replace(" |", ":"))


def _without_nesting(mdx: str) -> str:
    """Turn MDX into Markdown. What is indented inside a component would otherwise be code or HTML."""

    def with_code(text: str) -> tuple[list[str], set[int]]:
        lines = text.split("\n")
        return lines, code_lines(blocks_of([each.lstrip() for each in lines], WITHOUT_HTML))

    lines, code = with_code(mdx)
    lines, code = with_code(_edit_prose(lines, range(len(lines)), code, _without_script))
    flat: list[str] = []
    margin: int | None = None  # The indent of the innermost component's content, once a line has shown it.
    for number, line in enumerate(lines):
        if number not in code and _TAG_LINE.fullmatch(line):
            flat += [] if _BARE_TAG.fullmatch(line) else [line.lstrip()]
            flat += [""] if any(flat[-1:]) else []
            margin = None
            continue
        if line and (number not in code or number - 1 not in code or margin is None):
            indent = len(line) - len(line.lstrip())
            margin = indent if margin is None or _HEADING.match(line) else min(margin, indent)
        if line or number in code or any(flat[-1:]):
            flat.append(line[:margin].lstrip() + line[margin:] if line else "")
    return "\n".join(flat)


def _without_script(prose: str) -> str:
    """Drop MDX's comments, imports and exports, and put each tag on one line."""
    # Code stays, and so does an anchor until its heading has been read.
    prose = _EXPORT.sub("", _UNSEEN.sub(lambda found: found[0] if found[1] or found[2] else "", prose))
    return _TAG_OVER_LINES.sub(lambda tag: " ".join(tag[0].split()), prose)


def _as_seen(prose: str, is_escaped: bool) -> str:
    prose = _UNSEEN.sub(r"\1", prose)
    return without_padding(_NEEDLESS_ESCAPE.sub(r"\1\2", prose) if is_escaped else prose)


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
        for stretch in _STRETCH.findall(passage):
            yield from split(stretch.strip("\n"), MAX_PASSAGE_CHARACTERS)


def _blocks(text: str) -> Iterator[str]:
    """Split text into paragraphs, bullets and rows. Code and numbered steps stay with their lead-in."""
    lines, starts, outer, first, leads_in = text.split("\n"), {0}, "", 0, False
    for block in blocks_of(lines):
        if not block.depth:
            first = block.start
            if not leads_in and block.kind not in _KEPT_WITH_PREVIOUS:
                starts.add(first)
            leads_in = block.kind in _KEPT_WITH_NEXT or bool(_OPENING_TAG.fullmatch(block.text))
            outer, head = block.kind, "\n".join(lines[first : first + 2])
            # The parser's own rule for tables takes memory for every cell. Other tables stay whole.
            if (
                outer == "paragraph_open"
                and len(head) <= MAX_TABLE_HEAD_CHARACTERS
                and _TABLE_HEAD.match(head)
            ):
                starts.update(row for row in range(first + 3, block.end) if lines[row].startswith("|"))
            elif outer == PLAIN_BULLETS:
                starts.update(line for line in range(first + 1, block.end) if lines[line][:1].strip())
        elif (outer, block.depth) == ("bullet_list_open", 1) and block.start > first:
            starts.add(block.start)
    return ("\n".join(lines[start:end]) for start, end in pairwise([*sorted(starts), len(lines)]))


def _sections(markdown: str, title: str, anchors: Anchors) -> Iterator[Piece]:
    lines, code = markdown.split("\n"), set[int]()
    headings: dict[int, str] = {0: title}
    start, anchor, page = 0, "", ""
    # Some generators escape every full stop. In other text, such as a PDF's, a backslash is meant.
    is_escaped = 4 * len(re.findall(r"\\\.(?!\S)", markdown)) > len(re.findall(r"\.(?!\S)", markdown))

    def section(end: int) -> Piece:
        text = _edit_prose(lines, range(start, end), code, lambda prose: _as_seen(prose, is_escaped))
        return Piece(" > ".join(dict.fromkeys(filter(None, headings.values()))), page or anchor, text)

    for block in blocks_of(lines):
        code |= code_lines([block])
        new_page = _PAGE.fullmatch(block.text) if block.kind == "html_block" else None
        if block.depth or not (new_page or block.level):
            continue
        yield section(block.start)
        start = block.end
        if new_page:
            page = f"page={new_page[1]}"
            continue
        text = heading_text(_OWN_ANCHOR.sub("", block.text))
        own = _OWN_ANCHOR.search(block.text) or _ANCHOR_TAG.search(block.text)
        headings = {each: name for each, name in headings.items() if each < block.level} | {block.level: text}
        anchor = own[1] if own else anchors.of(text)
    yield section(len(lines))
