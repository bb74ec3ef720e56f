"""What each person has told the bot that no learning pass has read yet, and when their pass is due."""

import hashlib
import logging
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from scrubjay.core.chat import Incoming, Place, Trigger
from scrubjay.core.json_text import encode
from scrubjay.core.layout import MessageRef, PersonRef
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.record import Memory, fact
from scrubjay.memory.history.history import Fate, History
from scrubjay.rules.settings import Settings
from scrubjay.storage.collection import DAY_SECONDS, Erasure
from scrubjay.storage.lease import Lease
from scrubjay.storage.queues.queue import Job, Queue
from scrubjay.storage.records import Records, by_editing
from scrubjay.storage.store import Store
from scrubjay.text.statements import statements_in

logger = logging.getLogger(__name__)

MAX_LINES = 500
"""Limit (Memory): A person may have {} unlearned lines, which are kept for {UNLEARNED.keep_seconds} days
after the last change. Past it, the oldest line goes, with a warning. After that time they all go.
"""
BUSY_SPELLS = 5
"""Someone who never pauses gets a pass after this many times `learnAfterSeconds`."""
FIRST_RETRY_SECONDS = 30
REFUSALS = 8
"""How many refusals mark a line as refused.

They take about an hour, since a passing fault can look like one.
"""


class MemoryUpdate(BaseModel):
    """One change that the model has decided on. It is saved before it is made, and safe to make twice."""

    memory: Memory
    same_as: str | None = None
    replaces: str | None = None


class Asked(BaseModel):
    """The bot's question that a line answers."""

    text: str
    ids: tuple[str, ...]
    """By these, forgetting withholds the answer that the question ended."""


class Line(BaseModel):
    said: Incoming
    """Its text is cut down to the sender's own statements."""
    place: Place
    """As it was when they spoke."""
    is_guest: bool = False
    asked: Asked | None = None
    lessons: list[MemoryUpdate] | None = None
    failures: int = 0
    retry_at: float = 0
    is_refused: bool = False
    """The model's provider keeps objecting to it, so it stays out of prompts."""

    @property
    def audience(self) -> Audience:
        return Audience.of(self.said, self.place, self.is_guest)

    @property
    def server(self) -> str | None:
        return self.said.channel.server

    def as_memory(self) -> Memory:
        """Return the line as a memory, which stands in for its facts until a pass has learned them."""
        said, audience = self.said, self.audience
        made = fact(said.sender, audience.fact_scope, said.message.text, "learned", said.message.date)
        known = {"id": line_id(said.ref), "source": (said.ref,), **audience.origin}
        return made.model_copy(update=known)


class Unlearned(BaseModel):
    lines: list[Line] = []
    """Oldest first."""

    def add(self, line: Line) -> None:
        if not self.find(line):
            if len(self.lines) >= MAX_LINES:
                logger.warning("Over %d lines of one person wait to be learned. The oldest goes.", MAX_LINES)
            self.lines = sorted([*self.lines, line], key=lambda each: each.said.message.date)[-MAX_LINES:]

    def find(self, line: Line) -> Line | None:
        return next((each for each in self.lines if each.said.ref == line.said.ref), None)

    def remove(self, *messages: MessageRef) -> None:
        self.lines = [line for line in self.lines if line.said.ref not in messages]

    def fail(self, line: Line, now: float, is_refused: bool) -> None:
        """Put a failed line off. Each has its own retry time, so that a refused line holds up no other."""
        if saved := self.find(line):
            saved.failures = line.failures + 1
            saved.is_refused = is_refused and saved.failures >= REFUSALS
            saved.retry_at = now + min(FIRST_RETRY_SECONDS * 2 ** min(line.failures, 20), DAY_SECONDS)

    def to_learn(self, settings: Settings) -> list[Line]:
        """Return the lines from servers where learning is on. The others wait until it is on again."""
        return [line for line in self.lines if settings.of(line.server).learning]

    def due(self, settings: Settings) -> float | None:
        """Return when the next pass is due, in Unix time, or None if no line waits."""
        quiet, lines = settings.learn_after_seconds, self.to_learn(settings)
        times = [line.retry_at for line in lines if line.failures]
        if new := [line.said.message.date.timestamp() for line in lines if not line.failures]:
            times.append(min(new[-1] + quiet, new[0] + BUSY_SPELLS * quiet))
        return min(times, default=None)


def _erase(unlearned: Unlearned, key: str, erasure: Erasure) -> None:
    unlearned.lines = [
        line
        for line in unlearned.lines
        if line.said.sender.id != erasure.person
        and erasure.whole_folders.isdisjoint({line.said.channel.folder, line.audience.folder})
    ]
    for line in unlearned.lines:
        # The bot's question may repeat anything that its turn was given.
        message, line.asked = line.said.message, None
        others = tuple(person for person in message.mentions if person.id != erasure.person)
        line.said = line.said.model_copy(update={"message": message.model_copy(update={"mentions": others})})


def _export(unlearned: Unlearned, key: str, person: str) -> list[object]:
    """Export the person's lines as memories, since a stored line holds the token of a Discord interaction."""
    return [line.as_memory().summary() for line in unlearned.lines if line.said.sender.id == person]


UNLEARNED = Records("unlearned", by_editing(_erase, _export), Unlearned, keep_seconds=30 * DAY_SECONDS)
"""Each person's lines that wait for a learning pass. If it is lost, they are not learned."""


def line_id(message: MessageRef) -> str:
    return f"said-{hashlib.sha256(str(message).encode()).hexdigest()[:16]}"


def is_unlearned(memory: Memory) -> bool:
    return memory.id in map(line_id, memory.source)


def leave_line(store: Store, queue: Queue, line: Line, settings: Settings, now: float) -> None:
    """Store a line, and queue the pass that will learn it."""
    person = line.said.sender
    queue_pass(
        queue, person, UNLEARNED.at(store, person).update(lambda saved: saved.add(line)), settings, now
    )


def forget_job(said: Trigger, person: PersonRef) -> Job:
    """Return the job that forgets whatever of the person's a message has had marked with TO_FORGET."""
    payload = {"person": str(person), "by": said.sender.id, "server": said.channel.server}
    return Job(f"forget/{said.ref}/{person.id}", "forget", payload)


def queue_pass(
    queue: Queue, person: PersonRef, unlearned: Unlearned, settings: Settings, now: float, copy: str = ""
) -> None:
    """Queue the person's next pass. Call it after each change to their lines.

    The job is named for the lines, so asking twice queues one. Cloud Tasks remembers a finished job's name,
    so one that was lost needs another `copy`.
    """
    if (due := unlearned.due(settings)) is not None:
        state = encode([due, [[str(line.said.ref), line.failures] for line in unlearned.lines]])
        name = f"learn/{person}/{hashlib.sha256(state).hexdigest()[:16]}{copy}"
        queue.put(Job(name, "learn", {"person": str(person), "due": due}), max(0, due - now))


def as_they_stand(history: History, lines: Sequence[Line]) -> Iterator[Line]:
    """Yield the lines after any edit, without those whose message has been deleted, erased or forgotten."""
    for line in lines:
        message, fate = history.check(line.said.message, line.said.channel.folder)
        if message and fate is not Fate.EDITED:
            yield line
        elif message and (text := statements_in(message.typed)):
            said = line.said.model_copy(
                update={"message": message.model_copy(update={"text": text, "typed_lines": None})}
            )
            yield line.model_copy(update={"said": said})


def learning_lease(store: Store, person: PersonRef, seconds: float, wait_seconds: float) -> Lease:
    """Return the lease that a person's learning pass holds."""
    return Lease(store, f"{UNLEARNED.name}/{person}", seconds, wait_seconds=wait_seconds)
