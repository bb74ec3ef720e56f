"""What has been purged, so that reading a platform's history does not bring it back."""

from pydantic import AwareDatetime, BaseModel

from scrubjay.chat import Message
from scrubjay.layout import Folder, MessageRef
from scrubjay.storage.collection import in_own_step
from scrubjay.storage.records import Records


class Tombstones(BaseModel):
    """Everything up to each date is gone. What is said afterwards is kept as usual."""

    people: dict[str, AwareDatetime] = {}
    folders: dict[Folder, AwareDatetime] = {}
    messages: set[str] = set()
    """Single messages, each as a MessageRef: the bot's answers to a purged person."""

    def cover(self, folder: Folder, message: Message) -> bool:
        limits = self.people.get(message.author.id), self.folders.get(folder)
        is_older = any(limit and message.date <= limit for limit in limits)
        return is_older or str(MessageRef(folder, message.ts)) in self.messages


TOMBSTONES = Records("erased", in_own_step, Tombstones, guards_privacy=True)
