"""Gathers what reading a source changes in a server's knowledge, and stores it in one write."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO
from urllib.parse import quote

from scrubjay.documents import HTML_SUFFIXES, OFFICE_SUFFIXES, Document, Unreadable
from scrubjay.memory.knowledge.anchors import Generator
from scrubjay.memory.knowledge.library import Library, StoredPassage, require_room
from scrubjay.memory.knowledge.own_files import OwnFiles
from scrubjay.memory.knowledge.passages import VERSION, pieces_of
from scrubjay.memory.knowledge.sources import Source, is_address

PLAIN_TEXT = (".txt", ".text")
_MARKED_ANCHOR = re.compile(r" \{#([^\s{}]+)\}")


@dataclass
class Outcome:
    counts: Counter[str] = field(default_factory=Counter)
    """How many files were added, updated, dropped and so on."""
    troubles: dict[str, str] = field(default_factory=dict)
    """What went wrong with a file, by its path or address."""
    on_file: Callable[[], object] = lambda: None

    def count(self, name: str) -> None:
        self.counts[name] += 1
        self.on_file()


class Changes:
    """New passages wait in `pending`, which is a temporary file, until `save`."""

    def __init__(
        self, library: Library, source: Source, own: OwnFiles, outcome: Outcome, pending: IO[bytes]
    ) -> None:
        self.source, self.own, self.outcome = source, own, outcome
        self._library, self._pending = library, pending
        self.stored = {file: each.first for file, each in library.documents().items()}
        """Every document of the server, from whichever source, as it was before these changes."""
        self.held = {file for file, each in self.stored.items() if each.source == source.address}
        """The files that the source has, with these changes."""
        self._outdated: set[str] = set()
        self._from_folders = {
            each.page: file for file, each in self.stored.items() if not is_address(each.source)
        }

    @property
    def pending_bytes(self) -> int:
        return self._pending.tell()

    def has(self, file: str, link: str, digest: str) -> bool:
        """Whether the document is stored just as it would be now."""
        known = self.stored.get(file)
        return known is not None and file in self.held and (known.page, known.digest) == (link, digest)

    def update(
        self,
        file: str,
        link: str,
        digest: str,
        read: Callable[[], Document],
        suffix: str = "",
        has_anchors: bool = True,
        generator: Generator = "",
    ) -> None:
        """Read a document unless it is unchanged. One that cannot be read keeps its earlier text."""
        if self.has(file, link, digest):
            return self.outcome.count("unchanged")
        try:
            document = read()
        except Unreadable as reason:
            return self.unreadable(file, str(reason))
        self._outdated.add(file)
        self.held.discard(file)
        if self.own.has_secret(f"{document.title}\n{document.markdown}"):
            self.outcome.troubles[file] = "it holds one of the bot's keys or tokens, so it was left out"
            return self.outcome.count("left out")
        suffix = suffix or PurePosixPath(file).suffix.lower()
        for title, anchor, text in _pieces(document, suffix, generator):
            cited = f"{link}#{quote(anchor, safe='=')}" if anchor and has_anchors else link
            passage = StoredPassage(
                title=title, text=text, link=cited, file=file, digest=digest, source=self.source.address
            )
            self._pending.write(passage.model_dump_json(exclude_defaults=True).encode() + b"\n")
            self.held.add(file)
        require_room(self.pending_bytes)
        if file in self.held and is_address(file) and is_address(link) and link in self._from_folders:
            # The published page takes the place of the file that it was made from.
            self._outdated.add(self._from_folders[link])
        self.outcome.count(
            "empty" if file not in self.held else "updated" if file in self.stored else "added"
        )
        if document.is_cut:
            self.outcome.troubles[file] = "it is too long, and only its start was read"
        elif document.left_out:
            self.outcome.troubles[file] = document.left_out

    def unreadable(self, file: str, reason: str) -> None:
        self.outcome.troubles[file] = f"{reason}. Its earlier text stays" if file in self.stored else reason
        self.outcome.count("unreadable")

    def drop(self, files: Iterable[str], is_replaced: bool = False) -> None:
        dropped = set(files) - self._outdated
        self._outdated |= dropped
        self.held -= dropped
        self.outcome.counts["dropped"] += 0 if is_replaced else len(dropped)

    def discard(self) -> None:
        """Give up the changes, so that `save` stores none."""
        self._pending.truncate(self._pending.seek(0))
        self._outdated.clear()
        self.outcome.counts.clear()

    def save(self) -> bool:
        """Store the changes. False if there were none."""
        has_changes = bool(self.pending_bytes or self._outdated & self.stored.keys())
        if has_changes:
            self._library.replace(self._outdated, self._pending)
        return has_changes


def digest_of(data: bytes, generator: Generator = "") -> str:
    return f"{hashlib.sha256(data).hexdigest()[:16]}.{VERSION}{generator}"


def _pieces(document: Document, suffix: str, generator: Generator) -> Iterable[tuple[str, str, str]]:
    """Cut a document, and keep only the anchors that a browser can open."""
    pieces = pieces_of(
        document.markdown, document.title, has_headings=suffix not in PLAIN_TEXT, generator=generator
    )
    if suffix not in (*HTML_SUFFIXES, *OFFICE_SUFFIXES):
        return pieces
    # Markdown's renderer makes an anchor for each heading. HTML has only those it names, and Office none.
    real = set(_MARKED_ANCHOR.findall(document.markdown)) if suffix in HTML_SUFFIXES else ()
    return (each if each.anchor in real else each._replace(anchor="") for each in pieces)
