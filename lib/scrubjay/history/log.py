"""`log.jsonl`: what was said in a channel."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from scrubjay.chat import Attachment, Message, Person
from scrubjay.layout import Folder, log_path
from scrubjay.policy import LogRule
from scrubjay.storage.journal import Journal, timestamp
from scrubjay.storage.store import Store
from scrubjay.text.json_text import SHAPE_ERRORS, Json

RECENT_BYTES = 1024 * 1024
"""How far back from the log's end a turn looks for its context."""


class ChannelLog(Journal):
    def __init__(self, store: Store, folder: Folder) -> None:
        super().__init__(store, log_path(folder), key="ts")
        self.folder = folder

    def record(self, messages: Iterable[Message], rule: LogRule, *, skip_if_unsure: bool = False) -> None:
        kept = sorted((m for m in messages if rule.may_record(self.folder, m)), key=lambda m: m.order)
        self.add([line_of(message) for message in kept], skip_if_unsure=skip_if_unsure)

    def recent(self) -> Iterator[Message]:
        """The latest lines, from the end backwards."""
        return (message for message, _ in self.recent_with_origin())

    def recent_with_origin(self) -> Iterator[tuple[Message, bool]]:
        """The flag is false for a line that was copied in from elsewhere."""
        for line in self.newest_first(RECENT_BYTES):
            with suppress(*SHAPE_ERRORS):
                yield message_of(line), "loggedAt" in line


def line_of(message: Message) -> Json:
    author, files = message.author, message.attachments
    extras = {
        "displayName": author.display_name,
        "threadTs": message.thread,
        "isCommand": message.is_command,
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


def message_of(line: Json) -> Message:
    user = str(line["user"])
    return Message(
        ts=str(line["ts"]),
        date=line["date"],
        author=Person(id=user, name=line.get("userName") or user, display_name=line.get("displayName") or ""),
        text=line["text"],
        is_bot=bool(line.get("isBot")),
        is_command=bool(line.get("isCommand")),
        thread=line.get("threadTs"),
        attachments=tuple(
            Attachment(name=file["original"], local=file.get("local"))
            for file in line.get("attachments") or []
        ),
    )
