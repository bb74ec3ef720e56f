"""Periods and time zones, as people type them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scrubjay.text.date_words import DATE_IN_DIGITS, LANGUAGES, Word, languages_for, tokens_of, words_in
from scrubjay.text.languages import function_word_counts

EXAMPLES = "`3h`, `2 days`, `yesterday`, `monday` or `2027-03-02`"
MAX_CHARS = 2000
"""Dates are looked for in this much of a text."""
MAX_PERIODS = 8
"""Limit (Search): A query may name {} dates. Past it, the rest do not count as dates."""

_HOURS = {"minute": 1 / 60, "hour": 1, "day": 24, "week": 7 * 24, "month": 31 * 24, "year": 366 * 24}
_FILLER = re.compile(r"\b(?:since|for|from|over|in|on|the|this)\b|^\s*[\"'`]|[\"'`.]+\s*$")
_NEARBY_CHARS = 40
"""How much text on each side of a word tells its language. Further off, there may be a pasted error."""


class Period(NamedTuple):
    """A span of time that a text names. It includes `start`, and does not include `end`."""

    start: datetime
    end: datetime
    words: str = ""
    """The part of the text that named it, as it was typed."""
    yearly: bool = False
    """Whether it is a month, or a day of one, with no year. The span is then its latest occurrence."""

    def occurrences(self, since: datetime) -> list[tuple[datetime, datetime]]:
        """Return the span, and then the same days of each earlier year that it may mean, back to `since`."""
        spans = [(self.start, self.end)]
        day = self.start.day if self.end.date() - self.start.date() == timedelta(1) else None
        for year in range(self.start.year - 1, since.year - 2, -1) if self.yearly else ():
            with suppress(ValueError):  # 29 February
                earlier = _dated(year, self.start.month, day, self.start)
                spans += [(earlier.start, earlier.end)] if earlier.end > since else []
        return spans


def periods_in(text: str, now: datetime) -> list[Period]:
    """Find the periods that a text names, in its order, in the zone of `now`. Future ones are left out."""
    text = text[:MAX_CHARS]
    tokens = tokens_of(text)
    phrases = [
        (words, read, language)
        for language in languages_for(text)
        for words, read in _phrases(words_in(text, tokens, language))
    ]
    taken: set[int] = set()
    found: dict[int, list[Period]] = {}
    # The longest reading of a place wins, so that "next Tuesday" is not also "Tuesday".
    for words, read, language in sorted(phrases, key=lambda each: each[0][0].start - each[0][-1].end):
        start, end = words[0].start, words[-1].end
        if taken.isdisjoint(range(start, end)) and _is_written_in(language, text, words):
            taken.update(range(start, end))
            found[start] = [each._replace(words=text[start:end]) for each in _read(text, words, read, now)]
    return [each for start in sorted(found) for each in found[start]][:MAX_PERIODS]


def start_of(text: str, now: datetime) -> datetime | None:
    """Return when a typed period starts, or None. Days begin at midnight in the zone of `now`.

    The whole text is the period, so `3h`, `week`, `mon` and `march` are enough.
    """
    text = " ".join(_FILLER.sub(" ", text[:100].lower()).split())
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.upper())
        moment = moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
        return moment if moment.year >= 1970 and moment <= now else None
    text = "today" if text == "morning" else re.sub(r"(?<=\d)(?!st|nd|rd|th|er)(?=[a-z])", " ", text)
    tokens = tokens_of(text)
    for language in languages_for(text):
        words = words_in(text, tokens, language)
        with suppress(OverflowError):
            if length := _length_of([each for each in words if each.kind not in "ILPSAao"]):
                return _before(now, length)
        if len(words) == 1 and words[0].kind in "MmwY":
            read = _weekday if words[0].kind == "w" else _calendar_date
            return next((each.start for each in _read(text, words, read, now)), None)
    periods = periods_in(text, now)
    return periods[0].start if len(periods) == 1 else None


def zone_named(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name.strip())
    except (KeyError, ValueError, OSError):
        return None


def _length_of(words: list[Word]) -> timedelta | None:
    """Read words as a length of time. To catch up on "last week" is to go seven days back."""
    kinds = "".join(each.kind for each in words)
    if re.fullmatch("[Nn]?U", kinds):
        return timedelta(hours=(words[0].number if kinds != "U" else 1) * _HOURS[words[-1].unit])
    if kinds == "R" and words[0].unit in ("week", "month"):
        return timedelta(hours=max(words[0].number, 1) * _HOURS[words[0].unit])
    return None


def _before(now: datetime, length: timedelta) -> datetime:
    # In UTC, since a zone's own arithmetic is an hour out across a change of the clocks.
    return (now.astimezone(UTC) - length).astimezone(now.tzinfo)


def _is_written_in(language: str, text: str, words: list[Word]) -> bool:
    """Whether the text around a lone word fits its language: "hier" is yesterday only in French."""
    is_lone = sum(each.kind not in "NY," for each in words) == 1
    start, end = words[0].start, words[-1].end
    if language == "english" or LANGUAGES[language].script != "Latin" or not is_lone:
        return True
    if len(words) == 1 and " " in text[start:end]:
        return True
    around = f"{text[max(0, start - _NEARBY_CHARS) : start]} {text[end : end + _NEARBY_CHARS]}"
    counts = function_word_counts(around)
    return 2 * counts[language] >= max(counts[name] for name in LANGUAGES)


_Parts = dict[str, Word]
"""The words of one phrase by their kind. An abbreviation or a number in words counts as the plain kind."""
_Reader = Callable[[_Parts, str, datetime], Iterator[Period]]


def _read(text: str, words: list[Word], read: _Reader, now: datetime) -> list[Period]:
    parts = {{"m": "M", "K": "M", "w": "W", "n": "N"}.get(each.kind, each.kind): each for each in words}
    if "X" in parts:
        return []
    periods = []
    with suppress(ValueError, OverflowError):  # 31 June, or 9999 years ago
        periods = [each for each in read(parts, text, now) if each.start <= now]
    return [Period(each.start, now) for each in periods] if "S" in parts else periods


def _in_digits(parts: _Parts, text: str, now: datetime) -> Iterator[Period]:
    if not (match := DATE_IN_DIGITS.fullmatch(text[parts["D"].start : parts["D"].end].lower())):
        return
    if match["year"]:
        day = int(match["day"]) if match["day"] else None
        yield _dated(int(match["year"]), int(match["month"] or match["only"]), day, now)
        return
    first, second = int(match["first"]), int(match["second"])
    # With slashes, some countries put the day first and some the month.
    for day, month in dict.fromkeys([(first, second), *([(second, first)] if match["mark"] == "/" else [])]):
        with suppress(ValueError):
            yield _dated(int(match["last"]), month, day, now)


def _calendar_date(parts: _Parts, text: str, now: datetime) -> Iterator[Period]:
    if "M" not in parts:
        yield _span(date(int(parts["Y"].number), 1, 1), "year", now)
        return
    month, day = int(parts["M"].number), parts["N"].number if "N" in parts else None
    if day is not None and day % 1:
        return
    day = None if day is None else int(day)
    if "Y" in parts:
        yield _dated(int(parts["Y"].number), month, day, now)
    elif "R" in parts and parts["R"].unit == "year":
        yield _dated(now.year - int(parts["R"].number), month, day, now)
    else:
        # Eight years always hold a 29 February.
        for year in range(now.year, now.year - 9, -1):
            with suppress(ValueError):
                period = _dated(year, month, day, now)
                if (period.end if "L" in parts else period.start) <= now:
                    yield period._replace(yearly="L" not in parts)
                    return


def _weekday(parts: _Parts, text: str, now: datetime) -> Iterator[Period]:
    back = now.weekday() - parts["W"].number
    if "R" in parts and parts["R"].unit == "week":
        back += 7 * parts["R"].number
    else:
        back = back % 7 or (7 if "L" in parts else 0)
    yield _span(now.date() - timedelta(back), "day", now)


def _units_back(parts: _Parts, text: str, now: datetime) -> Iterator[Period]:
    """Read "yesterday", "last month" or "3 weeks ago" as a whole day, month or week of the calendar."""
    unit = (parts.get("R") or parts["U"]).unit
    counted = parts.get("R") or parts.get("N")
    # "The last day" and "the last minute" are seldom yesterday and a minute ago.
    if not counted and _HOURS[unit] <= _HOURS["day"]:
        return
    number = counted.number if counted else 1
    if unit in ("month", "year"):
        year, month = divmod(now.year * 12 + now.month - 1 - int(number * (12 if unit == "year" else 1)), 12)
        yield _span(date(year, month + 1, 1), unit, now)
    else:
        yield _span((now - timedelta(hours=number * _HOURS[unit])).date(), unit, now)


def _until_now(parts: _Parts, text: str, now: datetime) -> Iterator[Period]:
    number = parts["N"].number if "N" in parts else 1
    yield Period(_before(now, timedelta(hours=number * _HOURS[parts["U"].unit])), now)


_OF_A_YEAR = "(?:,?o?Y(?![Uz])|o?R)"
_FORMS: list[tuple[str, _Reader]] = [
    ("D", _in_digits),
    ("(?:YU|Ro?)?K(?:NU)?", _calendar_date),
    (f"[IL]?(?:N,?o?[Mm]|[Mm],?N(?![Uz])){_OF_A_YEAR}?", _calendar_date),
    # A month or a year alone needs a word that leads to it, as "March" and "2024" are other things too.
    (
        "[Io]?[Mm],?o?Y(?![Uz])|[Io]?Mo?R|[Io]?M[Li]|(?:I?L|I|(?<=[SX]))[Mm](?!N(?![Uz]))|oM(?!N)",
        _calendar_date,
    ),
    ("(?:[Io]|(?<=[SX]))Y(?![Uz])|Yi", _calendar_date),
    ("Ro?W|Wo?R|L[Ww]|W[LX]?", _weekday),
    ("(?:[LP][Nn]|NL|P)U", _until_now),
    ("(?:R|LU|UL)(?!oM)|A[Nn]U|[Nn]Ua", _units_back),
]
"""Each way to name a period, as a pattern over the kinds of `Word`. The first that fits is taken."""
_PHRASE = re.compile("[SX]?(?:" + "|".join(f"({pattern})" for pattern, _ in _FORMS) + ")")


def _phrases(words: list[Word]) -> Iterator[tuple[list[Word], _Reader]]:
    for match in _PHRASE.finditer("".join(each.kind for each in words)):
        phrase = words[match.start() : match.end()]
        yield phrase, _FORMS[(match.lastindex or 1) - 1][1]
    # Chinese, Japanese and Korean follow a year with its unit, where other languages would mean an amount.
    for year, unit in pairwise(words):
        if year.kind == "Y" and unit.unit == "year" and unit.kind == "U" and year.end == unit.start:
            yield [year, unit], _calendar_date


def _dated(year: int, month: int, day: int | None, now: datetime) -> Period:
    return _span(date(year, month, 1 if day is None else day), "month" if day is None else "day", now)


def _span(day: date, unit: str, now: datetime) -> Period:
    """Return the week, month or year that holds a day, or else the day. A week starts on Monday."""
    first, after = day, day + timedelta(1)
    if unit == "week":
        first = day - timedelta(day.weekday())
        after = first + timedelta(7)
    elif unit == "month":
        first = day.replace(day=1)
        after = (first + timedelta(31)).replace(day=1)
    elif unit == "year":
        first, after = date(day.year, 1, 1), date(day.year + 1, 1, 1)
    return Period(datetime.combine(first, time(), now.tzinfo), datetime.combine(after, time(), now.tzinfo))


def units_in(text: str, language: str) -> list[str]:
    """Find the words that name a unit of time, such as "day", as they were typed."""
    words = words_in(text, tokens_of(text[:MAX_CHARS]), language) if language in LANGUAGES else []
    return [text[word.start : word.end] for word in words if word.kind == "U"]
