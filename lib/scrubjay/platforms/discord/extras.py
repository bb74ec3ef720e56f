"""What follows an answer on Discord, and the settling of a card.

Each is sent silently, which marks it as no part of an answer for whatever reads the channel.
"""

import re
from contextlib import suppress
from typing import Any

from scrubjay.chat import Destination
from scrubjay.platforms.discord.api import FOLLOW_UPS_SPENT, MISSING_ACCESS, MISSING_PERMISSIONS, DiscordApi
from scrubjay.platforms.discord.buttons import rows_of
from scrubjay.platforms.discord.layout import LIMIT_CHARACTERS, request_for, with_file
from scrubjay.platforms.discord.messages import SILENT, date_of, position_of
from scrubjay.platforms.discord.notices import patiently
from scrubjay.platforms.discord.surfaces import InteractionToken, TokenSpent, has_token
from scrubjay.platforms.discord.webhook import EPHEMERAL
from scrubjay.platforms.fences import stretches
from scrubjay.platforms.platform import (
    Extra,
    MessageGone,
    Piece,
    PlatformError,
    Posted,
    Sending,
    SentFile,
    Unavailable,
)
from scrubjay.text.json_text import Json

TOO_LONG = "This does not fit in a message, so all of it is in the file."


def send(api: DiscordApi, to: Destination, extra: Extra, sending: Sending, bot_id: str) -> Posted:
    """With the bot's token where it may, since only such a message has a nonce."""
    extra = _fitted(extra)

    def post_in(channel: str) -> Json:
        path = f"/channels/{channel}/messages"
        if sending.may_be_posted and (found := _find(api, path, to, extra, sending, bot_id)):
            return found
        request = _request(extra, flags=SILENT, nonce=sending.name, enforce_nonce=True)
        return dict(api.call("POST", path, **request))

    if to.private or to.route.get("user_install"):
        message = _follow_up(api, to, extra) or post_in(api.dm_with(to.person.id))
    else:
        try:
            message = post_in(to.channel.id)
        except PlatformError as error:
            is_shut_out = error.code in (MISSING_ACCESS, MISSING_PERMISSIONS)
            if not (message := _follow_up(api, to, extra) if is_shut_out else {}):
                raise
    return Posted(ts=message["id"], date=date_of(message["id"]))


def settle(api: DiscordApi, click: Destination, text: str) -> None:
    request, card = _request(_fitted(Extra(text=text)), attachments=[]), click.route.get("card")
    with suppress(TokenSpent, MessageGone):
        edited = patiently(
            api.clock, InteractionToken(api, click).call, "PATCH", "/messages/@original", request
        )
        # If the click was acknowledged with an apology, that is its original.
        if card in (None, edited["id"]):
            return
    if card:
        with suppress(MessageGone):
            patiently(api.clock, api.call, "PATCH", f"/channels/{click.channel.id}/messages/{card}", request)


def _follow_up(api: DiscordApi, to: Destination, extra: Extra) -> Json:
    """Empty if the interaction can take no more."""
    if not has_token(to, privately=to.private):
        return {}
    request = _request(extra, flags=SILENT | EPHEMERAL if to.private else SILENT)
    try:
        return patiently(api.clock, InteractionToken(api, to).call, "POST", "", request)
    except (TokenSpent, MessageGone):
        return {}
    except PlatformError as error:
        if error.code != FOLLOW_UPS_SPENT:
            raise
        return {}


def _find(api: DiscordApi, path: str, to: Destination, extra: Extra, sending: Sending, bot_id: str) -> Json:
    """A nonce lasts only a few minutes."""
    try:
        page: list[Json] = api.get(path, limit=100)
    except Unavailable:
        raise
    except PlatformError:
        return {}
    size = len(extra.file.content.encode()) if extra.file else None
    wanted = extra.text.strip(), [size] * bool(extra.file), _actions(rows_of(extra.buttons))
    for raw in reversed(page):
        if raw["author"]["id"] == bot_id and raw.get("flags", 0) & SILENT and raw["id"] not in sending.known:
            # By size, since Discord changes a file's name.
            sizes = [file["size"] for file in raw.get("attachments") or []]
            shown = raw["content"].strip(), sizes, _actions(raw.get("components") or [])
            if shown == wanted and int(raw["id"]) > int(position_of(to)):
                return raw
    return {}


def _actions(rows: list[Json]) -> list[str | None]:
    return [button.get("custom_id") for row in rows for button in row.get("components", [])]


def _fitted(extra: Extra) -> Extra:
    """Discord ends a block at any three backticks, so a space with no width goes between those inside one."""
    text = extra.text
    if any(part.is_code and "```" in part.text for part in stretches(text)) or "````" in text:
        text = "\n".join(
            "```\n" + re.sub("(?<=``)(?=`)", "\u200b", part.text) + "\n```" if part.is_code else part.text
            for part in stretches(text)
        )
    if len(text) > LIMIT_CHARACTERS:
        return Extra(text=TOO_LONG, buttons=extra.buttons, file=SentFile(name="text.txt", content=extra.text))
    return extra.model_copy(update={"text": text})


def _request(extra: Extra, **fields: Any) -> Json:
    request = request_for(Piece(text=extra.text), rows_of(extra.buttons), **fields)
    if not extra.file:
        return request
    return with_file(request["body"], extra.file.name, extra.file.content, "text/plain")
