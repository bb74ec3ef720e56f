"""What Discord shows besides answers: files, cards with buttons, and notices for one person.

Each is ephemeral or fits `is_follow_up`, which tells whatever reads the channel that it is no answer.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from scrubjay.core.chat import Destination, Person, now
from scrubjay.core.json_text import Json
from scrubjay.platforms.discord.api import FOLLOW_UPS_SPENT, MISSING_ACCESS, MISSING_PERMISSIONS, DiscordApi
from scrubjay.platforms.discord.messages import CALL, SILENT, STILL_THINKING, is_follow_up, position_of
from scrubjay.platforms.discord.surfaces import (
    LIMIT_CHARACTERS,
    InteractionToken,
    TokenSpent,
    channel_path,
    has_token,
    is_outside_channel,
    lay_out,
    once,
    posted_as,
    request_for,
    rows_of,
)
from scrubjay.platforms.discord.webhook import EPHEMERAL, NO_PINGS
from scrubjay.platforms.platform import (
    MessageGone,
    Piece,
    PlatformError,
    Posted,
    SentFile,
    Surface,
    retry_patiently,
)
from scrubjay.text.split import stretches

SETTLE_SECONDS = 15
TOO_LONG = "This does not fit in a message, so all of it is in the file."


class FollowUpSurface(Surface):
    """A file or a card. It is sent with the bot's token where possible, since only that takes a nonce."""

    def __init__(self, api: DiscordApi, to: Destination, bot: Callable[[], Person]) -> None:
        self._api, self._to, self._bot = api, to, bot
        self._token = InteractionToken(api, to) if has_token(to, privately=to.private) else None

    def lay_out(self, whole: Piece) -> list[Piece]:
        if not self._to.pings:
            return [_fitted(whole)]
        roles = self._mentions["roles"]
        names = " <@".join(f"{'&' if each in roles else ''}{each}>" for each in self._to.pings)
        return [_fitted(Piece(text=f"{CALL}{names} {whole.text}", buttons=whole.buttons))]

    def post(self, index: int, piece: Piece) -> Posted:
        if is_outside_channel(self._to):
            return self._by_interaction(piece) or self._as_bot(piece)
        try:
            return self._as_bot(piece)
        except PlatformError as error:
            if error.code in (MISSING_ACCESS, MISSING_PERMISSIONS) and (
                posted := self._by_interaction(piece)
            ):
                return posted
            raise

    def find_posted(self, pieces: list[Piece]) -> list[Posted]:
        """Compares contents, since a nonce lasts only minutes, and sizes, since Discord renames a file."""
        [piece], bot_id = pieces, self._bot().id
        sizes = [len(piece.file.content.encode())] if piece.file else []
        return [
            posted_as(raw, piece)
            for raw in reversed(self._api.get(self._path, limit=100))
            if raw["author"]["id"] == bot_id
            and is_follow_up(raw)
            and int(raw["id"]) > int(position_of(self._to))
            and _is_text_of(piece, raw["content"])
            and [file["size"] for file in raw.get("attachments") or []] == sizes
            and _actions(raw.get("components") or []) == _actions(rows_of(piece.buttons))
        ]

    @cached_property
    def _path(self) -> str:
        return f"{channel_path(self._api, self._to)}/messages"

    @cached_property
    def _mentions(self) -> Json:
        """Whom the message may notify. Only the server's list tells a role's id from a person's."""
        server, pings = self._to.channel.server, self._to.pings
        roles = {role["id"] for role in self._api.get(f"/guilds/{server}/roles")} if server else set()
        # The role with the server's own id is @everyone.
        chosen = {"roles": [each for each in pings if each in roles and each != server]}
        return NO_PINGS | chosen | {"users": [each for each in pings if each not in roles]}

    def _as_bot(self, piece: Piece) -> Posted:
        how = {"allowed_mentions": self._mentions} if self._to.pings else {"flags": SILENT}
        request = _request(piece, nonce=self._to.name, enforce_nonce=True, **how)
        return posted_as(self._api.call("POST", self._path, **request), piece)

    def _by_interaction(self, piece: Piece) -> Posted | None:
        request = _request(piece, flags=SILENT | EPHEMERAL if self._to.private else SILENT)
        message = self._token and _unless_spent(self._token, "POST", "", request)
        return posted_as(message, piece) if message else None


class NoticeSurface(Surface):
    """Only an interaction can have an ephemeral message, and a DM needs none. Elsewhere nothing is shown."""

    def __init__(self, api: DiscordApi, to: Destination) -> None:
        self._api, self._to = api, to
        self._token = InteractionToken(api, to) if has_token(to, privately=True) else None
        self._answers_command = bool(to.route.get("command"))

    def lay_out(self, whole: Piece) -> list[Piece]:
        to = self._to
        if not self._token:
            return lay_out(whole.text, running=False) if to.channel.is_dm or "clicker" in to.route else []
        if not (self._answers_command or "clicker" in to.route):
            original = _unless_spent(self._token, "GET", "/messages/@original", {})
            # A follow-up would take a placeholder's place, and be as public as it.
            if not original or original.get("flags", 0) & STILL_THINKING:
                return []
        return lay_out(whole.text, running=False, user_install=bool(to.route.get("user_install")))

    def post(self, index: int, piece: Piece) -> Posted:
        to = self._to
        if not self._token:
            dm = to.channel.id if to.channel.is_dm else self._api.dm_with(to.person.id)
            request = _request(piece, flags=SILENT, **once(f"{to.ts}/{index}/{piece.text}"))
            self._api.call("POST", f"/channels/{dm}/messages", **request)
        elif self._answers_command and index == 0:
            _unless_spent(self._token, "PATCH", "/messages/@original", _request(piece))
        else:
            # This takes no nonce and cannot be read back, so a second try may show it twice.
            _unless_spent(self._token, "POST", "", _request(piece, flags=EPHEMERAL))
        return Posted(ts=to.ts, date=now(), piece=piece)


def settle(api: DiscordApi, click: Destination, text: str) -> None:
    request, card = _request(_fitted(Piece(text=text)), attachments=[]), click.route.get("card")
    patiently = retry_patiently(api.clock, SETTLE_SECONDS)
    edited = patiently(_unless_spent, InteractionToken(api, click), "PATCH", "/messages/@original", request)
    # If the click was acknowledged with an apology, the token's original is that, and not the card.
    if card and card != edited.get("id"):
        with suppress(MessageGone):
            path = f"/channels/{click.channel.id}/messages/{card}"
            retry_patiently(api.clock, SETTLE_SECONDS)(api.call, "PATCH", path, **request)


def _unless_spent(token: InteractionToken, method: str, path: str, request: Json) -> Json:
    """Make a call with an interaction's token. Returns nothing if the interaction can take no more."""
    try:
        return token.call(method, path, **request)
    except (TokenSpent, MessageGone):
        return {}
    except PlatformError as error:
        if error.code != FOLLOW_UPS_SPENT:
            raise
        return {}


def _is_text_of(piece: Piece, content: str) -> bool:
    return content.startswith(piece.text) if piece.running else content.strip() == piece.text.strip()


def _actions(rows: list[Json]) -> list[str | None]:
    return [button.get("custom_id") for row in rows for button in row.get("components", [])]


def _fitted(piece: Piece) -> Piece:
    """Return one message that shows the text unaltered, or that has it as a file if it is too long."""
    text = piece.text
    if any(part.is_code and "```" in part.text for part in stretches(text)) or "````" in text:
        # Discord ends a block at any three backticks, so a zero-width space goes between those inside one.
        text = "\n".join(
            "```\n" + re.sub("(?<=``)(?=`)", "\u200b", part.text) + "\n```" if part.is_code else part.text
            for part in stretches(text)
        )
    if len(text) > LIMIT_CHARACTERS:
        return Piece(text=TOO_LONG, buttons=piece.buttons, file=SentFile(name="text.txt", content=piece.text))
    return piece.model_copy(update={"text": text})


def _request(piece: Piece, **fields: Any) -> Json:
    return request_for(piece, rows_of(piece.buttons), **fields)
