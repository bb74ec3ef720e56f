"""Finds the words that dates are made of, in many languages. The vocabulary is dateparser's.

dateparser's own search is not used, since it reads "we" as Wednesday and "12.04" as a date, and takes over a
second on a long text.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import regex

from scrubjay.text.terms import MONTHS

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
UNITS = ("minute", "hour", "day", "week", "month", "year")


class Word(NamedTuple):
    """A word or a fixed phrase. Its kind is one character, so that a pattern can match a row of words.

    M  a month, numbered from 1   m  its abbreviation      K  a month that is nothing else, as 3月 is
    W  a weekday, from 0          w  its abbreviation      U  a unit, such as "days"
    N  a number in digits         n  a number in words     Y  a year
    D  a date in digits           R  `number` units back, as "yesterday" or "last week" is
    I  "in"                       i  "in", after its month o  "of"
    L  "last"                     P  "past"                S  "since"
    A  "ago", before its number   a  "ago", after its unit X  "next", "every" or "until": not what follows
    z  a unit of something else   ,  a comma or full stop  -  any other word
    """

    kind: str
    number: float = 0
    unit: str = ""
    start: int = 0
    end: int = 0


class Language(NamedTuple):
    code: str
    script: str
    joining: str
    """The words that dateparser lacks, as `KIND:word,word`. An underscore stands for a space."""


LANGUAGES = {
    "english": Language(
        "en",
        "Latin",
        "I:in,during,early,late,mid o:of,from L:last,previous P:past S:since,after "
        "X:next,coming,every,each,before,until,till z:ms,bytes,kb,mb,gb,px,lines,rows,files,steps",
    ),
    "spanish": Language(
        "es",
        "Latin",
        "I:en,durante L:pasado,pasada,último,últimos,últimas S:desde,desde_el A:hace "
        "X:próximo,cada,todos_los,que_viene",
    ),
    "french": Language(
        "fr",
        "Latin",
        "I:en o:de,d' L:dernier,dernière,derniers,dernières S:depuis,depuis_le A:il_y_a X:prochain,chaque",
    ),
    "german": Language(
        "de",
        "Latin",
        "I:im,anfang,mitte,ende o:vom L:letzte,letzten,letzter,letztem,vergangene,vergangenen S:seit A:vor "
        "X:nächsten,kommenden,jeden,bis",
    ),
    "portuguese": Language(
        "pt", "Latin", "I:em L:passado,passada,último,última,últimos,últimas S:desde A:há X:próximo,próxima"
    ),
    "italian": Language(
        "it", "Latin", "I:a,ad,in,nel o:di,del L:scorso,scorsa,ultimi,ultime S:da,dal X:prossimo,ogni"
    ),
    "dutch": Language("nl", "Latin", "I:in L:vorige,afgelopen S:sinds X:volgende,komende,elke"),
    "swedish": Language("sv", "Latin", "I:i,under L:förra,senaste X:nästa,varje"),
    "polish": Language("pl", "Latin", "I:w,we L:zeszły,zeszłą,zeszłym,ostatni,ostatnich S:od X:przyszły"),
    "turkish": Language("tr", "Latin", "i:ayında,'ta,'te,'da,'de L:geçen,son X:gelecek,her"),
    "indonesian": Language("id", "Latin", "I:pada,di S:sejak X:depan,setiap"),
    "russian": Language(
        "ru",
        "Cyrillic",
        "I:в,во L:прошлый,прошлую,прошлое,прошлом,последние S:с,со X:следующий,следующую,каждый,каждую,до",
    ),
    "ukrainian": Language(
        "uk",
        "Cyrillic",
        "I:в,у L:минулого,минулої,минулий,останні S:з X:наступного,наступний,до",
    ),
    "arabic": Language("ar", "Arabic", "I:في L:الماضي A:قبل,منذ X:القادم,كل"),
    "hindi": Language("hi", "Devanagari", "i:में L:पिछले X:अगले,हर"),
    "japanese": Language("ja", "Han", "o:の L:過去 X:来週,来週の,毎週,来年,来年の"),
    "chinese": Language("zh", "Han", "o:的 L:过去,最近,上个 X:下,下个,每,明年"),
    "korean": Language("ko", "Hangul", "L:지난,최근 a:전 X:다음,다음_주,매주,내년"),
}
_MORE: dict[str, dict[str, Word]] = {
    "en": {
        **dict.fromkeys(("w", "wks"), Word("U", unit="week")),
        **dict.fromkeys(("this morning", "this afternoon"), Word("R", 0, "day")),
        "mos": Word("U", unit="month"),
        "last night": Word("R", 1, "day"),
    },
    "es": {name: Word("n", n) for n, name in enumerate(("dos", "tres", "cuatro", "cinco", "seis"), 2)},
    "zh": {"两": Word("n", 2), **{name: Word("n", n) for n, name in enumerate("一二三四五六七八九十", 1)}},
    "ja": {"去年": Word("R", 1, "year")},
}
_IN_A_MONTH = {"ru": "е", "uk": "і"}
"""The last letter of a month after "in". dateparser has only the form that follows a day's number."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
_LETTERS = rf"[[\w\p{{M}}]--[{_UNSPACED}]]+"
# A version, a path or an address is one token, so that no part of it is read as a date.
_TOKEN = regex.compile(rf"(?V1)[$#@/\\]?{_LETTERS}(?:[-.:/\\@=+]{_LETTERS})*|\S")
_HANGUL = regex.compile(r"\p{Hangul}{2}")
_NUMBER = re.compile(r"([0-9]{1,4}(?:\.[0-9]+)?)|([0-9]{1,2})(?:st|nd|rd|th|er|º)")
DATE_IN_DIGITS = re.compile(
    r"(?P<year>20[0-9]{2})(?:[-/](?P<month>[0-9]{1,2})[-/](?P<day>[0-9]{1,2})(?:t[0-9].*)?|-(?P<only>[0-9]{2}))"
    r"|(?P<first>[0-9]{1,2})(?P<mark>[./])(?P<second>[0-9]{1,2})(?P=mark)(?P<last>20[0-9]{2})"
)
_MAY_THE_VERB = re.compile(r"may\s+(?!(?:about|and|or|when|with|on|in|at|of|last|this)\b)[a-z]")

Token = tuple[str, Word]
"""A token in lower case, and what it is in every language."""


def tokens_of(text: str) -> list[Token]:
    return [
        (token := _folded(match[0]), Word(*_any_language(token), "", *match.span()))
        for match in _TOKEN.finditer(text)
    ]


def languages_for(text: str) -> list[str]:
    """Name the languages whose script a text uses. English is always the first."""
    return [
        name for name, each in LANGUAGES.items() if name == "english" or _script(each.script).search(text)
    ]


def words_in(text: str, tokens: list[Token], language: str) -> list[Word]:
    """Read a text's tokens as words of one language, taking the longest phrase at each place."""
    phrases, words, at = _phrases(language), [], 0
    while at < len(tokens):
        token, word = tokens[at]
        length = 1
        if token in phrases and not _only_looks_like_one(text, word.start):
            for phrase, meaning in phrases[token]:
                if phrase == [each for each, _ in tokens[at : at + len(phrase)]]:
                    length = len(phrase)
                    word = meaning._replace(start=word.start, end=tokens[at + length - 1][1].end)
                    break
        words.append(word)
        at += length
    return words


def _only_looks_like_one(text: str, at: int) -> bool:
    """Whether what starts here is the verb "may", or the middle of a Korean word."""
    return bool(_MAY_THE_VERB.match(text, at) or (at and _HANGUL.match(text, at - 1)))


def _folded(token: str) -> str:
    return "'" if token == "\N{RIGHT SINGLE QUOTATION MARK}" else token.lower()


def _any_language(token: str) -> tuple[str, float]:
    if number := _NUMBER.fullmatch(token):
        value = float(number[1] or number[2])
        # 2000 is far more often an amount than a year.
        return "Y" if len(token) == 4 and 2000 < value < 2100 else "N", value
    if DATE_IN_DIGITS.fullmatch(token):
        return "D", 0
    return "," if token in ",." else "-", 0


@cache
def _script(name: str) -> regex.Pattern[str]:
    return regex.compile(rf"\p{{{name}}}")


@cache
def _phrases(language: str) -> dict[str, list[tuple[list[str], Word]]]:
    """Index a language's phrases by their first token, longest first."""
    # Imported here because it takes longer than all else in this module.
    from dateparser.languages.loader import LocaleDataLoader

    code, _, joining = LANGUAGES[language]
    meanings = dict(_vocabulary(LocaleDataLoader().get_locale(code).info)) | _MORE.get(code, {})
    for row in joining.split():
        meanings |= dict.fromkeys(row[2:].replace("_", " ").split(","), Word(row[0]))
    index: dict[str, list[tuple[list[str], Word]]] = {}
    for spelling, word in sorted(meanings.items(), key=lambda each: -len(each[0])):
        phrase = [token for token, _ in tokens_of(spelling)]
        index.setdefault(phrase[0], []).append((phrase, word))
    return index


def _vocabulary(info: dict[str, Any]) -> Iterator[tuple[str, Word]]:
    """Yield each spelling that dateparser has for a language. Of two meanings, the later one counts."""
    for rule in info.get("simplifications", ()):
        for pattern, number in rule.items():
            if str(number).isdigit() and (forms := re.fullmatch(r"(\w+)(?:\(([\w|]+)\))?", pattern)):
                yield from ((forms[1] + end, Word("n", int(number))) for end in (forms[2] or "").split("|"))
    for kind, names, first in ("M", MONTHS, 1), ("W", WEEKDAYS, 0):
        for number, name in enumerate(names, first):
            yield from ((each, Word(it, number)) for each, it in _names(info, name, kind))
    for unit in UNITS:
        yield from ((each.lower(), Word("U", unit=unit)) for each in info[unit])
    yield from ((each.lower(), Word("z")) for each in info["second"] if len(each) > 1)
    yield from ((each, Word("o")) for each in info.get("pertain", ()))
    yield from ((each, Word("a")) for each in info.get("ago", ()))
    for meaning, spellings in info["relative-type"].items():
        if back := re.fullmatch(r"(\d) (day|week|month|year) ago", meaning):
            yield from ((each.lower(), Word("R", int(back[1]), back[2])) for each in spellings)


def _names(info: dict[str, Any], name: str, kind: str) -> Iterator[tuple[str, str]]:
    """Yield the spellings of a month or weekday, each with its kind."""
    spellings = [each.lower() for each in info[name]]
    for each in spellings:
        if each[-1] in "月월":
            yield from [(each, "K")] if kind == "M" else []
        elif len(each) < (2 if info.get("no_word_spacing") else 3):
            continue
        elif not any(other.startswith(each) and len(other) > len(each) + 1 for other in spellings):
            yield each, kind
            if kind == "M" and (ending := _IN_A_MONTH.get(info["name"])):
                yield each[:-1] + ending, kind
        # Other languages' abbreviations are too often words, as "dez", "sept" and "segunda" are.
        elif info["name"] == "en":
            yield each, kind.lower()
