"""A web page's main text as Markdown."""

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote, urljoin

from lxml import etree
from lxml import html as lxml_html

from scrubjay.documents import html
from scrubjay.documents.document import Document, Limits, Unreadable

MIN_MAIN_CHARACTERS = 500
"""With less, the extractor has found no article, as on a short page."""
_MAX_EXTRACTED_CHARACTERS = 200_000
"""Of the whole page's text, which leaves room for long menus before the article."""
_HEADLINE_WORDS = 4
_NO_TEXT = "it has no text, or shows it only by running scripts"


def read(data: bytes, limits: Limits, url: str, charset: str) -> Document:
    """Read a page. `charset` is the encoding that its server declares."""
    parser = lxml_html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    if (root := etree.fromstring(html.text_of(data, charset).encode() or b" ", parser)) is None:
        raise Unreadable(_NO_TEXT)
    etree.strip_elements(root, "script", "style", "template", "svg", with_tail=False)
    is_cut = html.cut_after(root.iter(), _MAX_EXTRACTED_CHARACTERS) is not None
    _make_links_absolute(root, url)
    title, whole = root.findtext(".//title") or "", etree.tostring(root, encoding="utf-8", method="html")
    main = "" if _is_listing(root) else extracted(root)
    document = Document(main, "", False) if len(main) >= MIN_MAIN_CHARACTERS else html.read(whole, limits)
    if not document.markdown.strip():
        raise Unreadable(_NO_TEXT)
    return replace(document, title=title, is_cut=is_cut or document.is_cut)


def extracted(root: etree._Element) -> str:
    """Return a page's main text as Markdown, for a page whose markup may not say where that is."""
    import trafilatura.utils

    # Trafilatura drops any line or cell that says only "PDF", "Email" or the like, as a share button.
    trafilatura.utils.RE_FILTER = re.compile("(?!)")
    return trafilatura.extract(root, output_format="markdown", include_links=True, favor_recall=True) or ""


def _is_listing(root: etree._Element) -> bool:
    """Whether a page is mostly headlines, which the extractor would drop as if they were a menu."""
    links = root.xpath("//a[@href][not(ancestor::nav or ancestor::aside or ancestor::footer)]")
    headlines = [words for link in links if (words := len(link.text_content().split())) >= _HEADLINE_WORDS]
    return 3 * sum(headlines) > sum(len(text.split()) for text in root.itertext())


def _make_links_absolute(root: etree._Element, url: str) -> None:
    if (base := root.find(".//base[@href]")) is not None:
        url = _joined(url, base.get("href")) or url
    for link in root.iterfind(".//a[@href]"):
        if address := _joined(url, link.attrib.pop("href")):
            link.set("href", address)


def _joined(base: str, address: str) -> str:
    """Empty for what a reader cannot follow, such as a script."""
    with suppress(ValueError):
        if (joined := urljoin(base, address.strip())).lower().startswith(("http://", "https://", "mailto:")):
            return quote(joined, safe="%/:?#[]@!$&'*+,;=")
    return ""
