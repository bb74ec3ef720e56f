import json
import re
from pathlib import Path

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay import split_message
from scrubjay.text.split import split

CASES = json.loads(Path(__file__).with_name("split-cases.json").read_text(encoding="utf-8"))
FENCE = re.compile(r"(?:```+|~~~+)(?:python|py|c\+\+)?")
TOKENS = [
    "https://example.com/a_(b)?c=d&e=f",
    "[the [full] user guide](https://example.com/a_(b))",
    "<@123456789012345678>",
    "<:party:123456789012345678>",
    "<t:1700000000:R>",
    "</ask more:123456789>",
    "<https://example.com|the user guide>",
    "&lt;",
    ":thumbsup:",
    "`a || b`",
    "``a ` b``",
    "||it was the butler||",
    "**a bold phrase**",
    "~~struck out~~",
    "👨‍👩‍👧‍👦",
    "🇳🇿",
    "👍🏽",
    "e\u0301\u0323",
]


def utf8(text):
    return len(text.encode())


def words(length):
    return ("word " * length)[: length - 1] + "."


def ink(text):
    """What is left without whitespace and the markers that a split may add."""
    return re.sub(r"[\s|`]", "", FENCE.sub("", text))


def is_balanced(piece):
    prose = re.sub(r"(```+|~~~+).*?\1|``.+?``|`[^`\n]+`", "code", piece, flags=re.DOTALL)
    return not FENCE.search(prose) and prose.count("||") % 2 == 0


def checked(text, limit=2000, size=len):
    pieces = split(text, limit, size)
    assert all(piece.strip() and size(piece) <= limit for piece in pieces)
    assert all(map(is_balanced, pieces))
    assert "".join(map(ink, pieces)) == ink(text)
    return pieces


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_hard_cases_take_the_fewest_messages(case):
    text = case["text"]
    assert split_message(text) == checked(text)
    assert len(split_message(text)) == -(-len(text.strip()) // 2000)


def test_text_within_the_limit_is_unchanged():
    assert split("  ```py\nopen \n", 14) == ["  ```py\nopen \n"]


@pytest.mark.parametrize("text", ["", " \r\n", "\n" * 5000])
def test_blank_text_makes_no_message(text):
    assert split(text) == []


def test_an_impossible_limit_says_what_would_work():
    with pytest.raises(ValueError, match="at least 1"):
        split("a", 0)
    with pytest.raises(ValueError, match="at least 4"):
        split("a😀", 3, utf8)


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("one two three\n\nfour\nfive six seven", ["one two three", "four\nfive six seven"]),
        ("one two three\r\n\r\nfour\r\nfive six", ["one two three", "four\r\nfive six"]),
        ("one two three\nfour five six", ["one two three", "four five six"]),
        ("one two three four five six", ["one two three four five", "six"]),
        ("- one two three\n  - four five", ["- one two three", "  - four five"]),
        ("one two three four is 10\xa0kg", ["one two three four is", "10\xa0kg"]),
        ("hi " + "a" * 40, ["hi " + "a" * 21, "a" * 19]),
        ("hi\n    " + "a" * 24, ["hi", "a" * 24]),
    ],
)
def test_breaks_prefer_paragraphs_then_lines_then_spaces(text, pieces):
    assert split(text, 24) == pieces


def test_an_early_paragraph_break_is_taken_only_when_it_costs_no_message():
    assert split(f"{words(300)}\n\n{words(1900)}") == [words(300), words(1900)]
    assert len(checked(f"{words(300)}\n\n{words(3000)}")) == 2


@pytest.mark.slow
@pytest.mark.parametrize("size", [len, utf8])
@pytest.mark.parametrize("filler", ["x", "x ", "語"])
@pytest.mark.parametrize("token", TOKENS)
def test_a_token_stays_whole_wherever_the_limit_falls(token, filler, size):
    for length in range(1, 120):
        text = (filler * length)[:length] + token + "語" * 120
        assert any(token in piece for piece in checked(text, 110, size))


def test_a_row_of_flags_breaks_between_flags():
    assert split("🇳🇿" * 5, 5) == ["🇳🇿🇳🇿", "🇳🇿🇳🇿", "🇳🇿"]


@pytest.mark.parametrize("length", range(1980, 2021))
@pytest.mark.parametrize("line", ["x", "x = 1\n"])
def test_added_fences_count_toward_the_limit(line, length):
    block = "```py\n" + (line * length)[: length - 11] + "y\n```"
    pieces = checked(f"Here:\n{block}\nDone.")
    assert any(block in piece for piece in pieces) == (length <= 2000)
    assert len(pieces) <= 3


@pytest.mark.parametrize("length", [1990, 1996, 2000, 5000])
def test_a_huge_opening_line_is_not_repeated(length):
    assert len(checked("```".ljust(length, "a") + "\n" + "x = 1\n" * 100 + "```")) == 2 + length // 4000


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("```py\n{a}\n    {b}\n```", ["```py\n{a}\n```", "```py\n    {b}\n```"]),
        ("```py\n{a}\n\n\n{b}\n```", ["```py\n{a}\n\n\n```", "```py\n{b}\n```"]),
        ("~~~py\n{a}\n{b}\n~~~", ["~~~py\n{a}\n~~~", "~~~py\n{b}\n~~~"]),
        ("````md\n```\n{a}\n{b}\n```\n````", ["````md\n```\n{a}\n````", "````md\n{b}\n```\n````"]),
        ("  ```py\n  {a}\n  {b}\n  ```", ["  ```py\n  {a}\n  ```", "  ```py\n  {b}\n  ```"]),
        ("> ```py\n> {a}\n> {b}\n> ```", ["> ```py\n> {a}\n> ```", "> ```py\n> {b}\n> ```"]),
        ("```py\r\n{a}\r\n{b}\r\n```", ["```py\r\n{a}\n```", "```py\n{b}\r\n```"]),
        ("```py\n{a}\n{b}", ["```py\n{a}\n```", "```py\n{b}\n```"]),
        ("See ```py\n{a}\n{b}``` ok", ["See ```py\n{a}\n```", "```py\n{b}``` ok"]),
        ("```py a=b\n{a}\n{b}```", ["```py a=b\n{a}\n```", "```py\n{b}```"]),
        ("```py\n{a}" + "\n" * 99 + "```\n{b}", ["```py\n{a}" + "\n" * 10 + "\n```", "{b}"]),
        ("`{a} {b}`", ["`{a}`", "` {b}`"]),
        ("||{a} {b}||", ["||{a}||", "||{b}||"]),
        ("||```py\n{a}\n{b}\n```||", ["||```py\n{a}\n```||", "||```py\n{b}\n```||"]),
        ("`||` {a} {b} `||`", ["`||` {a}", "{b} `||`"]),
        ("```\n||{a}\n{b}||\n```", ["```\n||{a}\n```", "```\n{b}||\n```"]),
        ("\\||{a} {b}\\||", ["\\||{a}", "{b}\\||"]),
        ("x || {a} {b}", ["x || {a}", "{b}"]),
        ("Type ``` {a} {b}", ["Type ``` {a}", "{b}"]),
    ],
)
def test_code_and_spoilers_are_closed_and_reopened(text, pieces):
    lines = {"a": "a" * 30, "b": "b" * 30}
    assert split(text.format(**lines), 50) == [piece.format(**lines) for piece in pieces]


seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
sizes = st.sampled_from([len, utf8])
limits = st.integers(80, 300)
plain = st.sampled_from(["a", "word", "naïve", "日本語" * 9, "x" * 70, "z" * 400])
code_lines = st.lists(st.sampled_from(["", "x = 1", "    if a || b:", "\treturn 'é'"]), max_size=60)
blocks = st.builds(
    lambda fence, lines: "\n".join(["", f"{fence}py", "start", *lines, "end", fence, ""]),
    st.sampled_from(["```", "````", "~~~"]),
    code_lines,
)


def joined(parts):
    gaps = st.sampled_from([" ", " ", "\n", "\n\n", "\r\n"])
    return st.lists(st.tuples(parts, gaps).map("".join), min_size=3, max_size=25).map("".join)


spoilers = joined(plain | blocks.filter(lambda block: "~" not in block)).map("||{}||".format)
documents = joined(plain | st.sampled_from(TOKENS) | blocks | spoilers)


@seeded
@given(documents, limits, sizes)
@pytest.mark.slow
def test_any_document_splits_into_few_whole_pieces(text, limit, size):
    pieces = checked(text, limit, size)
    assert len(pieces) <= 2 * size(text) / (limit - 20) + 1
    for token in TOKENS:
        assert sum(piece.count(token) for piece in pieces) >= text.count(token)


@seeded
@given(code_lines, st.integers(30, 100), sizes)
def test_code_keeps_its_indentation_and_blank_lines(lines, limit, size):
    code = "\n".join(["start", *lines, "end"])
    pieces = checked(f"```py\n{code}\n```", limit + 10, size)
    assert "\n".join(piece.removeprefix("```py\n").removesuffix("\n```") for piece in pieces) == code


@seeded
@given(joined(plain), limits, sizes)
def test_every_word_of_a_spoiler_stays_hidden(secret, limit, size):
    for piece in checked(f"||{secret}||", limit, size):
        assert re.fullmatch(r"\|\|[^|]+\|\|", piece)


@seeded
@given(joined(plain | blocks | st.sampled_from(TOKENS)), limits, st.floats(0, 1))
def test_appending_text_changes_only_the_last_two_pieces(text, limit, share):
    settled = split(text[: int(len(text) * share)], limit)[:-2]
    assert split(text, limit)[: len(settled)] == settled


@settings(seeded, max_examples=500)
@given(
    st.lists(st.sampled_from([*"`|~*[]()<>\\ \n\r\t\x1ca😀\u0301\u200d🇳", "```", "||", "~~~", " " * 30])),
    st.integers(4, 40),
    sizes,
)
def test_any_noise_at_any_limit_ends_and_loses_nothing(parts, limit, size):
    text = "".join(parts) * 3
    pieces = split(text, limit, size)
    assert all(piece.strip() and size(piece) <= limit for piece in pieces)
    sent = iter("".join(pieces))
    assert all(character in sent for character in "".join(text.split()))


def test_a_limit_of_one_gives_single_characters():
    assert split("```\na b\n```", 1) == list("```ab```")


def test_a_cluster_longer_than_a_message_is_broken():
    text = "e" + "\u0301" * 9
    assert len(regex.findall(r"\X", text)) == 1
    assert split(text, 5) == [text[:5], text[5:]]
