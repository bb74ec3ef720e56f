"""Tables are readable, and nothing half-finished shows while an answer grows."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.platforms.discord.surfaces import lay_out
from scrubjay.text.split import split
from scrubjay.text.tables import redraw_tables

seeded = settings(derandomize=True, max_examples=80, deadline=None, database=None)

TABLE = "| Bird | Caches |\n|:--|--:|\n| **jay** | 5000 |\n| 樫鳥 | `a|b` |"
DRAWN = "```\nBird  Caches\n----  ------\njay     5000\n樫鳥     a|b\n```"


def shown(text, running=True):
    return "\n".join(piece.text for piece in lay_out(text, running))


@pytest.mark.parametrize(
    ("text", "drawn"),
    [
        (f"Before\n{TABLE}\nAfter", f"Before\n{DRAWN}\nAfter"),
        (TABLE.replace("\n", "\r\n"), DRAWN),
        ("a | b\n--- | :-:\n1 | 234\n5 |", "```\na   b\n-  ---\n1  234\n5\n```"),
        ("|a|b|c|\n|-|-|-|\n|1||3|\n|4||6|", "```\na  b  c\n-  -  -\n1     3\n4     6\n```"),
        (f"| a | b |\n|-|-|\n| 1 | {'x' * 60} |", f"- a: 1\n  - b: {'x' * 60}"),
        ("| a | b |\n|-|-|\n| 1 | ||secret|| |", "- a: 1\n  - b: ||secret||"),
        (
            "| a | b |\n|-|-|\n| [x](https://x.example) | 2 | 3 |",
            "- a: [x](https://x.example)\n  - b: 2\n  - 3",
        ),
        (f"||\n{TABLE}\n||", f"||\n{DRAWN}\n||"),
    ],
)
def test_a_table_is_aligned_or_listed(text, drawn):
    assert shown(text, running=False) == drawn


@pytest.mark.parametrize(
    "text", [f"```md\n{TABLE}\n```", "a | b\n---", "a | b\n-|-|-", "| a |\n| b |", "a || b\n-|-"]
)
def test_what_is_no_table_is_left_alone(text):
    assert shown(text, running=False) == text


@pytest.mark.parametrize(
    ("text", "visible"),
    [
        ("See\n```py", "See"),
        ("See\n```py\nx = a || b[**c\n``", "See\n```py\nx = a || b[**c\n```"),
        ("It was **the but", "It was"),
        ("It was ||the\n\nbutler|", "It was"),
        ("It was ||`a|| butler", "It was"),
        ("Read [this](https://x.exam", "Read"),
        ("Read https://x.exam", "Read"),
        ("Hello <@12", "Hello"),
        ("List:\n- ", "List:"),
        (f"Here:\n{TABLE}\n", "Here:"),
        ("2 * 3 is snake_case a[0] < 7\n* so **it** is", "2 * 3 is snake_case a[0] < 7\n* so **it** is"),
    ],
)
def test_what_is_still_open_is_held_back(text, visible):
    assert shown(text) == visible


SPANS = [
    "**b b**", "*i i*", "_u_", "***x***", "~~s s~~", "`c || *c`", "||secret **x**||", "<@123>",
    "[l l](https://x.example/a_(b))", "**a [l](https://x.example) `c`**", "https://y.example/a_b",
]  # fmt: skip
lines = st.tuples(
    st.sampled_from(["", "- ", "## ", "> "]),
    st.lists(st.sampled_from(["word", *SPANS]), min_size=1, max_size=4),
)
blocks = lines.map(lambda line: line[0] + " ".join(line[1])) | st.sampled_from(
    [TABLE, "```py\nx = 1\ny = 2\n```"]
)


@seeded
@given(st.lists(blocks, min_size=1, max_size=4))
@pytest.mark.slow
def test_a_growing_answer_only_gains_whole_spans(parts):
    text = "\n\n".join([*parts, "End."])
    final, before = shown(text, running=False), ""
    for end in range(len(text) + 1):
        now = shown(text[:end])
        assert now.count("```") % 2 == 0
        stable = now if final.startswith(now) else now.removesuffix("\n```")
        assert final.startswith(stable)
        assert len(now) >= len(before)
        for span in SPANS:
            assert span not in final[max(len(stable) - len(span) + 1, 0) : len(stable) + len(span) - 1]
        before = now
    assert before == final


@seeded
@given(
    st.lists(st.sampled_from([*"*_~`|\\[]()<> \n#x", "```", "||", "\n\n", "http://"]), max_size=40).map(
        "".join
    )
)
def test_any_text_without_a_table_ends_exactly_as_written(text):
    assert [piece.text for piece in lay_out(text, running=False)] == split(text)
    assert all(piece.text.strip() for piece in lay_out(text, running=True))


@seeded
@given(
    st.lists(
        st.lists(st.from_regex(r"[a-z]{1,30}", fullmatch=True), min_size=3, max_size=3),
        min_size=1,
        max_size=4,
    )
)
@pytest.mark.slow
def test_a_table_loses_no_cell(rows):
    heading, *body = (f"| {' | '.join(row)} |" for row in rows)
    words = redraw_tables("\n".join([heading, "|-|-|-|", *body])).replace(":", " ").split()
    assert {cell for row in rows for cell in row} <= set(words)
    assert "|" not in words
