"""Where an answer appears on Slack: in messages that are edited, or behind a command's response URL."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from functools import cache, cached_property

from scrubjay.chat import Destination, now
from scrubjay.commands import Button
from scrubjay.platforms.platform import MessageGone, Piece, PlatformError, Posted, RateLimited, Unavailable
from scrubjay.platforms.slack.api import BAD_CONTENT, SlackApi
from scrubjay.platforms.slack.budget import Allowance
from scrubjay.platforms.slack.buttons import actions
from scrubjay.platforms.slack.cards import NO_UNFURLING, PREVIEW_CHARACTERS, is_extra
from scrubjay.platforms.slack.layout import PLACEHOLDER, pieces_of, with_names
from scrubjay.platforms.slack.messages import date_of, ts_of
from scrubjay.platforms.slack.mrkdwn import escaped, mrkdwn_messages
from scrubjay.platforms.slack.people import People
from scrubjay.platforms.slack.responses import NOT_A_MEMBER, TEXT_LIMIT_BYTES, goes_by_dm, respond
from scrubjay.text.json_text import Json

logger = logging.getLogger(__name__)


class ChannelSurface:
    """Messages that are posted and then edited."""

    def __init__(
        self, api: SlackApi, allowance: Allowance, to: Destination, bot_id: str, people: People
    ) -> None:
        self._api = api
        self._allowance = allowance
        self._to = to
        self._bot_id = bot_id
        self._person = cache(people.person)
        self._in_dm = goes_by_dm(to)
        self._thread = None if self._in_dm else to.thread
        self._unfurling = {} if to.shows_previews else NO_UNFURLING
        self._is_plain = False
        """Slack has refused the answer as Markdown, so it goes as plain messages once it is finished."""

    @cached_property
    def _channel(self) -> str:
        return self._api.dm_with(self._to.person.id) if self._in_dm else self._to.channel.id

    def pace(self) -> float | None:
        return None if self._is_plain else self._allowance.edits.pace(self)

    def lay_out(self, text: str, running: bool) -> list[Piece]:
        pieces = self._pieces(with_names(text, self._person), running)
        if pieces:
            # The pings are added last, since every mention in the text itself is escaped.
            pieces[0] = pieces[0].model_copy(update={"text": self._to.ping_line + pieces[0].text})
        return pieces

    def _pieces(self, text: str, running: bool) -> list[Piece]:
        if self._is_plain:
            return self._plain_pieces(text)
        return pieces_of(text or (PLACEHOLDER if running else ""), running)

    def _plain_pieces(self, text: str) -> list[Piece]:
        room = TEXT_LIMIT_BYTES - len(self._to.ping_line)
        return [Piece(text=part) for part in mrkdwn_messages(text, room)]

    def show_busy(self) -> None:
        """The placeholder does."""

    def post(self, index: int, piece: Piece) -> Posted:
        body: Json = self._body(piece) if piece.running or self._is_plain else {"markdown_text": piece.text}
        body |= self._unfurling
        with self._or_else_plain(piece):
            reply = self._api.call("chat.postMessage", channel=self._channel, thread_ts=self._thread, **body)
        return Posted(ts=reply["ts"], date=date_of(reply["ts"]), piece=piece)

    def edit(self, posted: Posted, piece: Piece) -> None:
        # Slack decides on previews when a message is posted. An edit repeats the choice, should that change.
        body = self._body(piece) | self._unfurling
        try:
            with self._or_else_plain(piece), self._allowance.edits.spending(piece.running):
                self._api.call("chat.update", channel=self._channel, ts=posted.ts, **body)
        except PlatformError as error:
            if piece.running or isinstance(error, Unavailable):
                raise
            raise MessageGone(str(error), error.code) from None

    def delete(self, posted: Posted) -> None:
        self._api.call("chat.delete", channel=self._channel, ts=posted.ts)

    def withdraw(self) -> None:
        """The placeholder is a message like any other."""

    def find_posted(self) -> list[Posted]:
        own = own_since(self._api, self._channel, self._thread, self._to.date, self._bot_id)
        return [Posted(ts=raw["ts"], date=date_of(raw["ts"])) for raw in own if not is_extra(raw)]

    def _stop_button(self) -> Json:
        return actions([Button("Stop", "stop", self._to.ts)], self._thread)

    def _body(self, piece: Piece) -> Json:
        """Always with `blocks`: an edit that gives neither them nor `text` keeps the old ones."""
        if self._is_plain:
            return {"text": piece.text, "blocks": [], "parse": "none"}
        buttons = [self._stop_button()] if piece.running and not self._in_dm else []
        # Beside blocks, `text` is only what a notification shows.
        return {
            "text": escaped(piece.text.removeprefix(self._to.ping_line).strip()[:PREVIEW_CHARACTERS]),
            "blocks": [{"type": "markdown", "text": piece.text}, *buttons],
        }

    @contextmanager
    def _or_else_plain(self, piece: Piece) -> Iterator[None]:
        """Slack turns Markdown into blocks, whose own limits cannot be checked from here."""
        try:
            yield
        except PlatformError as error:
            if piece.running or self._is_plain or error.code not in BAD_CONTENT:
                raise
            logger.warning("An answer is sent as plain text. %s", error)
            self._is_plain = True
            raise RateLimited("The answer must be laid out again.", 0) from None


class CommandSurface(ChannelSurface):
    """A few finished messages: for private questions, and for commands in channels without the bot."""

    def __init__(
        self, api: SlackApi, allowance: Allowance, to: Destination, bot_id: str, people: People
    ) -> None:
        super().__init__(api, allowance, to, bot_id, people)
        self._responding = to.private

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
                self._responding = error.code in NOT_A_MEMBER
                raise (
                    RateLimited("The answer must be laid out again.", 0) if self._responding else error
                ) from None
        respond(self._api, self._to, index, {"text": piece.text}, public=not self._to.private)
        return Posted(ts=f"{self._to.ts}-{index}", date=now(), piece=piece)

    def edit(self, posted: Posted, piece: Piece) -> None:
        if not self._is_response(posted):
            super().edit(posted, piece)

    def delete(self, posted: Posted) -> None:
        if not self._is_response(posted):
            super().delete(posted)

    def find_posted(self) -> list[Posted]:
        return [] if self._responding else super().find_posted()

    def _is_response(self, posted: Posted) -> bool:
        return posted.ts.startswith(f"{self._to.ts}-")


def own_since(api: SlackApi, channel: str, thread: str | None, date: datetime, bot_id: str) -> list[Json]:
    """The bot's messages, oldest first."""
    method, since = "conversations.replies" if thread else "conversations.history", ts_of(date)
    own = {
        Decimal(raw["ts"]): raw
        for page in api.pages(method, channel=channel, ts=thread, oldest=since, limit=200)
        for raw in page["messages"]
        if raw.get("user") == bot_id and Decimal(raw["ts"]) > Decimal(since)
    }
    return [own[ts] for ts in sorted(own)]
