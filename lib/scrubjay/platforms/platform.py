"""What the bot needs from a chat platform, and how a call to one fails and is tried again."""

import logging
from collections.abc import Callable, Collection, Generator, Iterable
from typing import Protocol, TypeVar, runtime_checkable

from pydantic import AwareDatetime, BaseModel, Field
from tenacity import RetryCallState, Retrying, retry, retry_if_exception_type

from scrubjay.core.chat import (
    Attachment,
    Channel,
    Command,
    Destination,
    Id,
    Incoming,
    Message,
    Person,
    Place,
    Revision,
    Value,
    Viewer,
)
from scrubjay.core.clock import Clock
from scrubjay.core.commands import LISTED, Button
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.platforms.access import Access
from scrubjay.platforms.inspection import Inspector
from scrubjay.rules.settings import Profile, Settings
from scrubjay.storage.collection import nothing_personal
from scrubjay.storage.records import Records

logger = logging.getLogger(__name__)


Read = TypeVar("Read")


class PlatformError(ScrubjayError):
    """The platform refused, and would refuse again."""

    def __init__(self, message: str, code: int | str = "") -> None:
        super().__init__(message)
        self.code = code


class Unavailable(PlatformError):
    """A passing fault. A write may still have happened."""

    retry_after = 0.5


class RateLimited(Unavailable):
    """The call did nothing, and may be repeated later."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class MessageGone(PlatformError):
    """The message was deleted, or can no longer be edited."""


class LayoutRefused(Exception):
    """The surface has switched to a plainer form of message, so the text must be laid out again."""


class SentFile(Value):
    name: str
    content: str
    local: str = ""
    """Its path in the workspace, once it is kept there."""


class Piece(Value):
    """What one message should show."""

    text: str
    running: bool = False
    """More is coming, and this is the last message so far."""
    buttons: tuple[Button, ...] = ()
    file: SentFile | None = None
    """Only a follow-up has one, in place of a text."""
    overflow: str = ""
    """The rest of the answer, sent as a file where no more messages are allowed."""

    @property
    def whole_text(self) -> str:
        return f"{self.text}\n\n{self.overflow}" if self.overflow else self.text


class Posted(Value):
    ts: Id
    date: AwareDatetime
    piece: Piece | None = None
    """What it shows, when that is known."""
    is_upload: bool = False
    """`ts` is the id of a file that the platform holds, and that an edit has yet to show."""


class Progress(Value):
    """How far one message of an FollowUp has come."""

    upload: str = ""
    """The platform's id of a file that it holds, and may not have shown yet."""
    posted: Posted | None = None
    is_refused: bool = False


class FollowUp(Value):
    """What follows an answer, to the same people: a file, or text with buttons."""

    text: str = ""
    """Markdown that fits one message."""
    buttons: tuple[Button, ...] = ()
    file: SentFile | None = None
    """Beside a text, it comes first, in a message of its own."""
    progress: dict[str, Progress] = Field(default_factory=dict)
    """Kept by the outbox, for each of its messages."""


class Surface:
    """Where an answer, a follow-up or a notice appears. Each call is one try, and `LiveReply` repeats it.

    The defaults suit one finished message that cannot be changed.
    """

    def pace(self) -> float | None:
        """The seconds to leave between updates, or None where only the finished text can be sent."""
        return None

    def lay_out(self, whole: Piece) -> list[Piece]:
        """Cut Markdown into messages that fit and ping nobody. No text yet may give a placeholder."""
        return [whole]

    def post(self, index: int, piece: Piece) -> Posted:
        raise NotImplementedError

    def edit(self, posted: Posted, piece: Piece) -> Posted:
        """Raises MessageGone to have the piece, and those after it, posted afresh."""
        return posted

    def delete(self, posted: Posted) -> None:
        """Remove a message that the text no longer needs."""

    def find_posted(self, pieces: list[Piece]) -> list[Posted]:
        """Read back the messages that an earlier try at these pieces may have posted, oldest first.

        A `running` piece has only the start of its text.
        """
        return []

    def show_busy(self) -> None:
        """Show that an answer is coming. Called every few seconds until one does."""

    def withdraw(self) -> None:
        """Remove every sign that an answer is coming."""


class Platform(Protocol):
    usage: str
    """How to ask and how to give each command, in Markdown, for `help`."""

    def bot(self) -> Person: ...

    def receive(self, payload: Json) -> Incoming | Command | Revision | None:
        """Read what the webhook queued. None for anything that needs nothing done."""

    def place(self, channel: Channel, settings: Settings) -> Place:
        """Return the channel's name and visibility. Never fails: what cannot be learned counts as private."""

    def access(self, viewer: Viewer, settings: Settings) -> Access:
        """Return what a person may see from a channel. This makes no call by itself."""

    def time_zone(self, person: Person) -> str:
        """Return an IANA name, or "" if it is unknown. Never fails."""
        return ""

    def history(self, before: Destination, count: int | None, known: Collection[str] = ()) -> list[Message]:
        """Return the `count` messages before an answer, or its whole thread for None. Oldest first.

        The bot's follow-ups and notices are left out. Paging may stop at a `known` message.
        """

    def is_deleted(self, channel: Channel, ts: str) -> bool:
        """True only if the platform says so. One that reports each deletion as it happens need not look."""
        return False

    def files_of(self, incoming: Incoming) -> tuple[Attachment, ...] | None:
        """Look up the files of a message that `may_lack_files`. None if that cannot be learned."""
        return incoming.message.attachments

    def download(self, attachment: Attachment) -> Generator[bytes, None, None]:
        """Return the file in chunks. Raises PlatformError rather than give something else in its place."""

    def link(self, channel: Channel, ts: str, thread: str | None = None) -> str:
        """Return the address of a message, or "" where messages have none."""
        return ""

    def surface(self, to: Destination) -> Surface:
        """Return the one way to post there. A message takes up to 25 buttons."""

    def settle(self, click: Destination, text: str) -> None:
        """Put this Markdown, with no buttons, in place of the follow-up that was clicked. Safe to repeat."""


class AppliedProfile(BaseModel):
    digests: dict[str, str] = {}
    """A hash of each part's value when the platform last accepted it."""


PROFILE = Records("profile", nothing_personal, AppliedProfile)
"""The bot's profile as it was last applied. If it is lost, it is applied again."""


@runtime_checkable
class Maintenance(Protocol):
    """The maintenance of a Platform's account. Each method raises a PlatformError that names the fix."""

    def check_token(self) -> str:
        """Prove that the platform accepts the bot's token, and say so."""

    def diagnose(self) -> dict[str, Callable[[], str]]:
        """Return the further checks of `scrubjay doctor`, by name."""

    def inspector(self) -> Inspector:
        """Return what answers the doctor's questions. It asks the platform each thing only once."""

    def load_directory(self) -> None:
        """Page through the lists of channels and people, and cache their names in the workspace."""

    def apply_profile(self, profile: Profile) -> list[str]:
        """Apply what has changed since last time. Returns a line for each part that cannot be done."""


class Caution(str):
    """What a check says of something that works, but deserves a look."""


def usage_of(how_to_ask: str, command_prefix: str) -> str:
    commands = (f"- `{command_prefix}{each.usage}`: {each.description}." for each in LISTED)
    return "\n".join([how_to_ask, "", *commands])


def read_each(read: Callable[[Json], Read | None], raws: Iterable[Json]) -> list[Read]:
    """Read each raw message. A malformed one is skipped, or it would fail every later turn."""
    results = []
    for raw in raws:
        try:
            results.append(read(raw))
        except SHAPE_ERRORS as error:
            logger.warning("A message in history is malformed, and was left out (%s).", type(error).__name__)
    return [result for result in results if result is not None]


def _worth_retrying(state: RetryCallState) -> bool:
    error = state.outcome.exception() if state.outcome else None
    return isinstance(error, Unavailable) and state.attempt_number < 3 and error.retry_after <= 5


def advised_wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, RateLimited):
        return error.retry_after
    return min(Unavailable.retry_after * 2.0 ** (state.attempt_number - 1), 10)


retry_briefly = retry(retry=_worth_retrying, wait=advised_wait)
"""For calls that are safe to repeat, and that someone is waiting for."""


def retry_briefly_on(clock: Clock) -> Retrying:
    """As `retry_briefly`, with its pauses on this clock."""
    return Retrying(retry=_worth_retrying, wait=advised_wait, sleep=clock.sleep)


def retry_patiently(clock: Clock, seconds: float, fault: type[Unavailable] = Unavailable) -> Retrying:
    """Tries again after this kind of fault, until the next pause would end more than `seconds` from now."""
    deadline = clock.monotonic() + seconds
    return Retrying(
        retry=retry_if_exception_type(fault),
        wait=advised_wait,
        stop=lambda state: clock.monotonic() + state.upcoming_sleep >= deadline,
        sleep=clock.sleep,
        reraise=True,
    )
