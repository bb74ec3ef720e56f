import pytest

from scrubjay.admin.browser import render_markdown


@pytest.mark.parametrize(
    "text",
    [
        "<a href='https://a.example'>a</a><img src=x>",
        "[a](javascript:alert(1))",
        "[a](JaVa&#x53;cript:alert(1))",
        "<javascript:alert(1)>",
        "[a]\n\n[a]: data:text/html,x",
        "[a](//a.example) [b](/playground/world) [c](file:///tmp)",
        "![a](data:image/png;base64,AAAA)",
    ],
)
def test_html_images_and_odd_links_stay_text(text):
    assert "<" not in render_markdown(text).replace('<p dir="auto">', "").replace("</p>", "")


def test_a_remote_image_becomes_a_link_that_tells_the_site_nothing():
    assert render_markdown("![a](https://a.example/a.png)") == (
        '<p dir="auto">!<a href="https://a.example/a.png" '
        'target="_blank" rel="noopener noreferrer">a</a></p>\n'
    )


def test_a_line_break_is_kept_as_in_a_chat():
    assert render_markdown("a\n~~b~~") == '<p dir="auto">a<br>\n<s>b</s></p>\n'
