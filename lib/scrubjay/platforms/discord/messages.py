"""Discord's message objects as Messages, with all the text and files that a reader sees. No I/O."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from urllib.parse import unquote

from scrubjay.core.chat import MAX_MENTIONS, Attachment, Channel, Destination, Message, Person, count_typed
from scrubjay.core.json_text import Json
from scrubjay.platforms.discord import SNOWFLAKE

_EPOCH = datetime(2015, 1, 1, tzinfo=UTC)
_MENTION = re.compile(r"<@!?([0-9]{1,20})>")
_CHANNEL = re.compile(r"<#([0-9]{1,20})>")
_TIME = re.compile(r"<t:([0-9]{1,10})(?::[A-Za-z])?>")
REPLY, THREAD_STARTER = 19, 21
_CONVERSATION_TYPES = {0, REPLY, 20, 23}
SLASH_COMMAND = 2
"""A type of interaction."""
NO_PREVIEWS = 1 << 2
STILL_THINKING = 1 << 7
VOICE_MESSAGE = 1 << 13
SILENT = 1 << 12
"""Sent with no notification. Among the bot's own messages, this marks a notice."""
CALL = "\N{HAPPY PERSON RAISING ONE HAND} <@"
"""How a call for helpers starts. It has to notify them, so it cannot be marked as SILENT."""
_BUTTON = 2
_MENUS = {3, 5, 6, 7, 8}


class Names(NamedTuple):
    """What it takes to read the ids in a text."""

    bot_id: str
    person: Callable[[str], Person]
    channel: Callable[[str], str | None]
    title: Callable[[str], str]
    """Of a forum's post, by its id."""


def date_of(snowflake: str) -> datetime:
    return _EPOCH + timedelta(milliseconds=int(snowflake) >> 22)


def position_of(to: Destination) -> str:
    """Return the id after which an answer comes. With no message to follow, it is made from the date."""
    return str((to.date - _EPOCH) // timedelta(milliseconds=1) << 22) if to.follows == "nothing" else to.ts


def channel_of(channel_id: str, guild_id: str | None, is_dm: bool) -> Channel:
    return Channel(platform="discord", id=channel_id, server=guild_id, is_dm=is_dm)


def person_of(user: Json, member: Json | None = None) -> Person:
    display_name = (member or {}).get("nick") or user.get("global_name") or ""
    return Person(id=user["id"], name=user.get("username") or user["id"], display_name=display_name)


def role_ids(member: Json | None) -> list[str] | None:
    """Return the member's roles, or None where the payload does not say."""
    roles = (member or {}).get("roles")
    return list(map(str, roles)) if isinstance(roles, list) else None


def attachment_of(file: Json, is_forwarded: bool = False, is_voice_message: bool = False) -> Attachment:
    return Attachment(
        name=file["filename"],
        url=file.get("url") or "",
        media_type=file.get("content_type") or "",
        size=file.get("size") or 0,
        is_forwarded=is_forwarded,
        is_voice_message=is_voice_message,
    )


def mentioned_ids(text: str) -> list[str]:
    return list(dict.fromkeys(_MENTION.findall(text)))


def read_mentions(text: str, names: Names, users: Iterable[Json]) -> tuple[str, tuple[Person, ...]]:
    """Return the text without the bot's mention and with others as `@name`, and who those others are.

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


def is_follow_up(raw: Json) -> bool:
    """Whether one of the bot's own messages is a notice, a card or a file, and so no part of an answer."""
    return bool((raw.get("flags") or 0) & SILENT) or (raw.get("content") or "").startswith(CALL)


def message_of(raw: Json, names: Names) -> Message | None:
    """Read a message. Returns None for a placeholder, and for Discord's notices and the bot's own."""
    if raw.get("type") == THREAD_STARTER and raw.get("referenced_message"):
        raw = raw["referenced_message"]
    if raw.get("type", 0) not in _CONVERSATION_TYPES or (raw.get("flags") or 0) & STILL_THINKING:
        return None
    author, bot_id = raw["author"], names.bot_id
    if author["id"] == bot_id and is_follow_up(raw):
        return None
    if author["id"] == bot_id:  # Its buttons and its links' previews are no part of what it said.
        raw = raw | {"components": [], "embeds": []}
    users = [user for part in (raw, *_forwards(raw)) for user in part.get("mentions") or []]
    shown = _visible_text(raw)
    text, mentions = read_mentions(shown, names, users)
    content = raw.get("content") or ""
    typed = text if content == shown else read_mentions(content, names, users)[0]
    uploads, is_spoken = raw.get("attachments") or [], bool((raw.get("flags") or 0) & VOICE_MESSAGE)
    return Message(
        ts=raw["id"],
        date=date_of(raw["id"]),
        author=person_of(author, raw.get("member")),
        text=text,
        # Only a post's first message has the id of the channel that it is in.
        title=one_line_title(names.title(raw["id"])) if raw["id"] == raw.get("channel_id") else "",
        typed_lines=count_typed(typed, text),
        is_bot=bool(author.get("bot") or raw.get("webhook_id")) or author["id"] == bot_id,
        is_own=author["id"] == bot_id,
        reply_to=_answered_by(raw, bot_id),
        mentions=mentions,
        attachments=tuple(
            attachment_of(file, file not in uploads, is_spoken) for file in _visible_files(raw)
        ),
        reactions={_emoji_of(each["emoji"]): each["count"] for each in raw.get("reactions") or []},
    )


def one_line_title(name: str | None) -> str:
    return " ".join((name or "").split())


def _answered_by(raw: Json, bot_id: str) -> str | None:
    """Return the id of what a message answers. A forward, a crosspost and a pin have references too."""
    answered = None
    match raw:
        case {"interaction_metadata": {"type": kind, "id": command}} if raw["author"]["id"] == bot_id:
            answered = command if kind == SLASH_COMMAND else None
        case {"type": kind, "message_reference": dict(to)} if kind == REPLY and not to.get("type"):
            is_here = to.get("channel_id") in (None, raw.get("channel_id"))
            answered = to.get("message_id") if is_here else None
    return str(answered) if re.fullmatch(SNOWFLAKE, str(answered)) else None


def _visible_text(raw: Json) -> str:
    return "\n".join(filter(None, _text(raw)))


def _forwards(raw: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in raw.get("message_snapshots") or []]


def _visible_files(raw: Json) -> list[Json]:
    """Return the uploads, and the files that embeds and components show, as attachment objects."""
    files = [
        *(raw.get("attachments") or []),
        *(file for each in _forwards(raw) for file in _visible_files(each)),
    ]
    shown = [media for embed in raw.get("embeds") or [] for media in _pictures(embed)]
    for component in _flat(raw.get("components")):
        named = {key: component[key] for key in ("name", "size") if component.get(key)}
        shown += [component[key] | named for key in ("file", "media") if component.get(key)]
    known = {_address(file) for file in files}
    for media in shown:
        if (address := _address(media)) and address not in known and not address.startswith("attachment:"):
            known.add(address)
            name = media.get("name") or unquote(address.rpartition("/")[2]) or "image"
            # What was not uploaded is fetched from Discord's own copy, never from where it points.
            url = media["url"] if media.get("attachment_id") else media.get("proxy_url") or media["url"]
            files.append(media | {"filename": name, "url": url})
    return files


def _emoji_of(emoji: Json) -> str:
    # A custom emoji that was deleted has no name.
    return f":{emoji.get('name') or 'emoji'}:" if emoji.get("id") else emoji["name"]


def _text(raw: Json) -> Iterator[str | None]:
    yield raw.get("content")
    yield from (f"(forwarded) {_visible_text(each)}" for each in _forwards(raw))
    for file in raw.get("attachments") or []:
        yield file.get("description") and f"(description of {file['filename']}) {file['description']}"
    for embed in raw.get("embeds") or []:
        yield from _embed_text(embed, raw.get("content") or "")
    yield from map(_component_text, _flat(raw.get("components")))
    if poll := raw.get("poll"):
        yield f"(poll) {_labelled(poll['question'])}"
        votes = {each["id"]: each["count"] for each in (poll.get("results") or {}).get("answer_counts") or []}
        for answer in poll.get("answers") or []:
            count = votes.get(answer.get("answer_id"))
            yield _words("-", _labelled(answer["poll_media"]), f"(votes: {count})" if count else "")
    yield from (f"(sticker) {each['name']}" for each in raw.get("sticker_items") or raw.get("stickers") or [])
    if raw.get("activity"):
        yield _words("(invitation to an activity)", (raw.get("application") or {}).get("name"))
    if raw.get("shared_client_theme"):
        yield "(shared theme)"


def _embed_text(embed: Json, content: str) -> Iterator[str | None]:
    yield from ((embed.get(key) or {}).get("name") for key in ("provider", "author"))
    yield embed.get("title")
    yield None if (embed.get("url") or "") in content else embed["url"]
    yield embed.get("description")
    yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields") or [])
    for kind in "image", "thumbnail", "video":
        if media := embed.get(kind):
            yield _words(f"({kind})", media.get("description"))
    yield from map(_component_text, _flat(embed.get("components")))
    yield _words((embed.get("footer") or {}).get("text"), embed.get("timestamp"))


def _pictures(embed: Json) -> list[Json]:
    """Return an embed's picture. A thumbnail counts only where the link is to the picture itself."""
    picture = embed.get("image") or (embed.get("type") == "image" and embed.get("thumbnail"))
    return [picture] if picture else []


def _flat(components: Iterable[Json] | None) -> Iterator[Json]:
    """Yield every component in reading order, with a gallery's items and a menu's options."""
    for component in components or []:
        yield component
        for key in "components", "items", "options":
            yield from _flat(component.get(key))
        yield from _flat(filter(None, [component.get("accessory"), component.get("component")]))


def _component_text(component: Json) -> str:
    kind = component.get("type")
    mark = "(button)" if kind == _BUTTON else "(menu)" if kind in _MENUS else ""
    if component.get("media"):
        mark = "(image)"
    elif component.get("default"):
        mark = "(chosen)"
    shown = (component.get(key) for key in ("content", "placeholder", "description", "url"))
    return _words(mark, _labelled(component), *shown)


def _labelled(part: Json) -> str:
    return _words(part.get("emoji") and _emoji_of(part["emoji"]), part.get("label"), part.get("text"))


def _address(file: Json) -> str:
    return str(file.get("url") or "").partition("?")[0]


def _words(*words: str | None) -> str:
    return " ".join(filter(None, words))
