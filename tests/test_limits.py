"""The manual's limits are the code's. limits.json names the constants of each row, in the row's order."""

import json
import re
from datetime import timedelta
from importlib import import_module
from operator import attrgetter

from tests.bot import ROOT

UNITS = {"MiB": 2**20, "GiB": 2**30, "million": 10**6, "minutes": 60, "days": 24 * 3600}


def numbers_in(cell):
    found = re.findall(r"(\d\.\d(?= s)|\d[\d,]*\d|\d) ?(\w*)", cell)
    return [float(digits.replace(",", "")) * UNITS.get(unit, 1) for digits, unit in found]


def values_of(names):
    """A name with no module is in that of the name before it."""
    module = None
    for name in names.split():
        path, constant = re.fullmatch(r"(?:([a-z][a-z_.]*)\.)?(_?[A-Z].*)", name).groups()
        module = import_module(f"scrubjay.{path}") if path else module
        value = attrgetter(constant)(module)
        yield value.total_seconds() if isinstance(value, timedelta) else value


def test_every_number_in_the_tables_is_that_of_its_constant():
    page = (ROOT / "docs/limits.md").read_text().partition("## The context window")[0]
    rows = dict(re.findall(r"^\| (?!Subject)(.*?) \| (.*?) \|", page, re.MULTILINE))
    constants = json.loads((ROOT / "tests/limits.json").read_text())
    assert {subject: numbers_in(cell) for subject, cell in rows.items()} == {
        subject: list(values_of(names)) for subject, names in constants.items()
    }
