"""Discord's message objects as Messages. No I/O."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from scrubjay.chat import MAX_MENTIONS, Attachment, Channel, Destination, Message, Person, count_typed
from scrubjay.platforms.discord.parts import emoji_of, forwards, visible_files, visible_text
from scrubjay.text.json_text import Json

_EPOCH = datetime(2015, 1, 1, tzinfo=UTC)
_MENTION = re.compile(r"<@!?([0-9]{1,20})>")
_CHANNEL = re.compile(r"<#([0-9]{1,20})>")
_TIME = re.compile(r"<t:([0-9]{1,10})(?::[A-Za-z])?>")
REPLY, THREAD_STARTER = 19, 21
_CONVERSATION_TYPES = {0, REPLY, 20, 23}
NO_PREVIEWS = 1 << 2
STILL_THINKING = 1 << 7
SILENT = 1 << 12
"""Sent with no notification. Among the bot's own messages, this marks a notice."""


class Names(NamedTuple):
    """What it takes to read the ids in a text."""

    bot_id: str
    person: Callable[[str], Person]
    channel: Callable[[str], str | None]


def date_of(snowflake: str) -> datetime:
    return _EPOCH + timedelta(milliseconds=int(snowflake) >> 22)


def position_of(to: Destination) -> str:
    """The id that places an answer in history. One that follows nothing has only its date."""
    return str((to.date - _EPOCH) // timedelta(milliseconds=1) << 22) if to.follows == "nothing" else to.ts


def channel_of(channel_id: str, guild_id: str | None, is_dm: bool) -> Channel:
    return Channel(platform="discord", id=channel_id, server=guild_id, is_dm=is_dm)


def person_of(user: Json, member: Json | None = None) -> Person:
    display_name = (member or {}).get("nick") or user.get("global_name") or ""
    return Person(id=user["id"], name=user.get("username") or user["id"], display_name=display_name)


def role_ids(member: Json | None) -> list[str] | None:
    """None where the payload does not say."""
    roles = (member or {}).get("roles")
    return list(map(str, roles)) if isinstance(roles, list) else None


def attachment_of(file: Json, is_forwarded: bool = False) -> Attachment:
    return Attachment(
        name=file["filename"],
        url=file.get("url") or "",
        media_type=file.get("content_type") or "",
        size=file.get("size") or 0,
        is_forwarded=is_forwarded,
    )


def mentioned_ids(text: str) -> list[str]:
    return list(dict.fromkeys(_MENTION.findall(text)))


def read_mentions(text: str, names: Names, users: Iterable[Json]) -> tuple[str, tuple[Person, ...]]:
    """The text without the bot's mention and with others as `@name`, and who those others are.

    `users` came with the text, and need no looking up.
    """
    given = {user["id"]: person_of(user) for user in users}
    ids = [user_id for user_id in mentioned_ids(text) if user_id != names.bot_id][:MAX_MENTIONS]
    people = {user_id: given.get(user_id) or names.person(user_id) for user_id in ids}
    text = re.sub(rf"<@!?{re.escape(names.bot_id)}> ?", "", text)
    text = _CHANNEL.sub(lambda match: f"#{name}" if (name := names.channel(match[1])) else match[0], text)
    text = _TIME.sub(lambda match: f"{datetime.fromtimestamp(int(match[1]), UTC):%Y-%m-%d %H:%M} UTC", text)
    text = _MENTION.sub(lambda match: f"@{people[match[1]].name if match[1] in people else match[1]}", text)
    return text.strip(), tuple(people.values())


def message_of(raw: Json, names: Names) -> Message | None:
    """None for placeholders, and for notices: Discord's and the bot's own."""
    if raw.get("type") == THREAD_STARTER and raw.get("referenced_message"):
        raw = raw["referenced_message"]
    if raw.get("type", 0) not in _CONVERSATION_TYPES or (raw.get("flags") or 0) & STILL_THINKING:
        return None
    author, bot_id = raw["author"], names.bot_id
    if author["id"] == bot_id and (raw.get("flags") or 0) & SILENT:
        return None
    if author["id"] == bot_id:  # Its buttons and its links' previews are no part of what it said.
        raw = raw | {"components": [], "embeds": []}
    users = [user for part in (raw, *forwards(raw)) for user in part.get("mentions") or []]
    shown = visible_text(raw)
    text, mentions = read_mentions(shown, names, users)
    content = raw.get("content") or ""
    typed = text if content == shown else read_mentions(content, names, users)[0]
    uploads = raw.get("attachments") or []
    return Message(
        ts=raw["id"],
        date=date_of(raw["id"]),
        author=person_of(author, raw.get("member")),
        text=text,
        typed_lines=count_typed(typed, text),
        is_bot=bool(author.get("bot") or raw.get("webhook_id")) or author["id"] == bot_id,
        is_own=author["id"] == bot_id,
        mentions=mentions,
        attachments=tuple(attachment_of(file, file not in uploads) for file in visible_files(raw)),
        reactions={emoji_of(each["emoji"]): each["count"] for each in raw.get("reactions") or []},
    )
