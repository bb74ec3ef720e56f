"""A PDF as Markdown: its text page by page, with its outline as headings."""

import re
from collections import defaultdict
from contextlib import closing

import pypdfium2
from pypdfium2.raw import (
    FLAT_NORMALDISPLAY,
    FPDF_ERR_PASSWORD,
    FPDF_ERR_SECURITY,
    FPDF_PAGEOBJ_IMAGE,
    FPDFPage_Flatten,
)

from scrubjay.documents.document import LOCKED, Document, Limits, Unreadable

# What would open a heading, a code block or a page's mark.
_MARKDOWN_OPENING = re.compile(r"^ *(?=#|```|~~~|<!--)", re.MULTILINE)
# PDFium's marks for a hyphen at a line's end, and for a glyph that it cannot name.
_MARKS = re.compile("[\0\x02\ufffe]")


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
    has_text = False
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
        has_text |= bool(text)
        pages.append(f"<!-- page {index + 1} -->\n{_with_headings(text, outline[index])}".strip())
        characters += len(pages[-1])
    if not has_text:
        raise Unreadable("it is a scan, with no text" if scanned else "it has no text")
    return Document(
        "\n\n".join(pages), pdf.get_metadata_value("Title"), len(pages) < len(pdf), tuple(scanned)
    )


def _text(page: pypdfium2.PdfPage) -> str:
    lines = _MARKS.sub("", page.get_textpage().get_text_range()).splitlines()
    return _MARKDOWN_OPENING.sub(r"\\", "\n".join(line.rstrip() for line in lines)).strip()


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
