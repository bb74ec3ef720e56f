"""What has been purged or forgotten, so that reading history does not bring it back."""

from pydantic import AwareDatetime, BaseModel

from scrubjay.chat import Message
from scrubjay.layout import Folder, MessageRef
from scrubjay.storage.collection import copied
from scrubjay.storage.records import Records


class Tombstones(BaseModel):
    """Everything up to each date is gone. What is said afterwards is kept as usual."""

    people: dict[str, AwareDatetime] = {}
    folders: dict[Folder, AwareDatetime] = {}
    messages: set[str] = set()
    """Single messages, each as a MessageRef: answers to a purged person, and what told a forgotten fact."""

    def cover(self, folder: Folder, message: Message) -> bool:
        limits = self.people.get(message.author.id), self.folders.get(folder)
        is_older = any(limit and message.date <= limit for limit in limits)
        return is_older or self.withhold(MessageRef(folder, message.ts))

    def withhold(self, message: MessageRef) -> bool:
        return str(message) in self.messages

    def as_deletions(self, folder: Folder) -> dict[str, None]:
        """The folder's single messages, in the form of an overlay of revisions."""
        parts = (key.rpartition("/") for key in self.messages)
        return {ts: None for where, _, ts in parts if where == folder}


TOMBSTONES = Records("erased", copied, Tombstones, guards_privacy=True)
