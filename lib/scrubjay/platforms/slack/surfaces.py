"""Where an answer or a notice appears on Slack: in messages that are edited, or in finished responses."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from functools import cache, cached_property

from scrubjay.core.chat import Destination, now
from scrubjay.core.commands import Button
from scrubjay.core.json_text import Json
from scrubjay.platforms.platform import (
    LayoutRefused,
    MessageGone,
    Piece,
    PlatformError,
    Posted,
    Surface,
    Unavailable,
)
from scrubjay.platforms.slack.access import People
from scrubjay.platforms.slack.api import BAD_CONTENT, NOT_A_MEMBER, Allowance, SlackApi
from scrubjay.platforms.slack.layout import (
    NO_UNFURLING,
    PLACEHOLDER,
    PREVIEW_CHARACTERS,
    SECTION_LIMIT_BYTES,
    actions,
    escaped,
    is_follow_up,
    mrkdwn_messages,
    name_of,
    pieces_of,
    section,
    with_names,
)
from scrubjay.platforms.slack.messages import date_of, ts_of

logger = logging.getLogger(__name__)
# Slack documents characters, and has been seen to count bytes. Bytes satisfy both.
TEXT_LIMIT_BYTES = 3900
"""Limit (Answers): A private Slack message may have {} bytes. Past it, the answer is split."""
URL_POSTS = 4
"""A response URL takes five posts. The last is kept for a notice.

Limit (Answers): A Slack command's answer may take {} messages in a channel that the bot is not in. Past it,
the rest goes to the asker as a DM.
"""
SPARES_URL = "spares_url"
"""A route's key that says to use its response URL only as a last resort, since others need its posts."""


class ChannelSurface(Surface):
    """Messages that are posted and then edited."""

    def __init__(self, api: SlackApi, allowance: Allowance, to: Destination, people: People) -> None:
        self._api = api
        self._allowance = allowance
        self._to = to
        self._people = people
        self._person = cache(people.person)
        self._in_dm = goes_by_dm(to)
        self._thread = None if self._in_dm else to.thread
        self._unfurling = {} if to.shows_previews else NO_UNFURLING
        self._plain_limit = TEXT_LIMIT_BYTES
        self._is_plain = False
        """Slack has refused the answer as Markdown, so it goes as plain messages once it is finished."""

    @cached_property
    def _channel(self) -> str:
        return self._api.dm_with(self._to.person.id) if self._in_dm else self._to.channel.id

    def pace(self) -> float | None:
        return None if self._is_plain else self._allowance.edits.pace(self)

    def lay_out(self, whole: Piece) -> list[Piece]:
        # Beside buttons, plain text goes in a section block, which holds less than a message.
        self._plain_limit = SECTION_LIMIT_BYTES if whole.buttons else TEXT_LIMIT_BYTES
        pieces = self._pieces(with_names(whole.text, self._person), whole.running)
        if pieces:
            # The pings are added last, since every mention in the text itself is escaped.
            pieces[0] = pieces[0].model_copy(update={"text": self._to.ping_line + pieces[0].text})
        return pieces

    def _pieces(self, text: str, running: bool) -> list[Piece]:
        if self._is_plain:
            return self._plain_pieces(text)
        return pieces_of(text or (PLACEHOLDER if running else ""), running)

    def _plain_pieces(self, text: str) -> list[Piece]:
        room = self._plain_limit - len(self._to.ping_line)
        return [Piece(text=part) for part in mrkdwn_messages(text, room)]

    def post(self, index: int, piece: Piece) -> Posted:
        is_bare = not (piece.running or piece.buttons or self._is_plain)
        body: Json = {"markdown_text": piece.text} if is_bare else self._body(piece)
        body |= self._unfurling
        with self._or_else_plain(piece):
            reply = self._api.call("chat.postMessage", channel=self._channel, thread_ts=self._thread, **body)
        return Posted(ts=reply["ts"], date=date_of(reply["ts"]), piece=piece)

    def edit(self, posted: Posted, piece: Piece) -> Posted:
        # Slack decides on previews when a message is posted. An edit repeats the choice, should that change.
        body = self._body(piece) | self._unfurling
        try:
            with self._or_else_plain(piece), self._allowance.edits.spending(piece.running):
                self._api.call("chat.update", channel=self._channel, ts=posted.ts, **body)
        except PlatformError as error:
            if piece.running or isinstance(error, Unavailable):
                raise
            raise MessageGone(str(error), error.code) from None
        return posted

    def delete(self, posted: Posted) -> None:
        self._api.call("chat.delete", channel=self._channel, ts=posted.ts)

    def find_posted(self, pieces: list[Piece]) -> list[Posted]:
        own = own_since(self._api, self._channel, self._thread, self._to.date, self._people.bot().id)
        return [Posted(ts=raw["ts"], date=date_of(raw["ts"])) for raw in own if not is_follow_up(raw)]

    def _stop_button(self) -> Json:
        return actions([Button("Stop", "stop", self._to.ts)], self._thread)

    def _body(self, piece: Piece) -> Json:
        """Return a message's arguments. They always have `blocks`, or an edit would keep the old ones."""
        if self._is_plain:
            return {"blocks": [], "parse": "none"} | self._plain_body(piece)
        buttons = []
        # A click in the DM would look for its turn in the wrong place.
        if (piece.running or piece.buttons) and not self._in_dm:
            buttons = [self._stop_button() if piece.running else actions(piece.buttons, self._thread)]
        # Beside blocks, `text` is only what a notification shows.
        return {
            "text": escaped(piece.text.removeprefix(self._to.ping_line).strip()[:PREVIEW_CHARACTERS]),
            "blocks": [{"type": "markdown", "text": piece.text}, *buttons],
        }

    def _plain_body(self, piece: Piece) -> Json:
        if not piece.buttons:
            return {"text": piece.text}
        return {"text": piece.text, "blocks": [section(piece.text), actions(piece.buttons, self._to.thread)]}

    @contextmanager
    def _or_else_plain(self, piece: Piece) -> Iterator[None]:
        """Switch to plain text if Slack refuses the Markdown, by limits that cannot be checked from here."""
        try:
            yield
        except PlatformError as error:
            if piece.running or self._is_plain or error.code not in BAD_CONTENT:
                raise
            logger.warning("An answer is sent as plain text. %s", error)
            self._is_plain = True
            raise LayoutRefused from None


class CommandSurface(ChannelSurface):
    """A few finished messages: for notices, private questions, and commands in channels without the bot."""

    def __init__(self, api: SlackApi, allowance: Allowance, to: Destination, people: People) -> None:
        super().__init__(api, allowance, to, people)
        self._is_private = to.private or to.purpose == "notice"
        self._responding = self._is_private
        """Messages go through `respond`, which cannot edit them."""

    def pace(self) -> float | None:
        return None if self._responding else super().pace()

    def _pieces(self, text: str, running: bool) -> list[Piece]:
        if not self._responding:
            return super()._pieces(text, running)
        return [] if running else self._plain_pieces(text)

    def post(self, index: int, piece: Piece) -> Posted:
        if not self._responding:
            try:
                return super().post(index, piece)
            except PlatformError as error:
                if error.code not in NOT_A_MEMBER:
                    raise
                self._responding = True
                raise LayoutRefused from None
        respond(self._api, self._to, index, self._plain_body(piece), public=not self._is_private)
        return Posted(ts=f"{self._to.ts}-{index}", date=now(), piece=piece)

    def edit(self, posted: Posted, piece: Piece) -> Posted:
        return posted if self._is_response(posted) else super().edit(posted, piece)

    def delete(self, posted: Posted) -> None:
        if not self._is_response(posted):
            super().delete(posted)

    def find_posted(self, pieces: list[Piece]) -> list[Posted]:
        return [] if self._responding else super().find_posted(pieces)

    def _is_response(self, posted: Posted) -> bool:
        return posted.ts.startswith(f"{self._to.ts}-")


def own_since(api: SlackApi, channel: str, thread: str | None, date: datetime, bot_id: str) -> list[Json]:
    """Read the bot's messages since a date, oldest first."""
    method, since = "conversations.replies" if thread else "conversations.history", ts_of(date)
    own = {
        Decimal(raw["ts"]): raw
        for page in api.pages(method, channel=channel, ts=thread, oldest=since, limit=200)
        for raw in page["messages"]
        if raw.get("user") == bot_id and Decimal(raw["ts"]) > Decimal(since)
    }
    return [own[ts] for ts in sorted(own)]


def goes_by_dm(to: Destination) -> bool:
    """Whether it is a private message that follows nothing, or that follows a click on a card in the DM."""
    return to.by_dm or (to.private and to.route.get("clicked_in", to.channel.id) != to.channel.id)


def respond(api: SlackApi, to: Destination, index: int, body: Json, *, public: bool = False) -> None:
    """Send one message by the first way that reaches the person. No way previews its links."""
    user, is_url_last = to.person.id, to.route.get(SPARES_URL) and not public
    if not is_url_last and _through_url(api, to, index, body, public):
        return None
    try:
        # This method previews nothing, and has no arguments for that.
        shown = {name: value for name, value in body.items() if name not in NO_UNFURLING}
        api.call("chat.postEphemeral", channel=to.channel.id, user=user, thread_ts=to.thread, **shown)
    except PlatformError as error:
        # A card's `text` is only its first line.
        if error.code in BAD_CONTENT and "blocks" in body and not name_of(body):
            return respond(api, to, index, {"text": body["text"]}, public=public)
        if error.code not in (*NOT_A_MEMBER, "user_not_in_channel"):
            raise
        if not (is_url_last and _through_url(api, to, index, body, public)):
            api.call("chat.postMessage", channel=user, **body | NO_UNFURLING)
    return None


def _through_url(api: SlackApi, to: Destination, index: int, body: Json, public: bool) -> bool:
    url, replace = to.route.get("url"), index == 0 and bool(to.route.get("replace"))
    # A response URL cannot put a new ephemeral message in a thread, or show one to any but its own person.
    reaches = (replace or not to.thread) and (public or to.route.get("clicker", to.person.id) == to.person.id)
    if not (url and reaches and index < URL_POSTS):
        return False
    try:
        visibility = "in_channel" if public else "ephemeral"
        api.respond(url, body | NO_UNFURLING | {"response_type": visibility, "replace_original": replace})
    except Unavailable:
        raise
    except PlatformError:
        return False  # The URL has expired or is used up.
    return True


def where_notices_show(to: Destination) -> Destination:
    # Slack does not show an ephemeral message in a thread that has no replies, so it goes where they typed.
    if to.thread == to.ts:
        to = to.model_copy(update={"thread": None})
    if "clicked_in" in to.route and goes_by_dm(to):
        clicked_in = to.channel.model_copy(update={"id": to.route["clicked_in"]})
        to = to.model_copy(update={"channel": clicked_in, "thread": None})
    return to
