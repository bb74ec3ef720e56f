"""A Word file as Markdown, by way of HTML."""

from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

import mammoth
from lxml import etree

from scrubjay.documents.document import TOO_MUCH_MEMORY, UNKNOWN_KIND, Document, Limits, Unreadable
from scrubjay.documents.html import convert, cut_after

_BODY = "word/document.xml"
_STYLES = """
p[style-name='Title'] => h1:fresh
p[style-name='List Bullet'] => ul > li:fresh
p[style-name='List Number'] => ol > li:fresh
comment-reference => sup
"""


def read(data: bytes, limits: Limits) -> Document:
    with ZipFile(BytesIO(data)) as archive:
        if not any(name.startswith("word/") for name in archive.namelist()):
            raise Unreadable(UNKNOWN_KIND)
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > limits.memory_bytes:
            raise Unreadable(TOO_MUCH_MEMORY)
        start = _start(archive, [part.filename for part in parts], limits.characters)
    html = mammoth.convert_to_html(
        start or BytesIO(data),
        style_map=_STYLES,
        include_embedded_style_map=False,
        external_file_access=False,
        # A picture is never unpacked. Its description is kept.
        convert_image=mammoth.images.img_element(lambda image: {}),
    )
    return replace(convert(html.value), is_cut=start is not None)


def _start(archive: ZipFile, parts: list[str], characters: int) -> BytesIO | None:
    """A copy that ends after so many characters, or None if the whole is no longer."""
    if _BODY not in parts:
        return None
    runs = etree.iterparse(archive.open(_BODY), tag="{*}t", resolve_entities=False)
    if (root := cut_after((run for _, run in runs), characters)) is None:
        return None
    with ZipFile(copy := BytesIO(), "w") as shorter:
        for name in parts:
            shorter.writestr(name, etree.tostring(root) if name == _BODY else archive.read(name))
    return copy
