"""What Word, Excel and PowerPoint files have in common. Each is a zip of XML parts."""

import re
from io import BytesIO
from zipfile import ZipFile

from lxml import etree

from scrubjay.documents.document import TOO_MUCH_MEMORY, UNKNOWN_KIND, Limits, Unreadable

_EMBEDDED = {
    "image": "pictures",
    "chart": "charts",
    "chartEx": "charts",
    "diagramData": "diagrams",
    "oleObject": "embedded files",
    "package": "embedded files",
    "aFChunk": "embedded files",
    "audio": "recordings",
    "video": "recordings",
}
"""What no reader gives, by the type of the relationship that brings it in."""


def opened(data: bytes, folder: str, limits: Limits) -> ZipFile:
    """Open a file whose content is under `folder`, unless it would unpack to too much."""
    archive = ZipFile(BytesIO(data))
    if not any(name.startswith(folder) for name in archive.namelist()):
        raise Unreadable(UNKNOWN_KIND)
    if sum(archive.getinfo(name).file_size for name in xml_parts(archive)) > limits.memory_bytes:
        raise Unreadable(TOO_MUCH_MEMORY)
    return archive


def xml_parts(archive: ZipFile, pattern: str = r".*\.(xml|rels)") -> list[str]:
    return [name for name in archive.namelist() if re.fullmatch(pattern, name)]


def parsed(archive: ZipFile, name: str) -> etree._Element:
    """Parse a part. One that is missing reads as empty."""
    source = archive.read(name) if name in archive.namelist() else b"<missing/>"
    return etree.fromstring(source, etree.XMLParser(resolve_entities=False, remove_comments=True))


def embedded(archive: ZipFile, pattern: str) -> set[str]:
    """Name the kinds of thing, other than text, that the matching lists of relationships bring in."""
    types = (each.get("Type", "") for name in xml_parts(archive, pattern) for each in parsed(archive, name))
    return {kind for each in types if (kind := _EMBEDDED.get(each.rpartition("/")[2]))}
