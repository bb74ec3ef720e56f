"""A Word file as Markdown, by way of HTML."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from html import escape
from io import BytesIO
from zipfile import ZipFile

import mammoth
from lxml import etree

from scrubjay.documents import office
from scrubjay.documents.document import Document, Limits, left_out
from scrubjay.documents.html import convert, cut_after
from scrubjay.documents.word_markup import Element, remove_hidden, spell_out

_BODY = re.compile(r"word/document\d*\.xml")
_NOTES = re.compile(r"word/(footnotes|endnotes|comments)\.xml")
_STYLES = """
p[style-name='Title'] => h1:fresh
p[style-name='List Bullet'] => ul > li:fresh
comment-reference => sup
"""


def read(data: bytes, limits: Limits) -> Document:
    is_cut = False
    with office.opened(data, "word/", limits) as archive, ZipFile(copy := BytesIO(), "w") as plainer:
        numbering, styles = (office.parsed(archive, f"word/{name}.xml") for name in ("numbering", "styles"))
        unread = office.embedded(archive, r"word/_rels/document.*")

        def shown(part: Element) -> Element:
            if remove_hidden(part, styles):
                unread.add("hidden words")
            return part

        for name in office.xml_parts(archive):
            if not (_BODY.fullmatch(name) or _NOTES.fullmatch(name)):
                plainer.writestr(name, archive.read(name))
                continue
            runs = etree.iterparse(
                archive.open(name), tag="{*}t", resolve_entities=False, remove_comments=True
            )
            start = cut_after((run for _, run in runs), limits.characters) if _BODY.fullmatch(name) else None
            is_cut |= start is not None
            root = shown(office.parsed(archive, name) if start is None else start)
            spell_out(root, numbering, styles)
            plainer.writestr(name, etree.tostring(root))
        margins = "".join(dict.fromkeys(_margins(archive, shown)))
    html = mammoth.convert_to_html(
        copy,
        style_map=_STYLES,
        include_embedded_style_map=False,
        external_file_access=False,
        # A picture is never unpacked. Its description is kept.
        convert_image=mammoth.images.img_element(lambda image: {}),
    )
    return replace(convert(html.value + margins), is_cut=is_cut, left_out=left_out(unread))


def _margins(archive: ZipFile, shown: Callable[[Element], Element]) -> Iterator[str]:
    """Yield a paragraph for each header and footer of the pages that is more than a number."""
    for name in office.xml_parts(archive, r"word/(header|footer)\d*\.xml"):
        lines = shown(office.parsed(archive, name)).iter("{*}p")
        text = " ".join("".join(run.text or "" for run in each.iter("{*}t")) for each in lines).strip()
        if any(map(str.isalpha, text)):
            yield f"<p>Page {'header' if 'header' in name else 'footer'}: {escape(text)}</p>"
