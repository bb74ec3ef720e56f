"""One turn from start to end: admit it, load its sections, ask the model, and commit.

It runs under its conversation's lease, and every step is safe to repeat after a crash.
"""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial

from scrubjay.core.chat import Decision
from scrubjay.core.clock import REMINDER_RETRY_SECONDS, RUN_SECONDS
from scrubjay.core.errors import ConfigError, Denied
from scrubjay.memory.context import Context
from scrubjay.models.agent import (
    SMALLEST_WINDOW,
    AgentError,
    BadToolCall,
    Cancelled,
    ContextOverflow,
    SchemaRefused,
    ToolCall,
    ToolResult,
    ToolsUnsupported,
)
from scrubjay.models.call import TRIES
from scrubjay.models.profiles import Profile
from scrubjay.models.transcript import Transcript
from scrubjay.storage.records import Record
from scrubjay.tools.runner import TOOLS, ToolRunner
from scrubjay.tools.taint import Taint
from scrubjay.turn import help_desk, small_model, verdict
from scrubjay.turn.commit import commit
from scrubjay.turn.conversation import ConversationState
from scrubjay.turn.endings import shown
from scrubjay.turn.load import load_context, load_sections
from scrubjay.turn.pending import PendingTurn
from scrubjay.turn.prompt import GUIDE, Priority, Prompt, Section, Slot, Voice, fit, size_of
from scrubjay.turn.services import Services
from scrubjay.turn.sources.conversation import File, files_section, texts_among
from scrubjay.turn.state import Turn
from scrubjay.turn.verdict import Verdict
from scrubjay.turn.voice import hear

logger = logging.getLogger(__name__)

READS_AT_ONCE = 16
REMINDER_PAUSE_SECONDS = 5
SHRINK = 0.6
"""If a provider refuses a prompt as too long and names no limit, the prompt is cut to this share."""


class CallWrittenAsText(AgentError):
    """In place of an answer, the model wrote a tool call that its server did not parse."""


def take_turn(
    services: Services,
    pending: PendingTurn,
    record: Record[ConversationState],
    state: ConversationState,
    guard: Callable[[], None],
    context: Context | None = None,
) -> None:
    """Answer one message. `context` is given if it was loaded while the lease was being taken."""
    with ThreadPoolExecutor(READS_AT_ONCE, "load") as pool:
        context = context or load_context(services, pending, pool)
        turn = Turn(services, pending, context, record, state, guard, pool)
        with turn.model, turn:
            try:
                turn.settings.require_valid()
                if denied := context.refusal(is_resumed=pending.has_begun):
                    raise denied
                if pending.stopped and not pending.posted and pending.attempts == 1:
                    raise Cancelled("Someone stopped the answer before it began.")
                hear(turn)
                _answer(turn)
            except (AgentError, ConfigError, Denied) as fault:
                turn.report.fault = fault
            commit(turn)


def _answer(turn: Turn) -> None:
    """Get the model's answer.

    A reminder is retried through a short outage, since nobody is there to ask again.
    """
    clock, trigger, taint = turn.services.clock, turn.trigger, turn.pending.taint
    started, taint.asker = clock.monotonic(), trigger.sender.id
    taint.feeds = turn.settings.of(trigger.channel.server).history_bots
    taint.read_outside_text |= turn.state.read_outside_text
    taint.heard_others |= turn.state.heard_others
    tools = turn.services.extensions.tools
    runner = turn.pool.submit(
        lambda: ToolRunner(turn.context, tools(), turn.pending, turn.save, turn.guard)
    ).result
    try:
        if isinstance(trigger, Decision) and trigger.is_approved:
            runner().carry_out(trigger)
        while True:
            try:
                sections, files = load_sections(turn)
                turn.report.has_grounds = help_desk.has_grounds(sections)
                if turn.context.is_unasked and not turn.report.has_grounds:
                    turn.report.transcript = Transcript.admitting()
                    return None
                return _ask_until_accepted(turn, runner(), sections, files, deadline=started + RUN_SECONDS)
            except AgentError as fault:
                is_late = clock.monotonic() >= started + REMINDER_RETRY_SECONDS
                if trigger.said or is_late or turn.report.transcript.steps or isinstance(fault, Cancelled):
                    raise
                logger.warning("A reminder is tried again. %s", fault)
                clock.sleep(REMINDER_PAUSE_SECONDS)
    finally:
        turn.report.earlier_steps[:0] = runner().steps


def _ask_until_accepted(
    turn: Turn, runner: ToolRunner, sections: list[Section], files: list[File], deadline: float
) -> None:
    """Ask the model, and give it less each time that it refuses the prompt."""
    report, model, least = turn.report, turn.model, Priority.IMAGES
    profile, report.model = model.profile(), model.describe().model
    added = [tool.spec for tool in runner.context.added.values()]
    without_tools = replace(profile, takes_tools=False)
    if profile.is_small and verdict.is_needed(sections, turn.context, added):
        report.prompt = _compose(turn, runner, sections, files, without_tools, least)
        match verdict.ask(turn, report.prompt, deadline):
            case Verdict.UNANSWERED:
                report.transcript = Transcript.admitting()
                return
            case Verdict.ANSWERED:
                profile = without_tools
    if turn.context.is_unasked:
        profile = without_tools
    learned: dict[str, object] = {}
    first = prompt = _compose(turn, runner, sections, files, profile, least)
    while True:
        try:
            _ask(turn, runner, prompt, deadline, is_first=prompt is first)
            break
        except AgentError as fault:
            turn.guard()
            if not (less := next_attempt(prompt, fault, report.transcript)):
                # Nothing that was left out has helped, so the prompt was not at fault.
                report.prompt = prompt if report.transcript.steps else first
                raise
            logger.info("The model is asked again in another way. %s", fault)
            profile, least = less
            if isinstance(fault, ToolsUnsupported):
                learned["refuses_tools"] = True
            elif isinstance(fault, SchemaRefused):
                logger.warning("%s Run `scrubjay doctor`, which names the tool.", fault)
            elif isinstance(fault, ContextOverflow) and fault.window:
                learned["window"] = fault.window
        report.earlier_steps += report.transcript.tool_steps
        report.transcript = Transcript()
        prompt = _compose(turn, runner, sections, files, profile, least)
    # A limit is stored only once heeding it has worked, since an error may just be quoting a person's words.
    if learned:
        model.learn(**learned)


def next_attempt(
    prompt: Prompt, fault: AgentError, transcript: Transcript
) -> tuple[Profile, Priority] | None:
    """Return the profile and the least priority for the next attempt, or None to give up.

    Each attempt gives less than the last, so they come to an end.
    """
    profile, given = prompt.profile, {excerpt.priority for excerpt in prompt.excerpts}
    least = Priority(max(prompt.given_up) + 1) if prompt.given_up else Priority.IMAGES
    if isinstance(fault, SchemaRefused) and profile.takes_added_schemas:
        return replace(profile, takes_added_schemas=False), least
    if isinstance(fault, ToolsUnsupported | CallWrittenAsText | BadToolCall | SchemaRefused):
        return (replace(profile, takes_tools=False), least) if prompt.tools else None
    if isinstance(fault, ContextOverflow):
        if fault.window and fault.window < profile.window:
            return replace(profile, window=fault.window), least
        # With no count of tokens, the limit may be one of bytes, and images are the most of those.
        if Priority.IMAGES in given:
            return profile, Priority.PENDING
        used = prompt.size + sum(size_of(result.content) for result in transcript.results)
        window = int(SHRINK * profile.window * min(1, used / profile.prompt_bytes))
        return (replace(profile, window=window), least) if window >= SMALLEST_WINDOW else None
    if fault.may_be_the_prompt and not transcript.steps and min(given) < Priority.REQUIRED:
        return profile, Priority(min(given) + 1)
    return None


def _compose(
    turn: Turn,
    runner: ToolRunner,
    sections: Sequence[Section],
    files: list[File],
    profile: Profile,
    least: Priority,
) -> Prompt:
    own_prompt = turn.model.describe().system_prompt
    room = profile.prompt_bytes // 2 - size_of(own_prompt)
    tools = runner.offered(room, profile.takes_added_schemas) if profile.takes_tools else []
    _note_taint(turn.pending.taint, [*sections, files_section(files, Slot.QUESTION)])
    if not (tools or turn.context.is_unasked):
        runner.read_links()
    files = [*files, *runner.read.items()]
    sections, turn.report.files = [*sections, files_section(files, Slot.QUESTION)], texts_among(files)
    if profile.is_small:
        sections = small_model.spelled_out(sections, turn.trigger, tools, runner.context.added)
        runner.context.no_notes_hint = small_model.NO_NOTES_HINT
    return fit(own_prompt, sections, tools, profile, least, small_model.GUIDE if profile.is_small else GUIDE)


def _note_taint(taint: Taint, sections: Sequence[Section]) -> None:
    """Record whose words the prompt holds, which decides what tool calls need approval.

    An address in a memory is not trusted, since the model may have written it.
    """
    for section in sections:
        for excerpt in section.excerpts:
            if excerpt.message:
                taint.note_heard(excerpt.message)
            if section.voice is Voice.DOCUMENTS:
                taint.vouch_for(f"{excerpt.link} {excerpt.text}")
            taint.heard_others |= section.voice is Voice.OTHERS
            taint.read_outside_text |= section.voice is Voice.OUTSIDE and bool(excerpt.text or excerpt.image)


def _ask(turn: Turn, runner: ToolRunner, prompt: Prompt, deadline: float, is_first: bool) -> None:
    """Run the model and its tools on one prompt, while the answer streams into the chat."""
    report, model = turn.report, turn.model

    def call_tool(call: ToolCall) -> ToolResult:
        # A tool may search the log for what was just said.
        turn.finish_logging()
        return runner.call(call)

    runner.begin_attempt(prompt.profile.prompt_bytes - prompt.size, model.describe().result_characters)
    report.prompt = prompt
    report.reached("composed")
    turn.guard()
    news = model.stream(
        replace(prompt.request(), call_tool=call_tool),
        prompt.profile,
        known_tools=TOOLS,
        resume=is_first and turn.pending.attempts > 1,
        # A prompt that was cut after a refusal is tried only once, since a second refusal is unlikely to
        # pass.
        tries=1 if prompt.given_up else TRIES,
    )
    try:
        with closing(news):
            for transcript in turn.watching(model, news, deadline):
                turn.reply.update(partial(shown, transcript, turn.settings, finished=False))
    finally:
        report.transcript = said = model.transcript
        if said.first_words_at:
            report.reached("first_words", said.first_words_at)
        report.reached("answered")
    if said.wrote_call_as_text and prompt.tools and not said.results:
        was_run = prompt.profile.is_small and small_model.run_written_call(runner, said)
        if was_run or (turn.trigger.must_report_failure and not (said.answer or said.is_silent)):
            report.calls_not_run += said.calls_as_text[1:] if was_run else said.calls_as_text
            raise CallWrittenAsText("The model wrote a tool call as text.")
