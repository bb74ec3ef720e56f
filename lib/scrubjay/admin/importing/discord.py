"""DiscordChatExporter's JSON: a file for each channel, thread or part of one.

Each message is put back into Discord's own shape, so that the platform's reader decides what it says.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, partial

from scrubjay.admin.importing.files import (
    BadExport,
    Export,
    File,
    MayNamePrivateChannel,
    Part,
    items_of,
    start_of,
    value_at,
)
from scrubjay.core.chat import Message, Person, Place
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.discord.messages import (
    REPLY,
    SLASH_COMMAND,
    Names,
    channel_of,
    message_of,
)

OTHER_FORMATS = {".html": "HTML", ".htm": "HTML", ".csv": "CSV", ".txt": "plain text"}
_NO_SERVER = "0"
_START = re.compile(r'\{\s*"guild"')
_KINDS = {"Default": 0, "Reply": REPLY, "ChatInputCommand": 20, "ContextMenuCommand": 23}
"""The types of message that someone says. The exporter writes a type's name or its number."""
_NOTICE = -1
"""Stands for any other name, such as that of a closed poll. New releases of the exporter name more."""
_MARKUP = re.compile(r"<[#@][!&]?[0-9]+>")
_CODE_OR_NAME = re.compile(
    r"```.*?```|`[^`\n]+`|https?://\S+|(?<![A-Za-z0-9<#])#(?!deleted-channel|[0-9]+(?![\w-]))(\w|[^\s!-~])",
    re.DOTALL,
)
"""Its group matches at a `#` that may start a channel's name, which an issue's number does not."""


def read_discord(files: Sequence[File], bot_id: str | None, directory: Directory) -> Export:
    export, servers = Export([], []), defaultdict(list)
    # What `--media` downloaded is members' own files, and one of those could pose as an export.
    for file in (
        file for file in files if not any(name.endswith("_Files") for name in file.path.parent.parts)
    ):
        if (file.is_json or len(files) == 1) and (place := _place_of(file, is_alone=len(files) == 1)):
            servers[place.channel.server].append((place, file))
        elif file.is_json or file.path.suffix.lower() in OTHER_FORMATS:
            export.unread.append(file)
    for server, found in servers.items():
        # The export does not say what a thread is in, but a forum has no file of its own.
        exported = {place.channel.id for place, _ in found}
        titles = {p.channel.id: p.name for p, _ in found if p.is_thread and p.parent not in exported}
        names = Names(
            bot_id or "0",
            lambda user: directory.person(user) or Person(id=user, name=user),
            partial(directory.channel_name_in, server),
            defaultdict(str, titles).__getitem__,
        )
        channels = {p.channel.id: p.name for p, _ in found if server}
        is_exact = cache(partial(_has_markup, [file for _, file in found]))
        reader = _Reader(names, channels | directory.channels_in(server), is_exact)
        export.parts.extend(
            Part(
                place,
                file,
                "messages",
                partial(reader.message, place),
                place.channel.is_dm,
                place.channel.is_dm,
            )
            for place, file in found
        )
    return export


def _place_of(file: File, is_alone: bool) -> Place | None:
    """None for a file of another kind. Among others, a broken one is that unless it begins as an export."""
    start = start_of(file)
    try:
        if not start.startswith("{") or (guild := value_at(file, "guild")) is None:
            return None
    except BadExport:
        if is_alone or _START.match(start):
            raise
        return None
    try:
        about = value_at(file, "channel")
        server, kind = _id(guild["id"]), str(about.get("type"))
        is_dm = server == _NO_SERVER or kind.startswith("Direct")
        channel = channel_of(_id(about["id"]), None if is_dm else server, is_dm)
        # A thread's "category" is the channel that it is in.
        parent = _id(about["categoryId"]) if kind.endswith("Thread") and about.get("categoryId") else None
        return Place(
            channel=channel,
            name=str(about.get("name") or ""),
            is_thread=kind.endswith("Thread"),
            is_guess=kind.endswith("Thread") and not parent,
            parent=parent,
            books=(channel.id,),
        )
    except SHAPE_ERRORS:
        raise BadExport(
            f"{file.path} lacks the ids of its server and channel, as Discord gives them. "
            "Use the file as DiscordChatExporter made it."
        ) from None


def _has_markup(files: Iterable[File]) -> bool:
    """Whether any message shows that the export was made with `--markdown false`."""
    messages = (raw for file in files for raw in items_of(file, "messages") if isinstance(raw, dict))
    return any(_MARKUP.search(str(raw.get("content"))) for raw in messages)


class _Reader:
    """By default the exporter has put names for mentions: nicknames, and those of private channels too."""

    def __init__(self, names: Names, channels: dict[str, str], is_exact: Callable[[], bool]) -> None:
        self._names, self._is_exact = names, is_exact
        # The export does not say who can see a channel, so each name becomes a link again. The platform's
        # reader then names only the public ones, and those come last here, to win a name that two share.
        in_order = sorted(channels, key=lambda each: bool(names.channel(each)))
        self._channels = _Links((f"#{channels[each]}", f"<#{each}>") for each in in_order)

    def message(self, place: Place, raw: Json) -> Message | None:
        mentions = list(map(_user, raw.get("mentions") or []))
        people = _Links((f"@{u['global_name'] or u['username']}", f"<@{u['id']}>") for u in mentions)
        kind, forwarded = str(raw.get("type") or "Default"), raw.get("forwardedMessage")
        to, command = raw.get("reference") or {}, raw.get("interaction")
        shaped = {
            "id": _id(raw["id"]),
            "channel_id": place.channel.id,
            "message_reference": {"message_id": to.get("messageId"), "channel_id": to.get("channelId")},
            "interaction_metadata": command and {"type": SLASH_COMMAND, "id": command.get("id")},
            "type": int(kind) if kind.isdecimal() else _KINDS.get(kind, _NOTICE),
            "author": _user(raw["author"]),
            "mentions": mentions,
            "message_snapshots": [{"message": self._body(forwarded, people)}] if forwarded else [],
            **self._body(raw, people),
        }
        message = message_of(shaped, self._names)
        if message and place.channel.server and self._has_unknown_name(shaped) and not self._is_exact():
            raise MayNamePrivateChannel
        # Otherwise the date in its id stands.
        with suppress(*SHAPE_ERRORS):
            if message and (date := datetime.fromisoformat(raw["timestamp"])) != message.date:
                return Message.model_validate({**dict(message), "date": date})
        return message

    @staticmethod
    def _has_unknown_name(shaped: Json) -> bool:
        bodies = [shaped, *(each["message"] for each in shaped["message_snapshots"])]
        # An embed with an address is a page's preview, which links to no channel.
        embeds = [each for body in bodies for each in body["embeds"] if not each.get("url")]
        texts = [
            *(body["content"] for body in bodies),
            *(each[key] for each in embeds for key in ("title", "description")),
            *(text for each in embeds for field in each["fields"] for text in field.values()),
        ]
        return any(any(_CODE_OR_NAME.findall(text)) for text in texts)

    def _body(self, raw: Json, people: "_Links") -> Json:
        def restore(text: str | None) -> str:
            return people.restore(self._channels.restore(text or ""))

        embeds = [
            {
                **embed,
                "title": restore(embed.get("title")),
                "description": restore(embed.get("description")),
                "fields": [{k: restore(f[k]) for k in ("name", "value")} for f in embed.get("fields") or []],
            }
            for embed in raw.get("embeds") or []
        ]
        return {
            "content": restore(raw["content"]),
            "embeds": embeds,
            "attachments": [{"filename": file["fileName"]} for file in raw.get("attachments") or []],
            "sticker_items": raw.get("stickers"),
        }


class _Links:
    """Turns `@name` or `#name` back into Discord's markup."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._markup = {shown: markup for shown, markup in pairs if len(shown) > 1}
        self._lengths = sorted({len(shown) for shown in self._markup}, reverse=True)

    def restore(self, text: str) -> str:
        pieces, done = [], 0
        # An address is matched only to step over the signs in it.
        for sign in re.finditer(r"https?://\S+|(?<!<)[@#]", text):
            start = sign.start()
            for end in (start + length for length in self._lengths):
                markup = self._markup.get(text[start:end])
                if markup and start >= done and not re.match(r"[-._]?[A-Za-z0-9]", text[end : end + 2]):
                    pieces += [text[done:start], markup]
                    done = end
        return "".join(pieces) + text[done:]


def _user(raw: Json) -> Json:
    name, nickname = raw.get("name"), raw.get("nickname")
    return {
        "id": _id(raw["id"]),
        "username": name,
        "global_name": None if nickname == name else nickname,
        "bot": raw.get("isBot"),
    }


def _id(value: object) -> str:
    if not re.fullmatch(r"[0-9]{1,20}", str(value)):
        raise ValueError
    return str(value)
