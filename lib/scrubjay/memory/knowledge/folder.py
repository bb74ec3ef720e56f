"""Reads the documents of a file or a folder on the operator's machine, and brings a library up to date."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.documents import KNOWLEDGE, Unreadable, read_document
from scrubjay.memory.knowledge.library import Library, StoredPassage
from scrubjay.memory.knowledge.own_files import OwnFiles
from scrubjay.memory.knowledge.passages import VERSION, pieces_of

PLAIN_TEXT = (".txt", ".text", ".rst")
PAGES = (".md", ".markdown", ".mdx", ".html", ".htm")
"""The kinds of file that a site may serve without their extension."""
SUFFIXES = (*PAGES, *PLAIN_TEXT, ".pdf", ".docx")
_PASSED_OVER = (".", "__MACOSX", "node_modules")


@dataclass(frozen=True)
class Source:
    path: Path
    """The absolute path of a file or a folder."""
    base_url: str = ""
    drops_extension: bool = False

    def files(self, own: OwnFiles) -> list[Path]:
        """Lists its files, without the bot's own, hidden ones, and what other programs keep among them."""
        if own.includes(self.path):
            raise Malformed(
                f"Nothing was added: {_text(str(self.path))} is in a workspace or is one of the bot's "
                "files of secrets, and any member could read it. Keep documents in another folder."
            )
        if not self.path.is_dir():
            return [self.path]
        found, seen = [], set()
        for parent, folders, names in os.walk(self.path, onerror=_refuse, followlinks=True):
            # A link may lead back to a folder that has been walked.
            is_new = (real := os.path.realpath(parent)) not in seen
            seen.add(real)
            folders[:] = sorted(
                name
                for name in folders
                if is_new and not (name.startswith(_PASSED_OVER) or own.is_in_a_workspace(Path(parent, name)))
            )
            found += [Path(parent, name) for name in names if is_new and not name.startswith((".", "~$"))]
        return sorted(file for file in found if not (self.is_document(file) and own.includes(file)))

    def with_earlier_links(self, stored: Iterable[StoredPassage]) -> "Source":
        """Without a base URL, take the one that this source was last added with."""
        for passage in () if self.base_url else stored:
            if passage.source == _text(str(self.path)):
                return Source(self.path, passage.base_url, self.drops_extension or passage.drops_extension)
        return self

    def is_document(self, file: Path) -> bool:
        return file == self.path or file.suffix.lower() in SUFFIXES

    def link(self, file: Path) -> str:
        """Make a file's link. Without a base URL, that is its path within the source."""
        within = Path(file.name) if file == self.path else file.relative_to(self.path)
        if self.drops_extension and file.suffix.lower() in PAGES:
            within = within.parent if file.stem.lower() in ("index", "readme") else within.with_suffix("")
        name = _text(within.as_posix()) if within.parts else ""
        if not self.base_url or (file == self.path and unquote(self.base_url).endswith(f"/{name}")):
            return self.base_url or name
        return f"{self.base_url.rstrip('/')}/{quote(name)}"


@dataclass
class Outcome:
    counts: Counter[str] = field(default_factory=Counter)
    """How many files were added, updated, dropped and so on."""
    troubles: dict[Path, str] = field(default_factory=dict)


class _HoldsSecret(Exception):
    pass


def add(library: Library, source: Source, files: Iterable[Path], own: OwnFiles) -> Outcome:
    """Add or update a source's files, and drop those that were added from it and are gone now."""
    outcome, known = Outcome(), dict[str, list[StoredPassage]]()
    for passage in library.passages():
        known.setdefault(passage.file, []).append(passage)
    source = source.with_earlier_links(each[0] for each in known.values())
    current: dict[str, list[StoredPassage]] = {}
    read = []
    for file in files:
        read.append(file)
        before = known.get(name := _text(str(file)), [])
        try:
            current[name] = _passages(source, file, before, outcome, own)
        except _HoldsSecret:
            outcome.troubles[file] = "it holds one of the bot's keys or tokens, so it was left out"
            outcome.counts["left out"] += 1
        except (Unreadable, OSError) as error:
            reason = (
                str(error) if isinstance(error, Unreadable) else f"it could not be opened ({error.strerror})"
            )
            outcome.troubles[file] = f"{reason}. Its earlier text stays" if before else reason
            outcome.counts["unreadable"] += 1
            current[name] = before
    # The same pages may have been added from another folder. If most of that folder's pages are among
    # these, it was a copy of this one, and all of it is replaced.
    pages = {source.link(file) for file in read if source.base_url}
    shared_minus_other: Counter[str] = Counter()
    for first, *_ in known.values():
        shared_minus_other[first.source] += 1 if first.page in pages else -1

    def is_replaced(passage: StoredPassage) -> bool:
        return (
            is_under(passage, source.path) or passage.page in pages or shared_minus_other[passage.source] > 0
        )

    gone = (each[0] for name, each in known.items() if not current.get(name) and each[0].page not in pages)
    outcome.counts["dropped"] = sum(map(is_replaced, gone))
    library.change(
        lambda stored: [
            *(each for each in stored if not is_replaced(each)),
            *(p for each in current.values() for p in each),
        ]
    )
    return outcome


def is_under(passage: StoredPassage, path: Path) -> bool:
    return f"{passage.file}/".startswith(f"{_text(str(path)).rstrip('/')}/")


def _passages(
    source: Source, file: Path, before: Sequence[StoredPassage], outcome: Outcome, own: OwnFiles
) -> list[StoredPassage]:
    if not file.is_file():
        raise Unreadable("it is not an ordinary file")
    with file.open("rb") as opened:
        data = opened.read(KNOWLEDGE.file_bytes + 1)
    digest, link = f"{hashlib.sha256(data).hexdigest()[:16]}.{VERSION}", source.link(file)
    if before and before[0].digest == digest:
        pieces = [(each.title, each.anchor, each.text) for each in before]
        outcome.counts["unchanged"] += 1
    else:
        document = read_document(data, _text(file.name), KNOWLEDGE)
        if own.has_secret(document.markdown):
            raise _HoldsSecret
        pieces = list(
            pieces_of(document.markdown, document.title, has_headings=file.suffix.lower() not in PLAIN_TEXT)
        )
        outcome.counts["empty" if not pieces else "updated" if before else "added"] += 1
        if document.is_cut:
            outcome.troubles[file] = "it is too long, and only its start was read"
        elif document.scanned_pages:
            outcome.troubles[file] = f"{len(document.scanned_pages)} of its pages are scans, with no text"
    # A Word document has no anchors to link to.
    has_anchors = file.suffix.lower() != ".docx"
    where: Json = {"file": _text(str(file)), "digest": digest, "source": _text(str(source.path))}
    where |= {"base_url": source.base_url, "drops_extension": source.drops_extension}
    return [
        StoredPassage(
            title=title,
            anchor=anchor,
            text=text,
            link=f"{link}#{quote(anchor, safe='=')}" if anchor and has_anchors else link,
            **where,
        )
        for title, anchor, text in pieces
    ]


def _refuse(error: OSError) -> None:
    """Stop at a folder that cannot be read, since its documents would otherwise count as gone."""
    raise Malformed(
        f"Nothing was changed, as {_text(error.filename)} could not be opened ({error.strerror})."
    )


def _text(name: str) -> str:
    """Make a file's name, which need not be valid Unicode, safe to store and print."""
    return os.fsencode(name).decode(errors="replace")
