"""The end of a turn: the answer as it finally stands, the log, the context, the counts and the notices."""

import logging

from scrubjay.core.chat import Person, Revision, now
from scrubjay.core.errors import Denied
from scrubjay.memory.context import Context
from scrubjay.memory.desk.questions import Outcome, Result
from scrubjay.memory.facts.unlearned import UNLEARNED, forget_job
from scrubjay.memory.history.context_file import ContextFile
from scrubjay.memory.history.revisions import withdrawal_job
from scrubjay.models.agent import Cancelled, ToolCall, ToolResult
from scrubjay.models.usage import Account
from scrubjay.platforms.live_reply import tell
from scrubjay.platforms.platform import FollowUp, PlatformError, Unavailable
from scrubjay.rules import policy
from scrubjay.tools.runner import TOOLS, has_run
from scrubjay.turn import help_desk
from scrubjay.turn.conversation import ConversationState
from scrubjay.turn.endings import NO_ANSWER, EmptyAnswer, final_text
from scrubjay.turn.outbox import send_outbox
from scrubjay.turn.pending import PendingTurns
from scrubjay.turn.report import Report
from scrubjay.turn.state import Turn
from scrubjay.turn.summary import summarise_if_full

logger = logging.getLogger(__name__)

SAVED = "📝 I saved something about you. The command `memory show` shows it, and `memory forget` erases it."
SEE_BELOW = "See below."


def commit(turn: Turn) -> None:
    report, trigger, context = turn.report, turn.trigger, turn.context
    rule, said, may_store = context.history.rule, trigger.said, is_logged(context)
    ended_before_loading = isinstance(report.fault, Denied | Cancelled) and not (
        report.prompt or report.is_withdrawn
    )
    if ended_before_loading and may_store and said:
        turn.finish_logging()
        turn.log.record([said], rule)
    if report.fault and not isinstance(report.fault, Cancelled | Denied):
        logger.error("%s", report.fault)
    if isinstance(report.fault, Denied) and not (said or str(report.fault)):
        logger.warning("An event in %s was skipped, for lack of access or of budget.", turn.audience.folder)
    result = _deliver(turn, may_store)
    turn.finish_logging()
    if turn.learning:
        turn.learning.result()
    _take_back_from_learning(turn)
    turn.guard()
    turn.log.record(report.replies, rule)
    if result:
        help_desk.note_result(context, report, result)
    report.summary = summarise_if_full(turn)
    report.spent = turn.model.spent
    # A question in a help channel that had nothing to go on has cost nothing, and is no turn.
    is_turn = report.prompt or report.fault
    turn.guard()
    with ContextFile(turn.services.store, turn.audience.folder) as file:
        if report.prompt or (may_store and is_turn):
            file.add(report.context_lines(context))
        turn.close()
    if is_turn and not isinstance(report.fault, Denied):
        context.usage.update(lambda day: day.count(trigger.ref, Account.of(trigger), report.tally()))
    for observe in turn.services.after_turn:
        observe(report)
    # A turn that has concluded never runs again, so a crash can repeat a notice but not lose one.
    _send_notices(turn)
    for record in turn.records:
        record.update(lambda state: _conclude(turn, state))
    facts = {"conversation": str(trigger.conversation), "ts": trigger.message.ts, "type": trigger.type}
    outcome = {"ok": report.fault is None, "tokens": report.tally().tokens}
    logger.info("A turn ended.", extra=facts | outcome | {"seconds": round(report.seconds["delivered"], 3)})


def is_logged(context: Context) -> bool:
    """Whether anything of this turn may be stored."""
    trigger = context.trigger
    if not policy.is_open(context.settings, context.place):
        return False
    if trigger.said:
        return context.history.rule.may_record(trigger.channel.folder, trigger.said)
    return not policy.is_ignored(context.settings, trigger.sender.id)


def _deliver(turn: Turn, may_store: bool) -> Result | None:
    """Post the answer and what follows it. Returns what the help desk is to note."""
    report, context = turn.report, turn.context
    outbox, report.given_by_tools = _reread_pending(turn), turn.pending.given
    text = final_text(report)
    if outbox and turn.trigger.expects_answer and text in ("", NO_ANSWER):
        # Discord may take no follow-up once the placeholder is deleted.
        text = SEE_BELOW
    elif text and not (report.fault or report.transcript.answer) and turn.trigger.expects_answer:
        report.fault = EmptyAnswer("The model's answer was empty.")
    if context.is_unasked and (text or turn.pending.posted):
        turn.move_to_thread()
    result = help_desk.result_of(context, report) if may_store else None
    try:
        turn.reply.finish(text, buttons=help_desk.buttons_for(context, result) if text else ())
    except Unavailable:
        raise
    except PlatformError as fault:
        logger.error("The answer could not be delivered. %s", fault)
        report.fault = report.fault or fault
    report.reached("delivered")
    bot = turn.platform.bot()
    report.replies = [
        turn.trigger.answered_by(bot, sent.ts, sent.date, sent.piece.whole_text)
        for sent in turn.reply.posted
        if sent.piece and may_store
    ]
    report.replies += send_outbox(turn, outbox, may_store)
    return result and (Outcome.FAILED if report.fault else result)


def _reread_pending(turn: Turn) -> dict[str, FollowUp]:
    """Learn whether the question was deleted meanwhile, and return what is to follow the answer."""
    report, saved = turn.report, turn.pending
    # The stored turn is read again for two reasons: a message (but not a command) may have been deleted, and
    # the stored outbox shows what an earlier attempt has posted.
    if turn.trigger.destination.follows == "message" or saved.outbox:
        saved = PendingTurns(turn.services.store).read(saved.path) or saved
    report.is_withdrawn |= saved.withdrawn
    # A denied turn sends nothing that an earlier attempt has prepared, since access may have been lost.
    return {} if report.is_withdrawn or isinstance(report.fault, Denied) else saved.outbox


def _take_back_from_learning(turn: Turn) -> None:
    """Keep learning from restoring what this turn replaced, erased or withdrew.

    It drops those unlearned lines, and queues the jobs that forget what a tool has erased.
    """
    said, memories = turn.trigger, turn.context.memories
    lines = set(memories.outdated)
    # A request to forget has been carried out, and a pass must not apply it to another line.
    if turn.report.is_withdrawn or said.sender in memories.to_forget:
        lines.add(said.ref)
    if lines:
        UNLEARNED.at(turn.services.store, said.sender).update(lambda saved: saved.remove(*lines))
    if turn.report.is_withdrawn:
        # The deletion's own job may have run before a tool saved something from the message.
        deletion = Revision(channel=said.channel, ts=said.message.ts, text=None, date=now())
        turn.services.queue.put(withdrawal_job(deletion))
    for person in memories.to_forget:
        turn.services.queue.put(forget_job(said, person))


def _conclude(turn: Turn, state: ConversationState) -> None:
    turn.guard()
    state.note_answered(turn.trigger.message.ts, [message.ts for message in turn.report.replies])
    state.read_outside_text |= turn.pending.taint.read_outside_text
    state.heard_others |= turn.pending.taint.heard_others and turn.audience.is_personal


def _send_notices(turn: Turn) -> None:
    """Tell people, privately, when something about them was saved."""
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
    # The steps are read in order, because two attempts may give one id to different calls.
    for step in report.tool_steps:
        if isinstance(step, ToolCall):
            names[step.id] = step.name
        elif isinstance(step, ToolResult) and has_run(step) and (tool := TOOLS.get(names[step.call_id])):
            people += tool.saves_about(step.content, sender)
    return list(dict.fromkeys(people))
