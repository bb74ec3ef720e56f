"""Reading what was said in a channel while nobody was told of it."""

import logging
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple, Protocol, runtime_checkable

from pydantic import Field
from tenacity import Retrying

from scrubjay.core.chat import Channel, Message, Person, Place, Value
from scrubjay.core.clock import Clock
from scrubjay.platforms.platform import PlatformError, RateLimited, Unavailable, retry_patiently
from scrubjay.rules.settings import Settings
from scrubjay.storage.queues.queue import Job

logger = logging.getLogger(__name__)

Position = Decimal
"""A point in a channel's history. Later is larger, and bounds are exclusive."""
BEGINNING = Position(0)
LISTING_PATIENCE_SECONDS = 24 * 3600


class Entry(Value):
    position: Position
    message: Message | None = None
    """None for a notice, or anything else that is no part of the conversation."""
    is_unread: bool = False
    """The platform may show more of it later."""
    job: Job | None = None
    """The job that would log or answer it, where the platform may never send the message by itself."""
    followed_by: tuple[Message, ...] = ()
    """The bot's later messages in the same DM or thread, of which one may be its answer."""
    has_reply_of_bot: bool = False
    """The bot has posted in the thread that this message opens."""


class Page(Value):
    entries: list[Entry]
    """Oldest first."""
    is_last: bool
    threads: dict[str, Position] = Field(default_factory=dict)
    """The latest reply to each message that has any, where threads are not channels of their own."""


class Post(NamedTuple):
    """A forum's post as it is now. Both fields are empty for any other channel."""

    title: str = ""
    tags: tuple[str, ...] = ()
    """Their names."""


class Listed(NamedTuple):
    place: Place
    latest: Position | None = None
    """Its last message, where a list says."""
    fault: PlatformError | None = None
    """Why it cannot be read, or its threads cannot be listed."""
    post: Post = Post()
    is_open: bool = True
    """False for a thread that has been archived."""
    can_join: bool = False
    """The bot can end the fault by joining the channel."""


def waiting_out_limits(clock: Clock) -> Retrying:
    """Return a retrier for a list that a rate limit must not cut short."""
    return retry_patiently(clock, LISTING_PATIENCE_SECONDS, RateLimited)


@runtime_checkable
class Backlog(Protocol):
    """Each page costs one call. Methods raise a PlatformError that names the fix."""

    pages_backwards: bool
    """Pages begin at the newest message, so the first one may not touch what is already known."""
    channels_at_once: tuple[int, float]
    """How many channels' backfills fit the rate limit, in how many seconds."""

    def channel_id(self, name: str) -> str | None:
        """The id, if `name` is the folder or the id of one of this platform's channels. No I/O."""

    def channel(self, name: str) -> Channel: ...

    def position_of(self, ts: str) -> Position | None:
        """Return a message's position, or None for an id that the platform did not give to one."""

    def position_at(self, date: datetime) -> Position: ...

    def pages(self, channel: Channel, after: Position, before: Position | None = None) -> Iterator[Page]:
        """Read the messages after a point. Only a backlog that `pages_backwards` is given `before`."""

    def earlier(self, channel: Channel, after: Position, before: Position) -> Iterator[Page]:
        """Read back into the past, newest page first. The last page may reach past `after`."""

    def servers(self) -> dict[str, str]:
        """Return the name of each server that the bot is in, by its id."""

    def channels_since(self, after: Position) -> Iterator[Channel]:
        """List the channels that may have a later message, as far as possible. Waits out rate limits."""

    def public_places(self, server: str, settings: Settings) -> Iterator[Listed]:
        """Its public channels, and their public threads where those are channels. Waits out rate limits."""


@runtime_checkable
class Polled(Backlog, Protocol):
    """The backlog of a platform whose ordinary messages reach the bot only if it asks for them."""

    def poll(self, channel: Channel, after: Position) -> Page:
        """Read the next page with one try, and no waiting."""

    def dm_with(self, person: Person) -> Channel: ...

    def latest_messages(self, server: str) -> dict[str, Position]:
        """Return each active channel's last message, by channel id. Far cheaper than a poll of each."""

    def require_content(self) -> None:
        """Raise if the bot may not see what other people write."""


@runtime_checkable
class Threaded(Backlog, Protocol):
    """A backlog whose pages leave out the replies in threads."""

    def replies(self, channel: Channel, root: str, after: Position) -> Iterator[Page]:
        """Read a thread, oldest page first. A thread that is gone has one empty page."""

    def outline(self, channel: Channel, before: Position | None) -> Page:
        """The newest page before that point, with its positions and threads but no messages."""


@runtime_checkable
class Joinable(Backlog, Protocol):
    """The backlog of a platform that shows a public channel's history only to its members."""

    def join(self, channel: Channel) -> None:
        """Join a public channel, which its members see. Waits out rate limits."""


@runtime_checkable
class ThreadChannels(Backlog, Protocol):
    """The backlog of a platform whose threads, and whose forums' posts, are channels of their own."""

    def forum_of(self, channel: Channel) -> str | None:
        """The id of the forum that this is a post in."""

    def parent_of(self, channel: Channel) -> str | None:
        """The id of the channel or forum that this is a thread in."""

    def post_of(self, channel: Channel) -> Post:
        """Raises only Unavailable."""

    def posts_in(self, name: str) -> list[Listed] | None:
        """The open posts of the forum with this folder or id, and the latest closed ones that have tags.

        None if it is no forum.
        """

    def open_thread(self, channel: Channel, message: Message) -> Channel:
        """Open a thread on the message, or return the one that is there already."""


def thread_on(backlog: ThreadChannels, channel: Channel, question: Message) -> Channel:
    """Return the thread to answer a question in, or its own channel if none can be opened."""
    try:
        return backlog.open_thread(channel, question)
    except Unavailable:
        raise
    except PlatformError as error:
        logger.warning("A question is answered in its channel, as no thread could be opened. %s", error)
        return channel
