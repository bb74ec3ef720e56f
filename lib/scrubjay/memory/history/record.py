"""Why a turn said what it did. The record is kept on the turn's last line in `context.jsonl`. No I/O.

It points to memories, messages and documents, and copies none, so that what is erased is gone from here too.
Being part of the context, it costs no write of its own, and a purge and retention erase it with its turn.
"""

import hashlib

from pydantic import AwareDatetime, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from scrubjay.core.chat import Channel, Person
from scrubjay.core.layout import Folder, MessageRef

MAX_MESSAGES = 20
"""A record names this many of the conversation's latest messages, and only counts the others."""


class Stored(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Reference(Stored):
    """Points to one thing that a turn was given. Erasing that thing erases what the turn made of it."""

    source: str
    """The name of the source that can read it back."""
    id: str = ""
    version: str = ""
    """Tells whether it has changed since."""
    label: str = ""
    people: list[str] = []
    """The ids of those whom it is by or about."""
    message: MessageRef | None = None
    """The message that it is, or comes from."""
    place: Folder | None = None
    """Its scope, if it is a channel's: only those who may read that channel are given it."""

    @property
    def folder(self) -> Folder | None:
        return self.place or (self.message.folder if self.message else None)


class TurnRecord(Stored):
    trigger: str
    """A message's type, or `reminder` or `approval`."""
    date: AwareDatetime
    channel: Channel
    channel_name: str = ""
    person: Person
    named: list[str] = []
    """The ids of the other people whom its message mentioned, quoted or notified."""
    decided_by: Person | None = None
    """Who approved or denied the call that `person` had asked for."""
    is_approved: bool | None = None
    is_private: bool
    """Not everyone in its server could see it."""
    fault: str = ""
    """The kind of fault that ended it."""
    fault_words: str = ""
    model: str = ""
    """Empty if the turn never got as far as a prompt."""
    given: list[Reference]
    """What was in its prompt besides the conversation, and what its tools found."""
    messages: list[str] = []
    message_count: int = 0
    has_summary: bool = False
    left_out: list[str] = []
    images_refused: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: dict[str, float] = {}
    """When each stage was reached, from the start of the turn."""

    @property
    def has_failed(self) -> bool:
        """A refusal counts as a failure, and a stop does not."""
        return self.fault not in ("", "Cancelled")


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
