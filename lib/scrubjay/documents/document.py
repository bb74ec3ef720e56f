"""What reading a file gives, and what it may cost."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from scrubjay.core.errors import ScrubjayError

MIB = 2**20
UNKNOWN_KIND = "it is not a kind of file that I can read"
LOCKED = "it is locked with a password"
TOO_MUCH_MEMORY = "it takes too much memory to read"
DAMAGED = "it is damaged"


class Unreadable(ScrubjayError):
    """The message is a short reason in a user's words, such as "it is locked with a password"."""


@dataclass(frozen=True)
class Document:
    markdown: str
    title: str
    """Its own, else its opening heading, else the file's name without the extension."""
    is_cut: bool
    """It goes on past the limit of pages or of characters."""
    left_out: str = ""
    """What the file has and the text lacks, in a user's words, such as "its page 2 is a scan"."""


def left_out(kinds: Iterable[str]) -> str:
    """Word `Document.left_out` for kinds of thing, such as "charts"."""
    *others, last = sorted(kinds) or [""]
    return last and f"its {', '.join(others)}{' and ' if others else ''}{last} are left out"


@dataclass(frozen=True)
class Served:
    """A site's answer, with the type and the encoding that it declares."""

    url: str
    media_type: str
    charset: str
    data: bytes

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(unquote(urlsplit(self.url).path))


@dataclass(frozen=True)
class Limits:
    """Past `pages` or `characters` a document is cut. Past any other limit it is unreadable."""

    file_bytes: int
    pages: int
    characters: int
    seconds: float
    memory_bytes: int
    shares_child: bool = False
    """Small files may be read by the process that read the last, so they must all have one owner."""


ATTACHED = Limits(file_bytes=25 * MIB, pages=100, characters=20_000, seconds=20, memory_bytes=192 * MIB)
"""Someone is waiting, and the worker has 512 MiB in all.

Limit (Files): An attached document is read up to {.pages} pages and {.characters} characters. Past it, it is
cut.

Limit (Files): Reading an attached document may take {.seconds} seconds and {.memory_bytes} MiB of memory.
Past it, it is not read, and the answer gives the reason.
"""
FETCHED = replace(ATTACHED, file_bytes=10 * MIB)
"""Limit (Built-in tools): A page for `fetch_url` may have {.file_bytes} MiB. Otherwise it is read as an
attached document is. Past it, it is not read, and the model is told why.
"""
PUBLISHED = replace(FETCHED, pages=1000, characters=1_000_000, shares_child=True)
"""A document of a site or a repository that the operator has added, which a worker may have to read.

Limit (Knowledge): A document of a site or a repository is read up to {.pages} pages and {.characters} million
characters. Past it, it is cut.

Limit (Knowledge): A document of a site or a repository may have {.file_bytes} MiB, and reading it may take
{.seconds} seconds and {.memory_bytes} MiB of memory. Past it, it is not read, and the reason is given.
"""
KNOWLEDGE = Limits(
    file_bytes=200 * MIB,
    pages=10_000,
    characters=50_000_000,
    seconds=600,
    memory_bytes=2048 * MIB,
    shares_child=True,
)
"""A whole manual, read on the operator's own machine.

Limit (Knowledge): A document on your machine is read up to {.pages} pages and {.characters} million
characters. Past it, it is cut.

Limit (Knowledge): A document on your machine may have {.file_bytes} MiB, and reading it may take
{.seconds} minutes and {.memory_bytes} GiB of memory. Past it, it is not read, and the reason is given.
"""
