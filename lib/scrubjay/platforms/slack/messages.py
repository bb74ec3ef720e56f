"""Slack's message objects as Messages. No I/O."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from scrubjay.core.chat import MAX_MENTIONS, Attachment, Channel, Message, Person, count_typed
from scrubjay.core.json_text import Json
from scrubjay.platforms.slack.blocks import objects, string, visible_files, visible_markup
from scrubjay.platforms.slack.webhook import SPOKEN_SUBTYPES

_MENTION = re.compile(r"<@([A-Za-z0-9][\w-]{0,63})(?:\|[^<>]*)?>", re.ASCII)
_TOKEN = re.compile(r"<([#!]|(?=https?:|mailto:|tel:))([^<>|\s]+)(?:\|([^<>]*))?>")
CHANNEL_ID = r"[CDG][A-Z0-9_]{1,40}"
BY_ID = "slack-file:"
"""Stands for the URL of a file that Slack named only by its id."""
_PAGES = ("quip", "canvas", "email", "application/vnd.slack-docs")
_OLDER_SUBTYPES = ("file_comment", "file_mention", "reply_broadcast")
"""Slack no longer sends these, but exports and old history hold them."""
# A huddle starts no turn, but what is typed during it is a thread that it opens.
_READ_SUBTYPES = (*SPOKEN_SUBTYPES, "huddle_thread", *_OLDER_SUBTYPES)


class Names(NamedTuple):
    person: Callable[[str], Person]
    channel: Callable[[str], str | None]


def date_of(ts: str) -> datetime:
    seconds, fraction = divmod(Decimal(ts), 1)
    return datetime.fromtimestamp(int(seconds), UTC).replace(microsecond=int(fraction * 1_000_000))


def ts_of(date: datetime) -> str:
    return f"{int(date.timestamp())}.{date.microsecond:06}"


def channel_of(channel_id: str, team_id: str, is_dm: bool) -> Channel:
    return Channel(platform="slack", id=channel_id, server=team_id, is_dm=is_dm)


def person_of(user: Json) -> Person:
    profile = user.get("profile") or {}
    display_name = profile.get("display_name") or profile.get("real_name") or user.get("real_name") or ""
    return Person(
        id=user["id"], name=user.get("name") or display_name or user["id"], display_name=display_name
    )


def is_guest(user: Json) -> bool:
    is_limited = any(map(user.get, ("is_restricted", "is_ultra_restricted", "is_stranger")))
    return is_limited and not user.get("deleted")


def mentioned_ids(text: str) -> list[str]:
    return list(dict.fromkeys(_MENTION.findall(text)))


def read_markup(text: str, bot_id: str, names: Names) -> tuple[str, tuple[Person, ...]]:
    """Return Slack's markup as plain text without the bot's mention, and the others whom it mentions."""
    ids = [user_id for user_id in mentioned_ids(text) if user_id != bot_id][:MAX_MENTIONS]
    people = {user_id: names.person(user_id) for user_id in ids}
    text = re.sub(rf"<@{re.escape(bot_id)}(\|[^<>]*)?> ?", "", text)
    text = _TOKEN.sub(lambda match: _plain_token(match, names), text)
    text = _MENTION.sub(lambda match: f"@{people[match[1]].name if match[1] in people else match[1]}", text)
    text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    return text.strip(), tuple(people.values())


def message_of(raw: Json, bot: Person, bot_id: str, names: Names) -> Message | None:
    """Read a message. Returns None for a notice, and for the echo of a slash command, whose job logs it."""
    if raw.get("subtype") == "file_comment" and isinstance(comment := raw.get("comment"), dict):
        # Only the comment names its author.
        raw = raw | {"user": comment.get("user") or raw.get("user")}
        raw["text"] = string(comment.get("comment")) or raw.get("text")
    is_own = raw.get("user") == bot.id or raw.get("bot_id", object()) == bot_id
    if is_own:  # Its buttons are no part of what it said.
        raw = raw | {
            "blocks": [block for block in objects(raw.get("blocks")) if block.get("type") != "actions"]
        }
    markup = visible_markup(raw)
    if raw.get("subtype") not in _READ_SUBTYPES or re.match(r"/scrubjay\s", markup, re.IGNORECASE):
        return None
    if is_own:
        author = bot
    elif raw.get("user"):
        author = names.person(raw["user"])
    else:
        name = raw.get("username") or (raw.get("bot_profile") or {}).get("name") or "bot"
        author = Person(id=raw.get("bot_id") or "bot", name=name)
    text, mentions = read_markup(markup, bot.id, names)
    own = string(raw.get("text"))
    typed = text if own == markup else read_markup(own, bot.id, names)[0]
    return Message(
        ts=raw["ts"],
        date=date_of(raw["ts"]),
        author=author,
        text=text,
        typed_lines=count_typed(typed, text),
        is_bot=is_own or bool(raw.get("bot_id")) or raw.get("user") in (None, "USLACKBOT"),
        is_own=is_own,
        bot_id=string(raw.get("bot_id")) if raw.get("user") and not is_own else "",
        thread=raw.get("thread_ts") if raw.get("thread_ts") != raw["ts"] else None,
        mentions=mentions,
        attachments=attachments_of(raw),
        reactions={r["name"]: r.get("count") or 1 for r in objects(raw.get("reactions")) if r.get("name")},
    )


def attachments_of(raw: Json) -> tuple[Attachment, ...]:
    nested = [file.get("id") for file in visible_files(raw | {"files": []})]
    # A file can also be shared again by itself, and then keeps its uploader.
    return tuple(
        attachment_of(file, file.get("id") in nested or file.get("user") not in (None, raw.get("user")))
        for file in visible_files(raw)
    )


def attachment_of(file: Json, is_forwarded: bool = False) -> Attachment:
    name, title = file.get("name"), file.get("title")
    by_id = f"{BY_ID}{file.get('id')}"
    url = file.get("url_private_download") or file.get("url_private")
    is_page = any(file.get(key) in _PAGES for key in ("mode", "filetype", "mimetype"))
    is_list = file.get("filetype") == "list"
    if is_list:  # Its usual address gives its columns, and no rows.
        url = file.get("list_csv_download_url") or by_id
    return Attachment(
        name=(title if is_page or is_list else name) or name or title or "file",
        url=url or (by_id if file.get("file_access") == "check_file_info" else ""),
        # A voice clip may be labelled as a video.
        media_type="audio/mp4" if file.get("subtype") == "slack_audio" else file.get("mimetype") or "",
        size=file.get("size") or 0,
        is_page=is_page,
        is_forwarded=is_forwarded,
        is_voice_message=file.get("subtype") == "slack_audio",
        problem="it is kept outside Slack" if file.get("is_external") else "",
    )


def _plain_token(match: re.Match[str], names: Names) -> str:
    sigil, target, label = match.groups()
    if sigil == "#":
        return f"#{label or names.channel(target) or target}"
    if sigil == "!":
        return label or f"@{target}"
    return f"{label} ({target})" if label and label not in target else target
