"""Markdown for the places where Slack only takes mrkdwn."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.platforms.slack.layout import mrkdwn_messages


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("# A **bold** title\ntext\nmore", "*A bold title*\n\ntext\nmore"),
        ("**a** *b* ~~c~~ `**d** <e>` snake_case_name", "*a* _b_ ~c~ `**d** &lt;e&gt;` snake_case_name"),
        ("- a\n  - b\n- c\n\n3. d\n4. e", "• a\n    • b\n• c\n\n3. d\n4. e"),
        ("1. Run:\n   ```sh\n   if a:\n     b\n   ```", "1. Run:\n```\nif a:\n  b\n```"),
        ("```python\n# no *title*\n```", "```\n# no *title*\n```"),
        ("[a > b](https://example.com/?a=1&b=2)", "<https://example.com/?a=1&amp;b=2|a &gt; b>"),
        (
            "<https://example.com> ![jay](https://example.com/j)",
            "<https://example.com> <https://example.com/j|jay>",
        ),
        ("| bird | n |\n|-|-|\n| **jay** | 12 |", "```\nbird  n\n----  --\njay   12\n```"),
        ("> quoted\n> twice", "> quoted\n> twice"),
        ("[x](!channel) <@U1> &lt;!here&gt;", "x (!channel) &lt;@U1&gt; &lt;!here&gt;"),
    ],
)
def test_markdown_becomes_mrkdwn(markdown, mrkdwn):
    assert mrkdwn_messages(markdown, 3900) == [mrkdwn]


PARTS = [
    "<",
    "!here>",
    "@U1>",
    "[a](",
    ")",
    "https://a.example",
    "\n",
    "```",
    "- ",
    "|a|\n|-|\n",
    "&lt;",
    "樫",
    "#",
]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=40).map("".join))
def test_any_text_fits_and_pings_nobody(markdown):
    for message in mrkdwn_messages(markdown, 100):
        assert message.strip()
        assert len(message.encode()) <= 100
        assert not re.search("<[!@]", message)
