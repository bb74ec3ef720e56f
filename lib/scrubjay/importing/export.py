"""What a reader finds in an export, whichever platform it is from."""

from collections.abc import Callable
from typing import NamedTuple

from scrubjay.chat import Message, Place
from scrubjay.importing.files import File
from scrubjay.text.json_text import Json


class Part(NamedTuple):
    """One file of a channel's messages."""

    place: Place
    file: File
    key: str
    """Where in the file they are listed. Empty if the file is the list."""
    read: Callable[[Json], Message | None]
    """Gives None for a notice, and raises one of SHAPE_ERRORS for what is malformed."""
    is_private: bool
    """The export says that only those who were let in can read it."""
    is_direct: bool
    """It is a DM or a group DM."""
    has_bot: bool | None = None
    """Whether the bot is a member, where the export lists the members."""


class Export(NamedTuple):
    parts: list[Part]
    unread: list[File]
    """Files that may hold messages, but of no channel that could be told."""
