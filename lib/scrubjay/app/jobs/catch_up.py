"""`/catchup`: tells one person, privately, what was said in a channel or a server while they were away."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from scrubjay.app.jobs.news import USUAL_PERIOD, gather
from scrubjay.app.jobs.summing import MAX_MESSAGES, Payer, sum_up
from scrubjay.core.chat import Channel, Command, Message, now
from scrubjay.core.commands import COMMANDS
from scrubjay.core.errors import Denied
from scrubjay.memory.archive import Wanted
from scrubjay.memory.context import Context
from scrubjay.models.agent import AgentError
from scrubjay.models.usage import Account
from scrubjay.platforms.platform import Platform
from scrubjay.rules.settings import Settings
from scrubjay.storage.lease import Lease
from scrubjay.text import periods
from scrubjay.turn.digest import CATCH_UPS, Digest, sources
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

NEWCOMER_MESSAGES = 200
"""How many messages are summed up for someone who has never spoken in the channel."""
CANNOT_READ = "I could not read this channel's history. If I am not in it yet, add me and ask again."
ONLY_LOGGED = "I could not read this channel's history just now, so that is only what I had heard."
NO_REPLIES = "I had not heard all of this, so replies in threads may be missing."


class _Missed(NamedTuple):
    messages: list[Message]
    """Oldest first."""
    period: str
    """The period in words, such as "since you last spoke". It is empty for a newcomer."""
    is_whole: bool
    is_refused: bool
    """Whether the platform refused to give the channel's history."""
    may_lack_replies: bool


def catch_up(services: Services, settings: Settings, command: Command) -> str:
    incoming = command.incoming.model_copy(update={"private": True})
    context = Context(services, incoming)
    context.settings.require_valid()
    if denied := context.refusal():
        return str(denied) or "Sorry, I am not available to you here."
    zone = context.zone() or UTC
    is_everywhere, typed = COMMANDS[command.name].without_switch(command.argument)
    since = periods.start_of(typed, incoming.message.date.astimezone(zone))
    if typed and not since:
        return f"I could not tell how far back that is. Try {periods.EXAMPLES}."
    try:
        return (_everywhere if is_everywhere else _here)(services, context, since, zone)
    except Denied as denied:
        return str(denied)


def _everywhere(services: Services, context: Context, since: datetime | None, zone: tzinfo) -> str:
    channel, until = context.trigger.channel, context.trigger.message.date
    if not channel.server:
        return "This DM belongs to no server. Give that command in one of the server's channels."
    since = since or until - USUAL_PERIOD
    news = gather(services, context.archive(), channel, since, until)
    if news.is_empty:
        return f"I found nothing new since {_date(since, zone)}."
    _count_turn(context)

    def summary_of(messages: Sequence[Message]) -> Digest | None:
        try:
            return _sum_up(services, context, messages)
        except AgentError as error:
            logger.warning("A catch-up goes without its summary. %s", error)
            return None

    return f"Since {_date(since, zone)}:\n\n{news.in_words(summary_of)}"


def _here(services: Services, context: Context, since: datetime | None, zone: tzinfo) -> str:
    if not context.audience.sees_past:
        return "This channel does not show you its history, so I cannot sum it up for you."

    messages, period, is_whole, is_refused, may_lack_replies = _missed(context, since)
    if not messages:
        return (
            CANNOT_READ
            if is_refused
            else f"I found nothing that was said here{f' {period}' if period else ''}."
        )
    _count_turn(context)
    summary = _sum_up(services, context, messages)
    is_whole &= len(summary.messages) == len(messages)
    words = _in_words(context.platform, context.trigger.channel, summary, period, zone, is_whole)
    if is_refused:
        return f"{words}\n\n{ONLY_LOGGED}"
    if may_lack_replies:
        return f"{words}\n\n{NO_REPLIES}"
    return words


def _missed(context: Context, since: datetime | None) -> _Missed:
    trigger, archive = context.trigger, context.archive()
    asker = trigger.sender.id
    start = since or archive.last_by(asker, trigger.channel.folder)
    period = archive.read(Wanted(since=start), MAX_MESSAGES + 1, latest=True, any_age=True)
    messages = [found.message for found in period.found]
    if not since:
        # Their last message may be one that the log lacks.
        start = max((m.date for m in messages if m.author.id == asker), default=start)
        messages = [m for m in messages if m.author.id != asker and m.date >= (start or m.date)]
    messages = [message for message in messages if not message.is_blank]
    if not start:
        return _Missed(messages[-NEWCOMER_MESSAGES:], "", True, period.is_refused, period.may_lack_replies)
    is_whole = period.is_refused or not period.whole_from or period.whole_from <= start
    words = "in that time" if since else "since you last spoke"
    return _Missed(messages, words, is_whole, period.is_refused, period.may_lack_replies)


def _count_turn(context: Context) -> None:
    """Raises Denied at the hourly limit."""
    context.last_hour.update(lambda hour: hour.count(context.trigger.ref, context.settings, now()))


def _sum_up(services: Services, context: Context, messages: Sequence[Message]) -> Digest:
    trigger = context.trigger
    payer = Payer(Account.of(trigger), trigger.ref, context.spent_limit)
    with Lease(services.store, f"{CATCH_UPS}/{trigger.sender}", services.config.lease_seconds) as lease:
        return sum_up(services, context.settings, trigger.channel.server, messages, payer, lease.check)


def _date(date: datetime, zone: tzinfo) -> str:
    return f"{date.astimezone(zone):%d %b %Y, %H:%M %Z}".lstrip("0")


def _in_words(
    platform: Platform, channel: Channel, summary: Digest, period: str, zone: tzinfo, is_whole: bool
) -> str:
    def linked(words: str, message: Message | None) -> str:
        link = message and platform.link(channel, message.ts, message.thread)
        return f"[{words}]({link})" if link else ""

    first, count = summary.messages[0], len(summary.messages)
    date = _date(first.date, zone)
    covered = f"{count:,} {'message' if count == 1 else 'messages'}"
    covered = f"{covered} {period}" if period and is_whole else f"The latest {covered}"
    heading = f"**{covered}**, from {linked(date, first) or date}."
    found = sources(summary.points, summary.messages)
    return "\n".join(
        [
            heading if is_whole else f"{heading} Any older ones were too many to read.",
            *(
                f"- {point} {linked('↗', source)}".rstrip()
                for point, source in zip(summary.points, found, strict=True)
            ),
        ]
    )
