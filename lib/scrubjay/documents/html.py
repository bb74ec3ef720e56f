"""HTML as Markdown."""

import re
from collections.abc import Iterable
from copy import copy
from dataclasses import replace

from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from lxml import etree
from markdownify import ATX, MarkdownConverter

from scrubjay.documents.document import Document, Limits
from scrubjay.documents.plain import decode
from scrubjay.text.split import fenced

_NOT_CONTENT = ("script", "style", "template", "svg", "nav")
_PERMALINKS = ["headerlink", "hash-link"]
_HEADINGS = re.compile("^h[1-6]$")
_ANCHOR = re.compile(r"[^\s{}]+")
_BAR = re.compile(r"(?<!\\)\|")


class _Converter(MarkdownConverter):
    def convert_pre(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Fence code with more backticks than it holds, or an example of Markdown would end its block."""
        return f"\n\n{fenced(code)}\n\n" if (code := text.strip("\n")) else ""


def read(data: bytes, limits: Limits) -> Document:
    html = text_of(data)
    if len(html) > limits.characters:
        root = etree.fromstring(
            html.encode(), etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
        )
        etree.strip_elements(root, *_NOT_CONTENT, with_tail=False)
        if cut_after(root.iter(), limits.characters) is not None:
            return replace(convert(etree.tostring(root, encoding="unicode", method="html")), is_cut=True)
    return convert(html)


def text_of(data: bytes, charset: str = "") -> str:
    """Decode a page. `charset` is the one that its server declares, which wins over the page's own."""
    return decode(data, charset or EncodingDetector.find_declared_encoding(data, is_html=True))


def cut_after(elements: Iterable[etree._Element], characters: int) -> etree._Element | None:
    """Remove all after so many characters of text. Returns the root, or None if the text is no longer.

    Converting markup takes some fifty times its size, so a long document is cut first.
    """
    for element in elements:
        characters -= len(" ".join(f"{element.text or ''} {element.tail or ''}".split()))
        if characters < 0:
            for kept in (element, *element.iterancestors()):
                while kept.getparent() is not None and (following := kept.getnext()) is not None:
                    kept.getparent().remove(following)
            return element.getroottree().getroot()
    return None


def convert(html: str) -> Document:
    page = BeautifulSoup(html, "lxml")
    title = tag.get_text() if (tag := page.head and page.head.title) else ""
    tidy(page)
    return Document(markdown_of(page), title, is_cut=False)


def tidy(page: BeautifulSoup) -> None:
    """Take out menus and scripts, and write each heading's anchor after its text."""
    menus = page.find_all(role="navigation") + page.find_all("a", class_=_PERMALINKS)
    for tag in (*page.find_all(["title", *_NOT_CONTENT]), *menus):
        tag.extract()
    for heading in page.find_all(_HEADINGS):
        anchor = _anchor(heading)
        for link in heading.find_all("a"):
            link.unwrap()
        if anchor and heading.get_text().strip():
            heading.append(f" {{#{anchor}}}")
    _head_definitions(page)
    for title in page.find_all("p", class_="admonition-title"):
        # In a paragraph of its own, "Warning" could end up in another passage than what it warns of.
        if isinstance(text := title.find_next_sibling(), Tag) and text.name == "p":
            text.insert(0, f"{title.extract().get_text().strip()}: ")


def markdown_of(page: BeautifulSoup) -> str:
    for image in page.find_all("img"):
        # Its address says nothing to a reader, and may hold the whole picture.
        image.replace_with(f"[image: {alt}]" if (alt := image.get("alt")) else "")
    # The next two are how a Slack canvas writes a link and a ticked box.
    for link in page.find_all("lnk"):
        link.name = "a"
    for item in page.find_all("li", class_="checked"):
        item.insert(0, "[x] ")
    for box in page.find_all("input", type="checkbox"):
        box.replace_with("[x] " if box.has_attr("checked") else "[ ] ")
    for raised in page.find_all(["sup", "sub"]):
        # Unmarked, ten squared reads as 102. A link there leads to a footnote.
        if re.fullmatch(r"(?!(st|nd|rd|th)$)[\w+\u2212-].*", words := raised.get_text()) and not raised.find(
            "a"
        ):
            raised.replace_with(
                ("^" if raised.name == "sup" else "_") + (f"({words})" if words[1:] else words)
            )
    for table in page.find_all("table"):
        _keep_columns(page, table)
    converter = _Converter(
        heading_style=ATX,
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return converter.convert_soup(page).strip()


def _head_definitions(page: BeautifulSoup) -> None:
    """Give each entry of Sphinx's reference pages a heading, so that it is found and cited by its name."""
    enclosing = None
    for tag in page.select("h1, h2, h3, h4, h5, h6, dl:has(> dt.sig[id])"):
        if tag.name != "dl":
            enclosing = tag
            continue
        is_member = tag.find_parent("div", class_="definition") is not None
        entry = tag.select("dt.sig[id]")[0]
        name = "".join(part.get_text() for part in entry.select(".descclassname, .descname"))
        anchor = entry["id"] if _ANCHOR.fullmatch(str(entry["id"])) else ""
        text = f"`{name or entry['id']}`" + (f" {{#{anchor}}}" if anchor else "")
        for part in tag.find_all(["dt", "dd"], recursive=False):
            if part.name == "dt":
                part.string = f"`{part.get_text().strip()}`"
            part.name = "div"
        tag.insert(0, page.new_tag("h6" if is_member else "h5", string=text))
        tag.name, tag["class"] = "div", "definition"
        # The text after the entry is again under the heading before it.
        if enclosing and not is_member:
            tag.insert_after(copy(enclosing))


def _keep_columns(page: BeautifulSoup, table: Tag) -> None:
    """Markdown has no cell that spans rows, and takes any bar for a cell's end."""
    covered: dict[int, int] = {}  # The last row that a cell from above reaches, by column.
    for number, row in enumerate(table.select(":scope > tr, :scope > * > tr")):
        column = 0
        for cell in row.find_all(["td", "th"], recursive=False):
            while covered.get(column, -1) >= number:
                cell.insert_before(page.new_tag("td"))
                column += 1
            for _ in range(_span(cell, "colspan")):
                covered[column] = number + _span(cell, "rowspan") - 1
                column += 1
            for text in cell.find_all(string=_BAR):
                text.replace_with(type(text)(_BAR.sub(r"\\|", text)))


def _span(cell: Tag, name: str) -> int:
    return int(span) if re.fullmatch("[1-9][0-9]{0,2}", span := str(cell.get(name))) else 1


def _anchor(heading: Tag) -> str:
    """Generators put the id on the heading, on a link inside it, or on the section that it opens."""
    opened = heading.parent if heading.find_previous_sibling(re.compile(r"^(?!span$|a$)")) is None else None
    section = opened if opened and "section" in (opened.name, *opened.get_attribute_list("class")) else None
    for tag in heading, section, heading.find("a", id=True):
        if tag and _ANCHOR.fullmatch(anchor := str(tag.get("id", ""))):
            return anchor
    return ""
