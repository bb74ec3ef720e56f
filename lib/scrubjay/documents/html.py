"""A web page as Markdown."""

import re

from bs4 import BeautifulSoup, Tag
from markdownify import ATX, MarkdownConverter

from scrubjay.documents.document import Document, Limits
from scrubjay.documents.plain import decode

_NOT_CONTENT = "title, script, style, template, svg, nav, [role=navigation], a.headerlink, a.hash-link"
_HEADINGS = "h1, h2, h3, h4, h5, h6"


def read(data: bytes, limits: Limits) -> Document:
    return convert(decode(data, is_html=True))


def convert(html: str) -> Document:
    page = BeautifulSoup(html, "lxml")
    title = tag.get_text() if (tag := page.select_one("head > title")) else ""
    for tag in page.select(_NOT_CONTENT):
        tag.extract()
    for heading in page.select(_HEADINGS):
        anchor = _anchor(heading)
        for link in heading.select("a"):
            link.unwrap()
        if anchor and heading.get_text().strip():
            heading.append(f" {{#{anchor}}}")
    for image in page.select("img"):
        # Its address says nothing to a reader, and may hold the whole picture.
        image.replace_with(f"[image: {alt}]" if (alt := image.get("alt")) else "")
    for cell in page.select("td, th"):
        for text in cell.find_all(string=re.compile(r"\|")):
            text.replace_with(text.replace("|", r"\|"))
    converter = MarkdownConverter(
        heading_style=ATX,
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return Document(converter.convert_soup(page).strip(), title, is_cut=False)


def _anchor(heading: Tag) -> str:
    """Generators put the id on the heading, on a link inside it, or on the section that it opens."""
    opened = heading.parent if heading.find_previous_sibling(re.compile(r"^(?!span$|a$)")) is None else None
    for tag in heading, opened if opened and opened.name == "section" else None, heading.select_one("a[id]"):
        if tag and re.fullmatch(r"[^\s{}]+", anchor := str(tag.get("id", ""))):
            return anchor
    return ""
