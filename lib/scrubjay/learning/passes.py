"""One person's learning pass. It may be killed at any write, and run again."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from scrubjay import policy
from scrubjay.agents.agent import AgentError
from scrubjay.chat import Destination, Place, now
from scrubjay.deadlines import START_TURNS_SECONDS
from scrubjay.errors import ConfigError, Denied, ScrubjayError, ToolError
from scrubjay.layout import PersonRef
from scrubjay.learning import lessons
from scrubjay.learning.model import Model, learning_conversation
from scrubjay.learning.questions import Unreadable
from scrubjay.memory.audience import Audience
from scrubjay.memory.preferences import PREFERENCES
from scrubjay.memory.unlearned import UNLEARNED, Lesson, Line, Unlearned
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.settings import Settings
from scrubjay.storage.journal import unflushed_parts
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.drain import conversation_lease
from scrubjay.turn.recall import as_they_stand
from scrubjay.turn.services import Services
from scrubjay.turn.usage import USAGE

logger = logging.getLogger(__name__)

NOTICE = "📝 I learned something from what you said. `memory show` shows it, and `memory pause` stops this."
TRIES = 3
"""At an answer that can be read, and at a channel's visibility, which then counts as private."""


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
                platform.tell(self._to_tell, NOTICE)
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
        if USAGE.at(services.store, now().date()).read().has_spent_budget(settings, line.server):
            raise Denied("The day's token budget is spent, so learning waits until tomorrow.")
        rule = policy.LogRule(settings, TOMBSTONES.at(services.store).read(), now())
        place = self._narrower_place(line)
        standing = list(as_they_stand(services.store, rule, [line], unflushed_parts(services.store)))
        is_paused = PREFERENCES.at(services.store, self._person).read().is_paused
        if not standing or is_paused or not policy.is_open(settings, line.place):
            return []
        said = standing[0].said
        return lessons.decide(
            services.memories,
            said,
            Audience.of(said, place, line.is_guest),
            partial(services.is_admin, settings=settings, server=line.server),
            partial(self._model.ask, about=said),
        )

    def _narrower_place(self, line: Line) -> Place:
        """Of the channel as it was when they spoke, and as it is now."""
        if not line.place.is_public:
            return line.place
        if not (platform := self._services.platforms.get(self._person.platform)):
            raise ConfigError(f"A line waits for its platform, {self._person.platform}, to be set up.")
        place = platform.locate(line.said.channel, self._settings)
        if place.is_guess and line.failures < TRIES:
            raise Unavailable("A channel's visibility is unknown.")
        return place
