"""What each reader keeps of a file's structure. They run in this process, which is quicker than a child."""

from dataclasses import replace

import pytest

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
        (run("flat") + run(" and secret", "<w:vanish/>"), "flat"),
    ],
)
def test_a_word_file_says_what_its_reader_sees(markup, text):
    data = samples.docx(f"<w:p>{run('The angle is ')}{markup}{run('.')}</w:p>")
    assert docx.read(data, ATTACHED).markdown == f"The angle is {text}."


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
