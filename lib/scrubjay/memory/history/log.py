"""`log.jsonl`: what was said in a channel.

A log only grows, and no `ts` appears twice. Each batch is appended oldest first, but backfill and imports
append old lines after newer ones, so sort by `date`. Edits and deletions are kept beside it, and only erasure
rewrites it. Each line also gets `loggedAt`, the time when it was added, which a log that you copy in may
lack. A person's imported lines in their DM with the bot have the `messageType` `DM`.
"""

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
"""Limit (The conversation): A turn reads the last {} MiB of the channel's log. Past it, older context comes
from the platform alone.
"""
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
        #: The author's display name.
        "displayName": author.display_name,
        #: On the first line of a Discord forum post, its title when it was logged. A later title is kept as
        #: an edit.
        "title": message.title,
        #: A Slack app's bot id (`B...`), where `user` has its member id.
        "botId": message.bot_id,
        #: The `ts` of the Slack thread that it is a reply in.
        "threadTs": message.thread,
        #: The `ts` of the message in this channel that it answers. A Discord reply has it, and so does an
        #: answer that the bot logs as it gives it. A forward, a crosspost and an earlier release's line have
        #: none.
        "replyTo": message.reply_to,
        #: True on a question that was asked with a command.
        "isCommand": message.is_command,
        #: True on a mention, DM or `/ask` that was logged as the bot took it.
        "toBot": message.is_to_bot,
        #: True if the text starts with a voice message's transcript.
        "isSpoken": bool(message.spoken) and message.text.startswith(message.spoken),
        #: The text's length, where its author typed all of a text that could pass for a forward or a preview.
        "typedLength": len(message.text) if needs_length else 0,
        #: The names of the files that were not downloaded.
        "failedAttachments": [file.name for file in files if not file.local],
    }
    return {
        #: When it was said, in UTC.
        "date": timestamp(message.date),
        #: The platform's id of the message, or of the interaction for a slash command, as a string.
        "ts": message.ts,
        #: The author's id.
        "user": author.id,
        #: The author's name.
        "userName": author.name,
        #: What a reader sees. The bot's mention is removed, and others are `@name`.
        "text": message.text,
        #: Its files, each as `{"original": name, "local": path within the workspace}`.
        "attachments": [{"original": file.name, "local": file.local} for file in files if file.local],
        #: Whether a bot wrote it.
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
