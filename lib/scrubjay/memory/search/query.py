"""What a query asks for: its terms, the dates it names, and whether it asks for a time."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from scrubjay.memory.search.terms import MONTHS, terms

MAX_PERIODS = 8

_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|{'|'.join(month[:3] for month in MONTHS)}|sept)\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>20\d\d)(?!\d)"
# Most exact first. A bare month or year needs a preposition, as "may" and "2048" are words too.
_DATES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"\b{_YEAR}[-/年](?P<month>\d\d?)(?:[-/月](?P<day>\d\d?))?(?!\d)[月日]?",
        rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"\b(?:in|during|of|last|early|late) {_MONTH}",
        rf"\b(?:in|during|of) {_YEAR}",
    )
]
_ASKS_WHEN = re.compile(r"\W*(when|how long|(in |on )?(what|which) (year|month|day|date))\b")


class Period(NamedTuple):
    """A day, month or year. What the query left out is 0."""

    year: int
    month: int
    day: int


class Query(NamedTuple):
    terms: list[str]
    date_terms: set[str]
    """Those of the terms that only spell a date."""
    periods: list[Period]
    asks_when: bool
    text: str

    def without(self, labels: set[str]) -> str:
        """The text less each word that has only these terms."""
        return " ".join(
            word for word in self.text.split() if not ((own := set(terms(word))) and own <= labels)
        )


def parse(text: str) -> Query:
    periods = []
    rest = " ".join(text.lower().split())
    for pattern in _DATES:
        for match in pattern.finditer(rest):
            with suppress(ValueError):
                periods.append(_period(match.groupdict()))
                rest = rest.replace(match[0], " ")
    found = list(dict.fromkeys(terms(text)))
    date_terms = set(found) - set(terms(rest)) if periods else set()
    return Query(found, date_terms, periods[:MAX_PERIODS], bool(_ASKS_WHEN.match(text.lower())), text)


def _period(parts: dict[str, str | None]) -> Period:
    month = parts.get("month") or "0"
    number = int(month) if month.isdigit() else [name[:3] for name in MONTHS].index(month[:3]) + 1
    period = Period(int(parts.get("year") or 0), number, int(parts.get("day") or 0))
    date(period.year or 2000, number if parts.get("month") else 1, period.day or 1)  # Refuses 31 June.
    return period
