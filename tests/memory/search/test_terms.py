import subprocess
import sys

import pytest

from scrubjay.text.terms import terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She was Painting the lakes", ["paint", "lake"]),
        ("bought, went", ["buy", "go"]),
        ("I won't", []),
        ("I won\u2019t", []),
        ("Don won", ["don", "win"]),
        ("max_retries=3", ["max", "retri", "3"]),
        ("東京で", ["東京", "京で", "東", "京"]),
        ("API設計", ["api", "設計", "設", "計"]),
        ("ที่นี่ดี", ["ที่นี่", "นี่ดี"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("ship 🚀", ["ship", "🚀"]),
        ("\ud800\0", []),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("CAFÉ", "cafe"),
        ("cafe\u0301", "café"),
        ("Straße", "STRASSE"),
        ("Łódź", "lodz"),
        ("İstanbul", "istanbul"),
        ("\uff21\uff30\uff29", "api"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("soft\u00adware", "software"),
        ("كِتَاب", "كتاب"),
    ],
)
def test_spellings_of_one_word_agree(one, other):
    assert terms(one) == terms(other) != []


def test_marks_that_change_the_word_are_kept():
    assert terms("ガス") != terms("カス")


def test_numpy_waits_for_the_first_search():
    script = """
import sys
from scrubjay.memory.search import HistorySearch
from scrubjay.text.terms import terms
HistorySearch(None), terms("café")
sys.exit("numpy" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
