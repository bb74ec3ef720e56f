"""Which part of a message may hold a fact worth learning. No I/O.

Chatter and questions are recognised mostly in English. In other languages more goes to the model, which
costs a call and loses nothing.
"""

import re

import regex

from scrubjay.text.secrets import holds_secret
from scrubjay.text.terms import terms

MAX_CHARACTERS = 4000
"""Discord's longest message. What goes on beyond that is usually pasted.

Limit (Memory): The first {} characters of a message are learned from. Past it, the rest is not learned.
"""
MAX_QUESTION_CHARACTERS = 300

_NOT_THEIRS = re.compile(r"(?ms)```.*?(?:```|\Z)|^ *>>> .*|^ *>[^\n]*")
_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\s*\n\s*")  # noqa: RUF001
_QUESTION_MARK = re.compile(r"[?\uff1f\u061f]\W*$")
_QUESTION_SIGN = re.compile(r"[?\uff1f\u061f¿]|(?:吗|嗎|[すん]か|까|나요)\W*$")
_LINK_OR_CODE = re.compile(r"(?s)https?://\S+|```.*?(?:```|\Z)|`[^`\n]*`")
_SUGGESTS = re.compile(r"(?i)\b(?:tried|try)\b")
_OFFERS_NOTHING = re.compile(
    r"(?i)(?:\w+, )?(?:(?:let me|i'll|i will|we'll|i'm|we're) )?"
    r"(?:(?:have|take|taking) a look|look(?:ing)? into|(?<= )check|checking|on it|one (?:moment|sec))"
    r"(?: (?:at|it|this|that|now|today|tomorrow|later|soon|for you|the logs))*\W*"
    r"|(?:which|what) \w+"
)
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}']+")
_CHATTER = re.compile(
    r"h+i+|he+y+|hello+|hiya|yo|sup|there|good|morning|afternoon|evening|night|everyone|all|folks|bye|"
    r"goodbye|see|later|ya|you|u|thanks?|thx|ty|cheers|a|lot|so|very|much|please|pls|sorry|welcome|"
    r"ok(ay)?|k+|y(es|eah|ep|up|ea)|no(pe)?|nah|sure|right|exactly|true|indeed|agreed|maybe|fine|"
    r"cool|nice|one|great|perfect|awesome|wow|o+h+|a+h+|hm+|well|that('?s)?|it|this|is|was|helps?|helped|"
    r"helpful|works|worked|makes|sense|got|done|l(ol)+|lmf?ao|rofl|a?(ha|he|ja)+h?|xd|brb|bbl|afk|np|gg|"
    r"i|i'll|will|try|understood|noted|"
    r"hola|gracias|adiós|bonjour|salut|merci|hallo|danke|tschüss|ciao|grazie|olá|obrigad[oa]|спасибо|привет|"
    r"谢谢你?|謝謝你?|你好|ありがとう(ございます|ございました)?|こんにちは|감사합니다|شكرا"
)
_ASKS = re.compile(
    r"(?i)\W*(?:(?:and|but|so|ok|hey|also|please)\W+)*"
    r"(?:(?:wh(?:at|o|ere|en|y|ich)|how|is|are|was|were|do|does|did|can|could|should|would|will|any)\b.*\?\W*"
    r"|(?:explain|translate|summari[sz]e|describe|(?:write|draft) an?|(?:tell|give|show|write) me)\b"
    r"(?!.*\b(?:always|from now on)\b).*)"
)
_ORDERS = re.compile(r"(?i)\W*(?:do not|write|draft)\b")
"""Openings that `_ASKS` accepts, and that may well ask for something to be done."""
_OF_ONESELF = re.compile(r"(?i)\b(?:my|our|i'm|im|i am|i've|i have|we're|we are|(?:since|because|as) i)\b")
_LONGEST_BARE_QUESTION_WORDS = 6
"""A question this short, such as "What is my dog called?", is taken to state nothing about its asker."""
_MAY_BE_A_SECRET = re.compile(r"(?i)[a-z][^\s\w]*\d|\d[^\s\w]*[a-z]|\A(?!(?:i|my|we)\b)")
"""Matches a sentence that may be the secret after one like "Here is my password.".

Only a plain statement about oneself does not match.
"""


def statements_in(text: str) -> str:
    """Return the text without its quotations, code, secrets, chatter and bare questions. It may be empty."""
    told = map(_without_question, own_sentences(text))
    return " ".join(each for each in told if not is_chatter(each))


def own_sentences(text: str) -> list[str]:
    """Return a text's sentences without its quotations, code and secrets."""
    kept, follows_secret = [], False
    own = _NOT_THEIRS.sub("", text[: 10 * MAX_CHARACTERS])[:MAX_CHARACTERS]
    for sentence in sentences_of(own.replace("\0", "")):
        is_secret = holds_secret(sentence) or (follows_secret and bool(_MAY_BE_A_SECRET.search(sentence)))
        follows_secret = is_secret
        if not is_secret:
            kept.append(sentence)
    return kept


def closing_question(text: str) -> str:
    """Return the question among a text's last two sentences, which the next message may answer."""
    last = sentences_of(text[-MAX_CHARACTERS:])[-2:]
    return " ".join(each for each in last if _QUESTION_MARK.search(each))[-MAX_QUESTION_CHARACTERS:]


def only_asks(text: str) -> bool:
    """Whether a text has a question, with or without its mark, and besides that at most chatter."""
    sentences = [each for each in sentences_of(text[:MAX_CHARACTERS]) if not is_chatter(each)]
    return bool(sentences) and all(
        _is_bare_question(f"{each}?") and not _ORDERS.match(each) for each in sentences
    )


def has_question(text: str) -> bool:
    """Whether any sentence outside links and code asks something, with or without a question mark."""
    return any(_QUESTION_SIGN.search(each) or only_asks(each) for each in _in_prose(text))


def may_solve(reply: str) -> bool:
    """Whether a reply offers something, and does not only thank, ask back or promise to look."""
    return bool(_LINK_OR_CODE.search(reply)) or any(
        _SUGGESTS.search(each) or not (_QUESTION_SIGN.search(each) or _OFFERS_NOTHING.fullmatch(each))
        for each in _in_prose(reply)
    )


def _in_prose(text: str) -> list[str]:
    prose = _LINK_OR_CODE.sub(" ", _with_plain_apostrophes(text[:MAX_CHARACTERS]))
    return [each for each in sentences_of(prose) if not is_chatter(each)]


def sentences_of(text: str) -> list[str]:
    return list(filter(None, _SENTENCE_END.split(text.strip())))


def share_told(fact: str, said: str) -> float:
    """How much of a fact's words are in what was said, from 0 to 1."""
    words = set(terms(fact))
    return len(words.intersection(terms(said))) / len(words) if words else 0


def _without_question(sentence: str) -> str:
    """Remove a question from a sentence's end, since a small model would take the whole for a question."""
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
