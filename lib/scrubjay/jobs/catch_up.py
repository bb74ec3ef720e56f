"""`/catchup`: tells one person, privately, what was said in a channel while they were away."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from scrubjay import policy
from scrubjay.agents.agent import AgentError
from scrubjay.chat import Command, Incoming, Message, now
from scrubjay.deadlines import CATCH_UP_SECONDS
from scrubjay.errors import ConfigError, Denied
from scrubjay.history.log import message_of
from scrubjay.layout import PRIVATE, ConversationRef, private_folder
from scrubjay.platforms.platform import Platform
from scrubjay.settings import Settings
from scrubjay.text import periods
from scrubjay.text.json_text import SHAPE_ERRORS
from scrubjay.text.time_zones import zone_named
from scrubjay.turn.archive import Wanted
from scrubjay.turn.digest import INSTRUCTIONS, Digest, digest, sources
from scrubjay.turn.drain import conversation_lease
from scrubjay.turn.fitting import BYTES_PER_TOKEN
from scrubjay.turn.load import load_standing
from scrubjay.turn.lookup import Lookup
from scrubjay.turn.one_off import OneOff
from scrubjay.turn.services import Services
from scrubjay.turn.state import Standing
from scrubjay.turn.usage import Account, Tally

MAX_MESSAGES = 5000
NEWCOMER_MESSAGES = 200
"""For someone who has never spoken in the channel."""
MAX_STEP_BYTES = 24_000
"""Models miss more of a longer text."""
MAX_ANSWER_CHARACTERS = 3000
CANNOT_READ = "I could not read this channel's history. If I am not in it yet, add me and ask again."
ONLY_LOGGED = "I could not read this channel's history just now, so that is only what I had heard."
NO_REPLIES = "I had not heard all of this, so replies in threads may be missing."


class _Missed(NamedTuple):
    messages: list[Message]
    """Oldest first."""
    period: str
    """In words. Empty for a newcomer."""
    is_whole: bool
    is_refused: bool
    """By the platform."""
    may_lack_replies: bool


def catch_up(services: Services, settings: Settings, command: Command) -> str:
    incoming = command.incoming
    platform = services.platforms[incoming.channel.platform]
    standing = load_standing(services, incoming)
    standing.settings.require_valid()
    if denied := policy.admit(incoming, standing.situation):
        return str(denied) or "Sorry, I am not available to you here."
    zone = zone_named(platform.time_zone(incoming.message.author)) or UTC
    since = periods.start_of(command.argument, incoming.message.date.astimezone(zone))
    if command.argument.strip() and not since:
        return f"I could not tell how far back that is. Try {periods.EXAMPLES}."

    if not standing.audience.sees_past:
        return "This channel does not show you its history, so I cannot sum it up for you."

    messages, period, is_whole, is_refused, may_lack_replies = _missed(services, standing, since)
    if not messages:
        return (
            CANNOT_READ
            if is_refused
            else f"I found nothing that was said here{f' {period}' if period else ''}."
        )
    try:
        standing.last_hour.update(lambda hour: hour.count(incoming.ref, settings, now()))
    except Denied as denied:
        return str(denied)
    summary = _sum_up(services, standing, messages[-MAX_MESSAGES:])
    is_whole &= len(summary.messages) == len(messages)
    words = _in_words(platform, incoming, summary, period, zone, is_whole)
    if is_refused:
        return f"{words}\n\n{ONLY_LOGGED}"
    if may_lack_replies:
        return f"{words}\n\n{NO_REPLIES}"
    return words


def _missed(services: Services, standing: Standing, since: datetime | None) -> _Missed:
    trigger, rule = standing.trigger, standing.situation.log_rule
    archive = Lookup(services, rule, standing.audience, standing.situation.place, trigger.destination).archive
    asker = trigger.sender.id
    start = since or archive.last_by(asker, trigger.channel.folder)
    period = archive.read(Wanted(since=start), MAX_MESSAGES + 1, latest=True, any_age=True)
    messages = []
    for found in period.found:
        with suppress(*SHAPE_ERRORS):
            messages.append(message_of(found.line))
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


def _sum_up(services: Services, standing: Standing, messages: Sequence[Message]) -> Digest:
    trigger, settings, started = standing.trigger, standing.settings, time.monotonic()
    conversation = ConversationRef(private_folder(trigger.sender, "catchup"))
    model, failed = OneOff(services, settings, conversation, trigger.channel.server), True

    def ask(text: str) -> str:
        lease.check()
        said = model.ask(INSTRUCTIONS, text, lambda answer: len(answer) > MAX_ANSWER_CHARACTERS).answer
        if not said:
            raise AgentError("The model wrote no summary.")
        return said

    def may_go_on() -> bool:
        is_spent = standing.situation.spent_limit(model.spent.tokens)
        return not is_spent and time.monotonic() < started + CATCH_UP_SECONDS

    with conversation_lease(services, conversation) as lease:
        try:
            summary = digest(
                messages, ask, min(MAX_STEP_BYTES, model.window * BYTES_PER_TOKEN // 2), may_go_on
            )
            failed = False
        finally:
            tally = model.spent + Tally(turns=1, errors=failed)
            account = Account.of(trigger)._replace(channel=PRIVATE)
            standing.usage.update(lambda day: day.count(trigger.ref, account, tally))
            with suppress(AgentError, ConfigError):
                model.clean_up()
    return summary


def _in_words(
    platform: Platform, incoming: Incoming, summary: Digest, period: str, zone: tzinfo, is_whole: bool
) -> str:
    def linked(words: str, message: Message | None) -> str:
        link = message and platform.link(incoming.channel, message.ts, message.thread)
        return f"[{words}]({link})" if link else ""

    first, count = summary.messages[0], len(summary.messages)
    date = f"{first.date.astimezone(zone):%d %b %Y, %H:%M %Z}".lstrip("0")
    covered = f"{count:,} message{'s' * (count > 1)}"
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
