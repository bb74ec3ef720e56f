"""Any Markdown becomes messages that fit, ping nobody and run nothing."""

import re

import pytest

from scrubjay.admin.browser import render_markdown
from scrubjay.platforms.discord.surfaces import lay_out
from scrubjay.platforms.slack.layout import (
    MARKDOWN_LIMIT_BYTES,
    last_block_start,
    mrkdwn_messages,
    pieces_of,
    utf8_size,
)
from scrubjay.text.split import split
from scrubjay.text.unfinished import closed
from tests.fuzz.mutations import markup, rounds

PING = re.compile("<@|<!here")


def check_split(text, chance):
    limit = chance.choice([4, 30, 200, 2000])
    pieces = split(text, limit, utf8_size)
    assert all(0 < utf8_size(piece) <= limit for piece in pieces)
    assert "".join(pieces).count("漢") == text.count("漢")


def check_discord(text, chance):
    assert all(0 < len(piece.text) <= 2000 for piece in lay_out(closed(text), chance.random() < 0.5))


def check_slack(text, chance):
    for piece in pieces_of(text, chance.random() < 0.5, [last_block_start(text)]):
        assert utf8_size(piece.text) <= MARKDOWN_LIMIT_BYTES
        assert not PING.search(piece.text)


def check_mrkdwn(text, chance):
    for message in mrkdwn_messages(text, 2900):
        assert 0 < utf8_size(message) <= 2900
        assert not PING.search(message)


def check_html(text, chance):
    assert not re.search('<script|<img|href="javascript', render_markdown(text))


@pytest.mark.slow
def test_any_markdown_is_laid_out(findings):
    for chance in rounds(100):
        text = markup(chance)
        for check in (check_split, check_discord, check_slack, check_mrkdwn, check_html):
            with findings.trying(f"{check.__name__} {text[:200]!a}"):
                check(text, chance)
    assert not findings.found, repr(findings)
