"""What has been purged or forgotten, so that reading history does not bring it back."""

from collections.abc import Iterable

from pydantic import AwareDatetime, BaseModel

from scrubjay.core.chat import Message, Revision
from scrubjay.core.layout import Folder, MessageRef, channel_id_of
from scrubjay.storage.collection import copied
from scrubjay.storage.records import Records


class Tombstones(BaseModel):
    """Everything up to each date is gone. What is said afterwards is kept as usual."""

    people: dict[str, AwareDatetime] = {}
    folders: dict[Folder, AwareDatetime] = {}
    messages: set[str] = set()
    """Single messages, each as a MessageRef: answers to a purged person, and what told a forgotten fact."""
    wordings: dict[str, dict[str, float]] = {}
    """By person, the wording of each forgotten memory, with the Unix time at which it was forgotten."""

    def cover(self, folder: Folder, message: Message) -> bool:
        is_older = self.is_purged(message.author.id, folder, message.date.timestamp())
        return is_older or self.withhold(MessageRef(folder, message.ts))

    def cover_edit(self, edit: Revision) -> bool:
        """Whether it edits a purged message, whose words it would bring back."""
        said, folder = edit.said, edit.channel.folder
        return bool(said and self.is_purged(edit.author or "", folder, said.timestamp()))

    def is_purged(self, person: str, folder: Folder, seconds: float) -> bool:
        """Whether a purge covers what they said there at this Unix time.

        Its date is saved before any file changes.
        """
        limits = self.people.get(person), self.folders.get(folder)
        return any(limit and seconds <= limit.timestamp() for limit in limits)

    def withhold(self, message: MessageRef) -> bool:
        """Whether a single message is withheld, here or in the other place where Discord shows it.

        The message that opens a Discord thread has the thread's id, and is also in the thread's parent.
        """
        in_its_thread = f"{message.folder.rpartition('/')[0]}/{message.ts}/{message.ts}"
        if str(message) in self.messages or in_its_thread in self.messages:
            return True
        opens_thread = message.ts == channel_id_of(message.folder)
        return opens_thread and any(key.endswith(f"/{message.ts}") for key in self.messages)

    def as_deletions(self, folders: Iterable[Folder]) -> dict[Folder, dict[str, None]]:
        """Return the withheld messages of these folders, in the form of an overlay of revisions."""
        wanted = set(folders)
        by_id = {channel_id_of(folder): folder for folder in wanted}
        found: dict[Folder, dict[str, None]] = {}
        for where, _, ts in (key.rpartition("/") for key in self.messages):
            # A thread's opening message is also in its parent, which the key does not name.
            holders = wanted if where.endswith(f"/{ts}") else {Folder(where), by_id.get(ts, Folder(where))}
            for folder in holders & wanted:
                found.setdefault(folder, {})[ts] = None
        return found


TOMBSTONES = Records("erased", copied, Tombstones, guards_privacy=True)
"""Purges, withheld messages and hashes of forgotten words. If it is lost, what they held back can be fetched
or shown again.
"""
