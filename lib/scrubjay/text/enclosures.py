"""Find code and spoilers: the Markdown that must be closed before a break and reopened after it."""

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

_MARKER = re.compile(
    r"""
      \\[\\`|]  # escaped, so no marker
    | \|\|
    | ^(?P<margin>[ \t>]*)(?P<fence>`{3,}|~{3,})
    | (?<!`)(?P<ticks>`+)
    """,
    re.MULTILINE | re.VERBOSE,
)
_LANGUAGE = re.compile(r"[ \t]*([\w+#.-]{1,32})(?!\S)")
_INFO_LINE = re.compile(r".{0,100}(?:\n|\Z)")
_ONLY_A_LANGUAGE = re.compile(r"[\w+#.-]*[ \t\r]*(?:\n|\Z)")
_MAY_BE_MARKUP = re.compile(r"[*_~|<\[\\]|&#?\w+;")
_OPENS_A_BLOCK = re.compile(r">.*|#+|-#|[-+]|\d+[.)]")


class Enclosure(NamedTuple):
    """`text[start:end]`, markers included. A block that is never closed ends one past the text."""

    start: int
    body_start: int
    body_end: int
    end: int
    reopen: str
    close: str

    @property
    def is_code(self) -> bool:
        return self.close != "||"

    @property
    def is_block(self) -> bool:
        return self.close.startswith("\n")


def find_enclosures(text: str, start: int = 0, stop: int = sys.maxsize) -> Iterator[Enclosure]:
    """Yield each in the order that it ends. Code may lie in a spoiler; nothing lies in code.

    Only `text[start:stop]` is searched, but code that opens there is followed to its end.
    """
    position = start
    spoiler: re.Match[str] | None = None
    while marker := _MARKER.search(text, position, stop):
        position = marker.end()
        if marker[0] == "||":
            if spoiler:
                yield Enclosure(*spoiler.span(), *marker.span(), "||", "||")
            spoiler = None if spoiler else marker
        elif run := marker["fence"] or marker["ticks"]:
            code = _inline_code(text, marker, run) or _code_block(text, marker, run)
            if code:
                yield code
                position = code.end


def _inline_code(text: str, opener: re.Match[str], run: str) -> Enclosure | None:
    if run[0] != "`":
        return None
    for closer in re.compile(r"`+|\n").finditer(text, opener.end()):
        if closer[0] == "\n":
            break
        if closer[0] == run or 3 <= len(run) <= len(closer[0]):
            return Enclosure(opener.end() - len(run), opener.end(), *closer.span(), run, closer[0])
    return None


def _code_block(text: str, opener: re.Match[str], run: str) -> Enclosure | None:
    if len(run) < 3:
        return None
    closer = _closing_fence(text, opener, run)
    if not (closer or opener["fence"] or len(run) > 3 or _ONLY_A_LANGUAGE.match(text, opener.end())):
        return None  # a sentence that mentions ```
    margin = opener["margin"] or ""
    language = _LANGUAGE.match(text, opener.end())
    # An overlong info line counts as body, so that it can be broken.
    info = _INFO_LINE.match(text, opener.end())
    body_end, end = closer.span() if closer else (len(text), len(text) + 1)
    return Enclosure(
        opener.start(),
        (info or opener).end(),
        body_end,
        end,
        reopen=f"{margin}{run}{language[1] if language else ''}\n",
        close=f"\n{margin}{closer['run'] if closer else run}",
    )


def _closing_fence(text: str, opener: re.Match[str], run: str) -> re.Match[str] | None:
    if opener["ticks"]:  # opened mid-line, as only Discord allows: its next fence closes it
        pattern = r"(?P<run>`{3,})"
    elif run[0] == "`":  # Discord also closes at the end of a line of code, or with prose following
        pattern = r"(?:^[ \t>]*(?=`+\s)|(?<!`)(?=`++[ \t\r]*(?:$|\|\|)))(?P<run>`{3,})"
    else:
        pattern = r"^[ \t>]*(?P<run>~{3,})(?=[ \t\r]*$)"
    fences = re.compile(pattern, re.MULTILINE).finditer(text, opener.end())
    return next((fence for fence in fences if len(fence["run"]) >= len(run)), None)


def as_typed(text: str) -> str:
    """Write someone's words as one line of Markdown, in which `__init__.py` or `*args` stays as it is.

    Such words become code, since Slack and a terminal have no escapes. A backtick becomes an apostrophe.
    """
    return " ".join(
        f"`{word}`" if _MAY_BE_MARKUP.search(word) or (not index and _OPENS_A_BLOCK.fullmatch(word)) else word
        for index, word in enumerate(text.replace("`", "'").split())
    )


def close_open_code(text: str) -> str:
    """End a code block that the text leaves open, so that what is added next is prose."""
    return text + "".join(found.close for found in find_enclosures(text) if found.end > len(text))
