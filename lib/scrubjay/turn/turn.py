"""One turn from start to end, in five steps: load, admit, compose, run and commit.

It runs under its conversation's lease, and every step is safe to repeat after a crash.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import NamedTuple, Self

from scrubjay import policy
from scrubjay.agents.agent import AgentError, Cancelled
from scrubjay.deadlines import REMINDER_RETRY_SECONDS, RUN_SECONDS
from scrubjay.errors import ConfigError, Denied
from scrubjay.storage.records import Record
from scrubjay.tombstones import Tombstones
from scrubjay.turn.acting import Acting
from scrubjay.turn.ahead import ReadAhead
from scrubjay.turn.attempts import CallWrittenAsText, NoRoom, next_attempt, tried
from scrubjay.turn.commit import commit
from scrubjay.turn.compose import Attempt, Prompt, compose
from scrubjay.turn.conversation import ConversationState
from scrubjay.turn.load import load_material, load_standing
from scrubjay.turn.material import Material
from scrubjay.turn.model_limits import MISWRITES_SECONDS, learn, limits_of
from scrubjay.turn.pending import PendingTurn
from scrubjay.turn.run import run
from scrubjay.turn.services import Services
from scrubjay.turn.state import Standing, Turn
from scrubjay.turn.voice import hear

logger = logging.getLogger(__name__)

READS_AT_ONCE = 16
REMINDER_PAUSE_SECONDS = 5


class Loading(NamedTuple):
    """It only reads, so it may begin before the turn is known to be next."""

    standing: Future[Standing]
    ahead: ReadAhead

    @classmethod
    def begin(cls, services: Services, pending: PendingTurn, pool: Executor) -> Self:
        standing = pool.submit(load_standing, services, pending.trigger, pending)
        return cls(standing, ReadAhead(services.store, pending.trigger, pool))

    def unless_erased_since(self, tombstones: Tombstones) -> Self | None:
        """An erasure waits only for those who hold a lease, and these reads came before it was taken."""
        if self.standing.exception() or self.standing.result().situation.log_rule.tombstones == tombstones:
            return self
        return None


def take_turn(
    services: Services,
    pending: PendingTurn,
    record: Record[ConversationState],
    state: ConversationState,
    guard: Callable[[], None],
    loading: Loading | None = None,
) -> None:
    """`guard` raises once the lease is lost."""
    with ThreadPoolExecutor(READS_AT_ONCE, "load") as pool:
        if not (loading and loading.ahead.is_fresh):
            loading = Loading.begin(services, pending, pool)
        standing = loading.standing.result()
        with Turn(services, pending, standing, record, state, guard, pool) as turn:
            try:
                standing.settings.require_valid()
                if denied := policy.admit(standing.trigger, standing.situation):
                    raise denied
                if pending.stopped and not pending.posted and pending.attempts == 1:
                    raise Cancelled("Someone stopped the answer before it began.")
                hear(turn)
                _answer(turn, loading.ahead)
            except (AgentError, ConfigError, Denied) as fault:
                turn.report.fault = fault
            commit(turn)


def _answer(turn: Turn, ahead: ReadAhead | None) -> None:
    """Nobody is there to ask again for a reminder, so it waits a little for a model that fails."""
    clock = turn.services.clock
    started, acting = clock.monotonic(), Acting(turn)
    acting.carry_out()
    while True:
        try:
            return _ask_until_taken(turn, acting, ahead, deadline=started + RUN_SECONDS)
        except AgentError as fault:
            is_late = clock.monotonic() >= started + REMINDER_RETRY_SECONDS
            if turn.trigger.said or is_late or turn.report.transcript.steps or isinstance(fault, Cancelled):
                raise
            logger.warning("A reminder is tried again. %s", fault)
            clock.sleep(REMINDER_PAUSE_SECONDS)
            turn.state, ahead = turn.record.read(), None


def _ask_until_taken(turn: Turn, acting: Acting, ahead: ReadAhead | None, deadline: float) -> None:
    """A model that refuses the prompt is given less, or the same in a new conversation."""
    report = turn.report
    material, clock = load_material(turn, ahead), turn.services.clock
    habits, is_for_documents = turn.services.habits[material.agent.model], _is_for_documents(acting, material)
    # Such a model answers only when it is asked again without tools, and the first try costs twice that.
    attempt = Attempt(tools=not (is_for_documents and clock.monotonic() < habits.miswrites_lookups_until))
    refusals = []
    prompt = before_guessing = _compose(acting, material, attempt)
    while fault := run(turn, acting, prompt, attempt, deadline):
        if is_for_documents and isinstance(fault, CallWrittenAsText):
            habits.miswrites_lookups_until = clock.monotonic() + MISWRITES_SECONDS
        smaller = next_attempt(attempt, fault, tried(prompt, report.transcript))
        if smaller is None:
            if attempt.is_guess and not report.transcript.steps:
                _undo_guesses(turn, before_guessing)
            raise fault
        logger.info("The model is asked again in another way. %s", fault)
        if smaller.is_rebuilt and (not attempt.is_rebuilt or report.transcript.steps):
            logger.warning("A conversation is being rebuilt. %s", fault)
            turn.state = turn.record.update(lambda state: state.lose(turn.audience.key))
            material = load_material(turn)
        if not isinstance(fault, NoRoom):
            refusals.append(fault)
        attempt, prompt = smaller, _compose(acting, material, smaller)
        if not attempt.is_guess:
            before_guessing = prompt
    # Only now, since an error can quote a person's words, and what helped is what was true.
    limits = limits_of(turn.services.store, turn.own_settings.model)
    for refusal in refusals:
        learn(limits, material.agent, refusal, turn.services.clock.time())


def _is_for_documents(acting: Acting, material: Material) -> bool:
    """A question that passages match, and none of the operator's tools."""
    is_question = "?" in material.said.question.text
    return bool(is_question and material.recalled.passages and not acting.added_to(material).suggested_tool)


def _compose(acting: Acting, material: Material, attempt: Attempt) -> Prompt:
    prompt = compose(acting.added_to(material), attempt)
    if not prompt.fitted.tools and acting.read_links():
        return compose(acting.added_to(material), attempt)
    return prompt


def _undo_guesses(turn: Turn, prompt: Prompt) -> None:
    """No smaller prompt helped, so the prompt was not at fault, and the conversation stays as it was."""
    turn.report.prompt = prompt
    turn.record.update(lambda state: state.restore(turn.audience.key, prompt.conversation))
