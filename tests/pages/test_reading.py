"""What comes of each kind of page."""

import pytest

from scrubjay.core.errors import ToolError
from scrubjay.documents.pages import fetch_page
from tests.documents.samples import pdf, written


def article(paragraphs):
    body = "".join(
        f"<p>On day {day} the jays cached acorns under the oak, and later found nearly all of them.</p>"
        for day in range(paragraphs)
    )
    return f"""<!doctype html><title>Jays</title><script>track()</script>
    <div class="menu"><a href="/shop">Shop</a> <a href="/login">Log in</a></div>
    <article><h1>How jays remember</h1><p>All this is told in <a href="../study?id=1">the study</a>,
    which took <a href="javascript:go()">years</a>.</p>{body}
    <table><tr><td>PDF</td><td>The study as a file</td></tr></table></article>
    <footer>Cookie policy</footer>"""


@pytest.fixture
def read(site):
    def read(body, kind=None, path="/birds/jays/memory"):
        return fetch_page(site.page(path, body, kind and {"Content-Type": kind}), [site.host])

    return read


def test_an_article_gives_its_main_text_with_whole_links(site, read):
    page = read(article(10))
    assert (page.url, page.title, page.is_cut) == (f"{site.url}/birds/jays/memory", "Jays", False)
    for text in (
        "# How jays remember",
        f"[the study]({site.url}/birds/study?id=1)",
        "years",
        "On day 9",
        "PDF",
    ):
        assert text in page.text
    assert [text for text in ("track", "Log in", "Cookie", "javascript") if text in page.text] == []


def test_a_long_page_is_cut(read):
    page = read(article(5000))
    assert (len(page.text), page.is_cut) == (20_000, True)


def test_an_index_keeps_its_links(site, read):
    links = "".join(f'<li><a href="/{number}">Story {number} about jays</a>' for number in range(30))
    page = read(f"<p>{'Welcome to this blog about birds. ' * 20}</p><ul>{links}</ul>")
    assert f"- [Story 29 about jays]({site.url}/29)" in page.text


def test_a_short_page_is_given_whole(site, read):
    page = read('<base href="/docs/"><h1>Hours</h1><ul><li><a href="a b">Monday</a>: 9</ul>')
    assert (page.title, page.text) == ("Hours", f"# Hours\n\n- [Monday]({site.url}/docs/a%20b): 9")


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        (pdf(written("The code is 4711")), "text/html", "<!-- page 1 -->\nThe code is 4711"),
        (b'{"a": "<b>"}', "application/json", '{"a": "<b>"}'),
        (b"<html>source", "text/plain; charset=nonsense", "<html>source"),
        ("<p>Привет".encode("koi8-r"), "text/html; charset=KOI8-R", "Привет"),
    ],
    ids=["pdf", "json", "text", "charset"],
)
def test_other_kinds(read, body, kind, text):
    assert read(body, kind).text == text


@pytest.mark.parametrize(
    ("body", "reason"),
    [("<div id=app></div><script>go()</script>", "scripts"), (b"\x89PNG\r\n\x1a\n" + bytes(50), "an image")],
)
def test_what_has_no_text_says_why(read, body, reason):
    with pytest.raises(ToolError, match=reason):
        read(body)
