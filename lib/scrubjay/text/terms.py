"""Turns text into the terms that search matches. A change here needs a new `segment.FORMAT`."""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise

import regex
from Stemmer import Stemmer  # type: ignore[import-not-found]

_STOP_WORDS = """
a about above after again all also am an and any are as at be because been before being below between both but
by can could d did do does doing down during each few for from further had has have having he her here hers
herself him himself his how i if in into is it its itself just ll m me more most my myself no nor not of off
on once only or other our ours ourselves out over own re s same she should so some such t than that the their
theirs them themselves then there these they this those through to too under until up ve very was we were what
when where which while who whom whose why will with would you your yours
"""

# Forms that a stemmer cannot trace: a question asks "did she buy", and its answer says "bought".
_IRREGULAR = """
become:became begin:began:begun break:broke:broken bring:brought build:built buy:bought catch:caught
child:children choose:chose:chosen come:came draw:drew:drawn drink:drank drive:drove:driven eat:ate:eaten
fall:fell feel:felt find:found fly:flew:flown forget:forgot:forgotten get:got:gotten give:gave:given
go:went:gone:goes grow:grew:grown hear:heard hold:held keep:kept know:knew:known lead:led lose:lost make:made
man:men mean:meant meet:met pay:paid ride:rode run:ran say:said see:saw:seen sell:sold send:sent shoot:shot
sing:sang sleep:slept speak:spoke:spoken spend:spent swim:swam take:took:taken teach:taught tell:told
think:thought throw:threw:thrown wear:wore win:won woman:women write:wrote:written
"""

_TIME_TERMS = """
yesterday today tonight tomorrow ago last next week weekend month year recent sinc
monday tuesday wednesday thursday friday saturday sunday
"""

_MONTHS = "january february march april may june july august september october november december"

STOP_WORDS = frozenset(_STOP_WORDS.split())
BASE_FORMS = {form: forms.split(":")[0] for forms in _IRREGULAR.split() for form in forms.split(":")[1:]}
TIME_TERMS = frozenset(_TIME_TERMS.split())
"""Words that tell a time, stemmed as `terms` returns them."""
MONTHS = _MONTHS.split()


MAX_WORD_CHARS = 64
"""Limit (Search): A word counts up to {} characters. Past it, the rest of it is not compared."""

# Korean has spaces, but its particles are written onto the word.
_UNSPACED = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    r"&&[\p{L}\p{M}\p{Nl}]]"
)
_TOKEN = regex.compile(
    rf"({_UNSPACED}+)|([[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]+|\p{{Extended_Pictographic}})", regex.V1
)
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_JOINT = re.compile(r"[A-Za-z0-9](?:[-._/\\]|::)[A-Za-z0-9]")
_IDENTIFIER = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]++(?:(?:[-._/\\]|::)[A-Za-z0-9]++)++")
_VERSION = re.compile(r"(?<![a-z0-9])v?(\d++\.\d++)((?:\.\d++)*+)([a-z]?)")
"""A letter after it makes it none. That is matched, as a failure would be tried again from each number."""
_NEGATED_AUXILIARY = re.compile(r"\b[a-z]{2,6}n't\b")
_LETTER = regex.compile(r"\P{M}\p{M}{0,4}")
_WORD_BY_ITSELF = regex.compile(r"[\p{Han}\p{Hangul}]")
# Marks that writers may leave out. Those of Thai, Hindi or kana spell a different word, and stay.
_OPTIONAL_MARKS = regex.compile(
    r"[\u0300-\u036f\u0640\u064b-\u065f\u0670[\p{Hebrew}&&\p{M}]"
    r"[\p{Default_Ignorable_Code_Point}--\u200b]]",
    regex.V1,
)
# Normalising a run of marks takes quadratic time. Unicode's stream-safe format allows 30.
_EXCESS_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2019": "'"}
)


def terms(text: str) -> list[str]:
    """Split text into stems, without case, accents or stop words. Unspaced scripts give letter pairs."""
    text = text.lower() if text.isascii() else _folded(text)
    if "n't" in text:
        text = _NEGATED_AUXILIARY.sub(" ", text)
    if text.isascii():
        return [_stem(word[:MAX_WORD_CHARS]) for word in _ASCII_WORD.findall(text) if word not in STOP_WORDS]
    found = []
    for run, word in _TOKEN.findall(text):
        if run:
            found += _pairs(run)
        elif word not in STOP_WORDS:
            found.append(_stem(word[:MAX_WORD_CHARS]))
    return found


def search_terms(text: str) -> list[str]:
    """As `terms`, and each identifier is also a term as a whole: a version, a setting's name, a path."""
    if not _JOINT.search(text):
        return terms(text)
    wholes: list[str] = []

    def take(found: re.Match[str]) -> str:
        whole = found[0].lower()
        if (version := _VERSION.fullmatch(whole)) and not version[3]:
            # Its numbers alone would make 7.5.4 the same as 4.5.7.
            wholes.extend(dict.fromkeys([version[1] + version[2], version[1]]))
            return " "
        inner = [part for part in re.split(r"[/\\]", whole) if _JOINT.search(part)]
        inner += [first + rest for first, rest, letter in _VERSION.findall(whole) if not letter]
        wholes.extend(dict.fromkeys([whole, *inner]))
        return found[0]

    return terms(_IDENTIFIER.sub(take, text)) + wholes


def short_hash(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=8).digest()


def _folded(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", _EXCESS_MARKS.sub(r"\1", text))
    bare = _EXCESS_MARKS.sub(r"\1", _OPTIONAL_MARKS.sub("", decomposed.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def _pairs(run: str) -> list[str]:
    letters: list[str] = _LETTER.findall(run)
    if len(letters) == 1:
        return letters
    return [first + second for first, second in pairwise(letters)] + _WORD_BY_ITSELF.findall(run)


@lru_cache(maxsize=32_768)
def _stem(word: str) -> str:
    # A stemmer is cheap to make, and must not be shared between threads.
    return str(Stemmer("english", 0).stemWord(BASE_FORMS.get(word, word)))
