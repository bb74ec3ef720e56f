"""Guesses a text's language from its function words, such as "the", "der" or "de". No I/O."""

import re
from functools import cache

from stop_words import AVAILABLE_LANGUAGES, get_stop_words


def language_of(text: str) -> str:
    """Return the likeliest language by its English name, such as "german". English wins a tie."""
    counts = function_word_counts(text)
    return max(counts, key=counts.__getitem__)


def function_word_counts(text: str) -> dict[str, int]:
    """Count how many of each language's function words a text has. English comes first."""
    words = set(re.findall(r"\w+", text.lower()))
    return {name: len(words & function_words(name)) for name in ("english", *AVAILABLE_LANGUAGES)}


@cache
def function_words(language: str) -> frozenset[str]:
    return frozenset(get_stop_words(language))
