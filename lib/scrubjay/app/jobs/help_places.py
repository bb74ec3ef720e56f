"""Which messages in a help forum or a help channel the bot takes up with no mention."""

from collections.abc import Sequence
from datetime import timedelta

from scrubjay.app.jobs.helpers_replies import helpers_replies, waiting_for
from scrubjay.app.jobs.threads import is_allowed_there, parent_of, thread_of
from scrubjay.core.chat import Channel, Incoming, Message, Place
from scrubjay.memory.history.history import History
from scrubjay.platforms.backlog import ThreadChannels
from scrubjay.platforms.standing import Standing
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings
from scrubjay.text.statements import (
    closing_question,
    has_question,
    is_chatter,
)
from scrubjay.turn.services import Services

LATE = timedelta(minutes=1)
"""A question that is heard this long after it was asked may have a helper's answer already."""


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
    opens_post = message.ts == channel.id if has_posts else not (message.thread or _says_nothing(message))
    if kind == "forum" and opens_post:
        taken = _as_new(services, settings, incoming.model_copy(update={"mentions_bot": True}))
    elif _is_for_someone_else(incoming):
        return None
    elif message.thread or parent_of(services, channel):
        taken = _as_follow_up(services, settings, incoming, kind)
    elif kind == "channel" and has_question(message.whole_text):
        # A helper asks the person whom they are helping. An admin may be trying the bot out.
        is_helpers = _standing(services, settings, channel, message.author.id) is Standing.HELPER
        new = None if is_helpers else _as_new(services, settings, incoming)
        # Its own thread is its conversation, even where that is opened only for an answer.
        taken = new and new.model_copy(update={"answer_thread": message.ts})
    else:
        return None
    return taken if taken and is_allowed_there(services, settings, taken) else None


def _as_new(services: Services, settings: Settings, question: Incoming) -> Incoming | None:
    is_late = services.clock.now() - question.message.date > LATE
    return None if is_late and helpers_replies(services, settings, question.destination) else question


def _says_nothing(message: Message) -> bool:
    return is_chatter(message.whole_text) and not message.attachments


def _standing(services: Services, settings: Settings, channel: Channel, person: str) -> Standing:
    return services.standings.of(person, settings, channel.platform, channel.server)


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
    # Where a workflow has opened the thread, or its opening is deleted, the first to speak may be a helper.
    has_opened = people[0].ts in (message.thread, incoming.channel.id)
    if (
        not has_opened
        and _standing(services, settings, incoming.channel, message.author.id) is Standing.HELPER
    ):
        return None
    waiting = waiting_for(services, incoming.channel, [message])
    if any(each.corrector == message.author.id for _, each in waiting):
        return None
    # A plain "yes" says something only after a question of the bot's.
    last = [each for each in thread if each.order < message.order][-1:]
    if _says_nothing(message) and not any(m.author.id == bot and closing_question(m.text) for m in last):
        return None
    if kind == "forum" or any(each.author.id == bot for each in thread):
        return incoming.model_copy(update={"replies_to_bot": True})
    return incoming if has_question(message.whole_text) else None


def _has_helper(services: Services, settings: Settings, incoming: Incoming, said: Sequence[Message]) -> bool:
    """Whether a helper has spoken in the thread since its author last called the bot."""
    channel, message = incoming.channel, incoming.message
    calls = [
        m.order for m in said if m.is_to_bot and m.author.id == message.author.id and m.order < message.order
    ]
    others = {m.author.id for m in said if not calls or m.order > calls[-1]} - {message.author.id}
    return any(_standing(services, settings, channel, each) > Standing.MEMBER for each in others)
