import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.core.errors import ToolError
from scrubjay.memory.facts.blocks import edit, parse, render


def edited(value, content, replaces="", book="A"):
    return render(edit(parse(value), book, content, replaces))


@pytest.mark.parametrize(
    ("value", "content", "replaces", "expected"),
    [
        ("", "likes tea", "", "[book:A] likes tea"),
        ("[book:A] likes tea", "likes tea", "", "[book:A] likes tea"),
        ("[book:A] likes tea a lot", "coffee", "tea", "[book:A] likes coffee a lot"),
        ("[book:A] one\n[book:A] two", "both", "> one\n> two", "[book:A] both"),
        ("[book:A] one\n[book:A] two", "", "one", "[book:A] two"),
        ("[book:A] a cat and a dog", "a cat and a dog", "a cat", "[book:A] a cat and a dog"),
        ("Operator says hi", "bye", "hi", "Operator says\n[book:A] bye"),
        ("\ufeff [Book:A]  one \r\n\r\n", "two", "", "[book:A] one\n[book:A] two"),
    ],
)
def test_edits(value, content, replaces, expected):
    assert edited(value, content, replaces) == expected


def test_text_that_was_never_saved_cannot_be_replaced():
    with pytest.raises(ToolError, match="not in what you saved"):
        edited("[book:A] one", "x", "hidden")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab \n\r\u2028[]:kobBA"), st.sampled_from(["", "own", "n\nop", "operator"]))
def test_no_content_escapes_its_book(content, replaces):
    try:
        entries = parse(edited("[book:A] own\noperator", content, replaces))
    except ToolError:
        assert not content.strip()
        return
    assert [entry for entry in entries if entry.book not in (None, "A")] == []
    assert all(entry.text in "operator" for entry in entries if entry.book is None)
