"""What may be recorded, and which turns may reach the model. No I/O.

Every path asks here at the time that it acts. A deny list wins over an allow list.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from scrubjay.core.chat import Decision, Message, MessageType, Place, Reminder, Trigger
from scrubjay.core.errors import Denied
from scrubjay.core.layout import Folder
from scrubjay.rules.settings import Settings
from scrubjay.rules.tombstones import Tombstones

HOUR = timedelta(hours=1)
TokenLimit = Literal["budget", "share"]
HelpPlace = Literal["forum", "channel"]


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


NOT_AVAILABLE_HERE = "Sorry, I am not available here."
NOT_AVAILABLE_TO_YOU = "Sorry, I am not available to you. An admin can change that."


def refusal(
    trigger: Trigger, rule: LogRule, place: Place, asker: Asker, books: Sequence[str], can_reach: bool = True
) -> Denied | None:
    """Return why the access lists keep a turn from the model, or None if they do not.

    `books` are those that its audience may read. `can_reach` is false for a reminder whose channel the bot
    has left, or for a private one whose owner can no longer see that channel.
    """
    if not is_open(rule.settings, place):
        return _denied(trigger, NOT_AVAILABLE_HERE)
    if not may_ask(rule.settings, asker):
        # A reply in a thread may be meant for someone else, so it is refused in silence.
        return Denied("") if trigger.type is MessageType.REPLY else _denied(trigger, NOT_AVAILABLE_TO_YOU)
    if trigger.said and rule.tombstones.cover(trigger.channel.folder, trigger.said):
        return _denied(trigger, "That message was erased before I could answer it.")
    if isinstance(trigger, Decision) and trigger.books != tuple(books):
        return Denied("")
    if isinstance(trigger, Reminder) and not (can_reach and trigger.book in books):
        # A private reminder goes to its owner alone, who has seen its text before.
        return Denied(trigger.fallback if trigger.private else "")
    return None


def over_limit(
    trigger: Trigger, rule: LogRule, spent: TokenLimit | None, recent_turns: Collection[datetime]
) -> Denied | None:
    """Return why a spent budget or the hourly limit keeps a turn from the model, or None if neither does."""
    come_back = f"Please come back in {_in_words(until_tomorrow(rule.now))}."
    if spent == "budget" and _spends_budget(trigger):
        return _denied(trigger, f"Sorry, I have used up my budget for today. {come_back}")
    if spent == "share" and _spends_budget(trigger):
        return _denied(trigger, f"Sorry, you have used up your share of today's budget. {come_back}")
    if spent == "share" and isinstance(trigger, Reminder):
        # Posting the reminder's own text keeps the promise, and costs the others nothing.
        return Denied(trigger.fallback)
    return over_hourly_limit(rule.settings, recent_turns, rule.now) if trigger.expects_answer else None


def _denied(trigger: Trigger, words: str) -> Denied:
    return Denied(words if trigger.expects_answer else "")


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


def is_server_open(settings: Settings, server: str) -> bool:
    allowed = settings.allow.servers
    return server not in settings.deny.servers and (server in allowed or not allowed)


def help_place(settings: Settings, place: Place) -> HelpPlace | None:
    """Return the kind of help place that this is, or is a thread in."""
    channels = {place.channel.id, place.parent}
    if _any(channels, settings.help_forums):
        return "forum"
    return "channel" if _any(channels, settings.of(place.channel.server).help_channels) else None


def is_ignored(settings: Settings, person_id: object) -> bool:
    """Whether this person's words must stay out of the log and away from the model."""
    return person_id in settings.deny.users


def is_history(settings: Settings, server: str | None, message: Message) -> bool:
    """Whether backfill and imports keep a message of this author."""
    return not message.is_from_other_bot or message.is_from_bot_among(settings.of(server).history_bots)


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
