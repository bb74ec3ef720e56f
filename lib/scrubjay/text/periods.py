"""Periods and time zones, as people type them."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

EXAMPLES = "`3h`, `2 days`, `yesterday`, `monday` or `2027-03-02`"
_HOURS = {
    **dict.fromkeys(("m", "min", "minute"), 1 / 60),
    **dict.fromkeys(("h", "hr", "hour"), 1),
    **dict.fromkeys(("d", "day"), 24),
    **dict.fromkeys(("w", "wk", "week"), 7 * 24),
    **dict.fromkeys(("mo", "month"), 31 * 24),
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FILLER = re.compile(r"\b(?:since|for|from|over|in|the|last|past|this|ago|an?)\b|[\"'`]|\.$")


def start_of(text: str, now: datetime) -> datetime | None:
    """Return when a typed period starts, or None. Days begin at midnight in the zone of `now`."""
    words = " ".join(_FILLER.sub(" ", text[:100].lower()).split())
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if (span := re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]+)?)? ?([a-z]+?)s?", words)) and span[2] in _HOURS:
        return now - timedelta(hours=float(span[1] or 1) * _HOURS[span[2]])
    if words in ("today", "morning", "yesterday"):
        return midnight - timedelta(days=1 if words == "yesterday" else 0)
    for number, name in enumerate(_WEEKDAYS):
        if words in (name, name[:3]):
            days = (now.weekday() - number) % 7
            return midnight - timedelta(days=7 if days == 0 and "last" in text.lower() else days)
    with suppress(ValueError):
        date = datetime.fromisoformat(words.upper())
        date = date if date.tzinfo else date.replace(tzinfo=now.tzinfo)
        return date if date.year >= 1970 and date <= now else None
    return None


def zone_named(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name.strip())
    except (KeyError, ValueError, OSError):
        return None
