"""What the doctor asks a platform about a channel and about the people whom the bot would call."""

from typing import NamedTuple, Protocol

from scrubjay.core.chat import Channel, Person


class Room(NamedTuple):
    """A channel, and what the bot may do there."""

    channel: Channel
    name: str
    lacking: str = ""
    """Names each permission that the bot needs there and lacks, with the fix."""
    is_forum: bool = False
    """It has posts, and no messages of its own."""
    has_threads: bool = True
    """It is of a kind that can have threads."""
    may_open_threads: bool = True


class Inspector(Protocol):
    """Each method raises a PlatformError that names the fix."""

    def room(self, channel_id: str) -> Room: ...

    def has_helper(self, server: str, helper: str) -> bool:
        """Whether the id is that of a person, a role or a user group in the server."""

    def why_not_notified(self, channel: Channel, helper: str) -> str:
        """Say why a call there would not notify one of the server's helpers, or nothing if it would."""

    def reader(self, channel: Channel) -> Person:
        """Return someone in the channel to whom a test message can be addressed."""

    def after_stream(self, channel: Channel) -> list[str]:
        """Return a warning for each thing that an answer streamed there has just had to do without."""

    def remove_upload(self, upload: str) -> None:
        """Delete a file that the platform holds apart from its message."""

    def remove_thread(self, thread: Channel) -> str:
        """Remove a thread that the bot opened. Returns what is left of it, in words."""
