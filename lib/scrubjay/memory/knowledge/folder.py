"""Reads the documents of a file or a folder on the operator's machine."""

import os
from collections import Counter
from functools import partial
from pathlib import Path

from scrubjay.core.errors import Malformed
from scrubjay.documents import KNOWLEDGE, read_document
from scrubjay.memory.knowledge.anchors import Generator
from scrubjay.memory.knowledge.changes import Changes, digest_of
from scrubjay.memory.knowledge.sources import is_address, is_document, is_under


def read_folder(changes: Changes, part: Path | None) -> None:
    """Add or update a source's files, and drop those that are gone.

    `part` is the path that the operator has just added, which takes over whatever other sources had of it.
    Without one, all of the source is read again, and the other sources are left alone.
    """
    source, root = changes.source, Path(changes.source.address)
    if part and as_text(part) == source.address:
        root = part
    start, generator = part or root, source.generator(lambda name: (root / name).is_file())
    # Without a base URL a link is only a path, which other folders may have too.
    taken = {
        each.page for each in changes.stored.values() if source.base_url and each.file not in changes.held
    }
    links: dict[str, str] = {}
    for file in _files(changes, root, start):
        name, known = as_text(file), changes.stored.get(as_text(file))
        if file != root and not is_document(name):
            changes.outcome.counts["of other kinds passed over"] += 1
        elif name not in source.removed and (part or not known or known.source == source.address):
            links[name] = source.link(_within(root, file), generator)
            if part or known or links[name] not in taken:
                _read(changes, file, links[name], generator)
    if not part:
        if not links:
            # A disk that is not mounted looks like an empty folder.
            raise Malformed("It has no documents now. If that is meant, remove it.")
        return changes.drop(changes.held - links.keys())
    # The same pages may have been added from another folder. If most of that folder's pages are among
    # these, it was a copy of this one, and all of it is replaced.
    pages = set(links.values()) if source.base_url else set()
    others = [each for each in changes.stored.values() if each.file not in links]
    shared_minus_other: Counter[str] = Counter()
    for each in changes.stored.values():
        if each.source != source.address and not is_address(each.source):
            shared_minus_other[each.source] += 1 if each.page in pages else -1
    changes.drop((each.file for each in others if each.page in pages), is_replaced=True)
    changes.drop(
        each.file
        for each in others
        if is_under(each.file, as_text(start)) or shared_minus_other[each.source] > 0
    )


def as_text(path: Path | str) -> str:
    """Make a file's name, which need not be valid Unicode, safe to store and print."""
    return os.fsencode(path).decode(errors="replace")


def _within(root: Path, file: Path) -> str:
    return as_text(file.name if file == root else file.relative_to(root).as_posix())


def _files(changes: Changes, root: Path, start: Path) -> list[Path]:
    """List the files, without the bot's own and those that the source leaves out."""

    def leaves_out(path: Path) -> bool:
        return changes.source.leaves_out(_within(root, path))

    own = changes.own
    if own.includes(start):
        raise Malformed(
            f"Nothing was added: {as_text(start)} is in a workspace or is one of the bot's "
            "files of secrets, and any member could read it. Keep documents in another folder."
        )
    if not start.is_dir():
        return [start]
    found, seen = [], set()
    for parent, folders, names in os.walk(start, onerror=_refuse, followlinks=True):
        # A link may lead back to a folder that has been walked.
        is_new = (real := os.path.realpath(parent)) not in seen
        seen.add(real)
        inner = (Path(parent, name) for name in sorted(folders) if is_new)
        folders[:] = [each.name for each in inner if not (leaves_out(each) or own.is_in_a_workspace(each))]
        found += [Path(parent, name) for name in names if is_new and not leaves_out(Path(parent, name))]
    return sorted(file for file in found if not (is_document(file.name) and own.includes(file)))


def _read(changes: Changes, file: Path, link: str, generator: Generator) -> None:
    name = as_text(file)
    try:
        if not file.is_file():
            return changes.unreadable(name, "it is not an ordinary file")
        with file.open("rb") as opened:
            data = opened.read(KNOWLEDGE.file_bytes + 1)
    except OSError as error:
        return changes.unreadable(name, f"it could not be opened ({error.strerror})")
    read = partial(read_document, data, as_text(file.name), KNOWLEDGE)
    changes.update(name, link, digest_of(data, generator), read, generator=generator)


def _refuse(error: OSError) -> None:
    """Stop at a folder that cannot be read, since its documents would otherwise count as gone."""
    raise Malformed(
        f"Nothing was changed, as {as_text(error.filename)} could not be opened ({error.strerror})."
    )
