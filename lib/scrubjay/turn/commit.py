"""The end of a turn: the answer as it finally stands, the log, the counts, and the conversation's state."""

import logging

from scrubjay import policy
from scrubjay.agents.agent import AgentError, Cancelled, Compaction, ToolCall, ToolResult
from scrubjay.chat import MAX_THREAD_MESSAGES, Message, Person
from scrubjay.errors import Denied
from scrubjay.history.context_file import ContextFile
from scrubjay.platforms.platform import Extra, PlatformError, Unavailable
from scrubjay.text.json_text import Json
from scrubjay.turn.conversation import ConversationState
from scrubjay.turn.endings import NO_ANSWER, final_text
from scrubjay.turn.fitting import FULL_SHARE
from scrubjay.turn.live_reply import tell
from scrubjay.turn.outbox import send_outbox
from scrubjay.turn.pending import PendingTurns
from scrubjay.turn.recall import take_back_from_learning
from scrubjay.turn.record import record_of
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services
from scrubjay.turn.state import Standing, Turn
from scrubjay.turn.tools.toolbox import TOOLS, has_run
from scrubjay.turn.usage import Account

logger = logging.getLogger(__name__)

SAVED = "📝 I saved something about you. The command `memory show` shows it, and `memory forget` erases it."
SEE_BELOW = "See below."


def commit(turn: Turn) -> None:
    report, trigger, situation = turn.report, turn.trigger, turn.standing.situation
    rule, said = situation.log_rule, trigger.said
    is_logged = _is_logged(turn.standing)
    is_unloaded = isinstance(report.fault, Denied | Cancelled) and not (report.prompt or report.is_withdrawn)
    if is_unloaded and is_logged and said:
        turn.finish_logging()
        turn.log.record([said], rule)
    if report.fault and not isinstance(report.fault, Cancelled | Denied):
        logger.error("%s", report.fault)
    if isinstance(report.fault, Denied) and not (said or str(report.fault)):
        logger.warning("An event in %s was skipped, for lack of access or of budget.", turn.audience.folder)
    _deliver(turn, is_logged)
    turn.finish_logging()
    if turn.learning:
        turn.learning.result()
    take_back_from_learning(turn)
    turn.guard()
    turn.log.record(report.replies, rule)
    _compact_if_full(turn)
    turn.guard()
    with ContextFile(turn.services.store, turn.audience.folder) as context:
        context.add(context_lines(turn.services, turn.standing, report))
        turn.settle()
    if not isinstance(report.fault, Denied):
        turn.standing.usage.update(lambda day: day.count(trigger.ref, Account.of(trigger), report.tally()))
    for observe in turn.services.after_turn:
        observe(report)
    turn.record.update(lambda state: _conclude(turn, state))
    _send_notices(turn)
    facts = {"conversation": str(trigger.conversation), "ts": trigger.message.ts, "type": trigger.type}
    outcome = {"ok": report.fault is None, "tokens": report.tally().tokens}
    logger.info("A turn ended.", extra=facts | outcome | {"seconds": round(report.seconds["delivered"], 3)})


def context_lines(services: Services, standing: Standing, report: Report) -> list[Json]:
    """With the turn's record."""
    if not (report.prompt or _is_logged(standing)):
        return []
    place, audience = standing.situation.place, standing.audience
    record = record_of(report, place.name, not audience.is_public, services.config.secrets)
    return report.context_lines(audience, record)


def _is_logged(standing: Standing) -> bool:
    trigger, situation = standing.trigger, standing.situation
    if not policy.is_open(standing.settings, situation.place):
        return False
    if trigger.said:
        return situation.log_rule.may_record(trigger.channel.folder, trigger.said)
    return not policy.is_ignored(standing.settings, trigger.sender.id)


def _deliver(turn: Turn, is_logged: bool) -> None:
    report = turn.report
    outbox = _catch_up(turn)
    text = final_text(report)
    if outbox and turn.trigger.expects_answer and text in ("", NO_ANSWER):
        # Discord may take no follow-up once the placeholder is deleted.
        text = SEE_BELOW
    try:
        turn.reply.finish(text)
    except Unavailable:
        raise
    except PlatformError as fault:
        logger.error("The answer could not be delivered. %s", fault)
        report.fault = report.fault or fault
    report.reached("delivered")
    bot, thread = turn.platform.bot(), turn.trigger.answer_thread
    report.replies = [
        Message(
            ts=sent.ts,
            date=sent.date,
            author=bot,
            text=sent.piece.whole_text,
            is_bot=True,
            is_own=True,
            thread=thread,
        )
        for sent in turn.reply.posted
        if sent.piece and is_logged
    ]
    report.replies += send_outbox(turn, outbox, is_logged)


def _catch_up(turn: Turn) -> dict[str, Extra]:
    """Learns what has changed in the pending turn since it began. Returns what is to follow the answer."""
    report, saved = turn.report, turn.pending
    # Only a message can be deleted. The saved outbox also has what an earlier attempt has posted of it.
    if turn.trigger.destination.follows == "message" or saved.outbox:
        saved = PendingTurns(turn.services.store).read(saved.path) or saved
    report.is_withdrawn |= saved.withdrawn
    # A turn that is denied in a later attempt may have lost its audience.
    return {} if report.is_withdrawn or isinstance(report.fault, Denied) else saved.outbox


def _compact_if_full(turn: Turn) -> None:
    report = turn.report
    if report.fault or not report.prompt or report.transcript.was_compacted:
        return
    if report.transcript.context_tokens > min(
        turn.settings.context_token_limit, report.prompt.window * FULL_SHARE
    ):
        try:
            if summary := turn.services.agent.compact(
                report.prompt.conversation.id, report.prompt.material.agent.model
            ):
                report.transcript.add(Compaction(summary))
        except AgentError as error:
            logger.warning("A conversation was not compacted, and the next turn tries again. %s", error)


def _conclude(turn: Turn, state: ConversationState) -> None:
    turn.guard()
    report, question = turn.report, turn.trigger.message
    replies = [message.ts for message in report.replies]
    state.note_answered(question.ts, replies)
    if report.prompt and (conversation := state.by_audience.get(turn.audience.key)):
        # Letta drops a step that fails, and the first step carries the messages.
        stored = not isinstance(report.fault, AgentError) or report.transcript.has_tool_results
        # What was left out counts too, or it would come in later turns, out of order.
        given = [message.ts for message in (*report.prompt.material.said.unheld, question)] if stored else []
        in_thread = turn.standing.situation.place.is_thread or question.thread
        window = MAX_THREAD_MESSAGES if in_thread else turn.services.config.context_message_count
        conversation.note_given(given, [] if isinstance(report.fault, AgentError) else replies, window)
        if stored:
            conversation.tokens = report.transcript.held_tokens


def _send_notices(turn: Turn) -> None:
    """Tells people, privately, when something about them was saved."""
    asked = turn.trigger.destination
    present = {person.id: person for person in turn.trigger.message.mentions}
    for person_id in _saved_about(turn.report, asked.person.id):
        try:
            if person_id == asked.person.id:
                tell(turn.platform, asked, SAVED, turn.services.clock)
            # A notice to someone else would give away that they were talked about in private.
            elif turn.audience.is_public:
                person = present.get(person_id) or Person(id=person_id, name=person_id)
                to = asked.model_copy(update={"person": person, "route": {}})
                tell(turn.platform, to, SAVED, turn.services.clock)
        except (PlatformError, ValueError) as error:
            logger.info("A notice was not delivered (%s).", type(error).__name__)


def _saved_about(report: Report, sender: str) -> list[str]:
    names, people = {}, []
    # In order, because two attempts may give one id to different calls.
    for step in (*report.abandoned_tool_steps, *report.transcript.steps):
        if isinstance(step, ToolCall):
            names[step.id] = step.name
        elif isinstance(step, ToolResult) and has_run(step) and (tool := TOOLS.get(names[step.call_id])):
            people += tool.saves_about(step.content, sender)
    return list(dict.fromkeys(people))
