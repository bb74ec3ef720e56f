"""The one way to call a model, for turns, learning, summaries, catch-ups and the doctor.

It opens a session, streams, counts the tokens, notes outages and cleans up. Nothing outside this package
knows what Letta holds.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Self

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, stop_after_delay, wait_exponential

from scrubjay.core.clock import ABANDONED_SECONDS, Clock
from scrubjay.core.config import Config
from scrubjay.core.errors import ConfigError
from scrubjay.models.agent import (
    Agent,
    AgentError,
    AgentUnavailable,
    Description,
    Request,
    Session,
    Usage,
    UserMessage,
)
from scrubjay.models.outages import note_call
from scrubjay.models.persona import as_set
from scrubjay.models.profiles import (
    ANSWER_SHARE,
    Profile,
    checks_calls,
    learn,
    learned_of,
    profile_of,
    thinking_tokens,
)
from scrubjay.models.transcript import MAX_ANSWER_CHARACTERS, TEMPLATE_AT_FAULT, Transcript
from scrubjay.models.usage import Tally
from scrubjay.rules.settings import Settings
from scrubjay.storage.collection import HOUR_SECONDS
from scrubjay.storage.store import Store
from scrubjay.text.schemas import with_nulls

logger = logging.getLogger(__name__)

TRIES = 3
TICK_SECONDS = 0.1
CHARACTERS_PER_TOKEN = 4
STOPPING_SECONDS = 30
"""How long an erasure waits for a dead worker's run to stop."""


class AnswerTooLong(AgentError):
    pass


class Models:
    """Gives a process its Letta agent, and opens the models behind it."""

    def __init__(self, config: Config, store: Store, clock: Clock, build_agent: Callable[[], Agent]) -> None:
        self.config, self.store, self.clock, self._build_agent = config, store, clock, build_agent
        self._next_sweep = 0.0

    @cached_property
    def agent(self) -> Agent:
        """Raises ConfigError when none is set up."""
        return self._build_agent()

    def open(self, settings: Settings, server: str | None, asker: str = "", key: str = "") -> "Model":
        """Return the server's model, to use in a `with` block.

        Work that has a `key` can be resumed by another worker, if this one dies or fails.
        """
        return Model(self, settings, server, asker, key)

    @contextmanager
    def erasing_leftovers(self) -> Iterator[None]:
        """Delete the Letta conversations that exist now, once the `with` block has ended.

        The block must wait for all running calls, so that only dead workers' conversations are left.
        """
        leftovers = self.agent.leftovers()
        yield
        patiently = Retrying(
            retry=retry_if_exception_type(AgentUnavailable),
            stop=stop_after_delay(STOPPING_SECONDS),
            wait=wait_exponential(multiplier=0.5),
            reraise=True,
        )
        for leftover in leftovers:
            patiently(self.agent.delete_conversation, leftover.id)

    def sweep(self) -> None:
        """Delete the conversations that dead workers have left. It looks at most once an hour."""
        if self.clock.monotonic() >= self._next_sweep:
            self._next_sweep = self.clock.monotonic() + HOUR_SECONDS
            for leftover in self.agent.leftovers():
                if leftover.created < time.time() - ABANDONED_SECONDS:
                    self.agent.delete_conversation(leftover.id)


class Model:
    """A model as one piece of work, such as a turn, uses it.

    It reaches Letta only when first asked something.
    """

    def __init__(self, models: Models, settings: Settings, server: str | None, asker: str, key: str) -> None:
        self._models, self._settings, self._server, self._asker, self._key = (
            models,
            settings,
            server,
            asker,
            key,
        )
        self._own = settings.of(server)
        self._learned = learned_of(models.store, self._own.model)
        self._session: Session | None = None
        self._last_fault: AgentError | None = None
        self._has_answered = False
        self.describe = cache(self._describe)
        self.profile = cache(self._profile)
        self.transcript = Transcript()
        """The transcript of the latest request, whether or not it succeeded."""
        self.spent = Tally()
        """The tokens of every request so far, answered or not."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        models, fault = self._models, self._last_fault
        outage = fault if fault and fault.outage else None
        if outage or self._has_answered:
            note_call(models.store, models.config, models.clock.time(), self._own.model, outage, self._asker)
        if self._session:
            try:
                self._session.close(keep=bool(failure and self._key))
                models.sweep()
            except (AgentError, ConfigError) as error:
                logger.warning("A conversation stays in Letta until a later call deletes it. %s", error)

    def learn(self, **facts: object) -> None:
        """Store fields of `Learned` for later calls."""
        learn(self._learned, self.describe(), self._models.clock.time(), facts)

    def ask(
        self, instructions: str, text: str, is_enough: Callable[[str], bool] = lambda _: False
    ) -> Transcript:
        """Put one question, with no persona, tools or history. The answer is stopped once it `is_enough`."""
        with closing(self.stream(Request(instructions, [UserMessage(text)]), tries=1)) as news:
            for transcript in news:
                if is_enough(transcript.answer):
                    self.cancel()
                    break
        return self.transcript

    def stream(
        self,
        request: Request,
        profile: Profile | None = None,
        *,
        known_tools: Collection[str] = (),
        resume: bool = False,
        tries: int = TRIES,
    ) -> Generator[Transcript, None, None]:
        """Yield the transcript whenever it grows, and every tick while the model is quiet.

        The model runs on a thread of its own, so that the caller can keep up the chat. `known_tools` are
        those that are not offered, but whose calls the model may write all the same.
        """
        profile, settings = profile or self.profile(), self._settings
        handle = self.describe().model
        if checks_calls(handle):
            tools = [replace(each, parameters=with_nulls(each.parameters)) for each in request.tools]
            request = replace(request, tools=tools)
        most = settings.max_answer_tokens + thinking_tokens(handle)
        request = replace(
            request,
            model=handle,
            max_tool_steps=settings.max_tool_steps,
            stall_seconds=settings.stall_seconds,
            max_answer_tokens=min(most, int(profile.window * ANSWER_SHARE)),
        )
        names = {*known_tools, *(tool.name for tool in request.tools)}
        run = _Run(
            self._open(),
            request,
            partial(Transcript, names, profile.begins_in_reasoning, MAX_ANSWER_CHARACTERS),
        )
        self._last_fault, is_cut_short = None, True
        try:
            run.start(self._models.clock, resume, tries)
            while run.wait():
                yield run.transcript
            is_cut_short = False
        except AgentError as fault:
            self._last_fault, is_cut_short = fault, isinstance(fault, AnswerTooLong)
            raise
        finally:
            run.is_abandoned, self.transcript = True, run.transcript
            self._has_answered |= bool(run.transcript.steps)
            self._count(request, is_cut_short)
        if self.transcript.wrote_call_as_text and request.tools:
            logger.error("%s", TEMPLATE_AT_FAULT)
        if self.transcript.began_in_reasoning != profile.begins_in_reasoning:
            self.learn(begins_in_reasoning=self.transcript.began_in_reasoning)

    def cancel(self) -> None:
        with suppress(AgentError):
            self._open().cancel()

    def _open(self) -> Session:
        if not self._session:
            self._session = self._models.agent.open(self._key or uuid.uuid4().hex)
        return self._session

    def _describe(self) -> Description:
        return as_set(self._open().describe(), self._settings, self._server)

    def _profile(self) -> Profile:
        # Opened first, so that Letta prepares the conversation during the read.
        self._open()
        learned = self._learned.read()
        return profile_of(self.describe(), self._own.model_profile, learned, self._models.clock.time())

    def _count(self, request: Request, is_cut_short: bool) -> None:
        usage = self.transcript.usage
        # Letta reports a call's tokens only at its end, and stopping must not make a call free.
        if is_cut_short and (request.tools or usage == Usage(0, 0)):
            characters = request.characters, self.transcript.characters
            usage += Usage(*(count // CHARACTERS_PER_TOKEN for count in characters))
        self.spent += Tally.of_call(request.model, usage)


class _Run:
    """One request on its own thread, tried again after a passing fault."""

    def __init__(self, session: Session, request: Request, new_transcript: Callable[[], Transcript]) -> None:
        self._session, self._request, self._new_transcript = session, request, new_transcript
        self._changed = threading.Event()
        self._has_ended = False
        self._error: BaseException | None = None
        self.transcript = new_transcript()
        self.is_abandoned = False
        """Nobody listens any more. The run is left for another worker to resume."""

    def start(self, clock: Clock, resume: bool, tries: int) -> None:
        threading.Thread(target=self._run, args=(clock, resume, tries), name="model", daemon=True).start()

    def wait(self) -> bool:
        """Wait up to TICK_SECONDS for an event.

        Returns False once the run has ended, and raises if it failed.
        """
        if not self._has_ended:
            self._changed.wait(TICK_SECONDS)
            self._changed.clear()
        has_ended = self._has_ended
        if has_ended and self._error:
            raise self._error
        return not has_ended

    def _run(self, clock: Clock, resume: bool, tries: int) -> None:
        try:
            for attempt in Retrying(
                retry=retry_if_exception_type(AgentUnavailable),
                wait=wait_exponential(multiplier=0.5),
                stop=stop_after_attempt(tries),
                sleep=clock.sleep,
                reraise=True,
            ):
                with attempt:
                    if not self.is_abandoned:
                        self._try(resume or attempt.retry_state.attempt_number > 1)
        except BaseException as error:
            self._error = error
        self._has_ended = True
        self._changed.set()

    def _try(self, resume: bool) -> None:
        transcript = self._new_transcript()
        transcript.first_words_at = self.transcript.first_words_at
        with closing(self._session.run(self._request, resume)) as events:
            for event in events:
                if self.is_abandoned:
                    return
                transcript.add(event)
                self.transcript = transcript
                if transcript.characters and not transcript.first_words_at:
                    transcript.first_words_at = time.monotonic()
                if transcript.must_stop:
                    with suppress(AgentError):
                        self._session.cancel()
                    raise AnswerTooLong(f"The answer passed {MAX_ANSWER_CHARACTERS:,} characters.")
                self._changed.set()
