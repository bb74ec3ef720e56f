"""A look at quiet channels, which writes nothing. Only one that has something to fetch gets a backfill.

After a lost connection, it is a look for questions in the channels that no backfill has read.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from pydantic import Field

from scrubjay.chat import Channel
from scrubjay.errors import Malformed
from scrubjay.history.cursor import cursor_record
from scrubjay.jobs.backfill import ANSWER_WITHIN, Target, has_work
from scrubjay.jobs.faults import log_fault, valid_settings
from scrubjay.jobs.kind import Delivery, Payload
from scrubjay.jobs.messages import question_in
from scrubjay.jobs.resting import queue_backfills
from scrubjay.platforms.backlog import Backlog, Entry, Position, Threaded, waiting_out_limits
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.load import is_open_to_log
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

LOOK_SECONDS = 10


class Visits(Payload):
    platform: str
    channels: list[str] = Field(default=[], max_length=100)
    """Empty after a lost connection."""


def run_visits(delivery: Delivery, payload: Visits) -> None:
    backlog = delivery.services.backlogs.get(payload.platform)
    if not (backlog and all(map(backlog.channel_id, payload.channels))):
        raise Malformed("The job names no channels of a platform that is set up.")
    if payload.channels:
        return visit(delivery.services, payload.platform, payload.channels, delivery.job.name)
    try:
        _queue_missed_questions(delivery.services, backlog)
    except Unavailable:
        raise
    except PlatformError as fault:
        log_fault(delivery.services.platforms[payload.platform], "The look for missed questions", fault)


def visit(services: Services, platform: str, channels: Sequence[str], run: str) -> None:
    """One that is slow or fails gets its backfill too, which reports the fault and holds up no other."""
    if (settings := valid_settings(services.store)) is None:
        return
    pool = ThreadPoolExecutor(len(channels), "visit")
    looks = {name: pool.submit(has_work, services, settings, Target(platform, name)) for name in channels}
    pool.shutdown(wait=False)
    ended = wait(looks.values(), LOOK_SECONDS).done
    busy = [name for name, look in looks.items() if look not in ended or look.exception() or look.result()]
    queue_backfills(services, platform, busy, run)


def _queue_missed_questions(services: Services, backlog: Backlog) -> None:
    """The message job knows whether each was answered already."""
    if (settings := valid_settings(services.store)) is None:
        return
    since = backlog.position_at(services.clock.now() - ANSWER_WITHIN)
    tombstones = TOMBSTONES.at(services.store).read()
    for channel in backlog.channels_since(since):
        swept_from = cursor_record(services.store, channel.folder).read().start
        if (swept_from is not None and swept_from <= since) or not is_open_to_log(
            services, settings, channel
        ):
            continue
        for entry in waiting_out_limits(services.clock)(_said_since, backlog, channel, since):
            is_kept = entry.message and not tombstones.cover(channel.folder, entry.message)
            if is_kept and entry.job and question_in(services, entry.job):
                services.queue.put(entry.job)


def _said_since(backlog: Backlog, channel: Channel, since: Position) -> list[Entry]:
    """Oldest first."""
    try:
        pages = list(backlog.pages(channel, since))
        if isinstance(backlog, Threaded):
            roots = [root for page in pages for root in page.threads]
            pages += [page for root in roots for page in backlog.replies(channel, root, since)]
    except Unavailable:
        raise
    except PlatformError as fault:
        # Discord also lists forums, and the channels that are hidden from the bot.
        logger.debug("%s was not read for missed questions. %s", channel.folder, fault)
        return []
    return sorted((entry for page in pages for entry in page.entries), key=lambda entry: entry.position)
