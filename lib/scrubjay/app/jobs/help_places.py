"""Which messages in a help forum or a help channel the bot takes up with no mention."""

import re
from collections.abc import Sequence

from scrubjay.app.jobs.threads import is_allowed_there, parent_of, thread_of
from scrubjay.core.chat import Channel, Incoming, Message, Place
from scrubjay.memory.history.history import History
from scrubjay.memory.search.query import asks
from scrubjay.platforms.backlog import ThreadChannels
from scrubjay.platforms.standing import Standing
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.text.statements import MAX_CHARACTERS, is_chatter, only_asks, sentences_of
from scrubjay.turn.services import Services

_LINK_OR_CODE = re.compile(r"(?s)https?://\S+|```.*?(?:```|\Z)|`[^`\n]*`")


def help_place_of(services: Services, settings: Settings, channel: Channel) -> policy.HelpPlace | None:
    """As `Workspace.help_place`, with no call to the platform unless there are help places."""
    if channel.is_dm:
        return None
    kind = services.help_place(settings, place := Place.private(channel))
    if kind or not (settings.help_forums or settings.of(channel.server).help_channels):
        return kind
    return services.help_place(settings, place.model_copy(update={"parent": parent_of(services, channel)}))


def as_help_question(services: Services, settings: Settings, incoming: Incoming) -> Incoming | None:
    """Return the trigger for a message that did not call the bot, or None to leave it to people.

    Its author hears no refusal.
    """
    kind, message, channel = (
        help_place_of(services, settings, incoming.channel),
        incoming.message,
        incoming.channel,
    )
    if not kind or message.is_blank:
        return None
    has_posts = isinstance(services.backlogs.get(channel.platform), ThreadChannels)
    if has_posts and kind == "forum" and message.ts == channel.id:
        taken: Incoming | None = incoming.model_copy(update={"mentions_bot": True})
    elif _is_for_someone_else(incoming) or (is_chatter(message.whole_text) and not message.attachments):
        return None
    elif message.thread or parent_of(services, channel):
        taken = _as_follow_up(services, settings, incoming, kind)
    elif kind == "forum":
        taken = None if has_posts else incoming.model_copy(update={"mentions_bot": True})
    else:
        # Its own thread is its conversation, even where that is opened only for an answer.
        taken = incoming.model_copy(update={"answer_thread": message.ts}) if is_question(message) else None
    return taken if taken and is_allowed_there(services, settings, taken) else None


def is_question(message: Message) -> bool:
    text = _LINK_OR_CODE.sub(" ", message.whole_text[:MAX_CHARACTERS])
    return any(asks(each) or only_asks(each) for each in sentences_of(text) if not is_chatter(each))


def _is_for_someone_else(incoming: Incoming) -> bool:
    quoted = incoming.quoted
    return bool(incoming.named or (quoted and quoted.author.id != incoming.sender.id))


def _as_follow_up(
    services: Services, settings: Settings, incoming: Incoming, kind: policy.HelpPlace
) -> Incoming | None:
    """Take up what the author adds to their own thread, until a helper joins."""
    message, bot = incoming.message, services.platforms[incoming.channel.platform].bot().id
    thread = thread_of(services, History(services.store, settings), incoming)
    people = [each for each in thread if not each.is_bot] or [message]
    if people[0].author.id != message.author.id or _has_helper(services, settings, incoming, people):
        return None
    if kind == "forum" or any(each.author.id == bot for each in thread):
        return incoming.model_copy(update={"replies_to_bot": True})
    return incoming if is_question(message) else None


def _has_helper(services: Services, settings: Settings, incoming: Incoming, said: Sequence[Message]) -> bool:
    """Whether a helper has spoken in the thread since its author last called the bot."""
    channel, message = incoming.channel, incoming.message
    calls = [
        m.order for m in said if m.is_to_bot and m.author.id == message.author.id and m.order < message.order
    ]
    others = {m.author.id for m in said if not calls or m.order > calls[-1]} - {message.author.id}
    return any(
        services.standings.of(each, settings, channel.platform, channel.server) > Standing.MEMBER
        for each in others
    )
