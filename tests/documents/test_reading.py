"""Each kind of file as Markdown, and what a bad one costs."""

import subprocess
from dataclasses import replace
from unittest.mock import Mock

import pytest

from scrubjay.documents import ATTACHED, KNOWLEDGE, Document, Unreadable, read_document
from scrubjay.documents.isolation import end_idle_child
from tests.documents import samples
from tests.documents.samples import PICTURE, bullet, docx, paragraph, pdf, table, written

TIGHT = replace(ATTACHED, memory_bytes=80 * 2**20, seconds=120)


def reason(data, name, limits=ATTACHED):
    with pytest.raises(Unreadable) as raised:
        read_document(data, name, limits)
    return str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
@pytest.mark.parametrize(
    "text", ["item,price\ncafé,3", "price £3", "BMW “x” €\n", "\x1b[31mé\x1b[0m", "%PDF"]
)
def test_text_is_the_same_however_it_was_saved(text, encoding):
    saved = text.replace("\n", "\r\n").encode(encoding)
    assert read_document(saved, "docs/prices.csv", ATTACHED) == Document(text, "prices", is_cut=False)


@pytest.mark.parametrize("text", ["Grüße aus Köln", "商品和价格", "café"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_damaged_byte_in_utf_8_costs_one_character(text, encoding):
    read = read_document(text.encode(encoding) + b"\xff!", "a.txt", ATTACHED)
    assert read == Document(f"{text}\N{REPLACEMENT CHARACTER}!", "a", is_cut=False)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("товар,цена\nкофе,3", "windows-1251"),  # noqa: RUF001
        ("商品,价格\n咖啡,3", "gbk"),
        ("這是一個普通的文字檔案", "big5"),
        ("商品,価格\nコーヒー,3", "shift_jis"),
        ("안녕하세요, 회의록입니다", "cp949"),
        ("item,price\ncafé,3", "utf-16-le"),
        ("item,price\ncafé,3", "utf-16-be"),
        ("naïve résumé", "windows-1252"),
        ("año,niño\n1,2", "windows-1252"),
    ],
)
def test_an_encoding_with_no_mark_is_recognised(text, encoding):
    assert read_document(text.encode(encoding), "a.csv", ATTACHED).markdown == text


@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252"])
def test_an_accent_long_after_the_start_is_read(encoding):
    data = ("word " * 100_000 + "café").encode(encoding)
    assert read_document(data, "a.txt", KNOWLEDGE).markdown.endswith(" café")


def test_a_page_that_declares_no_encoding_is_read_as_text_is():
    assert read_document("<p>tea £3 café".encode("cp1252"), "a.html", ATTACHED).markdown == "tea £3 café"


def test_a_title_is_the_opening_heading():
    assert read_document(b"---\na: b\n---\n\n# Set up {#up}\nx", "a.md", ATTACHED).title == "Set up"


def test_a_large_text_is_cut_for_a_question_and_whole_as_knowledge():
    data = "café\r\n".encode() * 200_000
    assert read_document(data, "a.md", ATTACHED) == Document("café\n" * 4000, "a", is_cut=True)
    assert read_document(data, "a.md", KNOWLEDGE) == Document("café\n" * 200_000, "a", is_cut=False)


def test_html_keeps_headings_and_tables_and_drops_the_rest():
    page = """<meta charset=koi8-r><title>Guide</title><style>p {}</style><nav>Home</nav><script>x()</script>
        <h1 id=set_up>Set up<a class=headerlink href=#set_up>#</a></h1><p>мир<img alt=map src=data:,>
        <section id=proxy><h2>Proxy</h2><pre># a_b</pre><h3>Plain</h3></section>
        <table><tr><th>a<th>b<th>c<tr><td rowspan=2>x|y<td><td>1<tr><td>2<td></table>"""
    document = read_document(page.encode("koi8-r"), "a.HTML", ATTACHED)
    assert document.title == "Guide"
    assert document.markdown.split("\n\n") == [
        *("# Set up {#set_up}", "мир[image: map]", "## Proxy {#proxy}", "```\n# a_b\n```", "### Plain"),
        "| a | b | c |\n| --- | --- | --- |\n| x\\|y |  | 1 |\n|  | 2 |  |",
    ]


def test_a_pdf_has_its_pages_and_its_outline():
    pages = written("Preface", "1 Set up", "# as root"), PICTURE, written("Use a proxy")
    document = read_document(pdf(*pages, outline=[("Set up", 0), ("Network", 2)]), "misnamed.txt", ATTACHED)
    assert list(filter(None, document.markdown.splitlines())) == [
        *("<!-- page 1 -->", "Preface", "# Set up", "\\# as root"),
        *("<!-- page 2 -->", "<!-- page 3 -->", "# Network", "Use a proxy"),
    ]
    assert (document.is_cut, document.left_out) == (False, "its page 2 is a scan, with no text")


@pytest.mark.parametrize(("side", "left_out"), [(40, ""), (300, "its pictures are left out")])
def test_a_picture_beside_a_pdfs_text_is_named_unless_it_is_as_small_as_a_logo(side, left_out):
    picture = PICTURE.replace(b"100", b"%d" % side)
    assert read_document(pdf(written("Page 1") + b" " + picture), "a.pdf", ATTACHED).left_out == left_out


def test_a_form_has_what_was_filled_in():
    assert "Kim" in read_document(pdf(written("Name"), filled_in="Kim"), "a.pdf", ATTACHED).markdown


def test_a_long_pdf_is_cut_for_a_question_and_whole_as_knowledge():
    data = pdf(*[written("words")] * 2000)
    read = [read_document(data, "a.pdf", limits) for limits in (ATTACHED, KNOWLEDGE)]
    assert [(each.markdown.count("words"), each.is_cut) for each in read] == [(100, True), (2000, False)]


@pytest.mark.slow
def test_a_word_file_has_its_headings_lists_and_tables():
    rows = table(["Kim", "", "40"], ["Kim", "40", ""])
    document = read_document(
        docx(paragraph("Plan", "Heading1"), bullet("a"), bullet("b"), rows), "a", ATTACHED
    )
    assert document.title == "Plan"
    assert document.markdown == "# Plan\n\n- a\n- b\n\n| Kim |  | 40 |\n| --- | --- | --- |\n| Kim | 40 |  |"


@pytest.mark.parametrize("name", ["a.docx", "a.html"])
def test_a_long_document_is_cut_before_it_can_fill_the_memory(name):
    data = docx(*[paragraph("word")] * 100_000) if name == "a.docx" else b"<p>word" * 100_000
    document = read_document(data, name, replace(TIGHT, characters=100))
    assert (document.markdown, document.is_cut) == (("word\n\n" * 20)[:100], True)


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("empty.txt", b" \n", "it has no text"),
        ("blank.pdf", pdf(b""), "it has no text"),
        ("program", bytes(range(256)), "it is not a kind of file that I can read"),
        ("no-nul.bin", bytes(range(1, 128)), "it is not a kind of file that I can read"),
        ("other.docx", docx().replace(b"word/", b"some/"), "it is not a kind of file that I can read"),
        ("cut.pdf", b"%PDF-1.4\n1 0 obj", "it is damaged"),
        ("cut.docx", docx(paragraph("a"))[:200], "it is damaged"),
        ("deep.html", b"<div>" * 5000 + b"a", "it is nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_file_with_nothing_to_read_has_its_reason(name, data, why):
    assert reason(data, name) == why


@pytest.mark.parametrize("bomb", [samples.pdf_bomb, samples.docx_bomb])
@pytest.mark.slow
def test_a_bomb_costs_only_a_reason(bomb):
    assert reason(bomb(120), "bomb", TIGHT) == "it takes too much memory to read"


def test_size_and_time_are_limited():
    assert reason(bytes(2**20 + 1), "a", replace(ATTACHED, file_bytes=2**20)) == "it is over 1 MiB"
    assert reason(pdf(written("a")), "a", replace(ATTACHED, seconds=0)) == "it takes over 0 seconds to read"


@pytest.mark.parametrize(
    ("limits", "expected"), [(KNOWLEDGE, 2), (ATTACHED, 5)], ids=["knowledge", "attached"]
)
@pytest.mark.slow
def test_only_an_operators_files_share_a_child_and_a_bad_one_ends_it(limits, expected, monkeypatch):
    end_idle_child()
    monkeypatch.setattr("subprocess.Popen", started := Mock(wraps=subprocess.Popen))
    for word in "a", "b":
        assert read_document(f"<p>{word}".encode(), "a.html", limits).markdown == word
    assert reason(b"%PDF-1.4", "a.pdf", limits) == "it is damaged"
    assert read_document(docx(paragraph("c")), "a.docx", limits).markdown == "c"
    assert read_document(b"<p>d", "a.html", limits).markdown == "d"
    assert started.call_count == expected
