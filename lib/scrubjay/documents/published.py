"""A page of a documentation site as Markdown: its main text, with the anchors of its headings."""

import re

from bs4 import BeautifulSoup, Tag
from lxml import html as lxml_html

from scrubjay.documents import html, web
from scrubjay.documents.document import Document, Limits

_LANDMARKS = ("main article", "[role=main]", "main", "article")
"""How a page marks its main text, the narrowest first."""
_AROUND_THE_TEXT = "body > header, aside, [role=banner], [role=contentinfo], [role=complementary]"
_CONTROLS = (
    "footer, [role=search], .toctree-wrapper, .linenos, .viewcode-link, .md-content__button, .sr-only, "
    "button:not([aria-expanded], [role=tab], :is(h2, h3, h4, h5, h6, dt) *)"
)
"""A button that opens a part of the page is kept, since it holds that part's name."""
_SEARCH_PAGE = (
    "script[src$='searchindex.js'], main #mkdocs-search-results, [role=main] #mkdocs-search-results"
)


def read(data: bytes, limits: Limits, charset: str) -> Document:
    """Read a page. `charset` is the encoding that its server declares."""
    page = BeautifulSoup(html.text_of(data, charset), "lxml")
    if not page.body or page.select_one(_SEARCH_PAGE):
        return Document("", "", is_cut=False)
    title = page.title.get_text() if page.title else ""
    for tag in page.select(_CONTROLS):
        tag.extract()
    html.tidy(page)
    for link in page.select("a[href]"):
        # As in a folder's documents, a link to another page or a file of the site is only its words.
        if not re.match(r"\s*(https?:|mailto:)", str(link["href"]), re.IGNORECASE):
            link.unwrap()
    markdown = _main_text(page, page.body)
    # A page's own title repeats its heading, and adds the site's name.
    return Document(markdown, "" if markdown.startswith("# ") else title, is_cut=False)


def _main_text(page: BeautifulSoup, body: Tag) -> str:
    if main := _landmark(body):
        body.clear()
        body.append(main)
        return html.markdown_of(page)
    for tag in page.select(_AROUND_THE_TEXT):
        # A header may hold the page's one heading.
        tag.replace_with(tag.h1 if tag.name == "header" and tag.h1 else "")
    extracted = web.extracted(lxml_html.document_fromstring(str(body)))
    # The extractor escapes what looks like Markdown, also in an anchor.
    extracted = re.sub(r"(?m) \{\\?#\S+\}$", lambda anchor: anchor[0].replace("\\", ""), extracted)
    return extracted if len(extracted) >= web.MIN_MAIN_CHARACTERS else html.markdown_of(page)


def _landmark(body: Tag) -> Tag | None:
    """Find the element that the page marks as its main text. An article among other text is only a part."""
    for selector in _LANDMARKS:
        if len(found := body.select(selector)) == 1:
            around = found[0].find_parent("main") or body
            if "article" not in selector or 2 * len(found[0].get_text(strip=True)) > len(
                around.get_text(strip=True)
            ):
                return found[0]
    return None
