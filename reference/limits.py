"""The page of limits, from the paragraphs that mark them in their constants' docstrings.

    MAX_FILE_BYTES = 25 * 2**20
    '''Limit (Files): A file may have {} MiB. Past it, the file is not kept, and the answer says so.'''

`{}` is the constant, `{.pages}` one of its fields, and `{OTHER}` another name in its module. A constant is
in bytes or in seconds, and is converted to the unit that follows it.
"""

import re
from collections.abc import Iterator
from datetime import timedelta
from functools import reduce
from typing import Any

from reference.markdown import capitalised, number, prose, table
from reference.source import Undescribed, details, sources
from scrubjay.core.errors import Malformed

INTRODUCTION = """\
These limits are fixed in the code. Those that you can change, such as questions per hour and tokens per \
day, are [settings](settings.md#budgets)."""
SUBJECTS = {
    "Requests": "",
    "Files": "",
    "The conversation": "",
    "Recall": "These bound what a turn is given before the model calls any tool.",
    "The context window": (
        "The prompt must also fit the model's window. Each part takes its share of the room that is still "
        "left. The tools come first, then the rules, the question and what was recalled. The conversation "
        "comes last."
    ),
    "Answers": "",
    "Memory": "",
    "Knowledge": "",
    "Search": "",
    "Imports": "",
    "The help desk": "",
    "Catch-ups and digests": "",
    "Built-in tools": "",
    "Added tools": "",
    "Jobs and storage": "",
}
"""The page's headings in order, each with its introduction."""
UNITS = {"MiB": 2**20, "GiB": 2**30, "million": 10**6, "minutes": 60, "hours": 3600, "days": 86400, "%": 0.01}
_MARK = "Limit ("
_FIRST = ("models", "memory", "documents", "turn", "core", "platforms", "tools")
"""Under each heading the limits of these packages come first, since members meet them most."""


def blocks() -> Iterator[str]:
    rows: dict[str, list[tuple[str, str]]] = {subject: [] for subject in SUBJECTS}
    for source in map(sources().__getitem__, sorted(sources(), key=_rank)):
        for constant in source.assignments().values() if _MARK in source.text else ():
            for paragraph in constant.docstring.split("\n\n"):
                if paragraph.startswith(_MARK):
                    subject, limit, past = read_limit(paragraph, constant.name, source.values)
                    rows[subject].append((limit, past))
    yield from ("# Limits", INTRODUCTION)
    for subject, introduction in SUBJECTS.items():
        yield from (f"## {subject}", introduction, table(("Limit", "Past it"), rows[subject]))
    yield from ("## Malformed input", prose(details(Malformed)))


def _rank(module: str) -> int:
    return (*_FIRST, package := module.partition(".")[0]).index(package)


def read_limit(paragraph: str, constant: str, values: dict[str, Any]) -> tuple[str, str, str]:
    """Return a limit's subject, the limit with its figures, and what happens past it."""

    def figure(found: re.Match[str]) -> str:
        name, *fields = found[1].split(".")
        value = reduce(getattr, fields, values[name or constant])
        amount = value.total_seconds() if isinstance(value, timedelta) else value
        return number(amount / UNITS.get(found[2].strip(), 1)) + found[2]

    text, figures = re.subn(r"\{([\w.]*)\}(%| \w+|)", figure, " ".join(paragraph.split()))
    parts = re.fullmatch(r"Limit \((.+?)\): (.+) Past it, (.+)", text)
    if not (figures and parts and parts[1] in SUBJECTS):
        raise Undescribed(
            f'Describe {constant} as "Limit (SUBJECT): ... {{}} UNIT. Past it, ...", with one of the '
            "subjects in reference/limits.py."
        )
    return parts[1], parts[2], capitalised(parts[3])
