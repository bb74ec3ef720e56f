"""One turn at a time in each conversation, oldest message first."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from scrubjay.chat import message_type
from scrubjay.errors import Malformed, ScrubjayError
from scrubjay.queues.failed import set_aside
from scrubjay.settings import load_settings
from scrubjay.storage.lease import Busy, Lease
from scrubjay.turn.conversation import conversation_record
from scrubjay.turn.endings import apologise
from scrubjay.turn.hearing import log_message, with_files
from scrubjay.turn.inbox import Inbox, Ticket
from scrubjay.turn.live_reply import LiveReply
from scrubjay.turn.report import Report
from scrubjay.turn.services import Services
from scrubjay.turn.survey import Survey, survey
from scrubjay.turn.turn import Turn

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
START_TURNS_SECONDS = 3 * 60
"""With the longest turn and its delivery, this keeps a job inside the worker's 25 minutes."""


def conversation_lease(services: Services, conversation: str) -> Lease:
    return Lease(services.store, f"conversations/{conversation}", services.config.lease_seconds)


def take_turn(services: Services, ticket: Ticket, in_line: Callable[[], None]) -> None:
    """Return once the message is answered, or is another job's to answer. Raise Busy to wait.

    Whoever holds the lease works through the whole inbox. A waiting job comes back in case that worker dies.
    """
    incoming = ticket.incoming
    inbox = Inbox(services.store, incoming.conversation)
    state = conversation_record(services.store, incoming.conversation).read()
    if state.has_answered(incoming.message.ts, ticket.job.retried_at) and not inbox.read(ticket.path):
        return
    with ExitStack() as stack:
        try:
            lease = stack.enter_context(conversation_lease(services, incoming.conversation))
        except Busy:
            if _wait_in_line(services, inbox, ticket, in_line):
                raise
            return
        first_attempt = ticket.model_copy(update={"attempts": 1})
        # Usually nothing else is waiting, so this message's survey starts while the inbox is looked at.
        ahead = stack.enter_context(ThreadPoolExecutor(1)).submit(survey, services, first_attempt)
        is_new = inbox.add(first_attempt)
        in_line()
        deadline = time.monotonic() + START_TURNS_SECONDS
        while waiting := inbox.waiting():
            if time.monotonic() > deadline:
                raise Busy("This job has run for long enough.")
            lease.check()
            if is_new and waiting[0] == ticket.path:
                _answer(services, lease, first_attempt, ahead)
            else:
                _answer(services, lease, inbox.update(waiting[0], _count_attempt))
            lease.check()
            inbox.remove(waiting[0])
            is_new = False


def _wait_in_line(services: Services, inbox: Inbox, ticket: Ticket, in_line: Callable[[], None]) -> bool:
    """False if a copy of the message is waiting under another job."""
    waiting, incoming = inbox.read(ticket.path), ticket.incoming
    if waiting is None and inbox.add(ticket):
        in_line()
        if not (incoming.private or incoming.is_event):
            log_message(services, load_settings(services.store), with_files(services, ticket), lambda: None)
    elif incoming.message.attachments and (waiting is None or waiting.incoming.may_lack_files):
        inbox.update(ticket.path, lambda saved: setattr(saved, "incoming", incoming))
    return waiting is None or waiting.job.name == ticket.job.name


def _count_attempt(ticket: Ticket) -> None:
    ticket.attempts += 1


def _answer(services: Services, lease: Lease, ticket: Ticket, ahead: Future[Survey] | None = None) -> None:
    incoming = ticket.incoming
    record = conversation_record(services.store, incoming.conversation)
    state = record.read()
    if state.has_answered(incoming.message.ts, ticket.job.retried_at):
        return
    if ticket.attempts <= MAX_ATTEMPTS:
        try:
            turn = Turn(services, lease, ticket, state)
            return _log(turn.run(ahead.result() if ahead else survey(services, ticket)))
        except Malformed as error:
            # The worker drops a malformed job, and somebody is waiting for this one.
            raise ScrubjayError(str(error)) from error
    set_aside(services.store, ticket.job, f"Its turn failed {MAX_ATTEMPTS} times.")
    # An earlier attempt may have died with its apology posted.
    reply = LiveReply(
        services.platforms[incoming.channel.platform].surface(incoming),
        ticket.posted,
        save=lambda _: None,
        guard=lease.check,
        resumed=True,
        of_other_answers=state.own_messages,
        clock=services.clock,
    )
    posted = apologise(reply)
    record.update(lambda state: state.note_answered(incoming.message.ts, [message.ts for message in posted]))


def _log(report: Report) -> None:
    logger.info(
        "A turn ended.",
        extra={
            "conversation": report.incoming.conversation,
            "ts": report.incoming.message.ts,
            "type": message_type(report.incoming),
            "ok": report.fault is None,
            "tokens": report.tally().tokens,
            "seconds": round(report.seconds["delivered"], 3),
        },
    )
