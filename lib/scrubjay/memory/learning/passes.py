"""One person's learning pass. It may be killed at any write, and run again."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache, partial

from scrubjay.core.chat import Incoming, Message, Place, now
from scrubjay.core.clock import START_TURNS_SECONDS
from scrubjay.core.errors import ConfigError, Denied, ScrubjayError, ToolError
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.access import Authority, MemoryAccess
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.record import TO_FORGET, Memory
from scrubjay.memory.facts.store import MemoryFile
from scrubjay.memory.facts.unlearned import (
    UNLEARNED,
    Line,
    MemoryUpdate,
    Unlearned,
    as_they_stand,
    forget_job,
    learning_lease,
)
from scrubjay.memory.history.history import History
from scrubjay.memory.learning import questions, updates
from scrubjay.memory.learning.asking import ask
from scrubjay.memory.learning.hearsay import Members
from scrubjay.memory.learning.questions import Ask, Unreadable
from scrubjay.memory.workspace import Workspace
from scrubjay.models.agent import AgentError
from scrubjay.models.usage import USAGE, Account
from scrubjay.platforms.live_reply import tell
from scrubjay.platforms.platform import Platform, PlatformError, Unavailable
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.text.periods import zone_named
from scrubjay.text.relative_days import names_a_day
from scrubjay.text.secrets import holds_secret
from scrubjay.text.subjects import is_about_speaker

logger = logging.getLogger(__name__)

NOTICE = "📝 I learned something from what you said. `memory show` shows it, and `memory pause` stops this."
TRIES = 3
"""How often the model is asked for a readable answer, and the platform for a channel's visibility."""
MAX_RETRACTION_CHARACTERS = 100


@dataclass
class Outcome:
    lines: int = 0
    memories: int = 0
    fault: ScrubjayError | None = None
    """Why lines are left to wait. Denied, for a spent budget, holds up only those that draw on it."""


class Pass:
    def __init__(self, services: Workspace, settings: Settings, person: PersonRef) -> None:
        self._services, self._settings, self._person = services, settings, person
        self._record = UNLEARNED.at(services.store, person)
        self._outcome = Outcome()
        # Answers are kept, so that no line is asked about twice.
        self._ask = cache(partial(ask, services, settings))

    def run(
        self, retry_until: float, wait_seconds: float = 0, seconds: float = START_TURNS_SECONDS
    ) -> Outcome:
        """Learn from the new lines, and the failed ones that are due by `retry_until`, for about `seconds`.

        Raises Busy if the person's pass is running elsewhere.
        """
        services, person = self._services, self._person
        with learning_lease(services.store, person, services.config.lease_seconds, wait_seconds) as lease:
            before = services.memories.facts(person)
            lines = [
                each for each in self._record.read().to_learn(self._settings) if each.retry_at <= retry_until
            ]
            for line in sorted(lines, key=lambda line: line.failures):
                has_failed = not isinstance(self._outcome.fault, Denied | None)
                if has_failed or time.monotonic() > lease.taken_at + seconds:
                    break
                self._try(line, lease.check)
            if self._outcome.memories:
                services.catch_up_mirror(person, ours=before)
        return self._outcome

    def _try(self, line: Line, guard: Callable[[], None]) -> None:
        try:
            self._learn(line, guard)
        except Denied as denied:
            self._outcome.fault = denied
        except Unreadable as fault:
            self._put_off_or_drop(line, fault)
        except (AgentError, ConfigError, PlatformError, ToolError) as fault:
            logger.warning("A learning pass failed, and is tried again later. %s", fault)
            is_refused = isinstance(fault, AgentError) and fault.may_be_the_prompt
            self._record.update(lambda saved: saved.fail(line, self._services.clock.time(), is_refused))
            self._outcome.fault = fault

    def _put_off_or_drop(self, line: Line, fault: Unreadable) -> None:
        if line.failures + 1 < TRIES:
            logger.warning("A line is read again later. %s", fault)
            self._record.update(lambda saved: saved.fail(line, self._services.clock.time(), is_refused=False))
        else:
            logger.warning("Nothing was learned from a line. %s", fault)
            self._record.update(lambda saved: saved.remove(line.said.ref))

    def _learn(self, line: Line, guard: Callable[[], None]) -> None:
        decided = self._decide(line) if line.lessons is None else line.lessons

        def save(unlearned: Unlearned) -> None:
            if saved := unlearned.find(line):
                saved.lessons = decided

        guard()
        # The line is gone if the person has paused learning while the model was thinking.
        if decided and self._record.update(save).find(line):
            guard()
            updates.apply(self._services.memories, self._person.platform, decided)
            # The notice comes while the line is still stored, so that a crash cannot lose it.
            if (new := updates.count_new(decided)) and not self._outcome.memories:
                with suppress(ConfigError, PlatformError):
                    tell(self._platform(), line.said.destination, NOTICE, self._services.clock)
            self._outcome.memories += new
        self._record.update(lambda unlearned: unlearned.remove(line.said.ref))
        self._outcome.lines += 1

    def _decide(self, line: Line) -> list[MemoryUpdate]:
        services, settings = self._services, self._settings
        asker = policy.Asker(self._person.id, services.is_admin(self._person.id, settings, line.server))
        if USAGE.at(services.store, now().date()).read().spent_limit(settings, line.server, asker):
            raise Denied(
                "The day's token budget, or this person's share, is spent, so learning waits until tomorrow."
            )
        history = History(services.store, settings)
        stand = partial(as_they_stand, history)
        place, standing = self._narrower_place(line), list(stand([line]))
        if not (standing and policy.is_open(settings, line.place)):
            return []
        said, platform = standing[0].said, self._platform()
        viewer = platform.access(said.destination.as_notice(), settings)  # Nobody overhears a pass.
        audience = Audience.of(said, place, line.is_guest, viewer.sees_past(place))
        access = MemoryAccess(services.store, audience, viewer)
        # Without a gateway connection, Discord tells of no deletion.
        is_deleted = not said.message.is_command and platform.is_deleted(said.channel, said.message.ts)
        if is_deleted or access.preferences(said.sender.id).is_paused:
            return []
        if any(
            self._is_retraction(each.said, _question_before(each, history))
            for each in stand(self._next_there(line))
        ):
            self._forget(line)
            return []
        # A turn that is repeated after a crash hands in its line again.
        if updates.is_learned(services.memories, said):
            return []
        authority, asking = services.authority(settings, line.server), self._asking(said)
        return [
            update
            for new in self._found_in(said, audience, authority, _question_before(line, history))
            for update in updates.reconcile(services.memories, new, access, authority, asking)
        ]

    def _found_in(self, said: Incoming, audience: Audience, authority: Authority, asked: str) -> list[Memory]:
        """Return the facts and notes that a message states."""
        message, author, asking = said.message, said.message.author, self._asking(said)
        if asked and holds_secret(f"{asked} {message.text}"):
            return []
        answer = asking(questions.extraction(message.text, asked))
        found = questions.read_extraction(answer, message.text, day_of(message, self._platform()), asked)
        members, memories = Members(self._services.store, said.channel), []
        for text in found.facts:
            # Where nobody else can read it, what they say of their group is just something about them.
            is_personal = audience.is_personal or is_about_speaker(text, author.name, author.display_name)
            if is_personal or not found.is_about_group:
                memories.append(updates.new_fact(said, audience, text))
            elif not members.are_named_in(text, message.mentions, asking):
                memories.append(updates.new_note(said, audience, text, authority))
        return memories

    def _forget(self, line: Line) -> None:
        """Have a job withhold the line's message, and erase whatever a tool has saved from it."""
        mark = line.as_memory().closed_by(TO_FORGET)
        self._services.memories.change(MemoryFile.of_facts(self._person), lambda _: {mark.id: mark})
        self._services.queue.put(forget_job(line.said, self._person))

    def _next_there(self, line: Line) -> list[Line]:
        """The line that the person said next in the same channel, if there is one."""
        there = (each for each in self._record.read().lines if each.said.channel == line.said.channel)
        return [each for each in there if each.said.message.order > line.said.message.order][:1]

    def _is_retraction(self, said: Incoming, asked: str) -> bool:
        """Whether a line takes back the one before it.

        If the model fails on it, it is tried again in its own turn.
        """
        with suppress(AgentError):
            if len(said.message.text) <= MAX_RETRACTION_CHARACTERS:
                return questions.is_retraction(
                    self._asking(said)(questions.extraction(said.message.text, asked))
                )
        return False

    def _asking(self, about: Incoming) -> Ask:
        return partial(self._ask, about.channel.server, Account.of(about))

    def _platform(self) -> Platform:
        if not (platform := self._services.platforms.get(self._person.platform)):
            raise ConfigError(f"A line waits for its platform, {self._person.platform}, to be set up.")
        return platform

    def _narrower_place(self, line: Line) -> Place:
        """Return the narrower of the channel as it was when they spoke, and as it is now."""
        if not line.place.is_public:
            return line.place
        place = self._platform().place(line.said.channel, self._settings)
        if place.is_guess and line.failures < TRIES:
            raise Unavailable("A channel's visibility is unknown.")
        return place


def day_of(message: Message, platform: Platform) -> date | None:
    """Return the date on which a message was written, where its author lives. None if that is unknown."""
    zone = zone_named(platform.time_zone(message.author)) if names_a_day(message.text) else None
    return message.date.astimezone(zone).date() if zone else None


def _question_before(line: Line, history: History) -> str:
    asked, folders = line.asked, (line.said.channel.folder, line.audience.folder)
    return asked.text if asked and not history.is_withheld(asked.ids, *folders) else ""
