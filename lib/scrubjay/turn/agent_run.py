"""The agent's side of a turn, on its own thread, so that the chat is kept up while the model is quiet."""

import logging
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from scrubjay.agents.agent import Agent, AgentError, AgentUnavailable, Request
from scrubjay.clock import SYSTEM_CLOCK, Clock
from scrubjay.turn.model_limits import Habits
from scrubjay.turn.tools.toolbox import TOOLS
from scrubjay.turn.transcript import MAX_ANSWER_CHARACTERS, TEMPLATE_AT_FAULT, Transcript

logger = logging.getLogger(__name__)

TRIES = 3


class AnswerTooLong(AgentError):
    pass


class AgentRun:
    def __init__(
        self,
        agent: Agent,
        request: Request,
        clock: Clock = SYSTEM_CLOCK,
        habits: Habits | None = None,
        tries: int = TRIES,
    ) -> None:
        self.transcript = Transcript()
        self.first_words_at: float | None = None
        self._agent = agent
        self._request = request
        self._clock = clock
        self._tries = tries
        self._habits = habits or Habits()
        self._changed = threading.Event()
        self._finished = False
        self._abandoned = False
        self._error: BaseException | None = None
        threading.Thread(target=self._run, name="agent", daemon=True).start()

    def wait(self, seconds: float) -> bool:
        """Wait for news. False once the run has ended. Raises whatever ended it badly."""
        if not self._finished:
            self._changed.wait(seconds)
            self._changed.clear()
        if self._finished and self._error:
            raise self._error
        return not self._finished

    def cancel(self) -> None:
        self._abandoned = True
        with suppress(AgentError):
            self._agent.cancel(self._request.conversation)

    def abandon(self) -> None:
        """Stop listening, and leave the run for another attempt to resume."""
        self._abandoned = True

    def _run(self) -> None:
        try:
            for attempt in Retrying(
                retry=retry_if_exception_type(AgentUnavailable),
                wait=wait_exponential(multiplier=0.5),
                stop=stop_after_attempt(self._tries),
                sleep=self._clock.sleep,
                reraise=True,
            ):
                with attempt:
                    self._attempt(resume=self._request.resume or attempt.retry_state.attempt_number > 1)
        except BaseException as error:
            self._error = error
        self._finished = True
        self._changed.set()

    def _attempt(self, resume: bool) -> None:
        if self._abandoned:
            return
        # Also those that are not offered, which a model may know from its history.
        names = {*TOOLS, *(tool.name for tool in self._request.tools)}
        transcript = Transcript(names, self._habits.begins_in_reasoning, MAX_ANSWER_CHARACTERS)
        with closing(self._agent.run(replace(self._request, resume=resume))) as events:
            for event in events:
                if self._abandoned:
                    return
                transcript.add(event)
                self.transcript = transcript
                if transcript.characters and not self.first_words_at:
                    self.first_words_at = time.monotonic()
                if transcript.must_stop:
                    self.cancel()
                    raise AnswerTooLong(f"The answer passed {MAX_ANSWER_CHARACTERS:,} characters.")
                self._changed.set()
        self._habits.begins_in_reasoning = transcript.began_in_reasoning
        if transcript.wrote_call_as_text and self._request.tools:
            logger.error("%s", TEMPLATE_AT_FAULT)
