"""What became of an export's messages."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum


class Fate(StrEnum):
    NEW = "new"
    PRESENT = "already there"
    NOTICE = "notices, such as joins and pins"
    OTHER_BOT = "from other bots"
    BLANK = "with no text or file"
    REPEATED = "repeated in the export"
    MALFORMED = "malformed, or of an unknown type"
    CLOSED = "in channels that the settings close"
    BETWEEN_PEOPLE = "in DMs between people, which --dms imports"
    DENIED = "from people in deny.users"
    ERASED = "purged or forgotten"
    EXPIRED = "older than retentionDays"


@dataclass
class Summary:
    counts: Counter[Fate] = field(default_factory=Counter)
    first_malformed: str = ""
    """Where it is in the export."""
    knows_own: bool = False
    """Some messages were recognised as the bot's own."""
