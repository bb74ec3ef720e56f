"""Forums' posts, and questions that are answered in a thread of their own. Slack needs neither."""

import logging

from scrubjay.core.chat import Channel, Incoming, Revision
from scrubjay.core.layout import Folder, log_path
from scrubjay.memory.context import is_allowed
from scrubjay.platforms.backlog import ThreadChannels
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.load import log_message
from scrubjay.turn.pending import PendingTurns
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)


def forum_of(services: Services, channel: Channel) -> str | None:
    backlog = services.backlogs.get(channel.platform)
    if channel.is_dm or not isinstance(backlog, ThreadChannels):
        return None
    try:
        return backlog.forum_of(channel)
    except Unavailable:
        raise
    except PlatformError:
        return None


def is_help_post(services: Services, settings: Settings, channel: Channel) -> bool:
    forums = {name.removeprefix("#") for name in settings.help_forums}
    return bool(forums) and forum_of(services, channel) in forums


def opens_help_post(services: Services, incoming: Incoming) -> bool:
    """Whether this opens a post in a help forum, and its author may ask.

    A post's first message has the post's own id. Its author did not call the bot, and so hears no refusal.
    """
    if incoming.message.ts != incoming.channel.id or incoming.message.is_blank:
        return False
    settings = load_settings(services.store)
    return is_help_post(services, settings, incoming.channel) and _is_allowed_there(
        services, settings, incoming
    )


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
    if channel.is_dm or question.message.is_command or not isinstance(backlog, ThreadChannels):
        return question
    settings = load_settings(services.store)
    if channel.id not in settings.thread_channels or not _may_open(services, settings, question):
        return question
    try:
        thread = backlog.open_thread(channel, question.message)
    except Unavailable:
        raise
    except PlatformError as error:
        logger.warning("A question is answered in its channel, as no thread could be opened. %s", error)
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
    return _is_allowed_there(services, settings, question)


def _is_allowed_there(services: Services, settings: Settings, question: Incoming) -> bool:
    place = services.platforms[question.channel.platform].place(question.channel, settings)
    return is_allowed(services, settings, question, place)


def new_posts_in(services: Services, platform: str, name: str) -> list[Folder] | None:
    """A watched forum's open posts that have no log yet. None for any other channel, and for a log."""
    backlog = services.backlogs[platform]
    if "/" in name or not isinstance(backlog, ThreadChannels):
        return None
    try:
        posts = backlog.posts_in(name)
    except PlatformError:
        # The channel's own backfill meets the fault too, and reports it.
        return None
    if posts is None:
        return None
    return [post.folder for post in posts if services.store.stat(log_path(post.folder)) is None]
