"""A PDF as Markdown: its text page by page, with its tables, and its outline as headings."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

import pypdfium2
from pypdfium2.raw import (
    FLAT_NORMALDISPLAY,
    FPDF_ERR_PASSWORD,
    FPDF_ERR_SECURITY,
    FPDF_PAGEOBJ_IMAGE,
    FS_RECTF,
    FPDFPage_Flatten,
    FPDFText_GetLooseCharBox,
    FPDFText_GetUnicode,
)

from scrubjay.documents.columns import Box, tables_in
from scrubjay.documents.document import LOCKED, Document, Limits, Unreadable, left_out
from scrubjay.documents.plain import as_prose
from scrubjay.text.tables import as_markdown

# PDFium's marks for a hyphen at a line's end, and for a glyph that it cannot name.
_MARKS = re.compile("[\0\x02\ufffe]")
_LEAST_SHARE_OF_PAGE = 0.03
"""A smaller picture is taken for a logo or an icon."""


def read(data: bytes, limits: Limits) -> Document:
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY):
            raise Unreadable(LOCKED) from None
        raise
    outline = _outline(pdf)
    pages: list[str] = []
    scanned = []
    characters = 0
    has_text = has_pictures = False
    for index in range(min(len(pdf), limits.pages)):
        if characters > limits.characters:
            break
        if pdf.get_formtype():
            # What was filled in joins the page's text, once the page is loaded again.
            with closing(pdf[index]) as page:
                FPDFPage_Flatten(page, FLAT_NORMALDISPLAY)
        with closing(pdf[index]) as page:
            text = _text(page)
            if not text and any(page.get_objects([FPDF_PAGEOBJ_IMAGE])):
                scanned.append(index + 1)
            elif not has_pictures:
                has_pictures = _has_picture(page)
        has_text |= bool(text)
        pages.append(f"<!-- page {index + 1} -->\n{_with_headings(text, outline[index])}".strip())
        characters += len(pages[-1])
    if not has_text:
        raise Unreadable("it is a scan, with no text" if scanned else "it has no text")
    unread = ", and ".join(filter(None, [_scans(scanned), left_out(["pictures"] * has_pictures)]))
    return Document("\n\n".join(pages), pdf.get_metadata_value("Title"), len(pages) < len(pdf), unread)


def _has_picture(page: pypdfium2.PdfPage) -> bool:
    least_area = _LEAST_SHARE_OF_PAGE * page.get_width() * page.get_height()
    bounds = (each.get_bounds() for each in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    return any((right - left) * (top - bottom) >= least_area for left, bottom, right, top in bounds)


def _scans(pages: list[int]) -> str:
    if len(pages) > 1:
        return f"{len(pages)} of its pages are scans, with no text"
    return f"its page {pages[0]} is a scan, with no text" if pages else ""


def _text(page: pypdfium2.PdfPage) -> str:
    characters = page.get_textpage()
    text = characters.get_text_range()
    if len(text) != characters.count_chars():
        # A box is looked up by its character's position, so none may be missing.
        codes = (FPDFText_GetUnicode(characters, n) for n in range(characters.count_chars()))
        text = "".join(chr(min(code, 0x10FFFF)) for code in codes)
    parts, done = [], 0
    for table in tables_in(text, _words(characters, text, page.get_rotation())):
        parts += [as_prose(text[done : table.start]), as_markdown(table.rows)]
        done = table.end
    whole = _MARKS.sub("", "\n\n".join(filter(None, [*parts, as_prose(text[done:])])))
    return whole.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _words(characters: pypdfium2.PdfTextPage, text: str, rotation: int) -> Iterator[Box]:
    """Yield each word with its place on the page as that is shown."""
    first, last, handle = FS_RECTF(), FS_RECTF(), characters.raw
    for word in re.finditer("[^\\s\x02\ufffe]+", text):
        FPDFText_GetLooseCharBox(handle, word.start(), first)
        FPDFText_GetLooseCharBox(handle, word.end() - 1, last)
        left, bottom = min(first.left, last.left), min(first.bottom, last.bottom)
        right, top = max(first.right, last.right), max(first.top, last.top)
        for _ in range(rotation // 90):
            left, bottom, right, top = bottom, -right, top, -left
        yield Box(*word.span(), left, bottom, right, top)


def _outline(pdf: pypdfium2.PdfDocument) -> dict[int, list[tuple[int, str]]]:
    """Each page's headings, with their levels."""
    outline = defaultdict(list)
    for entry in pdf.get_toc(max_depth=6):
        if (target := entry.get_dest()) and (title := " ".join(entry.get_title().split())):
            outline[target.get_index()].append((entry.level + 1, title))
    return outline


def _with_headings(text: str, headings: list[tuple[int, str]]) -> str:
    """A heading takes the place of the line that says it. With no such line, it comes as early as it can."""
    done = ""
    for level, title in headings:
        words = r"\s+".join(map(re.escape, title.split()))
        if match := re.search(rf"^(?:[\d.]+ +)?{words}$", text, re.MULTILINE | re.IGNORECASE):
            done, text = done + text[: match.start()], text[match.end() :].lstrip("\n")
        done += f"\n{'#' * level} {title}\n\n"
    return done + text
