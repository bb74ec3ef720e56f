"""One person's learning pass. It may be killed at any write, and run again."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from scrubjay import policy
from scrubjay.agents.agent import AgentError
from scrubjay.chat import Destination, Incoming, Place, now
from scrubjay.deadlines import START_TURNS_SECONDS
from scrubjay.errors import ConfigError, Denied, ScrubjayError, ToolError
from scrubjay.layout import PersonRef
from scrubjay.learning import lessons, questions
from scrubjay.learning.model import Model, learning_conversation
from scrubjay.learning.questions import Question, Unreadable
from scrubjay.memory.audience import Audience
from scrubjay.memory.record import TO_FORGET
from scrubjay.memory.store import MemoryFile
from scrubjay.memory.unlearned import UNLEARNED, Lesson, Line, Unlearned, forget_job
from scrubjay.platforms.platform import Platform, PlatformError, Unavailable
from scrubjay.settings import Settings
from scrubjay.storage.journal import unflushed_parts
from scrubjay.text.json_text import Json
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.access import memory_access, standings_in
from scrubjay.turn.drain import conversation_lease
from scrubjay.turn.live_reply import tell
from scrubjay.turn.recall import as_they_stand
from scrubjay.turn.services import Services
from scrubjay.turn.usage import USAGE

logger = logging.getLogger(__name__)

NOTICE = "📝 I learned something from what you said. `memory show` shows it, and `memory pause` stops this."
TRIES = 3
"""At an answer that can be read, and at a channel's visibility, which then counts as private."""
MAX_RETRACTION_CHARACTERS = 100


@dataclass
class Outcome:
    lines: int = 0
    memories: int = 0
    fault: ScrubjayError | None = None
    """Why lines are left to wait. Denied, for a spent budget, holds up only those that draw on it."""


class Pass:
    def __init__(self, services: Services, settings: Settings, person: PersonRef) -> None:
        self._services, self._settings, self._person = services, settings, person
        self._record = UNLEARNED.at(services.store, person)
        self._model = Model(services, settings, person)
        self._outcome = Outcome()
        self._to_tell: Destination | None = None
        self._answers: dict[Question, Json] = {}

    def run(
        self, retry_until: float, wait_seconds: float = 0, seconds: float = START_TURNS_SECONDS
    ) -> Outcome:
        """Takes the new lines, and the failed ones that are due by `retry_until`, for about `seconds`.

        Raises Busy if the person's pass is running elsewhere.
        """
        services, person = self._services, self._person
        with conversation_lease(services, learning_conversation(person), wait_seconds) as lease:
            before = services.memories.facts(person)
            lines = [
                each for each in self._record.read().to_learn(self._settings) if each.retry_at <= retry_until
            ]
            for line in sorted(lines, key=lambda line: line.failures):
                has_failed = not isinstance(self._outcome.fault, Denied | None)
                if has_failed or time.monotonic() > lease.taken_at + seconds:
                    break
                self._try(line, lease.check)
            with suppress(AgentError, ConfigError):
                self._model.clean_up()
            if self._outcome.memories:
                services.catch_up_mirror(person, ours=before)
        if self._to_tell and (platform := services.platforms.get(person.platform)):
            with suppress(PlatformError):
                tell(platform, self._to_tell, NOTICE, services.clock)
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
            for lesson in decided:
                guard()
                lessons.apply(self._services.memories, line.said, lesson)
            if new := sum(not lesson.same_as for lesson in decided):
                self._outcome.memories += new
                self._to_tell = line.said.destination
        self._record.update(lambda unlearned: unlearned.remove(line.said.ref))
        self._outcome.lines += 1

    def _decide(self, line: Line) -> list[Lesson]:
        services, settings = self._services, self._settings
        asker = policy.Asker(self._person.id, services.is_admin(self._person.id, settings, line.server))
        if USAGE.at(services.store, now().date()).read().is_out_of_tokens(settings, line.server, asker):
            raise Denied(
                "The day's token budget, or this person's share, is spent, so learning waits until tomorrow."
            )
        rule = policy.LogRule(settings, TOMBSTONES.at(services.store).read(), now())
        stand = partial(as_they_stand, services.store, rule, unflushed=unflushed_parts(services.store))
        place, standing = self._narrower_place(line), list(stand([line]))
        if not (standing and policy.is_open(settings, line.place)):
            return []
        said, platform = standing[0].said, self._platform()
        sees_past = platform.access(said.destination, settings).sees_past(place)
        audience = Audience.of(said, place, line.is_guest, sees_past)
        access = memory_access(services, settings, audience, place, said.destination)
        # Without a gateway connection, Discord tells of no deletion.
        is_deleted = not said.message.is_command and platform.is_deleted(said.channel, said.message.ts)
        if is_deleted or access.preferences(said.sender.id).is_paused:
            return []
        if any(self._is_retraction(each.said) for each in stand(self._next_there(line))):
            self._forget(line)
            return []
        standings = standings_in(services, settings, line.server)
        return lessons.decide(services.memories, said, access, standings, partial(self._ask, said))

    def _forget(self, line: Line) -> None:
        """Have a job withhold the line's message, and erase whatever a tool has saved from it."""
        mark = line.as_memory().closed_by(TO_FORGET)
        self._services.memories.change(MemoryFile.of_facts(self._person), lambda _: {mark.id: mark})
        self._services.queue.put(forget_job(line.said))

    def _next_there(self, line: Line) -> list[Line]:
        """The line that the person said next in the same channel, if there is one."""
        there = (each for each in self._record.read().lines if each.said.channel == line.said.channel)
        return [each for each in there if each.said.message.order > line.said.message.order][:1]

    def _is_retraction(self, said: Incoming) -> bool:
        """A line that the model fails on holds up no other, and is tried again in its own turn."""
        with suppress(AgentError):
            if len(said.message.text) <= MAX_RETRACTION_CHARACTERS:
                return questions.is_retraction(self._ask(said, questions.extraction(said.message)))
        return False

    def _ask(self, about: Incoming, question: Question) -> Json:
        """Answers are kept, so that looking ahead to the next line costs no call."""
        if question not in self._answers:
            self._answers[question] = self._model.ask(question, about)
        return self._answers[question]

    def _platform(self) -> Platform:
        if not (platform := self._services.platforms.get(self._person.platform)):
            raise ConfigError(f"A line waits for its platform, {self._person.platform}, to be set up.")
        return platform

    def _narrower_place(self, line: Line) -> Place:
        """Of the channel as it was when they spoke, and as it is now."""
        if not line.place.is_public:
            return line.place
        place = self._platform().place(line.said.channel, self._settings)
        if place.is_guess and line.failures < TRIES:
            raise Unavailable("A channel's visibility is unknown.")
        return place
