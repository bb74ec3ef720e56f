"""Which part of a message may hold a fact worth learning. No I/O.

Chatter and questions are recognised mostly in English. In other languages more goes to the model, which
costs a call and loses nothing.
"""

import re

import regex

from scrubjay.memory.search.terms import terms

MAX_CHARACTERS = 4000
"""Discord's longest message. What goes on beyond that is usually pasted."""

_NOT_THEIRS = re.compile(r"(?ms)```.*?(?:```|\Z)|^ *>>> .*|^ *>[^\n]*")
_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\s*\n\s*")  # noqa: RUF001
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}']+")
_CHATTER = re.compile(
    r"h+i+|he+y+|hello+|hiya|yo|sup|there|good|morning|afternoon|evening|night|everyone|all|folks|bye|"
    r"goodbye|see|later|ya|you|u|thanks?|thx|ty|cheers|a|lot|so|very|much|please|pls|sorry|welcome|"
    r"ok(ay)?|k+|y(es|eah|ep|up|ea)|no(pe)?|nah|sure|right|exactly|true|indeed|agreed|maybe|fine|"
    r"cool|nice|one|great|perfect|awesome|wow|o+h+|a+h+|hm+|well|that('?s)?|it|this|is|was|helps?|helped|"
    r"helpful|works|worked|makes|sense|got|done|l(ol)+|lmf?ao|rofl|a?(ha|he|ja)+h?|xd|brb|bbl|afk|np|gg|"
    r"i|i'll|will|try|understood|noted|"
    r"hola|gracias|adiós|bonjour|salut|merci|hallo|danke|tschüss|ciao|grazie|olá|obrigad[oa]|спасибо|привет"
)
_ASKS = re.compile(
    r"(?i)\W*(?:(?:and|but|so|ok|hey|also|please)\W+)*"
    r"(?:(?:wh(?:at|o|ere|en|y|ich)|how|is|are|was|were|do|does|did|can|could|should|would|will|any)\b.*\?\W*"
    r"|(?:explain|translate|summari[sz]e|describe|(?:write|draft) an?|(?:tell|give|show|write) me)\b"
    r"(?!.*\b(?:always|from now on)\b).*)"
)
_OF_ONESELF = re.compile(r"(?i)\b(?:my|our|i'm|im|i am|i've|i have|we're|we are|(?:since|because|as) i)\b")
_LONGEST_BARE_QUESTION_WORDS = 6
"""As in "What is my dog called?", which leaves no room to tell anything."""
_OF_SOMETHING = r"(?: (?:code|for|to|of|at|in)(?: \w+){0,3})?"
_IS = r"(?:\s*[:=]|'s | (?:is|are)\b)"
_NAMES_A_SECRET = re.compile(
    r"(?i)(?:\b|_)(?:pass(?:word|wd|phrase|code|wort)|(?:seed|recovery) phrase|contraseña|mot de passe|"
    r"kennwort|senha|wachtwoord|hasło|пароль|cv[cv]\b|"
    r"(?:api|secret|private|access|client|licen[cs]e)[ _-]?(?:key|secret|token))|"
    r"パスワード|密码|密碼|비밀번호|"
    rf"(?:\b|_)(?:pin|pwd?|login|credentials?|combination)(?:{_OF_SOMETHING}{_IS}| \w*\d)|"
    # These words have everyday meanings too, so their value must be one word, or have a digit.
    rf"(?:\b|_)(?:token|key|pass)(?:{_OF_SOMETHING}{_IS}\s*(?:\S{{3,}}\W*(?:$|,)|\S*\d\S)|\s*[:=]| \w*\d)|"
    # A network's or a door's value must look like a code: "Our wifi is slow" tells no secret.
    rf"\b(?:wi-?fi|wlan|hotspot|router|vpn|(?:door|gate|alarm|lock|safe|security|backup) code){_OF_SOMETHING}"
    rf"{_IS}\W*(?=\S*\d)(?:\S{{8}}|\d{{4}})"
)
_MAY_BE_A_SECRET = re.compile(r"(?i)[a-z][^\s\w]*\d|\d[^\s\w]*[a-z]|\A(?!(?:i|my|we)\b)")
"""After "Here is my password.", all but a plain new statement about oneself."""
_LOOKS_SECRET = re.compile(
    r"\b(?:sk-|xox[a-z]-|xapp-|gh[a-z]_|github_pat_|glpat-|AKIA|AIza|eyJ)[\w-]{6}|PRIVATE KEY|://[^\s/]+:[^\s/]+@|"
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20}"
)
_DIGITS = re.compile(r"(?<![\d+./])[2-6]\d{3}(?:[ -]?\d){9,15}(?!\d)")
_CALLED_A_NUMBER = re.compile(
    r"(?i)\b(?:card|visa|amex|mastercard|iban|bank account)\b\D{0,30}\d(?:[ -]?\d){11}|"
    r"(?<![\w-])(?:\d{4}[ -]){3}\d{4}(?![\w-])|(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])|"
    r"\b(?-i:[A-Z]{2})\d\d(?: ?\w{4}){2}(?: ?\d{4})(?: ?\d){0,14}\b"
)
"""A card's or an account's by its name or its grouping, a US social security number, or an IBAN."""
_DISCORD_ID_DIGITS = 17, 18
"""One in ten of those would pass a card's checksum."""


def statements_in(text: str) -> str:
    """Without quotations, code, secrets, chatter and bare questions. Empty if nothing is left."""
    kept, follows_secret = [], False
    own = _NOT_THEIRS.sub("", text[: 10 * MAX_CHARACTERS])[:MAX_CHARACTERS]
    for sentence in sentences_of(own.replace("\0", "")):
        is_secret = holds_secret(sentence) or (follows_secret and bool(_MAY_BE_A_SECRET.search(sentence)))
        follows_secret = is_secret
        if not is_secret and (told := _without_question(sentence)) and not is_chatter(told):
            kept.append(told)
    return " ".join(kept)


def sentences_of(text: str) -> list[str]:
    return list(filter(None, _SENTENCE_END.split(text.strip())))


def holds_secret(text: str) -> bool:
    text = _with_plain_apostrophes(text)
    return bool(_NAMES_A_SECRET.search(text) or _LOOKS_SECRET.search(text)) or holds_card_number(text)


def holds_card_number(text: str) -> bool:
    """Whether the text has the number of a payment card, a bank account or a social security card."""
    numbers = (re.sub(r"\D", "", found) for found in _DIGITS.findall(text))
    is_card = any(len(each) not in _DISCORD_ID_DIGITS and _has_luhn_checksum(each) for each in numbers)
    return is_card or bool(_CALLED_A_NUMBER.search(text))


def _has_luhn_checksum(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def share_told(fact: str, said: str) -> float:
    """How much of a fact's words are in what was said, from 0 to 1."""
    words = set(terms(fact))
    return len(words.intersection(terms(said))) / len(words) if words else 0


def _without_question(sentence: str) -> str:
    """A small model takes a statement with a question on its end for a question."""
    told, _, last = sentence.rpartition(", ")
    if told and _is_bare_question(last):
        sentence = told
    return "" if _is_bare_question(sentence) else sentence


def _is_bare_question(text: str) -> bool:
    text = _with_plain_apostrophes(text)
    may_tell = _OF_ONESELF.search(text) and len(text.split()) > _LONGEST_BARE_QUESTION_WORDS
    return bool(_ASKS.fullmatch(text)) and not may_tell


def is_chatter(text: str) -> bool:
    text = re.sub(r"https?://\S+|<?:\w+:(\d+>)?", " ", _with_plain_apostrophes(text.lower()))
    return all(map(_CHATTER.fullmatch, _WORD.findall(text)))


def _with_plain_apostrophes(text: str) -> str:
    return text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
