"""A period's latest messages as the platform has them, since a log may be new or behind its channel."""

import logging
from datetime import datetime
from typing import NamedTuple

from scrubjay.core.chat import Destination, Message
from scrubjay.platforms.platform import Platform, PlatformError

logger = logging.getLogger(__name__)

_COUNTS = (100, 400, 500, 1000)
"""What each request asks for. Most periods need only the first."""
MAX_FETCHED = sum(_COUNTS)
"""Limit (Built-in tools): `read_history` or `/catchup` fetches {} messages from the platform. Past it, the
rest comes from the log, and the result says what may be missing.
"""


class Fetched(NamedTuple):
    messages: list[Message]
    """Oldest first, with no gap. Replies in Slack's threads and slash commands are not among them."""
    is_whole: bool
    """They reach as far back as was wanted, or to the channel's first message."""
    is_refused: bool = False


def fetch_back(platform: Platform, before: Destination, since: datetime | None) -> Fetched:
    """Reads back from `before` until a message is older than `since`, or MAX_FETCHED are read."""
    messages: list[Message] = []
    for count in _COUNTS:
        try:
            page = platform.history(before, count)
        except PlatformError as error:
            logger.warning("A period is read from the log, as the platform's history was refused. %s", error)
            return Fetched(messages, is_whole=False, is_refused=True)
        messages = page + messages
        if len(page) < count or (since and page[0].date < since):
            return Fetched(messages, is_whole=True)
        before = before.model_copy(update={"ts": page[0].ts, "date": page[0].date, "follows": "message"})
    return Fetched(messages, is_whole=False)
