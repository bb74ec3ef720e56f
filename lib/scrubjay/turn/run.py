"""Runs the agent and its tools on one prompt, while the answer streams into the chat."""

from scrubjay.agents.agent import AgentError, Cancelled, Request, ToolCall, ToolResult
from scrubjay.deadlines import RUN_SECONDS
from scrubjay.turn.acting import Acting
from scrubjay.turn.agent_run import TRIES, AgentRun
from scrubjay.turn.attempts import CallWrittenAsText, NoRoom
from scrubjay.turn.compose import Attempt, Prompt
from scrubjay.turn.fitting import answer_tokens
from scrubjay.turn.pending import PendingTurns
from scrubjay.turn.state import Turn
from scrubjay.turn.tools.toolbox import Toolbox

TICK_SECONDS = 0.1
STOP_CHECK_SECONDS = 1.0


def run(turn: Turn, acting: Acting, prompt: Prompt, attempt: Attempt, deadline: float) -> AgentError | None:
    """Returns what went wrong, if anything did. The transcript is left in the turn's report."""
    report = turn.report
    report.begin_attempt(prompt)
    report.images_refused = not attempt.images
    if prompt.fitted.spare_bytes < 0 and prompt.conversation.holds:
        return NoRoom("The conversation leaves no room for the question.", prompt.window)
    toolbox = acting.toolbox(prompt.material, prompt.fitted.spare_bytes)
    try:
        _stream(turn, _request(turn, toolbox, prompt), deadline, tries=1 if attempt.is_guess else TRIES)
    except AgentError as fault:
        turn.guard()
        return fault
    said = report.transcript
    is_owed = turn.trigger.must_report_failure and not (said.answer or said.is_silent)
    can_ask_again = said.wrote_call_as_text and prompt.fitted.tools and not said.has_tool_results
    if can_ask_again and (acting.take_written_call(said, toolbox) or is_owed):
        return CallWrittenAsText("The model wrote a tool call as text.")
    return None


def _request(turn: Turn, toolbox: Toolbox, prompt: Prompt) -> Request:
    pending, settings = turn.pending, turn.settings

    def call_tool(call: ToolCall) -> ToolResult:
        # A tool may search the log for what was just said.
        turn.finish_logging()
        return toolbox.call(call)

    return Request(
        conversation=prompt.conversation.id,
        key=f"{turn.trigger.message.ts}/{pending.job.retried_at:.0f}",
        instructions=prompt.instructions,
        messages=prompt.messages,
        tools=prompt.fitted.tools,
        call_tool=call_tool,
        max_tool_steps=settings.max_tool_steps,
        stall_seconds=settings.stall_seconds,
        resume=pending.attempts > 1,
        max_answer_tokens=answer_tokens(settings, prompt.window),
        own_prompt=prompt.material.agent.system_prompt,
        model=prompt.material.agent.model,
    )


def _stream(turn: Turn, request: Request, deadline: float, tries: int) -> None:
    services, report, clock = turn.services, turn.report, turn.services.clock
    report.reached("composed")
    turn.guard()
    running = AgentRun(services.agent, request, clock, services.habits[request.model], tries)
    checked = clock.monotonic()
    try:
        while running.wait(TICK_SECONDS):
            turn.guard()
            if clock.monotonic() > checked + STOP_CHECK_SECONDS:
                checked = clock.monotonic()
                if (PendingTurns(services.store).read(turn.pending.path) or turn.pending).stopped:
                    running.cancel()
                    raise Cancelled("Someone stopped the answer.")
            if checked > deadline:
                running.cancel()
                raise AgentError(f"The answer took more than {RUN_SECONDS // 60} minutes.")
            turn.reply.update(lambda: running.transcript.shown(turn.settings, finished=False))
            turn.reply.signal_busy()
    finally:
        running.abandon()
        report.transcript = running.transcript
        if running.first_words_at:
            report.reached("first_words", running.first_words_at)
        report.reached("answered")
