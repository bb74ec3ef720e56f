"""Ordinary messages, polled or relayed, and the edits and deletions that the relay reports."""

import threading
from contextlib import suppress

from cachetools import TTLCache, cached

from scrubjay.chat import Channel, Incoming, Revision, now
from scrubjay.platforms.discord.api import DiscordApi
from scrubjay.platforms.discord.messages import (
    REPLY,
    THREAD_STARTER,
    Names,
    channel_of,
    mentioned_ids,
    message_of,
    read_mentions,
    role_ids,
)
from scrubjay.platforms.platform import PlatformError
from scrubjay.text.json_text import Json


class PlainMessages:
    def __init__(self, api: DiscordApi) -> None:
        self._api = api
        self._own_role = cached(TTLCache(10_000, ttl=3600), lock=threading.Lock())(self._fetch_own_role)

    def incoming(self, raw: Json, names: Names) -> Incoming | None:
        if raw["author"]["id"] == names.bot_id or raw.get("type") == THREAD_STARTER:
            return None
        raw = self._with_role_as_bot(raw, names.bot_id)
        if not (message := message_of(raw, names)):
            return None
        target = self._replied_to(raw)
        typed = read_mentions(raw.get("content") or "", names, raw.get("mentions") or [])[0]
        return Incoming(
            channel=_channel(raw),
            message=message,
            # Not `mentions`, which also lists whoever a reply pings.
            mentions_bot=names.bot_id in mentioned_ids(raw.get("content") or ""),
            replies_to_bot=target is not None and target["author"]["id"] == names.bot_id,
            quoted=message_of(target, names) if target else None,
            reply_route={"roles": role_ids(raw.get("member"))},
            typed=None if typed == message.text else typed,
        )

    def edit(self, raw: Json, names: Names) -> Revision | None:
        if "author" not in raw or "content" not in raw:
            return None
        message = message_of(self._with_role_as_bot(raw, names.bot_id), names)
        # A blank one was withheld for want of the Message Content intent, not emptied.
        if not message or message.is_own or message.is_blank:
            return None
        return Revision.to(message, _channel(raw), raw["edited_timestamp"])

    def deletion(self, raw: Json) -> Revision:
        return Revision(channel=_channel(raw), ts=raw["id"], text=None, date=now())

    def _replied_to(self, raw: Json) -> Json | None:
        if raw.get("type") != REPLY:
            return None
        # Null means deleted, and absent means not loaded.
        target: Json | None = raw.get("referenced_message")
        target_id = str((raw.get("message_reference") or {}).get("message_id"))
        if "referenced_message" not in raw and target_id.isdecimal():
            with suppress(PlatformError):
                target = self._api.get(f"/channels/{raw['channel_id']}/messages/{target_id}")
        return target

    def _with_role_as_bot(self, raw: Json, bot_id: str) -> Json:
        """The bot's own role has its name, so people pick it from the list by mistake."""
        if raw.get("mention_roles") and raw.get("guild_id"):
            with suppress(PlatformError):
                if role := self._own_role(raw["guild_id"], bot_id):
                    return raw | {"content": raw["content"].replace(f"<@&{role}>", f"<@{bot_id}>")}
        return raw

    def _fetch_own_role(self, guild_id: str, bot_id: str) -> str | None:
        roles = self._api.get(f"/guilds/{guild_id}/roles")
        return next((role["id"] for role in roles if (role.get("tags") or {}).get("bot_id") == bot_id), None)


def _channel(raw: Json) -> Channel:
    return channel_of(raw["channel_id"], raw.get("guild_id"), is_dm=not raw.get("guild_id"))
