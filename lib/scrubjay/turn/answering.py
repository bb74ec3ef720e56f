"""Runs the agent while its answer streams into the chat."""

from collections.abc import Callable

from scrubjay.agents.agent import AgentError, Cancelled, Request, ToolResult
from scrubjay.turn.agent_run import AgentRun
from scrubjay.turn.briefing import Briefing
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
) -> None:
    """Leaves the transcript in the report, also when it raises."""
    inbox = Inbox(scope.services.store, scope.incoming.conversation)

    def save(result: ToolResult) -> None:
        inbox.update(ticket.path, lambda saved: saved.tool_results.update({result.call_id: result}))

    toolbox = Toolbox(scope, ticket.tool_results, save, guard)
    request = Request(
        conversation=briefing.conversation.id,
        key=f"{scope.incoming.message.ts}/{ticket.job.retried_at:.0f}/{briefing.has_images}",
        instructions=briefing.instructions,
        messages=briefing.messages,
        tools=toolbox.specs,
        call_tool=toolbox.call,
        max_tool_steps=scope.settings.max_tool_steps,
        stall_seconds=scope.settings.stall_seconds,
        resume=ticket.attempts > 1,
    )
    report.briefing = briefing
    report.reached("briefed")
    guard()
    clock = scope.services.clock
    run = AgentRun(scope.services.agent, request, clock, scope.services.habits)
    started = checked = clock.monotonic()
    try:
        while run.wait(TICK_SECONDS):
            guard()
            if clock.monotonic() > checked + STOP_CHECK_SECONDS:
                checked = clock.monotonic()
                if (inbox.read(ticket.path) or ticket).stopped:
                    run.cancel()
                    raise Cancelled("Someone stopped the answer.")
            if checked > started + MAX_RUN_SECONDS:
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
