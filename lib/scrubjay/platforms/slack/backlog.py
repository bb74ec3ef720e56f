"""Slack's channel history and threads as a Backlog."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from scrubjay.chat import Channel, Message
from scrubjay.platforms.backlog import BEGINNING, Entry, Page, Position
from scrubjay.platforms.platform import PlatformError, Unavailable, read_each
from scrubjay.platforms.slack.messages import channel_of, ts_of
from scrubjay.platforms.slack.platform import Slack
from scrubjay.text.json_text import Json

PAGE_SIZE = 999
"""The most that conversations.history allows."""
_CLOCK_SKEW = timedelta(minutes=1)


class SlackBacklog:
    pages_backwards = True
    channels_at_once = (15, 60.0)

    def __init__(self, slack: Slack) -> None:
        self._slack = slack
        self._api = slack.api

    def channel_id(self, name: str) -> str | None:
        return name if re.fullmatch(r"[CDG][A-Z0-9_]{1,40}", name) else None

    def channel(self, name: str) -> Channel:
        is_dm = name.startswith("D")
        try:
            is_dm = bool(self._api.get("conversations.info", channel=name)["channel"].get("is_im"))
        except Unavailable:
            raise
        except PlatformError:
            pass  # If it matters, reading the history fails too, and names the cause.
        return channel_of(name, self._slack.identity()["team_id"], is_dm)

    def position_of(self, ts: str) -> Position | None:
        is_ts = re.fullmatch(r"[0-9]{1,12}\.[0-9]{1,6}", ts) and Position(ts) < self._end()
        return Position(ts) if is_ts else None

    def position_at(self, date: datetime) -> Position:
        return max(BEGINNING, Position(ts_of(date)))

    def pages(self, channel: Channel, after: Position, before: Position | None = None) -> Iterator[Page]:
        # With `oldest` alone, it is not documented which end the first page comes from.
        bounds = {"oldest": str(after), "latest": str(before or self._end())}
        for reply in self._api.pages("conversations.history", channel=channel.id, limit=PAGE_SIZE, **bounds):
            yield _page(reply, reply["messages"], self._slack.read(reply["messages"]))

    def outline(self, channel: Channel, before: Position | None) -> Page:
        latest = str(before or self._end())
        reply = self._api.get("conversations.history", channel=channel.id, limit=PAGE_SIZE, latest=latest)
        return _page(reply, reply["messages"], [])

    def replies(self, channel: Channel, root: str, after: Position) -> Iterator[Page]:
        query = {"channel": channel.id, "ts": root, "oldest": str(after), "limit": PAGE_SIZE}
        try:
            for reply in self._api.pages("conversations.replies", **query):
                # Every page repeats the root, whatever `oldest` says.
                raws = [raw for raw in reply["messages"] if raw.get("ts") != root]
                yield _page(reply, raws, self._slack.read(raws))
        except PlatformError as error:
            if error.code != "thread_not_found":
                raise
            yield Page(entries=[], is_last=True)

    def _end(self) -> Position:
        return self.position_at(self._api.clock.now() + _CLOCK_SKEW)


def _page(reply: Json, raws: list[Json], messages: list[Message]) -> Page:
    by_ts = {message.ts: message for message in messages}
    entries = read_each(lambda raw: Entry(position=Position(raw["ts"]), message=by_ts.get(raw["ts"])), raws)
    roots = (raw for raw in raws if raw.get("latest_reply"))
    return Page(
        entries=sorted(entries, key=lambda entry: entry.position),
        is_last=not (reply.get("response_metadata") or {}).get("next_cursor"),
        threads=dict(read_each(lambda raw: (str(raw["ts"]), Position(raw["latest_reply"])), roots)),
    )
