"""The part of a growing Markdown text that will not change its look when more arrives."""

import re

from scrubjay.text.enclosures import close_open_code, find_enclosures

MAX_LINK_CHARACTERS = 300
"""A bracket that stays open for longer is taken for no link."""

_ESCAPE = re.compile(r"\\.")
_LINK = re.compile(r"\[[^\[\]\n]*\]\([^\s()\[]*(?:\([^\s()\[]*\)[^\s()\[]*)?\)|<[^\s<>]+>|https?://[^\s*]+")
_OPEN_LINK = re.compile(
    rf"""
      \[ [^\[\]\n]{{0,{MAX_LINK_CHARACTERS}}}+
      (?: \] (?: \( [^\s()\[]*+ (?: \( [^\s()\[]*+ \)?+ [^\s()\[]*+ )? )? )? \Z
    | < [^\s<>]*+ \Z
    """,
    re.VERBOSE,
)
_OPEN_TICKS = re.compile(r"(?<!`)`{1,2}(?=[^`\s][^`]*\Z)")
_URL = re.compile(r"https?:|\b(?:h|ht|htt|https?)\Z")
_EMPHASIS = re.compile(r"\*+|_+|~~|\n")
_BARE_LINE_MARKER = re.compile(r"[ \t>#*+-]*+(?:\d{1,3}(?:\.[ \t]*)?)?")


def settled(text: str) -> str:
    """Hold back whatever is still open. A code block alone is shown as it grows, closed for now."""
    # The next character may make another marker of these.
    text = text.rstrip("*_~`|\\")
    for find_opening in (_open_code, _open_spoiler, _open_link, _open_emphasis, _bare_line_marker):
        text = text[: find_opening(text)]
    return close_open_code(text.rstrip())


def closed(text: str) -> str:
    """For a text that was cut short: all of it, with no code, bold text or spoiler left open."""
    text = close_open_code(text)
    if ticks := _OPEN_TICKS.search(_masked(text, spoilers=False), text.rfind("\n") + 1):
        text += ticks[0]
    # A single star or underscore is left: in `*.txt` it opens nothing, and a second one would hide it.
    for marker, start in reversed(_open_markers(text).items()):
        if marker in ("**", "~~") and not text[start - 1 : start].isalnum():
            text = text.rstrip().removesuffix(marker[0]) + marker
    return text if _open_spoiler(text) is None else f"{text}||"


def _open_code(text: str) -> int | None:
    line = text.rfind("\n") + 1
    for found in find_enclosures(text):
        if found.end > len(text) and found.start >= line:
            return found.start  # its language is still arriving
    return _found(_masked(text, spoilers=False).find("`", line))


def _open_spoiler(text: str) -> int | None:
    return _found(_masked(text).find("||"))


def _open_link(text: str) -> int | None:
    prose = _masked(text)
    if found := _OPEN_LINK.search(prose, prose.rfind("\n") + 1):
        return found.start()
    # Half an address would get the wrong page's preview.
    found = _URL.search(prose, max(prose.rfind(" "), prose.rfind("\n")) + 1)
    if found and prose.endswith((")", ">")) and prose[found.start() - 1] in "(<":
        return None
    return found.start() if found else None


def _open_emphasis(text: str) -> int | None:
    return min(_open_markers(text).values(), default=None)


def _open_markers(text: str) -> dict[str, int]:
    prose = _LINK.sub(lambda found: "." * len(found[0]), _masked(text))
    opened: dict[str, int] = {}
    for found in _EMPHASIS.finditer(prose, max(prose.rfind("\n\n"), 0)):
        run, before, after = (
            found[0],
            prose[found.start() - 1 : found.start()],
            prose[found.end() : found.end() + 1],
        )
        if run == "\n":
            opened = {marker: start for marker, start in opened.items() if len(marker) == 2}
            continue
        markers = [run[:2]] if len(run) > 1 else []
        if len(run) % 2:
            markers.append(run[0])
        for marker in markers:
            if marker in opened and before.strip():
                del opened[marker]
            elif after.strip() and (marker in ("**", "~~") or not before.isalnum()):
                opened.setdefault(marker, found.start())
    return opened


def _bare_line_marker(text: str) -> int | None:
    line = text.rfind("\n") + 1
    return line if _BARE_LINE_MARKER.fullmatch(text, line) else None


def _masked(text: str, spoilers: bool = True) -> str:
    """The same length, with dots for what is closed already and so can open nothing."""
    characters = list(text)
    for found in find_enclosures(text):
        if spoilers or found.is_code:
            end = min(found.end, len(text))
            characters[found.start : end] = "." * (end - found.start)
    return _ESCAPE.sub("..", "".join(characters))


def _found(position: int) -> int | None:
    return position if position >= 0 else None
