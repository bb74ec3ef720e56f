"""After a lost connection, a look for questions in the channels that the scheduled run will not read now."""

import logging

from scrubjay.chat import Channel
from scrubjay.errors import Malformed
from scrubjay.history.cursor import cursor_record
from scrubjay.jobs.agenda import postponed
from scrubjay.jobs.backfill import ANSWER_WITHIN
from scrubjay.jobs.faults import log_fault, valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.jobs.messages import may_await_answer
from scrubjay.platforms.backlog import Backlog, Entry, Position, Threaded, waiting_out_limits
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.load import is_open_to_log
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

MAX_OUTLINE_PAGES = 5


class Reconnected(Payload):
    platform: str


def run_missed(delivery: Delivery, payload: Reconnected) -> None:
    if not (backlog := delivery.services.backlogs.get(payload.platform)):
        raise Malformed("The job names no platform that is set up.")
    try:
        _queue_missed_questions(delivery.services, backlog)
    except Unavailable:
        raise
    except PlatformError as fault:
        log_fault(delivery.services.platforms[payload.platform], "The look for missed questions", fault)


def _queue_missed_questions(services: Services, backlog: Backlog) -> None:
    if (settings := valid_settings(services.store)) is None:
        return
    since = backlog.position_at(services.clock.now() - ANSWER_WITHIN)
    tombstones = TOMBSTONES.at(services.store).read()
    quiet = postponed(services.store)
    for channel in backlog.channels_since(since):
        swept_from = cursor_record(services.store, channel.folder).read().start
        is_swept = swept_from is not None and swept_from <= since and channel.folder not in quiet
        if is_swept or not is_open_to_log(services, settings, channel):
            continue
        for entry in waiting_out_limits(services.clock)(_said_since, backlog, channel, since):
            is_kept = entry.message and not tombstones.cover(channel.folder, entry.message)
            if is_kept and entry.job and may_await_answer(services, entry):
                services.queue.put(entry.job)


def _said_since(backlog: Backlog, channel: Channel, since: Position) -> list[Entry]:
    """Oldest first."""
    try:
        pages = list(backlog.pages(channel, since))
        if isinstance(backlog, Threaded):
            roots = _threads_since(backlog, channel, since)
            pages += [page for root in roots for page in backlog.replies(channel, root, since)]
    except Unavailable:
        raise
    except PlatformError as fault:
        # Discord also lists forums, and the channels that are hidden from the bot.
        logger.debug("%s was not read for missed questions. %s", channel.folder, fault)
        return []
    return sorted((entry for page in pages for entry in page.entries), key=lambda entry: entry.position)


def _threads_since(backlog: Threaded, channel: Channel, since: Position) -> list[str]:
    """The roots of the threads that have a later reply. A root may be far older than that."""
    roots: list[str] = []
    before = None
    for _ in range(MAX_OUTLINE_PAGES):
        page = backlog.outline(channel, before)
        roots += [root for root, latest in page.threads.items() if latest > since]
        if page.is_last or not page.entries:
            break
        before = page.entries[0].position
    return roots
