"""Whom a statement is about: its speaker, or someone whom it names. No I/O."""

import re
from collections.abc import Iterable

import regex

from scrubjay.text.languages import function_word_counts
from scrubjay.text.terms import STOP_WORDS

_FIRST_PERSON = {
    "dutch": "ik mijn",
    "french": "je j mon ma mes",
    "german": "ich mein meine meinen meinem meiner",
    "italian": "io mio mia miei",
    "portuguese": "eu meu minha",
    "russian": "я мой моя моё мои меня",
    "spanish": "yo mi mis",
    "swedish": "jag min mitt mina",
}
_SPACED_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]]"


def is_about_speaker(text: str, *names: str) -> bool:
    """Whether a text is in the first person singular, or has one of its speaker's names."""
    return is_in_first_person(text) or bool(names_in(text, names))


def is_in_first_person(text: str) -> bool:
    """Whether a text says "I" or "my" in its own language. In Swedish "i" is "in", and in Italian "the"."""
    text = re.sub(r"(?i)\bi(?:\.e|/o)\b", "", text)
    words = set(re.findall(r"\w+", text.lower()))
    counts = function_word_counts(text) | {"english": len(words & STOP_WORDS)}
    likeliest = {language for language, count in counts.items() if count == max(counts.values())}
    if "english" in likeliest:
        is_surely_english = "i" in words and counts["english"] > 1
        if is_surely_english or "my" in words or re.search(r"\bI\b|^\W*i\b", text):
            return True
    # A lone "min" or "Mon" is more likely an English abbreviation.
    return any(
        counts[language] > 1 and not words.isdisjoint(_FIRST_PERSON[language].split())
        for language in likeliest & _FIRST_PERSON.keys()
    )


def names_in(text: str, names: Iterable[str]) -> list[str]:
    """Find the names that a text has as whole words, as it spells them. "will" is no name, but "Will" is."""
    lower = text.lower()
    found = (
        word
        for name in sorted({name for name in names if len(name) > 1 and name.lower() in lower})
        for word in regex.findall(
            rf"(?iV1)(?<!{_SPACED_LETTER}){regex.escape(name)}(?!{_SPACED_LETTER})", text
        )
    )
    return list(dict.fromkeys(word for word in found if word not in STOP_WORDS))
