"""Threads: what was said in one, and questions that are answered in a thread of their own."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from itertools import islice

from scrubjay.core.chat import MAX_THREAD_MESSAGES, Channel, Destination, Incoming, Message, Revision
from scrubjay.memory.context import is_allowed
from scrubjay.memory.history.history import History
from scrubjay.platforms.backlog import ThreadChannels, thread_on
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.load import log_message
from scrubjay.turn.pending import PendingTurns
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

LOOK_BACK_MESSAGES = 50
"""Limit (The help desk): The question of a marked answer is looked for in the last {} messages before it.
Past it, the answer must be a reply to the question, or in its thread.
"""
_SKEW = timedelta(minutes=1)
"""How far the platform's clock may be ahead of ours."""


def forum_of(services: Services, channel: Channel) -> str | None:
    return _above(services, channel, lambda backlog: backlog.forum_of(channel))


def parent_of(services: Services, channel: Channel) -> str | None:
    return _above(services, channel, lambda backlog: backlog.parent_of(channel))


def _above(services: Services, channel: Channel, ask: Callable[[ThreadChannels], str | None]) -> str | None:
    backlog = services.backlogs.get(channel.platform)
    if channel.is_dm or not isinstance(backlog, ThreadChannels):
        return None
    try:
        return ask(backlog)
    except Unavailable:
        raise
    except PlatformError:
        return None


def said_before(
    services: Services, history: History, before: Destination, count: int | None
) -> list[Message]:
    """Return a channel's last `count` messages, or for None all of a thread, oldest first.

    Only the log has slash commands, and only the platform has what was said while nobody listened.
    """
    folder, platform, thread = (
        before.channel.folder,
        services.platforms[before.channel.platform],
        before.thread,
    )
    here = (m for m in history.log(folder).recent() if m.thread == thread or m.ts == thread)
    logged = list(islice((m for m in here if m.date < before.date), count or MAX_THREAD_MESSAGES))
    try:
        fetched = platform.history(before, count) if services.config.context_message_count else []
    except Unavailable:
        raise
    except PlatformError as error:
        logger.warning("A thread is read from the log alone. %s", error)
        fetched = []
    every = {each.ts: each for each in (*fetched, *logged)}
    return history.current(sorted(every.values(), key=lambda each: each.order), folder)


def thread_of(services: Services, history: History, incoming: Incoming) -> list[Message]:
    """Return the whole thread that a message or a command is in, as it is now."""
    now = {"date": services.clock.now() + _SKEW, "follows": "nothing", "thread": incoming.message.thread}
    return said_before(services, history, incoming.destination.model_copy(update=now), None)


def replies_to(services: Services, history: History, asked: Destination) -> list[Message]:
    """Return what has been said since a question: in its thread, or outside one as a reply to it."""
    now = asked.model_copy(update={"date": services.clock.now() + _SKEW, "follows": "nothing"})
    if asked.thread or parent_of(services, asked.channel):
        return [each for each in said_before(services, history, now, None) if each.date > asked.date]
    said = [m for m in said_before(services, history, now, LOOK_BACK_MESSAGES) if m.reply_to == asked.ts]
    if isinstance(services.backlogs.get(asked.channel.platform), ThreadChannels):
        thread = asked.channel.model_copy(update={"id": asked.ts})
        # Most questions have no thread, which the platform reports as a fault.
        with suppress(PlatformError):
            said += services.platforms[thread.platform].history(
                now.model_copy(update={"channel": thread}), LOOK_BACK_MESSAGES
            )
    return said


def with_its_thread(services: Services, revision: Revision) -> list[Revision]:
    """Repeat an edit or deletion for the thread that the message may have opened, which has a copy of it."""
    channel = revision.channel
    has_threads = isinstance(services.backlogs.get(channel.platform), ThreadChannels)
    if channel.is_dm or revision.ts == channel.id or not has_threads:
        return [revision]
    return [revision, revision.model_copy(update={"channel": channel.model_copy(update={"id": revision.ts})})]


def note_moved(services: Services, question: Incoming) -> None:
    """Record that a question was answered in its thread, so the sweep does not answer it in the channel."""
    record = CONVERSATIONS.at(services.store, question.conversation)
    record.update(lambda state: state.note_answered(question.message.ts, []))


def in_own_thread(services: Services, question: Incoming) -> Incoming:
    """In `threadChannels`, open a thread on the question and move it there. Elsewhere, leave it as it is."""
    backlog, channel = services.backlogs.get(question.channel.platform), question.channel
    is_posted = question.expects_answer and not question.message.is_command
    if channel.is_dm or not (is_posted and isinstance(backlog, ThreadChannels)):
        return question
    settings = load_settings(services.store)
    if channel.id not in settings.thread_channels or not _may_open(services, settings, question):
        return question
    if (thread := thread_on(backlog, channel, question.message)) == channel:
        return question
    log_message(services, settings, question, lambda: None)
    return question.model_copy(update={"channel": thread})


def _may_open(services: Services, settings: Settings, question: Incoming) -> bool:
    """Whether to open a thread: the asker is allowed, and the channel has not taken the question already."""
    store, ts = services.store, question.message.ts
    is_waiting = any(
        each.trigger.ref == question.ref for each in PendingTurns(store).each(question.conversation)
    )
    if is_waiting or CONVERSATIONS.at(store, question.conversation).read().has_answered(ts):
        return False
    return is_allowed_there(services, settings, question)


def is_allowed_there(services: Services, settings: Settings, question: Incoming) -> bool:
    place = services.platforms[question.channel.platform].place(question.channel, settings)
    return is_allowed(services, settings, question, place)
