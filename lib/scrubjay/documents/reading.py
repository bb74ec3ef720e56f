"""Chooses a file's reader. Its content counts before its name, which can be wrong."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from scrubjay.documents.document import (
    FETCHED,
    LOCKED,
    MIB,
    PUBLISHED,
    UNKNOWN_KIND,
    Document,
    Limits,
    Served,
    Unreadable,
)
from scrubjay.documents.isolation import Kind, read_in_child

HTML_SUFFIXES = (".html", ".htm", ".xhtml")
OFFICE_SUFFIXES = (".docx", ".xlsx", ".pptx")
_MARKUP: dict[str, Kind] = {**dict.fromkeys(HTML_SUFFIXES, "html"), ".rst": "rst", ".ipynb": "notebook"}
_MAIN_PARTS: dict[Kind, bytes] = {
    "docx": b"word/document",
    "xlsx": b"xl/workbook",
    "pptx": b"ppt/presentation",
}
_OFFICE_CONTAINER = b"\xd0\xcf\x11\xe0"
_OPENING_HEADING = re.compile(r"\s*(?:--- *\n.*?\n--- *\n\s*)?# +([^\n]+)", re.DOTALL)
_OPENS_AS_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html|head|body)", re.IGNORECASE)
_MAX_TITLE_CHARACTERS = 200
_MAX_OUTLINED_CHARACTERS = 200_000
_MAX_BYTES_IN_PROCESS = MIB
"""Larger plain text is read in the child, since it may take five times its size to decode."""


def read_document(data: bytes, name: str, limits: Limits) -> Document:
    """Read a file as Markdown. Raises `Unreadable`, whatever is wrong with the file."""
    _require_size(data, limits)
    path = PurePosixPath(name)
    return _within(limits, _read(data, path.suffix.lower(), limits), path)


def read_served(served: Served) -> Document:
    """As `read_document`, but of a web page only the main text, with its links made absolute."""
    data, path = served.data, served.path
    if served.media_type == "application/pdf" and b"%PDF-" in data[:1024]:
        return _within(FETCHED, read_in_child("pdf", data, FETCHED), path)
    if data.startswith((b"%PDF-", b"PK\x03\x04", _OFFICE_CONTAINER)):
        return read_document(data, path.name, FETCHED)
    if served.media_type in ("text/html", "application/xhtml+xml") or (
        served.media_type == "application/octet-stream" and _OPENS_AS_HTML.match(data[:1024])
    ):
        return _within(FETCHED, read_in_child("web", data, FETCHED, served.url, served.charset), path)
    return _within(FETCHED, read_in_child("plain", data, FETCHED, served.charset), path)


def read_published(served: Served) -> Document:
    """Read a page of a documentation site: its main text, with the anchors of its headings."""
    _require_size(served.data, PUBLISHED)
    return _within(PUBLISHED, read_in_child("published", served.data, PUBLISHED, served.charset), served.path)


def _require_size(data: bytes, limits: Limits) -> None:
    if len(data) > limits.file_bytes:
        raise Unreadable(f"it is over {limits.file_bytes / MIB:g} MiB")


def _within(limits: Limits, document: Document, path: PurePosixPath) -> Document:
    markdown = document.markdown
    if not markdown or markdown.isspace():
        raise Unreadable("it has no text")
    title = document.title.strip() or _opening_heading(markdown) or path.stem
    return replace(
        document,
        markdown=markdown[: limits.characters],
        title=" ".join(title.split())[:_MAX_TITLE_CHARACTERS],
        is_cut=document.is_cut or len(markdown) > limits.characters,
    )


def _read(data: bytes, suffix: str, limits: Limits) -> Document:
    if data.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in data[:1024]):
        return read_in_child("pdf", data, limits)
    if data.startswith(b"PK\x03\x04") and (kind := _office_kind(data, suffix)):
        return read_in_child(kind, data, limits)
    if data.startswith(_OFFICE_CONTAINER):
        # Office wraps an encrypted file in its older format.
        raise Unreadable(LOCKED if "EncryptedPackage".encode("utf-16-le") in data else UNKNOWN_KIND)
    if kind := _MARKUP.get(suffix):
        return read_in_child(kind, data, limits)
    if len(data) > _MAX_BYTES_IN_PROCESS:
        return read_in_child("plain", data, limits)
    # Imported here, since most processes read no file.
    from scrubjay.documents import plain

    return plain.read(data, limits)


def _office_kind(data: bytes, suffix: str) -> Kind | None:
    """Tell a zip's kind by the part that it lists last. A file may hold one of another kind."""
    last = max(_MAIN_PARTS, key=lambda kind: (data.rfind(_MAIN_PARTS[kind]), suffix == f".{kind}"))
    return last if _MAIN_PARTS[last] in data or suffix in OFFICE_SUFFIXES else None


def _opening_heading(markdown: str) -> str:
    """Return the heading that the whole text is under. A changelog's newest release is no such heading."""
    # Imported here, since most processes read no file.
    from scrubjay.text.outline import blocks_of, heading_text

    if not (match := _OPENING_HEADING.match(markdown[:4000])):
        return ""
    rest = markdown[match.end() : _MAX_OUTLINED_CHARACTERS]
    if "\n# " in rest and any(each.level == 1 and not each.depth for each in blocks_of(rest.split("\n"))):
        return ""
    return heading_text(match[1].partition(" {#")[0])
