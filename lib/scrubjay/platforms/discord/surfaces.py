"""Where an answer appears on Discord: in a channel, or behind an interaction's token."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from scrubjay.core.chat import Destination, Person
from scrubjay.core.commands import Button
from scrubjay.core.json_text import Json, encode
from scrubjay.platforms.discord.api import (
    CANNOT_REPLY,
    EXPIRED_TOKEN,
    INVALID_BODY,
    SYSTEM_MESSAGE,
    UNKNOWN_WEBHOOK,
    DiscordApi,
)
from scrubjay.platforms.discord.messages import (
    NO_PREVIEWS,
    STILL_THINKING,
    date_of,
    is_follow_up,
    position_of,
)
from scrubjay.platforms.discord.webhook import EPHEMERAL, NO_PINGS, TARGET
from scrubjay.platforms.platform import MessageGone, Piece, PlatformError, Posted, RateLimited, Surface
from scrubjay.text.split import split
from scrubjay.text.tables import redraw_tables
from scrubjay.text.unfinished import settled

EDIT_SECONDS = 1.2
DEFER_WAITS = (1.0, 3.0, 6.0)
"""Discord can take seconds to learn of a defer, and restricts a client that keeps trying a dead webhook."""
_NO_DEFER_YET = "Discord has not yet registered the defer."
LIMIT_CHARACTERS = 2000
"""Limit (Answers): A Discord message may have {} characters. Past it, the answer is split."""
USER_INSTALL_MESSAGES = 5
"""The response and four of its five follow-ups. The last is kept for a notice or a repeat.

Limit (Answers): An answer in a Discord user install may take {} messages. Past it, the rest comes as a file.
"""
OVERFLOW_NAME = "rest-of-the-answer.md"
_ROW, _BUTTON = 1, 2
_GREY, _RED = 2, 4
_PER_ROW = 5


class ChannelSurface(Surface):
    """Messages sent with the bot's token."""

    def __init__(
        self, api: DiscordApi, to: Destination, bot: Callable[[], Person], hears_clicks: bool
    ) -> None:
        self._api = api
        self._to = to
        self._bot = bot
        # A click in the DM would look for its turn in the wrong place.
        self._can_click = hears_clicks and not to.by_dm
        self._as_reply = to.follows == "message"
        self._deletions = 0

    def pace(self) -> float:
        return EDIT_SECONDS

    def lay_out(self, whole: Piece) -> list[Piece]:
        return lay_out(self._to.ping_line + whole.text if whole.text else "", whole.running)

    def show_busy(self) -> None:
        self._api.call("POST", f"{self._channel}/typing")

    def post(self, index: int, piece: Piece) -> Posted:
        fields = once(f"{self._to.ts}/{position_of(self._to)}/{index}/{self._deletions}")
        if index == 0 and self._to.pings:
            fields["allowed_mentions"] = NO_PINGS | {"users": list(self._to.pings)}
        if index == 0 and self._as_reply:
            fields["message_reference"] = {"message_id": self._to.ts, "fail_if_not_exists": False}
        try:
            message = self._api.call("POST", f"{self._channel}/messages", **self._request(piece, **fields))
        except PlatformError as error:
            if (
                error.code not in (CANNOT_REPLY, SYSTEM_MESSAGE, INVALID_BODY)
                or "message_reference" not in fields
            ):
                raise
            self._as_reply = False
            return self.post(index, piece)
        # A repeated nonce brings back the earlier message, and the caller must then edit it.
        same_text = message.get("content", "").strip() == piece.text.strip()
        same_buttons = bool(message.get("components")) == bool(self._buttons(piece))
        return posted_as(message, piece if same_text and same_buttons else None)

    def edit(self, posted: Posted, piece: Piece) -> Posted:
        self._api.call("PATCH", f"{self._channel}/messages/{posted.ts}", **self._request(piece))
        return posted

    def delete(self, posted: Posted) -> None:
        self._deletions += 1
        self._api.call("DELETE", f"{self._channel}/messages/{posted.ts}")

    def find_posted(self, pieces: list[Piece]) -> list[Posted]:
        question, position, bot_id = self._to.ts, position_of(self._to), self._bot().id
        return [
            posted_as(message, None)
            for message in reversed(self._api.get(f"{self._channel}/messages", limit=100))
            if message["author"]["id"] == bot_id
            and int(message["id"]) > int(position)
            and not (message.get("flags", 0) & STILL_THINKING or is_follow_up(message))
            and _question_of(message) in (question, None)
        ]

    @cached_property
    def _channel(self) -> str:
        return channel_path(self._api, self._to)

    def _buttons(self, piece: Piece) -> list[Json]:
        if not self._can_click:
            return []
        return stop_button(self._to.ts) if piece.running else rows_of(piece.buttons)

    def _request(self, piece: Piece, **fields: Any) -> Json:
        return request_for(piece, self._buttons(piece), self._to.shows_previews, **fields)


class InteractionSurface(ChannelSurface):
    """The deferred response and its follow-ups. An answer outlives the token by using the bot's."""

    def __init__(
        self, api: DiscordApi, to: Destination, bot: Callable[[], Person], hears_clicks: bool
    ) -> None:
        super().__init__(api, to, bot, hears_clicks)
        self._token = InteractionToken(api, to)
        self._user_install = bool(to.route.get("user_install"))
        self._token_only = is_outside_channel(to)
        self._original: str | None = None
        self._has_response = "clicker" not in to.route
        """After a click the original is the card, which is left alone."""

    def lay_out(self, whole: Piece) -> list[Piece]:
        return lay_out(whole.text, whole.running, self._user_install, self._has_response)

    def show_busy(self) -> None:
        """A deferred response says so already."""
        if not (self._has_response or self._token_only):
            super().show_busy()

    def post(self, index: int, piece: Piece) -> Posted:
        with suppress(TokenSpent, MessageGone):
            if index == 0 and self._has_response:
                with suppress(MessageGone):
                    message = self._token.call("PATCH", "/messages/@original", **self._request(piece))
                    self._original = message["id"]
                    return posted_as(message, piece)
            flags = {"flags": EPHEMERAL} if self._to.private else {}
            return posted_as(self._token.call("POST", "", **self._request(piece, **flags)), piece)
        self._token.works = False
        return super().post(index, piece)

    def edit(self, posted: Posted, piece: Piece) -> Posted:
        try:
            self._token.call("PATCH", self._path(posted), **self._request(piece))
        except TokenSpent:
            try:
                super().edit(posted, piece)
            except PlatformError as error:
                # The caller then sends the text again in a new message.
                raise MessageGone(str(error)) if type(error) is PlatformError else error from None
        return posted

    def delete(self, posted: Posted) -> None:
        try:
            self._token.call("DELETE", self._path(posted))
        except TokenSpent:
            super().delete(posted)

    def withdraw(self) -> None:
        if self._has_response:
            with suppress(TokenSpent, MessageGone):
                self._token.call("DELETE", "/messages/@original")

    def find_posted(self, pieces: list[Piece]) -> list[Posted]:
        # Ephemeral messages are not in history, and a user install has none.
        return [] if self._token_only else super().find_posted(pieces)

    def _buttons(self, piece: Piece) -> list[Json]:
        # A click in the DM would look for its turn in the wrong place.
        return [] if self._token_only and not self._token.works else super()._buttons(piece)

    def _path(self, posted: Posted) -> str:
        return f"/messages/{'@original' if posted.ts == self._original else posted.ts}"


class TokenSpent(Exception):
    """The interaction's 15 minutes are over, or Discord never learned of its defer."""


class InteractionToken:
    def __init__(self, api: DiscordApi, to: Destination) -> None:
        self.works = True
        self._api = api
        self._webhook = f"/webhooks/{to.route['app']}/{to.route['token']}"
        self._waits = list(DEFER_WAITS)
        self._next_try = 0.0

    def call(self, method: str, path: str, **request: Any) -> Json:
        if not self.works:
            raise TokenSpent
        if (wait := self._next_try - self._api.clock.monotonic()) > 0:
            raise RateLimited(_NO_DEFER_YET, wait)
        try:
            message: Json = self._api.call(method, self._webhook + path, **request)
        except PlatformError as error:
            if error.code == UNKNOWN_WEBHOOK and self._waits:
                wait = self._waits.pop(0)
                self._next_try = self._api.clock.monotonic() + wait
                raise RateLimited(_NO_DEFER_YET, wait) from None
            if error.code not in (UNKNOWN_WEBHOOK, EXPIRED_TOKEN):
                raise
            self.works = False
            raise TokenSpent from None
        self._waits.clear()
        return message


def has_token(to: Destination, privately: bool) -> bool:
    """Whether an interaction reaches the person. After a click, its private messages go to the clicker."""
    return "token" in to.route and not (privately and to.route.get("clicker", to.person.id) != to.person.id)


def is_outside_channel(to: Destination) -> bool:
    """Whether the bot's own token must not post in the channel. In a user install, the bot is not there."""
    return to.private or bool(to.route.get("user_install"))


def channel_path(api: DiscordApi, to: Destination) -> str:
    """Return where the bot's own token posts: in the channel, or else in the person's DM."""
    return f"/channels/{api.dm_with(to.person.id) if is_outside_channel(to) else to.channel.id}"


def once(identity: str) -> Json:
    """Return the fields with which a repeated post brings back the first message, even a deleted one."""
    return {
        "nonce": hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:25],
        "enforce_nonce": True,
    }


def _question_of(message: Json) -> str | None:
    interaction_id: str | None = (message.get("interaction_metadata") or {}).get("id")
    return interaction_id or (message.get("message_reference") or {}).get("message_id")


def posted_as(message: Json, piece: Piece | None) -> Posted:
    return Posted(ts=message["id"], date=date_of(message["id"]), piece=piece)


def lay_out(text: str, running: bool, user_install: bool = False, has_response: bool = True) -> list[Piece]:
    text = redraw_tables(text, running)
    texts = split(settled(text) if running else text, LIMIT_CHARACTERS)
    most = USER_INSTALL_MESSAGES if has_response else USER_INSTALL_MESSAGES - 1
    count = min(len(texts), most) if user_install else len(texts)
    pieces = [Piece(text=text) for text in texts[:count]]
    if pieces:
        # The file waits for the end, so that it is uploaded once.
        overflow = "" if running else "\n\n".join(texts[count:])
        pieces[-1] = Piece(text=pieces[-1].text, running=running, overflow=overflow)
    return pieces


def request_for(piece: Piece, buttons: list[Json], shows_previews: bool = False, **fields: Any) -> Json:
    """Return the keywords of `DiscordApi.call`. By default nobody is pinged, and no link is previewed."""
    if not shows_previews:
        fields["flags"] = fields.get("flags", 0) | NO_PREVIEWS
    # An edit forgets the earlier allowed_mentions, and keeps the buttons unless told otherwise.
    body = {"content": piece.text, "allowed_mentions": NO_PINGS, "components": buttons, **fields}
    if piece.file:
        return _with_file(body, piece.file.name, piece.file.content, "text/plain")
    if piece.overflow:
        return _with_file(body, OVERFLOW_NAME, piece.overflow, "text/markdown")
    return {"body": body}


def _with_file(body: Json, name: str, text: str, media_type: str) -> Json:
    body = body | {"attachments": [{"id": "0", "filename": name}]}
    file = name, text.encode(errors="replace"), f"{media_type}; charset=utf-8"
    return {"files": {"payload_json": (None, encode(body), "application/json"), "files[0]": file}}


def stop_button(question_ts: str) -> list[Json]:
    """Return the row with Stop, or none if the id is too long, for which Discord would refuse the message."""
    return rows_of([Button("Stop", "stop", question_ts)]) if TARGET.fullmatch(question_ts) else []


def rows_of(buttons: Sequence[Button]) -> list[Json]:
    each = [
        {
            "type": _BUTTON,
            "label": button.label,
            "style": _RED if button.is_dangerous else _GREY,
            "custom_id": f"{button.command}:{button.target}".removesuffix(":"),
        }
        for button in buttons
    ]
    return [{"type": _ROW, "components": each[at : at + _PER_ROW]} for at in range(0, len(each), _PER_ROW)]
