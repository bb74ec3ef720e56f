"""What names a person, a message and a conversation, and where their files are. No I/O.

```text
settings.json                      optional: the settings
memory.md                          optional: in every prompt
servers/<server>/memory.md         optional: in that server's prompts
discord/<server>/<channel>/        log.jsonl  context.jsonl  attachments/
discord/dm/<channel>/              the same. A Discord thread is a channel
<Slack channel>/                   the same. Slack threads share their channel's files
playground/<channel>/              the same
private/<platform>/<book>/<user>/  the same, for one person's private questions
notes/<platform>/<book>.jsonl      the agent's notes
.state/                            Scrubjay's own
```
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NewType, Self

Folder = NewType("Folder", str)
"""The folder with the log, context and attachments of a channel, or of one person's private questions."""

STATE = ".state"
UNFLUSHED_LINES = f"{STATE}/unfolded"
NOTES = "notes"
PRIVATE = "private"
_LOG, _CONTEXT, _ATTACHMENTS = "log.jsonl", "context.jsonl", "attachments"
_NO_THREAD = "main"
_FIXED_FOLDERS = {"discord": "discord/{server}/{id}", "slack": "{id}"}
"""The shapes of folders that operators' scripts rely on. Any other platform's are `platform/id`."""


@dataclass(frozen=True)
class PersonRef:
    platform: str
    id: str

    def __str__(self) -> str:
        return f"{self.platform}/{self.id}"

    @classmethod
    def parse(cls, key: str) -> Self:
        platform, _, person_id = key.partition("/")
        return cls(platform, person_id)


@dataclass(frozen=True)
class MessageRef:
    """A message, named with its folder, since a platform's id is unique only within a channel."""

    folder: Folder
    ts: str

    def __str__(self) -> str:
        return f"{self.folder}/{self.ts}"


@dataclass(frozen=True)
class ConversationRef:
    """A channel, a thread in one, or one person's private questions in a server."""

    folder: Folder
    thread: str | None = None

    def __str__(self) -> str:
        return f"{self.folder}/{self.thread or _NO_THREAD}"

    @classmethod
    def parse(cls, key: str) -> Self:
        folder, _, thread = key.rpartition("/")
        return cls(Folder(folder), None if thread == _NO_THREAD else thread)


def channel_folder(platform: str, server: str | None, channel_id: str) -> Folder:
    shape = _FIXED_FOLDERS.get(platform, "{platform}/{id}")
    folder = shape.format(platform=platform, server=server or "dm", id=channel_id)
    top = folder.partition("/")[0]
    if not top or "." in top or top in (NOTES, PRIVATE):
        raise ValueError("the channel's folder would be one of the workspace's own")
    return Folder(folder)


def server_folders(platform: str, server: str) -> str:
    """A pattern that the folders of a server's public channels fit. Other folders may fit it too."""
    # An install has one Slack workspace, where only the ids of DMs and old private groups start otherwise.
    return "C*" if platform == "slack" else channel_folder(platform, server, "*")


def server_folders_of(folder: Folder) -> str | None:
    """Find the `server_folders` pattern that this folder fits, if any."""
    match folder.split("/"):
        case [channel] if channel.startswith("C"):
            return server_folders("slack", "")
        case [platform, _]:
            return f"{platform}/*"
    return server_folders("discord", server) if (server := server_in(folder)) else None


def channel_id_of(folder: Folder) -> str:
    return folder.rpartition("/")[2]


def server_in(folder: Folder) -> str | None:
    """The server that a channel's folder names. Only Discord's do."""
    match folder.split("/"):
        case ["discord", server, _] if server != "dm":
            return server
    return None


def platform_in(folder: Folder) -> str:
    """Name a folder's platform. Slack's channels are the only folders that do not start with it."""
    return folder.removeprefix(f"{PRIVATE}/").partition("/")[0] if "/" in folder else "slack"


def may_be_in(folder: Folder, server: str) -> bool:
    """Whether a channel may be in this server. It may, unless its folder's name rules that out."""
    return server_in(folder) == server if platform_in(folder) == "discord" else not server.isdecimal()


def is_in_private(folder: Folder) -> bool:
    """Whether the name shows a DM or private questions. A private channel's name does not show it."""
    return folder.startswith((f"{PRIVATE}/", "discord/dm/", "D"))


def private_folder(person: PersonRef, book: str) -> Folder:
    return Folder(f"{PRIVATE}/{person.platform}/{book}/{person.id}")


def asker_of(folder: Folder) -> str | None:
    """Whose private questions the folder holds. None for a channel's."""
    return folder.rpartition("/")[2] if folder.startswith(f"{PRIVATE}/") else None


def asked_in(folder: Folder) -> str | None:
    """The book in which the folder's private questions were asked. None for a channel's."""
    return folder.split("/")[-2] if asker_of(folder) else None


def log_path(folder: Folder) -> str:
    return f"{folder}/{_LOG}"


def context_path(folder: Folder) -> str:
    return f"{folder}/{_CONTEXT}"


def attachments_path(folder: Folder) -> str:
    return f"{folder}/{_ATTACHMENTS}"


def notes_path(platform: str, book: str) -> str:
    return f"{NOTES}/{platform}/{book}.jsonl"


def book_of(notes_file: str) -> str:
    return notes_file.removesuffix(".jsonl").rpartition("/")[2]


def folder_of(path: str) -> Folder | None:
    """The folder whose log, context or attachment this is."""
    before, is_attachment, _ = path.partition(f"/{_ATTACHMENTS}/")
    folder, _, name = path.rpartition("/")
    if path.startswith(f"{STATE}/") or not (is_attachment or name in (_LOG, _CONTEXT)):
        return None
    return Folder(before if is_attachment else folder) or None


def folders_with_log(paths: Iterable[str]) -> list[Folder]:
    return [folder for path in paths if (folder := folder_of(path)) and path == log_path(folder)]


def folders_among(paths: Iterable[str]) -> list[Folder]:
    """List the folders that have any file, or lines that are yet to be flushed into one."""
    pending = f"{UNFLUSHED_LINES}/"
    files = (p.removeprefix(pending).rpartition("/")[0] if p.startswith(pending) else p for p in paths)
    return sorted({folder for file in files if (folder := folder_of(file))})
