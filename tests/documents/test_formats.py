"""What each reader keeps of a file's structure. They run in this process, which is quicker than a child."""

from dataclasses import replace
from io import BytesIO

import pytest
from openpyxl import Workbook
from pptx import Presentation

from scrubjay.documents import ATTACHED, docx, notebook, pdf, pptx, rst, xlsx
from tests.documents import samples
from tests.documents.samples import bullet, paragraph, placed, written


@pytest.mark.parametrize(
    "rows",
    [
        [["Name", "Paid", "Owed"], ["Kim", "", "40"], ["Kim", "40", ""]],
        [["Kim", "", "40"], ["Kim", "40", ""]],
        [["Name", "Paid", "Owed"], ["Lee Ann", "1", "2"], ["", "", "7"], ["Kim", "", ""], ["Zed", "3", ""]],
    ],
)
def test_a_table_in_a_pdf_keeps_its_columns(rows):
    page = written("Fees are due in May.") + b" " + placed(*rows)
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    assert pdf.read(samples.pdf(page), ATTACHED).markdown.split("\n") == [
        *("<!-- page 1 -->", "Fees are due in May.", "", head, "|---|---|---|", *body)
    ]


def test_a_wrapped_cell_is_one_cell_and_a_list_is_no_table():
    wrapped = placed(["Name", "Note"], ["Kim", "pays in"], ["", "acorns"], ["Lee", "no"])
    assert "| Kim | pays in acorns |" in pdf.read(samples.pdf(wrapped), ATTACHED).markdown
    listed = placed(["1.", "Peel"], ["2.", "Rinse"])
    assert pdf.read(samples.pdf(listed), ATTACHED).markdown.endswith("\n1. Peel\n2. Rinse")


def math(name, **parts):
    inner = (text if text.startswith("<") else f"<m:r><m:t>{text}</m:t></m:r>" for text in parts.values())
    content = "".join(f"<m:{key}>{text}</m:{key}>" for key, text in zip(parts, inner, strict=True))
    return f"<m:{name}>{content}</m:{name}>"


ROOT = math("rad", deg="", e=math("sSup", e="x", sup="2"))


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (f"<m:oMath>{math('f', num='π', den='n+1')}</m:oMath>", "π/(n+1)"),
        (
            f"<m:oMathPara><m:oMath>{ROOT}</m:oMath></m:oMathPara>",
            "√(x^2)",
        ),
        (f"<m:oMath>{math('nary', sub='0', sup='', e=math('d', e='a+b'))}</m:oMath>", "∫_0 (a+b)"),
        (run("10") + run("-3", '<w:vertAlign w:val="superscript"/>'), "10^(-3)"),
        (f'<w:fldSimple w:instr="REF a">{run("Figure 2")}</w:fldSimple>', "Figure 2"),
    ],
)
def test_a_word_file_says_what_its_reader_sees(markup, text):
    data = samples.docx(f"<w:p>{run('The angle is ')}{markup}{run('.')}</w:p>")
    assert docx.read(data, ATTACHED).markdown == f"The angle is {text}."


VANISH = "<w:rPr><w:vanish/></w:rPr>"
STYLES = f"""<w:styles {samples.WORD}>
<w:style w:type="character" w:styleId="Unseen"><w:name w:val="Unseen"/>{VANISH}</w:style>
<w:style w:type="paragraph" w:styleId="Draft"><w:name w:val="Draft"/>{VANISH}</w:style>
<w:style w:type="paragraph" w:styleId="Aside"><w:name w:val="Aside"/><w:basedOn w:val="Draft"/></w:style>
</w:styles>"""
ASIDE = '<w:p><w:pPr><w:pStyle w:val="Aside"/></w:pPr>{}</w:p>'
SECRET = run("walnut", "<w:vanish/>")


@pytest.mark.parametrize(
    ("body", "header"),
    [
        (f"<w:p>{SECRET}</w:p>", ""),
        ("<w:p>" + run("walnut", '<w:rStyle w:val="Unseen"/>') + "</w:p>", ""),
        (ASIDE.format(run("walnut")), ""),
        (f"<w:p><m:oMath><m:r><m:rPr/>{VANISH}<m:t>walnut</m:t></m:r></m:oMath></w:p>", ""),
        (f"<w:tbl><w:tr><w:trPr><w:hidden/></w:trPr><w:tc>{paragraph('walnut')}</w:tc></w:tr></w:tbl>", ""),
        (f'<w:p><w:pPr><w:numPr><w:numId w:val="2"/></w:numPr>{VANISH}</w:pPr>{SECRET}</w:p>', ""),
        ("", f"<w:p>{SECRET}</w:p>"),
    ],
    ids=["run", "character style", "paragraph style", "equation", "row", "numbered", "header"],
)
def test_hidden_words_are_left_out_and_named(body, header):
    others = {"word/styles.xml": STYLES, "word/header1.xml": f"<w:hdr {samples.WORD}>{header}</w:hdr>"}
    shown = ASIDE.format(run("Shown", '<w:vanish w:val="0"/>'))
    document = docx.read(samples.docx(body, bullet("Fees", 2), shown, **others), ATTACHED)
    assert (document.markdown, document.left_out) == ("4. Fees\n\nShown", "its hidden words are left out")


def test_a_word_file_keeps_its_numbers_and_names_what_is_left_out():
    parts = bullet("Fees", 2), bullet("a", 2, 1), bullet("b", 2, 1), paragraph("Aside"), bullet("Term", 2)
    chart = '<Relationship Id="a" Target="c.xml" Type="http://example.com/relationships/chart"/>'
    others = {
        "word/_rels/document.xml.rels": f"<Relationships>{chart}</Relationships>",
        "word/header1.xml": "<hdr><p><t>Draft</t></p></hdr>",
    }
    document = docx.read(samples.docx(*parts, **others), ATTACHED)
    assert document.markdown == "4. Fees\n\n4(i) a\n\n4(ii) b\n\nAside\n\n5. Term\n\nPage header: Draft"
    assert document.left_out == "its charts are left out"


def test_a_workbook_is_a_table_for_each_visible_sheet():
    assert xlsx.read(samples.workbook(), ATTACHED).markdown.split("\n") == [
        *("## Sheet", "", "Budget", "", "| Name | Rate | Cost | Due |", "|---|---|---|---|"),
        *("| Kim | 15% | $40 | 2024-05-01 |", "| Lee |  | =C4*2 |  |"),
    ]
    cut = xlsx.read(samples.workbook(), replace(ATTACHED, characters=10))
    assert cut.is_cut and "Kim" not in cut.markdown


@pytest.mark.parametrize(
    ("hide", "shown", "kind"),
    [
        (lambda sheet: sheet.row_dimensions.group(4, hidden=True), "abcd", "rows"),
        (lambda sheet: sheet.column_dimensions.group("B", "C", hidden=True), "adeh", "columns"),
        (lambda sheet: setattr(sheet["B4"], "number_format", ";;;"), "abcdegh", "cells"),
        (
            lambda sheet: setattr(sheet.parent.create_sheet(), "sheet_state", "veryHidden"),
            "abcdefgh",
            "sheets",
        ),
        (lambda sheet: sheet.row_dimensions.group(2, 3, hidden=True), "abcdefgh", ""),
        (lambda sheet: sheet.column_dimensions.group("E", "XFD", hidden=True), "abcdefgh", ""),
    ],
)
def test_what_a_workbook_hides_is_left_out_and_named_unless_it_is_empty(hide, shown, kind):
    book = Workbook()
    for row in "abcd", "", "", "efgh":
        book.active.append(list(row))
    hide(book.active)
    book.save(data := BytesIO())
    document = xlsx.read(data.getvalue(), ATTACHED)
    assert "".join(filter(str.isalpha, document.markdown.removeprefix("## Sheet"))) == shown
    assert document.left_out == (kind and f"its hidden {kind} are left out")


def test_a_hidden_slide_or_shape_is_left_out_and_named():
    slides = Presentation(BytesIO(samples.deck()))
    slides.slides[0].placeholders[1].element.xpath("*/p:cNvPr")[0].set("hidden", "1")
    slides.save(data := BytesIO())
    document = pptx.read(data.getvalue(), ATTACHED)
    assert "Goals" in document.markdown and "oaks" not in document.markdown
    assert document.left_out == "its charts, hidden shapes and hidden slides are left out"


def test_a_deck_has_its_visible_slides():
    assert pptx.read(samples.deck(), ATTACHED).markdown.split("\n\n") == [
        *("## Slide 1: Goals", "- Plant oaks\n- Hoard acorns"),
        *("| Year |  |\n|---|---|\n|  | 40 |", "Notes: Pause here"),
    ]


def test_a_notebook_has_its_prose_code_and_output():
    document = notebook.read(samples.notebook(), ATTACHED)
    assert (
        document.markdown
        == "# Counting\nCount the quinces.\n\n```\n# all\nprint(n)\n```\n\n```\nOutput:\n42\n```"
    )
    assert document.left_out == "its pictures are left out"


def test_restructured_text_keeps_what_sphinx_shows_and_reads_no_other_file(tmp_path):
    (other := tmp_path / "other.txt").write_text("walnut")
    source = f"""\
.. _set-up-2-0:

Set up 2.0
==========

.. a comment

Call :func:`~jay.start`, as :ref:`the guide <guide>` says.

.. versionadded:: 1.2
   It hoards.

.. code-block:: sh
   :linenos:

   # as root

.. image:: a.png
   :unknown: option

.. include:: {other}

.. raw:: html
   :file: {other}

.. csv-table::
   :file: {other}
"""
    document = rst.read(source.encode(), ATTACHED)
    assert document.markdown.split("\n\n")[:5] == [
        *("# Set up 2.0 {#set-up-2-0}", "Call `start`, as the guide says."),
        *("Added in version 1.2\nIt hoards.", "```\n# as root\n```"),
        "```\n.. image:: a.png\n   :unknown: option\n```",
    ]
    assert "walnut" not in document.markdown and "other files" in document.left_out
