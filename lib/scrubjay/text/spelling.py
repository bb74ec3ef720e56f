"""Guesses which known key, variable or command someone meant to type."""

import difflib
import re
from collections.abc import Iterable


def plain_key(key: str) -> str:
    """Return a key without the differences that are forgiven: case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", key).lower()


def closest(typed: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Return the known key that is most like the typed one, or "" if none reaches `likeness`, out of 1."""
    by_plain_key = {plain_key(key): key for key in known}
    matches = difflib.get_close_matches(plain_key(typed), by_plain_key, n=1, cutoff=likeness)
    return by_plain_key[matches[0]] if matches else ""
