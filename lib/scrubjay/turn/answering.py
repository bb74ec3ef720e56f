"""Runs the agent while its answer streams into the chat."""

from collections.abc import Callable

from scrubjay.agents.agent import AgentError, Cancelled, Request, ToolResult
from scrubjay.turn.agent_run import TRIES, AgentRun
from scrubjay.turn.briefing import Briefing
from scrubjay.turn.fitting import answer_tokens
from scrubjay.turn.inbox import Inbox, Ticket
from scrubjay.turn.live_reply import LiveReply
from scrubjay.turn.report import Report
from scrubjay.turn.tools.tool import Scope
from scrubjay.turn.tools.toolbox import Toolbox

MAX_RUN_SECONDS = 17 * 60
TICK_SECONDS = 0.1
STOP_CHECK_SECONDS = 1.0


def stream_answer(
    scope: Scope,
    briefing: Briefing,
    ticket: Ticket,
    reply: LiveReply,
    report: Report,
    guard: Callable[[], None],
    deadline: float,
    only_once: bool = False,
) -> None:
    """Leaves the transcript in the report, also when it raises. `only_once` waits out no passing fault."""
    inbox = Inbox(scope.services.store, scope.incoming.conversation)

    def save(key: str, result: ToolResult) -> None:
        inbox.update(ticket.path, lambda saved: saved.tool_results.update({key: result}))

    toolbox = Toolbox(scope, ticket.tool_results, save, guard, briefing.fitted.spare_bytes)
    request = Request(
        conversation=briefing.conversation.id,
        key=f"{scope.incoming.message.ts}/{ticket.job.retried_at:.0f}",
        instructions=briefing.instructions,
        messages=briefing.messages,
        tools=briefing.fitted.tools,
        call_tool=toolbox.call,
        max_tool_steps=scope.settings.max_tool_steps,
        stall_seconds=scope.settings.stall_seconds,
        resume=ticket.attempts > 1,
        max_answer_tokens=answer_tokens(scope.settings, briefing.window),
    )
    report.reached("briefed")
    guard()
    clock = scope.services.clock
    run = AgentRun(scope.services.agent, request, clock, scope.services.habits, 1 if only_once else TRIES)
    checked = clock.monotonic()
    try:
        while run.wait(TICK_SECONDS):
            guard()
            if clock.monotonic() > checked + STOP_CHECK_SECONDS:
                checked = clock.monotonic()
                if (inbox.read(ticket.path) or ticket).stopped:
                    run.cancel()
                    raise Cancelled("Someone stopped the answer.")
            if checked > deadline:
                run.cancel()
                raise AgentError(f"The answer took more than {MAX_RUN_SECONDS // 60} minutes.")
            reply.update(lambda: run.transcript.shown(scope.settings, finished=False))
            reply.signal_busy()
    finally:
        run.abandon()
        report.transcript = run.transcript
        if run.first_words_at:
            report.reached("first_words", run.first_words_at)
        report.reached("answered")
