"""`log.jsonl`: what was said in a channel."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from scrubjay.core.chat import ID_PATTERN, Attachment, Message, Person, count_typed
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.core.layout import STATE, Folder, channel_id_of, log_path
from scrubjay.rules.policy import LogRule
from scrubjay.storage.journal import timestamp
from scrubjay.storage.store import Store
from scrubjay.storage.zone_map import ZoneMappedJournal

RECENT_BYTES = 1024 * 1024
"""How much of the log a turn reads for its context."""
BESIDE_LOGS = "backfill"
"""The collection that has each log's zone map, and its cursor."""


def zone_map_path(folder: Folder) -> str:
    return f"{STATE}/{BESIDE_LOGS}/{folder}/chart.json"


class ChannelLog(ZoneMappedJournal):
    def __init__(self, store: Store, folder: Folder) -> None:
        super().__init__(store, log_path(folder), "ts", zone_map_path(folder))
        self.folder = folder

    def record(self, messages: Iterable[Message], rule: LogRule, *, skip_if_unsure: bool = False) -> None:
        kept = sorted((m for m in messages if rule.may_record(self.folder, m)), key=lambda m: m.order)
        # A thread's opening has the thread's id. Whatever it replied to is in the parent channel.
        opening = channel_id_of(self.folder)
        kept = [m.model_copy(update={"reply_to": None}) if m.ts == opening else m for m in kept]
        self.add([line_of(message) for message in kept], skip_if_unsure=skip_if_unsure)

    def recent(self) -> Iterator[Message]:
        """Yield the recent messages, latest first, wherever in the file they are."""
        return (message for message, _ in self.recent_with_origin())

    def recent_with_origin(self) -> Iterator[tuple[Message, bool]]:
        """Yield the recent messages, each with whether the bot logged it. An imported line has False."""
        for line in self.latest_first(RECENT_BYTES):
            with suppress(*SHAPE_ERRORS):
                yield message_of(line), "loggedAt" in line


def line_of(message: Message) -> Json:
    author, files = message.author, message.attachments
    is_all_typed = message.typed_lines is None and not message.is_bot
    needs_length = is_all_typed and _surely_typed(message.text) != message.text
    extras = {
        "displayName": author.display_name,
        "title": message.title,
        "botId": message.bot_id,
        "threadTs": message.thread,
        "replyTo": message.reply_to,
        "isCommand": message.is_command,
        "toBot": message.is_to_bot,
        "isSpoken": bool(message.spoken) and message.text.startswith(message.spoken),
        "typedLength": len(message.text) if needs_length else 0,
        "failedAttachments": [file.name for file in files if not file.local],
    }
    return {
        "date": timestamp(message.date),
        "ts": message.ts,
        "user": author.id,
        "userName": author.name,
        "text": message.text,
        "attachments": [{"original": file.name, "local": file.local} for file in files if file.local],
        "isBot": message.is_bot,
        **{name: value for name, value in extras.items() if value},
    }


def _typed_in(line: Json) -> str:
    """Return the part of a line's text that its author is known to have typed."""
    text = str(line.get("text"))
    # The length no longer fits once an edit or a link's preview has changed the text.
    return text if line.get("typedLength") == len(text) else _surely_typed(text)


def _surely_typed(text: str) -> str:
    """Return the first line, unless it starts with a bracket.

    A forward or a preview comes on later lines, or under a label in brackets, so its author did not type it.
    """
    return "" if text.startswith("(") else text.partition("\n")[0]


def message_of(line: Json) -> Message:
    """Read a line of a log or a context. Raises one of SHAPE_ERRORS if it is no message."""
    user, unsaved = str(line["user"]), line.get("failedAttachments")
    return Message(
        ts=str(line["ts"]),
        date=line["date"],
        author=Person(id=user, name=line.get("userName") or user, display_name=line.get("displayName") or ""),
        text=line["text"],
        title=str(line.get("title") or ""),
        typed_lines=count_typed(_typed_in(line), line["text"]),
        is_bot=bool(line.get("isBot")),
        is_own=line.get("role") == "assistant",
        is_to_bot=bool(line.get("toBot")),
        is_command=bool(line.get("isCommand")),
        spoken=str(line["text"]).partition("\n")[0] if line.get("isSpoken") else "",
        bot_id=str(line.get("botId") or ""),
        thread=line.get("threadTs"),
        reply_to=reply_to if re.fullmatch(ID_PATTERN, reply_to := str(line.get("replyTo") or "")) else None,
        attachments=(
            *(Attachment(name=f["original"], local=f.get("local")) for f in line.get("attachments") or []),
            *(Attachment(name=str(name)) for name in (unsaved if isinstance(unsaved, list) else [])),
        ),
    )
