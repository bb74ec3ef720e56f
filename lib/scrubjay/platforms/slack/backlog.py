"""Slack's channel history and threads as a Backlog."""

import math
import re
import threading
from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta

from scrubjay.core.chat import Channel, Message, Place
from scrubjay.core.clock import Clock
from scrubjay.core.json_text import Json
from scrubjay.platforms.backlog import BEGINNING, Entry, Listed, Page, Position, waiting_out_limits
from scrubjay.platforms.platform import PlatformError, RateLimited, Unavailable, read_each
from scrubjay.platforms.slack.api import next_cursor
from scrubjay.platforms.slack.messages import CHANNEL_ID, channel_of, ts_of
from scrubjay.platforms.slack.platform import Slack
from scrubjay.platforms.webhook import message_job
from scrubjay.rules.settings import Settings

PAGE_SIZE = 999
"""The most that conversations.history allows."""
LIST_PAGE_SIZE = 200
_CLOCK_SKEW = timedelta(minutes=1)
CALLS_A_MINUTE = 35
"""Of the 50 that Slack promises for each method that reads history."""
WARY_SECONDS = 3600


class SlackBacklog:
    pages_backwards = True
    channels_at_once = (15, 60.0)

    def __init__(self, slack: Slack) -> None:
        self._slack = slack
        self._api = slack.api
        self._past_pages, self._reply_pages = Share(self._api.clock), Share(self._api.clock)

    def channel_id(self, name: str) -> str | None:
        return name if re.fullmatch(CHANNEL_ID, name) else None

    def channel(self, name: str) -> Channel:
        is_dm = name.startswith("D")
        try:
            is_dm = bool(self._api.get("conversations.info", channel=name)["channel"].get("is_im"))
        except Unavailable:
            raise
        except PlatformError:
            pass  # If it matters, reading the history fails too, and names the cause.
        return channel_of(name, self._api.identity()["team_id"], is_dm)

    def position_of(self, ts: str) -> Position | None:
        is_ts = re.fullmatch(r"[0-9]{1,12}\.[0-9]{1,6}", ts) and Position(ts) < self._end()
        return Position(ts) if is_ts else None

    def position_at(self, date: datetime) -> Position:
        return max(BEGINNING, Position(ts_of(date)))

    def pages(self, channel: Channel, after: Position, before: Position | None = None) -> Iterator[Page]:
        for reply in self._history(channel, after, before or self._end()):
            yield self._with_jobs(channel, reply["messages"], self._history_page(reply))

    def earlier(self, channel: Channel, after: Position, before: Position) -> Iterator[Page]:
        return map(self._history_page, self._past_pages.paced(self._history(channel, after, before)))

    def servers(self) -> dict[str, str]:
        identity = self._api.identity()
        return {identity["team_id"]: identity.get("team") or "Slack"}

    def public_places(self, server: str, settings: Settings) -> Iterator[Listed]:
        if server not in (own := self.servers()):
            raise PlatformError(f"The bot is not in {server}. Its Slack workspace's id is {', '.join(own)}.")
        # One that is shared with another company is not public.
        public = (c for c in self._conversations("public_channel") if not c.get("is_ext_shared"))
        yield from (self._listed(server, info) for info in public)

    def join(self, channel: Channel) -> None:
        waiting_out_limits(self._api.clock)(self._api.get, "conversations.join", channel=channel.id)

    def channels_since(self, after: Position) -> Iterator[Channel]:
        """Slack's list does not say when each last had a message."""
        for info in self._conversations("public_channel,private_channel,im,mpim"):
            if info.get("is_member", True) and not info.get("is_archived"):
                yield channel_of(info["id"], self._api.identity()["team_id"], bool(info.get("is_im")))

    def outline(self, channel: Channel, before: Position | None) -> Page:
        latest = str(before or self._end())
        reply = self._api.get("conversations.history", channel=channel.id, limit=PAGE_SIZE, latest=latest)
        return _page(reply, reply["messages"], [])

    def replies(self, channel: Channel, root: str, after: Position) -> Iterator[Page]:
        query = {"channel": channel.id, "ts": root, "oldest": str(after), "limit": PAGE_SIZE}
        try:
            for reply in self._reply_pages.paced(self._api.pages("conversations.replies", **query)):
                # Every page repeats the root, whatever `oldest` says.
                raws = [raw for raw in reply["messages"] if raw.get("ts") != root]
                yield self._with_jobs(channel, raws, _page(reply, raws, self._slack.read(raws)))
        except PlatformError as error:
            if error.code != "thread_not_found":
                raise
            yield Page(entries=[], is_last=True)

    def _conversations(self, types: str) -> Iterator[Json]:
        patiently = waiting_out_limits(self._api.clock)
        for page in self._api.pages("conversations.list", patiently, types=types, limit=LIST_PAGE_SIZE):
            yield from page["channels"]

    def _with_jobs(self, channel: Channel, raws: list[Json], page: Page) -> Page:
        """Add the job that answers each entry, since in Socket Mode Slack drops an event within minutes."""
        if not self._slack.uses_socket:
            return page
        bot_id, by_ts = self._slack.bot().id, {raw.get("ts"): raw for raw in raws}
        own = [entry.message for entry in page.entries if entry.message and entry.message.is_own]

        def with_job(entry: Entry) -> Entry:
            if not (message := entry.message):
                return entry
            raw = by_ts[message.ts]
            event = {**raw, "type": "message", "channel": channel.id}
            if channel.is_dm:
                event["channel_type"] = "im"
            # History does not say whether the channel is shared, so each sender's company is looked up.
            envelope = {"event": event, "is_ext_shared_channel": True}
            job = message_job("slack", f"{message.ts}/message", channel.id, envelope)
            later = [each for each in own if each.order > message.order]
            return entry.model_copy(
                update={
                    "job": job,
                    "followed_by": tuple(later) if channel.is_dm or message.thread else (),
                    "has_reply_of_bot": bot_id in (raw.get("reply_users") or ()),
                }
            )

        return page.model_copy(update={"entries": list(map(with_job, page.entries))})

    def _history(self, channel: Channel, after: Position, before: Position) -> Iterator[Json]:
        # With `oldest` alone, it is not documented which end the first page comes from.
        bounds = {"oldest": str(after), "latest": str(before)}
        return self._api.pages("conversations.history", channel=channel.id, limit=PAGE_SIZE, **bounds)

    def _history_page(self, reply: Json) -> Page:
        return _page(reply, reply["messages"], self._slack.read(reply["messages"]))

    def _listed(self, server: str, info: Json) -> Listed:
        channel = channel_of(info["id"], server, is_dm=False)
        place = Place(channel=channel, name=info.get("name") or "", is_public=True, books=(server,))
        if info.get("is_member"):
            return Listed(place)
        invite = f"invite it there with /invite @{self._slack.bot().name}"
        if info.get("is_archived"):
            return Listed(
                place, fault=PlatformError(f"The bot is not a member. Unarchive the channel, and {invite}.")
            )
        advice = f"The bot is not a member. Run this again with --join, which members will see, or {invite}."
        return Listed(place, fault=PlatformError(advice), can_join=True)

    def _end(self) -> Position:
        return self.position_at(self._api.clock.now() + _CLOCK_SKEW)


def _page(reply: Json, raws: list[Json], messages: list[Message]) -> Page:
    by_ts = {message.ts: message for message in messages}
    entries = read_each(lambda raw: Entry(position=Position(raw["ts"]), message=by_ts.get(raw["ts"])), raws)
    roots = (raw for raw in raws if raw.get("latest_reply"))
    return Page(
        entries=sorted(entries, key=lambda entry: entry.position),
        is_last=not next_cursor(reply),
        threads=dict(read_each(lambda raw: (str(raw["ts"]), Position(raw["latest_reply"])), roots)),
    )


class Share:
    """Backfill's share of a rate limit that answers need too. It applies only after Slack has sent a 429."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._calls: deque[float] = deque(maxlen=CALLS_A_MINUTE)
        self._wary_until = -math.inf
        self._lock = threading.Lock()

    def paced(self, pages: Iterator[Json]) -> Iterator[Json]:
        """Raises RateLimited in place of a call that is over the share."""
        while True:
            self._spend()
            try:
                page = next(pages)
            except RateLimited:
                self._wary_until = self._clock.monotonic() + WARY_SECONDS
                raise
            yield page
            if not next_cursor(page):
                return

    def _spend(self) -> None:
        with self._lock:
            now = self._clock.monotonic()
            is_spent = len(self._calls) == CALLS_A_MINUTE and self._calls[0] > now - 60
            if is_spent and now < self._wary_until:
                self._wary_until = now + WARY_SECONDS
                # Long enough for a step to get somewhere, since each one begins with other calls.
                wait = self._calls[CALLS_A_MINUTE // 2] + 60 - now
                raise RateLimited("The rest of Slack's rate limit is kept for answers.", wait)
            self._calls.append(now)
