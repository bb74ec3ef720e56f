"""Turns what a person types into a question or a command, and that into a job."""

import re
import secrets
from collections.abc import Callable

from scrubjay.admin.playground.world import BOT, PEOPLE, PLATFORM, Seat
from scrubjay.core.chat import Command, Incoming, Message, now
from scrubjay.core.commands import COMMANDS, GROUPS, LISTED, listed_in_words, read_command
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.platforms.webhook import message_job
from scrubjay.storage.queues.queue import Job, Queue
from scrubjay.text.spelling import closest

MAX_CHARACTERS = 40_000


def read_typed(seat: Seat, text: str, private: bool = False, target: str | None = None) -> Incoming | Command:
    """Read typed text as a question or a command. All of it is for the bot, with or without its name."""
    if len(text) > MAX_CHARACTERS:
        raise Malformed(f"A message may have {MAX_CHARACTERS:,} characters. Send a shorter one.")
    text = re.sub(rf"(?i)^@{BOT.name}\b[,:]?\s+", "", text.encode(errors="replace").decode().strip())
    if not text:
        raise Malformed("The message is empty. Type something to say.")
    # The bot's notices, which suit every platform, name the memory commands without a slash.
    given = read_command(text)
    is_command = bool(text.startswith("/") or " " in given.name) if given else _is_mistyped_command(text)
    named = {name.lower() for name in re.findall(r"(?<!\w)@(\w+)", text)}
    date, channel = now(), seat.room.channel
    incoming = Incoming(
        channel=channel,
        message=Message(
            # The random end keeps two processes apart.
            ts=f"{date.timestamp() * 1_000_000:.0f}{secrets.randbelow(1000):03}",
            date=date,
            author=seat.person,
            text=text,
            mentions=tuple(person for person in PEOPLE if person.id in named),
        ),
        mentions_bot=True,
        private=private and not (channel.is_dm or is_command),
    )
    if not is_command:
        return incoming
    if not given:
        raise Malformed(f"The commands are {listed_in_words('/{}')}.")
    if COMMANDS[given.name].settles:
        incoming = incoming.model_copy(update={"reply_route": {"target": target or given.argument}})
    return Command.model_validate({**given._asdict(), "incoming": incoming, "target": target})


def _is_mistyped_command(text: str) -> bool:
    """Tell a mistyped command, such as "/memry show", from a sentence, such as "/tmp is full"."""
    first, *rest = text.lower().split()
    # Only a group's name is followed by words.
    names = GROUPS if rest else [command.name.split()[0] for command in LISTED]
    return first.startswith("/") and len(rest) <= 2 and bool(closest(first[1:], names, likeness=0.75))


def job_of(said: Incoming | Command) -> Job:
    incoming = said.incoming if isinstance(said, Command) else said
    return message_job(PLATFORM, incoming.message.ts, incoming.channel.id, said.model_dump(mode="json"))


def from_event(event: Json) -> Incoming | Command:
    return Command.model_validate(event) if "incoming" in event else Incoming.model_validate(event)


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
    """Whether the job is a playground message, or a turn that a playground command started."""
    match job.kind, job.payload:
        case ("message", {"platform": name}) | ("turn", {"trigger": {"channel": {"platform": name}}}):
            return bool(name == PLATFORM)
    return False
