"""One turn at a time in each conversation, oldest first, and what becomes of one that keeps failing."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

from scrubjay.core.chat import Message
from scrubjay.core.clock import START_TURNS_SECONDS
from scrubjay.core.errors import Malformed, ScrubjayError, cause_of
from scrubjay.core.layout import ConversationRef
from scrubjay.core.logs import redact
from scrubjay.memory.context import Context
from scrubjay.memory.history.context_file import ContextFile
from scrubjay.models.usage import LIMITS
from scrubjay.platforms.live_reply import LiveReply
from scrubjay.platforms.platform import PlatformError
from scrubjay.rules.tombstones import TOMBSTONES, Tombstones
from scrubjay.storage.lease import Busy, Lease, LeaseLost
from scrubjay.storage.queues.failed import set_aside
from scrubjay.storage.queues.queue import Later
from scrubjay.storage.records import Record
from scrubjay.turn import help_desk
from scrubjay.turn.commit import is_logged
from scrubjay.turn.conversation import CONVERSATIONS, ConversationState, conversation_lease
from scrubjay.turn.endings import APOLOGY
from scrubjay.turn.load import load_context, log_waiting
from scrubjay.turn.pending import PendingTurn, PendingTurns, TooManyAtOnce, join_running
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services
from scrubjay.turn.turn import READS_AT_ONCE, take_turn

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
"""Limit (Jobs and storage): A turn gets {} attempts. Past it, it is set aside, with an apology."""
LAST_WORDS_SECONDS = 10
IN_LINE_SECONDS = 1
FRESH_SECONDS = 0.5
"""A context that was loaded more than this long before the lease was taken is loaded again."""
CLOCK_SKEW_SECONDS = 0.1

_first_turn_stored: dict[tuple[int, ConversationRef], threading.Event] = {}
"""For each conversation in which this process runs a job, an event that is set once its turn is stored.

It only saves time and calls to the store. The lease is what keeps turns apart.
"""


class GivenUp(ScrubjayError):
    """The turn's job is set aside."""


def submit(
    services: Services, new: PendingTurn, once_stored: Callable[[], None] = lambda: None
) -> Later | None:
    """Store a message as a pending turn, and answer the conversation's pending turns in order.

    Raises Busy if another worker holds the lease. That worker answers the message, and this job comes back
    later in case it dies. `once_stored` is called once the turn is stored.
    """
    conversation, turns = new.trigger.conversation, PendingTurns(services.store)
    record = CONVERSATIONS.at(services.store, conversation)
    first, is_written = new.model_copy(update={"attempts": 1}), threading.Event()
    key = id(services.store), conversation
    with ThreadPoolExecutor(READS_AT_ONCE, "submit") as pool, ExitStack() as stack:
        stack.callback(is_written.set)
        # Slack sends a mention twice. If the second copy were written first, the turn would start a second
        # late.
        earlier = _first_turn_stored.setdefault(key, is_written)
        if is_first := earlier is is_written:
            stack.callback(_first_turn_stored.pop, key)
        else:
            earlier.wait(IN_LINE_SECONDS)
        # Usually no other turn is waiting, so the context loads while the lease is taken and the turn is
        # stored.
        is_alone = is_first and not new.job.round
        loading = pool.submit(load_context, services, first, pool) if is_alone else None
        try:
            lease = stack.enter_context(conversation_lease(services, conversation, is_likely_free=is_alone))
        except Busy:
            is_written.set()
            if _must_wait(services, new, record.read(), once_stored):
                raise
            return None
        reading, waiting = pool.submit(record.read), pool.submit(turns.paths, conversation)
        erased = pool.submit(TOMBSTONES.at(services.store).read)
        is_new = (is_alone or not _is_answered(new, reading.result())) and turns.add(first)
        is_written.set()
        once_stored()
        if is_new and min([first.path, *waiting.result()]) == first.path:
            early = loading.result() if loading and not loading.exception() else None
            is_current = early and _is_current(early, reading.result(), erased.result(), lease)
            _answer(services, lease, first, record, reading.result(), early if is_current else None)
        elif is_new:
            # An older turn goes first, so this one's attempt is counted when it starts.
            turns.update(first.path, lambda saved: setattr(saved, "attempts", 0))
        return _drain(services, lease, conversation)


def drain(services: Services, conversation: ConversationRef) -> Later | None:
    """Answer whatever waits there. Raises Busy while another worker does."""
    with conversation_lease(services, conversation) as lease:
        return _drain(services, lease, conversation)


def stop(services: Services, pending: PendingTurn, withdraw: bool = False) -> None:
    """Stop a turn, from any process. With `withdraw`, what the turn has posted is taken back."""

    def mark(saved: PendingTurn) -> None:
        saved.stopped, saved.withdrawn = True, saved.withdrawn or withdraw

    # The turn sees the mark within a second, unless it ends before that.
    with suppress(LeaseLost):
        PendingTurns(services.store).update(pending.path, mark)


def give_up(
    services: Services, pending: PendingTurn, reason: str, guard: Callable[[], None] = lambda: None
) -> None:
    """Set the turn's job aside for the operator, and say so in the chat if somebody must be told."""
    trigger, record = pending.trigger, CONVERSATIONS.at(services.store, pending.trigger.conversation)
    set_aside(services.store, pending.job, reason)
    platform = services.platforms.get(trigger.channel.platform)
    if platform is None or pending.withdrawn or not trigger.must_report_failure:
        return
    reply = LiveReply(
        platform.surface(trigger.destination),
        pending.posted,
        guard=guard,
        # An earlier attempt may have died with its apology posted.
        resumed=bool(pending.attempts),
        of_other_answers=record.read().own_messages if pending.attempts else (),
        clock=services.clock,
    )
    try:
        # A reminder's own text stays out, since no attempt got as far as checking who can see it.
        reply.finish(APOLOGY, patience_seconds=LAST_WORDS_SECONDS)
    except PlatformError as error:
        logger.warning("The apology was not delivered. %s", error)
    record.update(lambda state: state.note_answered(trigger.message.ts, [sent.ts for sent in reply.posted]))
    report = Report(trigger, fault=GivenUp(reason))
    try:
        bot = platform.bot()
        report.replies = [Message(ts=sent.ts, date=sent.date, author=bot, text="") for sent in reply.posted]
        if is_logged(context := Context(services, trigger)):
            lines = report.context_lines(context)
            # With the usual id, this line would make the ending of a later run pass for a duplicate.
            lines[-1]["id"] += f":{pending.job.retried_at}"
            with ContextFile(services.store, context.audience.folder) as file:
                file.add(lines)
            if result := help_desk.result_of(context, report):
                help_desk.note_result(context, report, result)
    # Whatever made the turn fail may well fail again.
    except Exception as error:
        logger.warning("A turn that was given up has no record (%s).", type(error).__name__)
    for observe in services.after_turn:
        observe(report)


def _drain(services: Services, lease: Lease, conversation: ConversationRef) -> Later | None:
    turns, record = PendingTurns(services.store), CONVERSATIONS.at(services.store, conversation)
    deadline = lease.taken_at + START_TURNS_SECONDS
    while waiting := turns.paths(conversation):
        if time.monotonic() > deadline:
            return Later(0)
        lease.check()
        pending = turns.update(waiting[0], partial(_count_attempt, services))
        _answer(services, lease, pending, record, record.read())
    return None


def _answer(
    services: Services,
    lease: Lease,
    pending: PendingTurn,
    record: Record[ConversationState],
    state: ConversationState,
    context: Context | None = None,
) -> None:
    if _is_answered(pending, state):
        pass
    elif (platform := pending.trigger.channel.platform) not in services.platforms:
        give_up(services, pending, f"Its platform, {platform}, is not set up.")
    elif pending.attempts > MAX_ATTEMPTS:
        give_up(
            services, pending, f"Its turn failed {MAX_ATTEMPTS} times. {pending.cause}".strip(), lease.check
        )
    else:
        if (since := state.fresh_for(pending.trigger.message.date)) and since != state.fresh_since:
            state = record.update(lambda saved: saved.start_afresh(since))
        try:
            take_turn(services, pending, record, state, lease.check, context)
        except TooManyAtOnce:
            lease.check()
            PendingTurns(services.store).update(pending.path, _hold_back)
            raise
        except Exception as error:
            if pending.attempts == MAX_ATTEMPTS:
                _keep_cause(services, lease, pending, cause_of(error))
            if isinstance(error, Malformed):
                # The worker drops a malformed job, and somebody is waiting for this one.
                raise ScrubjayError(str(error)) from error
            raise
    lease.check()
    PendingTurns(services.store).remove(pending.path)


def _keep_cause(services: Services, lease: Lease, pending: PendingTurn, cause: str) -> None:
    with suppress(ScrubjayError, LeaseLost):
        lease.check()
        words = redact(cause, services.config.secrets)
        PendingTurns(services.store).update(pending.path, lambda saved: setattr(saved, "cause", words))


def _is_current(context: Context, state: ConversationState, tombstones: Tombstones, lease: Lease) -> bool:
    """Whether no turn and no erasure has come between loading the context and taking the lease."""
    waited = time.time() - context.loaded_at - (time.monotonic() - lease.taken_at)
    last_turn = state.last_turn.timestamp() if state.last_turn else 0
    is_after_last_turn = last_turn + CLOCK_SKEW_SECONDS < context.loaded_at
    return waited < FRESH_SECONDS and is_after_last_turn and context.history.rule.tombstones == tombstones


def _must_wait(
    services: Services, new: PendingTurn, state: ConversationState, once_stored: Callable[[], None]
) -> bool:
    """Store the message as a pending turn, and return whether its job must come back later.

    It need not if the message is answered, or if a copy of it waits under another job.
    """
    turns, trigger = PendingTurns(services.store), new.trigger
    waiting = turns.read(new.path)
    if waiting is None and _is_answered(new, state):
        return False
    if waiting is None and turns.add(new):
        once_stored()
        log_waiting(services, new)
    elif trigger.message.attachments and not (waiting and waiting.trigger.message.attachments):
        turns.update(new.path, lambda saved: setattr(saved, "trigger", trigger))
    return waiting is None or waiting.job.name == new.job.name


def _is_answered(pending: PendingTurn, state: ConversationState) -> bool:
    return state.has_answered(pending.trigger.message.ts, pending.job.retried_at)


def _count_attempt(services: Services, pending: PendingTurn) -> None:
    if pending.is_held_back and not pending.stopped:
        # This raises TooManyAtOnce while the asker is still at their limit, before any platform is called.
        # The changed record is not saved.
        join_running(services.store, LIMITS.at(services.store, pending.trigger.sender).read(), pending.path)
    pending.attempts, pending.is_held_back = pending.attempts + 1, False


def _hold_back(pending: PendingTurn) -> None:
    """Mark the turn as waiting for its asker's other turns, which uses up no attempt."""
    pending.attempts, pending.is_held_back = pending.attempts - 1, True
