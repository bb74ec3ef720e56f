"""What counts as a secret of an added tool, and how it is kept out of what the tool gives back."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any
from urllib.parse import quote, unquote

from scrubjay.core.json_text import encode

RESULT_BYTES = 30_000
"""Limit (Added tools): An added tool's result may have {} bytes. Past it, it is cut."""
ERROR_CHARACTERS = 1000
_CUT = "[Only the start of the result. Ask for less to see the rest.]\n"
_SECRET_NAME = re.compile(
    r"key|token|secret|passw|credential|auth(?!or(?!iz))|cookie|webhook|(^|[^a-z])(pat|pass|dsn|sig)($|[^a-z])",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(?<=://)([^\s/:@]{0,200}:)([^\s/@]{1,500})(?=@)")
_NAMED_VALUE = re.compile(r"([\w-]+)(?:=|:(?!//) ?)((?:Bearer |Basic )?[^\s&;]+)")
_RANDOM_WORD = re.compile(r"(?=[\w-]*\d)(?=[\w-]*[a-zA-Z])[\w-]{24,}")


def secret_values(values: Mapping[str, str]) -> set[str]:
    """Return the values whose names suggest a secret, with and without "Bearer", and addresses' passwords."""
    named = [value for name, value in values.items() if _SECRET_NAME.search(name)]
    passwords = [match[2] for value in values.values() for match in _URL_PASSWORD.finditer(value)]
    bare = [re.sub(r"^\w+ ", "", value) for value in named]
    return {*named, *bare, *passwords, *map(unquote, passwords)} - {"", "true", "false"}


def secrets_in_words(words: list[str]) -> set[str]:
    """Find secrets in an address or a command's arguments: `?key=X`, `--token X`, or a random string."""
    pairs = [(flag, value) for flag, value in pairwise(words) if re.match("--?[^=]+$", flag)]
    pairs += [pair for word in words for part in word.split("?") for pair in _NAMED_VALUE.findall(part)]
    pairs += [("", word) for word in words]
    found = {secret for name, value in pairs for secret in secret_values({name: value})}
    # A folder's name may look random too, and a tool's result must be able to name it.
    return found | {
        each for word in words if not re.match("(-.*=)?/", word) for each in _RANDOM_WORD.findall(word)
    }


class Scrubber:
    def __init__(self, secrets: Iterable[str], quiet: Iterable[str] = ()) -> None:
        """Take the secrets to hide.

        `quiet` values may be secrets. They are kept out of errors, but a result may need them.
        """
        self._secrets, self._quiet = set(secrets), set(quiet)

    def adding(self, secrets: Iterable[str], quiet: Iterable[str] = ()) -> "Scrubber":
        return Scrubber({*self._secrets, *secrets}, {*self._quiet, *quiet})

    def error(self, text: str) -> str:
        line = " ".join(_without(text, _spellings(self._secrets | self._quiet)).split())
        if len(line) > ERROR_CHARACTERS:
            line = f"{line[: ERROR_CHARACTERS - 1]}…"
        return line.encode(errors="replace").decode()

    def value(self, value: Any) -> Any:
        # Shorter ones, as in MAX_TOKENS=4096 or PROJECT_KEY=SHOP, are more likely a part of the answer.
        spellings = _spellings({secret for secret in self._secrets if len(secret) > 5})

        def clean(part: Any) -> Any:
            if isinstance(part, dict):
                return {clean(name): clean(each) for name, each in part.items()}
            if isinstance(part, list):
                return [clean(each) for each in part]
            return _without(part, spellings) if isinstance(part, str) else part

        return clean(value)

    def result(self, value: object) -> object:
        """Scrub a result and then cut it, in that order so that no half of a secret is left."""
        return start_of(self.value(value), RESULT_BYTES)


def start_of(result: object, most: int) -> object:
    """A result as it is if it fits in `most` bytes, and otherwise its start, as text that says so."""
    data = result.encode(errors="replace") if isinstance(result, str) else encode(result)
    if len(data) <= most:
        return result
    return _CUT + data.removeprefix(_CUT.encode())[: most - len(_CUT)].decode(errors="ignore")


def _spellings(secrets: set[str]) -> list[str]:
    # A very short value would blank out parts of ordinary words.
    real = [secret for secret in secrets if len(secret) > 3]
    spelt = [(each, quote(each, safe="", errors="replace"), json.dumps(each)[1:-1]) for each in real]
    return sorted({form for forms in spelt for form in forms}, key=len, reverse=True)


def _without(text: str, spellings: list[str]) -> str:
    for secret in spellings:
        text = text.replace(secret, "[secret]")
    return _URL_PASSWORD.sub(r"\1[secret]", text)
