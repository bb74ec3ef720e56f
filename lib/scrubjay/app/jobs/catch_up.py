"""`/catchup`: tells one person, privately, what was said in a channel while they were away."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from scrubjay.core.chat import Command, Incoming, Message, now
from scrubjay.core.clock import CATCH_UP_SECONDS
from scrubjay.core.errors import Denied
from scrubjay.core.layout import PRIVATE
from scrubjay.memory.archive import Wanted
from scrubjay.memory.context import Context
from scrubjay.models.agent import AgentError
from scrubjay.models.profiles import BYTES_PER_TOKEN
from scrubjay.models.usage import Account, Tally
from scrubjay.platforms.platform import Platform
from scrubjay.rules.settings import Settings
from scrubjay.storage.lease import Lease
from scrubjay.text import periods
from scrubjay.turn.digest import CATCH_UPS, INSTRUCTIONS, Digest, digest, sources
from scrubjay.turn.services import Services

MAX_MESSAGES = 5000
NEWCOMER_MESSAGES = 200
"""How many messages are summed up for someone who has never spoken in the channel."""
MAX_STEP_BYTES = 24_000
"""The most text that one model call is given, since models miss more of a longer text."""
MAX_ANSWER_CHARACTERS = 3000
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
    incoming = command.incoming
    platform = services.platforms[incoming.channel.platform]
    context = Context(services, incoming)
    context.settings.require_valid()
    if denied := context.refusal():
        return str(denied) or "Sorry, I am not available to you here."
    zone = context.zone() or UTC
    since = periods.start_of(command.argument, incoming.message.date.astimezone(zone))
    if command.argument.strip() and not since:
        return f"I could not tell how far back that is. Try {periods.EXAMPLES}."

    if not context.audience.sees_past:
        return "This channel does not show you its history, so I cannot sum it up for you."

    messages, period, is_whole, is_refused, may_lack_replies = _missed(context, since)
    if not messages:
        return (
            CANNOT_READ
            if is_refused
            else f"I found nothing that was said here{f' {period}' if period else ''}."
        )
    try:
        context.last_hour.update(lambda hour: hour.count(incoming.ref, settings, now()))
    except Denied as denied:
        return str(denied)
    summary = _sum_up(context, messages[-MAX_MESSAGES:])
    is_whole &= len(summary.messages) == len(messages)
    words = _in_words(platform, incoming, summary, period, zone, is_whole)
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


def _sum_up(context: Context, messages: Sequence[Message]) -> Digest:
    services, trigger, started, failed = context.workspace, context.trigger, time.monotonic(), True

    def ask(text: str) -> str:
        lease.check()
        said = model.ask(INSTRUCTIONS, text, lambda answer: len(answer) > MAX_ANSWER_CHARACTERS).answer
        if not said:
            raise AgentError("The model wrote no summary.")
        return said

    def may_go_on() -> bool:
        return not context.spent_limit(model.spent.tokens) and time.monotonic() < started + CATCH_UP_SECONDS

    with (
        Lease(services.store, f"{CATCH_UPS}/{trigger.sender}", services.config.lease_seconds) as lease,
        services.models.open(context.settings, trigger.channel.server, trigger.sender.id) as model,
    ):
        try:
            room = min(MAX_STEP_BYTES, model.profile().window * BYTES_PER_TOKEN // 2)
            summary, failed = digest(messages, ask, room, may_go_on), False
        finally:
            tally = model.spent + Tally(turns=1, errors=failed)
            account = Account.of(trigger)._replace(channel=PRIVATE)
            context.usage.update(lambda day: day.count(trigger.ref, account, tally))
    return summary


def _in_words(
    platform: Platform, incoming: Incoming, summary: Digest, period: str, zone: tzinfo, is_whole: bool
) -> str:
    def linked(words: str, message: Message | None) -> str:
        link = message and platform.link(incoming.channel, message.ts, message.thread)
        return f"[{words}]({link})" if link else ""

    first, count = summary.messages[0], len(summary.messages)
    date = f"{first.date.astimezone(zone):%d %b %Y, %H:%M %Z}".lstrip("0")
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
