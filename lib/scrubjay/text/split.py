"""Split Markdown into chat messages that each render properly alone, or at its fenced blocks."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

from scrubjay.text.seams import Bond, Gap, Seams, skip_whitespace

_BLOCK = re.compile(r"(?ms)^(`{3,})[^`\n]*\n(.*?)\n\1`*[ \t]*$")


def split(text: str, limit: int = 2000, size: Callable[[str], int] = len) -> list[str]:
    """Split `text` into pieces of at most `limit`, dropping only whitespace at the breaks.

    `size` must be additive, and at least 1 a character. Code and spoilers too long for one piece are
    closed and reopened, and a block that the text leaves open is closed in the last piece. Appending
    text changes only the last two pieces, unless it completes a span that began before them.
    """
    if limit < 1:
        raise ValueError(f"The limit must be at least 1, not {limit}.")
    if not text.strip():
        return []
    if size(text) <= limit:
        return [text]
    return list(_pieces(Seams(text.rstrip(), limit, size)))


def _pieces(seams: Seams) -> Iterator[str]:
    text = seams.text
    start = 0
    while (visible := skip_whitespace(text, start)) < len(text):
        cut = _best_cut(seams, start, visible)
        if visible > start and (cut is None or (seams.bonds[cut] and not seams.in_code(visible))):
            # Leading whitespace is in the way. Give up blank lines first, then the indent.
            start = text.rfind("\n", start, visible) + 1 or visible
        elif cut is None:
            end = _reach(seams, start)  # no room for markers
            yield text[start:end]
            start = end
        else:
            end, resume = _around(seams, start, cut)
            reopen = "".join(enclosure.reopen for enclosure in reversed(seams.enclosures[start]))
            close = "".join(enclosure.close for enclosure in seams.enclosures[cut])
            yield reopen + text[start:end] + close
            start = resume


def _reach(seams: Seams, start: int) -> int:
    """The furthest that a piece could go if it needed no markers."""
    reach = bisect_right(seams.offsets, seams.offsets[start] + seams.limit) - 1
    if reach == start and not seams.text[start].isspace():
        needed = seams.size(seams.text[start])
        raise ValueError(f"The limit must be at least {needed} to hold one character, not {seams.limit}.")
    return reach


def _best_cut(seams: Seams, start: int, visible: int) -> int | None:
    """Where to end a piece that runs from `start` past `visible`, or None if nothing fits."""
    last = len(seams.text)
    if seams.piece_size(start, last) <= seams.limit:
        return last
    latest_of_each_kind = {
        (seams.bonds[cut], seams.gaps[cut]): cut
        for cut in range(visible + 1, _reach(seams, start) + 1)
        if seams.piece_size(start, cut) <= seams.limit and seams.bonds[cut] != Bond.MARKER
    }

    def merit(cut: int) -> tuple[int, int, int]:
        # A wide gap counts only if it wastes no message: this piece is half full, or the next is the last.
        thrifty = (
            2 * seams.piece_size(start, cut) >= seams.limit
            or seams.piece_size(_around(seams, start, cut)[1], last) <= seams.limit
        )
        return -seams.bonds[cut], seams.gaps[cut] if thrifty else Gap.NONE, cut

    return max(latest_of_each_kind.values(), key=merit, default=None)


def _around(seams: Seams, start: int, cut: int) -> tuple[int, int]:
    """Where this piece's text ends and the next one's starts, without the whitespace between."""
    text = seams.text
    end = resume = cut
    if not seams.in_code(cut):
        end = start + len(text[start:cut].rstrip())
        resume = _after_gap(seams, end)
    elif text.startswith(("\n", "\r\n"), cut):
        resume = text.index("\n", cut) + 1
    elif text[cut - 1] == "\n":
        end -= 2 if text.endswith("\r\n", 0, cut) else 1
    for enclosure in seams.enclosures[cut]:
        if skip_whitespace(text, resume) < enclosure.body_end:
            break
        # Nothing is left to reopen it for: the closing marker that we add stands in for its own.
        resume = _after_gap(seams, min(enclosure.end, len(text)))
    return end, resume


def _after_gap(seams: Seams, position: int) -> int:
    """Skip whitespace, except a new line's indent or a space that carries a combining mark."""
    visible = skip_whitespace(seams.text, position)
    if line_start := seams.text.rfind("\n", position, visible) + 1:
        return line_start
    return visible - 1 if visible > position and seams.bonds[visible] == Bond.GRAPHEME else visible


def clipped(text: str, most: int) -> str:
    """The first `most` characters, with an ellipsis if there were more."""
    return f"{text[:most]}…" if len(text) > most else text


class Stretch(NamedTuple):
    text: str
    is_code: bool


def fenced(text: str) -> str:
    """Wrap text in a code block that shows it exactly as it is."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence, text.removesuffix("\n"), fence])


def stretches(markdown: str) -> Iterator[Stretch]:
    """Yield what each fenced block holds, and the Markdown between them."""
    parts = _BLOCK.split(markdown)
    for index, part in enumerate(parts):
        if index % 3 == 2 and part:
            yield Stretch(part, is_code=True)
        elif index % 3 == 0 and part.strip():
            yield Stretch(part.strip("\n"), is_code=False)
