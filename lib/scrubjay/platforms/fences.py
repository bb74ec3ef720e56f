"""Text that must show exactly as it is, inside Markdown. No I/O."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BLOCK = re.compile(r"(?ms)^(`{3,})[^`\n]*\n(.*?)\n\1`*[ \t]*$")


class Stretch(NamedTuple):
    text: str
    is_code: bool


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence, text.removesuffix("\n"), fence])


def stretches(markdown: str) -> Iterator[Stretch]:
    """What each fenced block holds, and the Markdown between them."""
    parts = _BLOCK.split(markdown)
    for index, part in enumerate(parts):
        if index % 3 == 2 and part:
            yield Stretch(part, is_code=True)
        elif index % 3 == 0 and part.strip():
            yield Stretch(part.strip("\n"), is_code=False)
