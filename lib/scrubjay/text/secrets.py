"""Whether a text gives away a password, a key or a card number. No I/O.

It goes by words and shapes, mostly English ones. The model is told to leave out any that this misses.
"""

import re
from itertools import accumulate

from scrubjay.core.errors import ToolError

_OF_SOMETHING = r"(?: (?:code|number|network))?(?: (?:for|to|of|at|in)(?: \w+){0,3})?"
_IS = r"(?:\s{0,9}[:=]|'s | (?:is|are)\b)"
_NAMES_A_SECRET = re.compile(
    r"(?i)(?:\b|_)(?:pass(?:word|wd|phrase|code|wort)|(?:seed|recovery) phrase|contraseña|mot de passe|"
    r"kennwort|senha|wachtwoord|hasło|пароль|cv[cv]\b|"
    r"(?:api|secret|private|access|client|licen[cs]e|ssh|gpg|recovery|wi-?fi)[ _-]?(?:key|secret|token))|"
    r"パスワード|密码|密碼|비밀번호|"
    rf"(?:\b|_)(?:token|pin|pwd?|login|credentials?|(?:my|our) (?:key|pass))"
    rf"(?:{_OF_SOMETHING}{_IS}| \w{{0,64}}\d)"
)
# A key or a pass is often an everyday thing, so what follows must be a single word, or have a digit.
_GIVES_A_KEY = re.compile(
    rf"(?i)(?:\b|_)(?:key|pass)(?:\s{{0,9}}[:=]| \w{{0,64}}\d|{_OF_SOMETHING}{_IS}\W{{0,9}}"
    r"(?:\w\S{2,64}\w\W{0,9}(?:$|,)|\S{0,64}\d\S))"
)
# "Our wifi is slow" gives nothing away, so here what follows must look like a code.
_GIVES_A_CODE = re.compile(
    r"(?i)\b(?:wi-?fi|wlan|hotspot|vpn|combination|(?:door|gate|alarm|lock|safe|security|backup) code)"
    rf"{_OF_SOMETHING}{_IS}\W{{0,9}}(?:(?=[^\s.]{{0,64}}\d)[^\s.]{{8}}|\d{{4}}|\w{{18}})"
)
_LOOKS_SECRET = re.compile(
    r"\b(?:sk-|xox[a-z]-|xapp-|gh[a-z]_|github_pat_|glpat-|AKIA|AIza|eyJ)[\w-]{6}|PRIVATE KEY|://[^\s/]+:[^\s/]+@|"
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20}"
)

# The first digits are those of a card network.
_DIGIT_GROUPS = re.compile(r"(?<![\w+./])(?=2[2-7]|[3-6])\d{4,19}(?:[\s.-]\d{1,19}){0,5}(?!\w)")
# Discord's ids have 17 or 18 digits, or start with a 1, and one in ten would pass the checksum.
_CARD_LENGTHS = {13, 14, 15, 16, 19}
_CALLED_A_CARD = re.compile(r"(?i)\b(?:card|visa|amex|mastercard|iban|bank account)\b\D{0,30}\d(?:\W?\d){11}")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4})(?: ?\d{4}){2}(?: ?\d){0,14}\b")
_SOCIAL_SECURITY_NUMBER = re.compile(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])")


def holds_secret(text: str) -> bool:
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    patterns = _NAMES_A_SECRET, _GIVES_A_KEY, _GIVES_A_CODE, _LOOKS_SECRET
    return any(pattern.search(text) for pattern in patterns) or holds_card_number(text)


def holds_card_number(text: str) -> bool:
    """Whether the text has the number of a payment card, a bank account or a social security card."""
    if any(pattern.search(text) for pattern in (_CALLED_A_CARD, _IBAN, _SOCIAL_SECURITY_NUMBER)):
        return True
    # An expiry date may follow the number, so it may end after any group.
    numbers = (each for found in _DIGIT_GROUPS.findall(text) for each in accumulate(re.split(r"\D", found)))
    return any(len(each) in _CARD_LENGTHS and _has_luhn_checksum(each) for each in numbers)


def refuse_card_number(text: str) -> None:
    """Raise ToolError if the text has a card or account number.

    A password passes, as someone may want it kept.
    """
    if holds_card_number(text):
        raise ToolError("A card or account number is never saved. Tell them so.")


def _has_luhn_checksum(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
