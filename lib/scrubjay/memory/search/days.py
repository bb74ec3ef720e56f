"""Which days fall in a period that a query names."""

from contextlib import suppress
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from scrubjay.memory.search.corpus import date_of
from scrubjay.memory.search.query import Period
from scrubjay.text.json_text import Json

UNKNOWN_DAY = 0
_DAY_COUNT = 2**16
_EPOCH = date(1970, 1, 1)


def day_number(timestamp: object) -> int:
    try:
        number = (date.fromisoformat(str(timestamp)[:10]) - _EPOCH).days
    except ValueError:
        return UNKNOWN_DAY
    return number if 0 < number < _DAY_COUNT else UNKNOWN_DAY


def second_number(line: Json) -> int:
    """Unix time, or 0 if that is unknown."""
    with suppress(ValueError, OverflowError):
        seconds = int(date_of(line).timestamp())
        return seconds if 0 < seconds < 2**32 else 0
    return 0


def named_days(periods: list[Period], days_after: int = 0) -> NDArray[np.bool_]:
    """For each day number, whether it lies in one of the periods or just after."""
    named = np.zeros(_DAY_COUNT, bool)
    for period in periods:
        for year in [period.year] if period.year else range(2000, 2100):
            with suppress(ValueError):  # 29 February
                first = date(year, period.month or 1, period.day or 1)
                start = (first - _EPOCH).days
                named[start : start + (_day_after(period, first) - first).days + days_after] = True
    return named


def _day_after(period: Period, first: date) -> date:
    if period.day:
        return first + timedelta(1)
    if period.month:
        return (first + timedelta(31)).replace(day=1)
    return first.replace(year=first.year + 1)
