"""Small documents. PDF and Word files are written out by their specifications."""

import io
import json
import zipfile
import zlib
from datetime import date

from openpyxl import Workbook
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

PICTURE = b"q 100 0 0 100 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"
"""A page's content, as a scanner leaves it."""
_FONT = b"/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
_MATH = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'


def written(*lines):
    """A page's content."""
    return b"BT /F 10 Tf 14 TL 50 780 Td " + b" ".join(b"(%s) '" % line.encode() for line in lines) + b" ET"


def placed(*rows):
    """A page's content: rows of cells, each at its column's place."""
    cells = ((50 + 120 * x, 700 - 14 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row))
    return b" ".join(
        b"BT /F 10 Tf %d %d Td (%s) Tj ET" % (x, y, cell.encode()) for x, y, cell in cells if cell
    )


def pdf(*pages, outline=(), locked=False, filled_in=None, packed=False):
    """`outline` has (title, page index) pairs. With `packed`, the pages are compressed already."""
    objects = [b"", b""]

    def add(body):
        objects.append(body)
        return b"%d 0 R" % len(objects)

    def stream(content, entries=b""):
        data = content if packed else zlib.compress(content)
        return add(
            b"<< %s /Filter /FlateDecode /Length %d >> stream\n%s\nendstream" % (entries, len(data), data)
        )

    catalog = field = b""
    if filled_in:
        look = stream(written(filled_in), b"/Subtype /Form /BBox [0 0 595 842] " + _FONT)
        field = add(b"<< /Subtype /Widget /FT /Tx /T (a) /F 4 /Rect [0 0 595 400] /AP << /N %s >> >>" % look)
        catalog += b"/AcroForm << /Fields [%s] >>" % field
    page = b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] %s /Annots [%s] /Contents %s >>"
    kids = [add(page % (_FONT, field, stream(content))) for content in pages]
    first = b"null"
    for title, index in reversed(outline):
        first = add(b"<< /Title (%s) /Dest [%s /Fit] /Next %s >>" % (title.encode(), kids[index], first))
    objects[0] = b"<< /Type /Catalog /Pages 2 0 R /Outlines << /First %s >> %s >>" % (first, catalog)
    objects[1] = b"<< /Type /Pages /Count %d /Kids [%s] >>" % (len(kids), b" ".join(kids))
    lock = b"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >>" % (
        (b"ab" * 32,) * 2
    )
    data, table = bytearray(b"%PDF-1.4\n"), b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj %s endobj\n" % (number, body)
    size = len(objects) + 1
    end = b"xref\n0 %d\n%strailer << /Size %d /Root 1 0 R %s >>\nstartxref\n%d\n%%%%EOF"
    return bytes(data) + end % (size, table, size, lock * locked, len(data))


def pdf_bomb(mebibytes):
    packer = zlib.compressobj()
    return pdf(
        b"".join(packer.compress(b" " * 2**20) for _ in range(mebibytes)) + packer.flush(), packed=True
    )


def paragraph(text, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'


def bullet(text, of_list=1, level=0):
    """List 1 has bullets, and list 2 has numbers."""
    numbered = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{of_list}"/></w:numPr>'
    return f"<w:p><w:pPr>{numbered}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    return "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in cells) + "</w:tbl>"


def docx(*parts, **other_files):
    counted = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="{start}"/><w:numFmt w:val="{form}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for n, (start, form, text) in enumerate([(4, "decimal", "%1."), (1, "lowerRoman", "%1(%2)")])
    )
    level = '<w:lvl w:ilvl="0"><w:numFmt w:val="bullet"/></w:lvl>'
    numbering = (
        f'<w:numbering {WORD}><w:abstractNum w:abstractNumId="0">{level}</w:abstractNum>'
        f'<w:abstractNum w:abstractNumId="1">{counted}</w:abstractNum>'
        '<w:num w:numId="2"><w:abstractNumId w:val="1"/></w:num>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num></w:numbering>'
    )
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/numbering.xml", numbering)
        for name, content in other_files.items():
            archive.writestr(name, content)
        with archive.open("word/document.xml", "w") as document:
            for part in (f"<w:document {WORD} {_MATH}><w:body>", *parts, "</w:body></w:document>"):
                document.write(part.encode())
    return data.getvalue()


def workbook():
    book = Workbook()
    for row in (
        ["Budget"],
        [],
        ["Name", "Rate", "Cost", "Due"],
        ["Kim", 0.15, 40, date(2024, 5, 1)],
        ["Lee", None, "=C4*2"],
    ):
        book.active.append(row)
    book.active["B4"].number_format, book.active["C4"].number_format = "0%", '"$"#,##0'
    book.active["E4"], book.active["A6"] = "walnut", "walnut"
    book.active.column_dimensions["E"].hidden = book.active.row_dimensions[6].hidden = True
    hidden = book.create_sheet("Salaries")
    hidden["A1"], hidden.sheet_state = "walnut", "hidden"
    book.save(data := io.BytesIO())
    return data.getvalue()


def deck():
    slides = Presentation()
    for title in "Goals", "Hidden":
        slide = slides.slides.add_slide(slides.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, "Plant oaks\nHoard acorns"
    slide.element.set("show", "0")
    first = slides.slides[0]
    first.notes_slide.notes_text_frame.text = "Pause here"
    cells = first.shapes.add_table(2, 2, 0, 5_000_000, 99, 99).table
    cells.cell(0, 0).text, cells.cell(1, 1).text = "Year", "40"
    (figures := CategoryChartData()).categories = ["a"]
    figures.add_series("b", [1])
    first.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 99, 99, figures)
    slides.save(data := io.BytesIO())
    return data.getvalue()


def notebook():
    printed = {"output_type": "stream", "text": ["\x1b[31m42\x1b[0m\n"]}
    drawn = {"output_type": "display_data", "data": {"image/png": "AAAA"}}
    cells = [
        {"cell_type": "markdown", "source": ["# Counting\n", "Count the quinces."]},
        {"cell_type": "code", "source": "# all\nprint(n)", "outputs": [printed, drawn]},
    ]
    return json.dumps({"nbformat": 4, "cells": cells}).encode()


def docx_bomb(mebibytes):
    return docx("<w:p><w:r><w:t>", *["a" * 2**20] * mebibytes, "</w:t></w:r></w:p>")


LOCKED_DOCX = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504) + "EncryptedPackage".encode("utf-16-le")
