"""Turns what a person types into a message, a command or an edit, and that into a job."""

import re
import secrets
from collections.abc import Callable

from scrubjay.admin.playground.world import BOT, FORUM, PEOPLE, PLATFORM, Seat
from scrubjay.core.chat import Command, Incoming, Message, Revision, now
from scrubjay.core.commands import COMMANDS, GROUPS, LISTED, Given, listed_in_words, read_command
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.platforms.webhook import message_job
from scrubjay.storage.queues.queue import Job, Queue
from scrubjay.text.spelling import closest

MAX_CHARACTERS = 40_000
"""Limit (Requests): A message in the playground or the terminal may have {} characters. Past it, it is
refused, with the reason.
"""


def read_typed(
    seat: Seat, text: str, private: bool = False, target: str | None = None, on: Message | None = None
) -> Incoming | Command:
    """Read typed text, or a click, as a message or a command. `on` is what was replied to or clicked.

    It is said to the bot without its name, unless it is a reply or is in the forum. The usual rules then
    decide whether the bot answers.
    """
    text, names_bot = re.subn(rf"(?i)^\s*@{BOT.name}\b[,:]?(?:[ \t]*\r?\n|\s+)(?=\s*\S)", "", _checked(text))
    text, name = _checked(text), text.strip().removeprefix("/")
    given = Given(name) if target and name in COMMANDS else read_command(text)
    # The bot's notices, which suit every platform, name the memory commands without a slash.
    is_command = bool(name != text.strip() or " " in given.name) if given else _is_mistyped_command(text)
    named = {name.lower() for name in re.findall(r"(?<!\w)@(\w+)", text)}
    date, channel = now(), seat.room.channel
    # The random end keeps two processes apart.
    ts = f"{date.timestamp() * 1_000_000:.0f}{secrets.randbelow(1000):03}"
    private = private and not (channel.is_dm or is_command)
    in_forum = seat.room == FORUM and not private
    thread = (on.thread or (None if on.is_bot else on.ts)) if on and in_forum else None
    quoted = None if in_forum or is_command else on
    incoming = Incoming(
        channel=channel,
        message=Message(
            ts=ts,
            date=date,
            author=seat.person,
            text=text,
            mentions=tuple(person for person in PEOPLE if person.id in named),
            thread=thread,
            reply_to=quoted.ts if quoted else None,
        ),
        answer_thread=thread or (ts if in_forum and not is_command else None),
        quoted=quoted and quoted.model_copy(update={"is_own": quoted.author.id == BOT.id}),
        mentions_bot=bool(names_bot or BOT.id in named or private or is_command) or not (in_forum or quoted),
        replies_to_bot=bool(quoted and quoted.author.id == BOT.id),
        private=private,
    )
    if not is_command:
        return incoming
    if not given:
        raise Malformed(f"The commands are {listed_in_words('/{}')}.")
    if COMMANDS[given.name].settles:
        incoming = incoming.model_copy(update={"reply_route": {"target": target or given.argument}})
    return Command.model_validate({**given._asdict(), "incoming": incoming, "target": target})


def read_revision(seat: Seat, message: Message, text: str | None) -> Revision:
    """Read an edit, or with no text a deletion."""
    if message.author.id != seat.person.id:
        raise Malformed("Only its author can edit or delete a message.")
    text = None if text is None else _checked(text)
    return Revision(
        channel=seat.room.channel,
        ts=message.ts,
        text=text,
        date=now(),
        author=seat.person.id,
        said=message.date,
    )


def _checked(text: str) -> str:
    """Return a text without the blank lines around it. Pasted code keeps its first line's indentation."""
    if len(text) > MAX_CHARACTERS:
        raise Malformed(f"A message may have {MAX_CHARACTERS:,} characters. Send a shorter one.")
    if not text.strip():
        raise Malformed("The message is empty. Type something to say.")
    return re.sub(r"\A\s*\n", "", text.encode(errors="replace").decode().rstrip())


def _is_mistyped_command(text: str) -> bool:
    """Tell a mistyped command, such as "/memry show", from a sentence, such as "/tmp is full"."""
    first, *rest = text.lower().split()
    # Only a group's name is followed by words.
    names = GROUPS if rest else [command.name.split()[0] for command in LISTED]
    return first.startswith("/") and len(rest) <= 2 and bool(closest(first[1:], names, likeness=0.75))


def job_of(said: Incoming | Command | Revision) -> Job:
    event = said.model_dump(mode="json")
    if isinstance(said, Revision):
        return message_job(PLATFORM, f"{said.ts}/{said.date.timestamp()}", said.channel.id, event)
    incoming = said.incoming if isinstance(said, Command) else said
    return message_job(PLATFORM, incoming.message.ts, incoming.channel.id, event)


def from_event(event: Json) -> Incoming | Command | Revision:
    if "incoming" in event:
        return Command.model_validate(event)
    return Incoming.model_validate(event) if "message" in event else Revision.model_validate(event)


class OwnJobs:
    """A queue that keeps the playground's jobs in this process, as no other could show their answers."""

    def __init__(self, shared: Queue, keep: Callable[[Job, float], object]) -> None:
        self._shared = shared
        self._keep = keep

    def put(self, job: Job, delay_seconds: float = 0) -> None:
        if _is_own(job):
            self._keep(job, delay_seconds)
        else:
            self._shared.put(job, delay_seconds)

    def resume(self) -> None:
        """Do nothing, since other processes run the shared queue's jobs."""


def _is_own(job: Job) -> bool:
    """Whether the job is a playground message, or work that one has started."""
    match job.kind, job.payload:
        case (
            ("message", {"platform": name})
            | ("turn", {"trigger": {"channel": {"platform": name}}})
            | ("handover" | "withdraw", {"channel": {"platform": name}})
        ):
            return bool(name == PLATFORM)
    return False
