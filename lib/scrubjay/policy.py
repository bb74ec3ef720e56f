"""What may be recorded, and which turns may reach the model. No I/O.

Every path asks here at the time that it acts. A deny list wins over an allow list.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from scrubjay.chat import Decision, Message, MessageType, Place, Reminder, Trigger
from scrubjay.errors import Denied
from scrubjay.layout import Folder
from scrubjay.settings import Settings
from scrubjay.tombstones import Tombstones

HOUR = timedelta(hours=1)
TokenLimit = Literal["budget", "share"]


@dataclass(frozen=True)
class LogRule:
    """The rule for what may be logged, and shown to the model, at one moment."""

    settings: Settings
    tombstones: Tombstones
    now: datetime

    def may_record(self, folder: Folder, message: Message) -> bool:
        days = self.settings.retention_days
        return not (
            is_ignored(self.settings, message.author.id)
            or self.tombstones.cover(folder, message)
            or (days and message.date < self.now - timedelta(days=days))
        )


@dataclass(frozen=True)
class Asker:
    id: str
    is_admin: bool = False
    outside_team: str | None = None
    roles: Collection[str] | None = ()
    """None if the platform would not say."""


@dataclass(frozen=True)
class Situation:
    """All that `admit` looks at."""

    log_rule: LogRule
    place: Place
    books: Sequence[str]
    """The books that the turn's audience may read."""
    asker: Asker
    can_reach: bool = True
    """For a reminder: the bot is in its channel. For a private one: its owner can still see that."""
    tokens_today: int = 0
    """What has been spent of the budget that the place draws on."""
    askers_tokens_today: int = 0
    """What counts against the asker's own limit in this place."""
    recent_turns: Sequence[datetime] = ()
    """When the asker's other turns began."""
    is_resumed: bool = False
    """An earlier attempt has begun the answer."""

    def spent_limit(self, spent_since: int = 0) -> TokenLimit | None:
        by_all, by_asker = self.tokens_today + spent_since, self.askers_tokens_today + spent_since
        return spent_limit(self.log_rule.settings, self.place.channel.server, self.asker, by_all, by_asker)


def admit(trigger: Trigger, situation: Situation) -> Denied | None:
    """Why the turn may not reach the model, or None if it may."""
    log_rule, settings = situation.log_rule, situation.log_rule.settings

    def denied(words: str) -> Denied:
        return Denied(words if trigger.expects_answer else "")

    if not is_open(settings, situation.place):
        return denied("Sorry, I am not available here.")
    if not may_ask(settings, situation.asker):
        # A reply in a thread may be meant for someone else, so it is refused in silence.
        if trigger.type is MessageType.REPLY:
            return denied("")
        return denied("Sorry, I am not available to you. An admin can change that.")
    if trigger.said and log_rule.tombstones.cover(trigger.channel.folder, trigger.said):
        return denied("That message was erased before I could answer it.")
    if isinstance(trigger, Decision) and trigger.books != tuple(situation.books):
        return denied("")
    if isinstance(trigger, Reminder) and not (situation.can_reach and trigger.book in situation.books):
        # A private reminder still shows its own text, since only its owner gets it and they wrote it.
        return Denied(trigger.fallback if trigger.private else "")
    if situation.is_resumed:
        return None
    spent, wait = situation.spent_limit(), _in_words(until_tomorrow(log_rule.now))
    if spent == "budget" and _spends_budget(trigger):
        return denied(f"Sorry, I have used up my budget for today. Please come back in {wait}.")
    if spent == "share":
        if _spends_budget(trigger):
            return denied(
                f"Sorry, you have used up your share of today's budget. Please come back in {wait}."
            )
        if isinstance(trigger, Reminder):
            # The reminder's own text is posted instead, so that reminders cannot spend the others' budget.
            return Denied(trigger.fallback)
    return (
        over_hourly_limit(settings, situation.recent_turns, log_rule.now) if trigger.expects_answer else None
    )


def spent_limit(
    settings: Settings, server: str | None, asker: Asker, by_all: int, by_asker: int
) -> TokenLimit | None:
    """Which limit today's tokens have reached: the server's budget, the asker's share of it, or neither."""
    if 0 < settings.of(server).daily_token_budget <= by_all:
        return "budget"
    return "share" if 0 < share_of(settings, server, asker) <= by_asker else None


def share_of(settings: Settings, server: str | None, asker: Asker) -> int:
    """The tokens that this person may spend in a day. 0 means no limit."""
    return 0 if asker.is_admin else settings.of(server).daily_tokens_per_user


def until_tomorrow(now: datetime) -> timedelta:
    return now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1) - now


def over_hourly_limit(settings: Settings, turns: Collection[datetime], now: datetime) -> Denied | None:
    limit, recent = settings.turns_per_user_per_hour, sorted(turn for turn in turns if turn > now - HOUR)
    if not 0 < limit <= len(recent):
        return None
    wait = _in_words(recent[-limit] + HOUR - now)
    return Denied(f"Sorry, you have reached your limit of {limit} an hour. Please come back in {wait}.")


def is_open(settings: Settings, place: Place) -> bool:
    """Whether the settings let the bot answer and log in this place."""
    channel, allow, deny = place.channel, settings.allow, settings.deny
    servers = {channel.server} - {None}
    channels = {channel.id, place.parent} - {None}
    # A broken file, or a thread whose parent is unknown, may hide a denial.
    if not settings.is_valid or (place.is_guess and deny.channels):
        return False
    if _any(servers, deny.servers) or _any(channels, deny.channels):
        return False
    if channel.is_dm:
        return settings.allow_dms and not (servers and allow.servers and not _any(servers, allow.servers))
    return all(
        _any(ids, listed) for ids, listed in ((servers, allow.servers), (channels, allow.channels)) if listed
    )


def is_ignored(settings: Settings, person_id: object) -> bool:
    """Whether this person's words must stay out of the log and away from the model."""
    return person_id in settings.deny.users


def may_ask(settings: Settings, asker: Asker) -> bool:
    allow, outsiders = settings.allow, settings.allow_outsiders
    if is_ignored(settings, asker.id) or asker.roles is None or _any(asker.roles, settings.deny.roles):
        return False
    is_welcome = outsiders if isinstance(outsiders, bool) else asker.outside_team in outsiders
    is_named = asker.id in allow.users or asker.is_admin
    if asker.outside_team and not (is_welcome or is_named):
        return False
    return is_named or _any(asker.roles, allow.roles) or not (allow.users or allow.roles)


def _spends_budget(trigger: Trigger) -> bool:
    """Whether a spent budget stops this turn. A single reminder and a decided approval still run."""
    if isinstance(trigger, Reminder):
        return trigger.repeats or trigger.is_chained
    return not isinstance(trigger, Decision)


def _any(ids: Collection[str | None], listed: Collection[str]) -> bool:
    return any(each in listed for each in ids)


def _in_words(wait: timedelta) -> str:
    minutes = max(1, math.ceil(wait.total_seconds() / 60))
    if minutes > 90:
        return f"{math.ceil(minutes / 60)} hours"
    return "1 minute" if minutes == 1 else f"{minutes} minutes"
