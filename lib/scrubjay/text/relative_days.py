"""Keeps a word such as "tomorrow" true after its day has passed. No I/O.

Only a day word that stands alone is given a date. Any other wording is left as it was said.
"""

import re
from datetime import date, timedelta

from scrubjay.text.date_words import DATE_IN_DIGITS

_DAYS = {"yesterday": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_DAY = re.compile(rf"(?ai)\b(?:{'|'.join(_DAYS)})\b(?!['\u2019-])")
_COUNTS_FROM_IT = re.compile(
    r"(?i)\b(?:(?:day|night|week|fortnight|month|year|(?:mon|tues|wednes|thurs|fri|satur|sun)day)s?|ago)\b"
    r"|\b(?:after|before|from)\W+(?:yesterday|today|tonight|tomorrow)"
)
"""As in "the day after tomorrow" and "tomorrow week"."""


def names_a_day(text: str) -> bool:
    return bool(_DAY.search(text))


def with_dates(text: str, today: date) -> str:
    """Follow each day word with its date. `today` is the speaker's, in their own time zone."""
    if _COUNTS_FROM_IT.search(text):
        return text
    return _DAY.sub(lambda word: f"{word[0]} ({today + timedelta(_DAYS[word[0].lower()])})", text)


def changes_a_day(reworded: str, said: str) -> bool:
    """Whether a rewording names a day in a way that the speaker did not, and so may name another."""
    days = [*_DAY.findall(reworded), *(each[0] for each in DATE_IN_DIGITS.finditer(reworded))]
    is_cut_short = (
        _DAY.search(reworded) and _COUNTS_FROM_IT.search(said) and not _COUNTS_FROM_IT.search(reworded)
    )
    return bool(is_cut_short) or any(day.lower() not in said.lower() for day in days)
