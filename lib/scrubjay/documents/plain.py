"""Bytes as text."""

import re
from contextlib import suppress

import chardet
import filetype

from scrubjay.documents.document import UNKNOWN_KIND, Document, Limits, Unreadable

_MEDIA = {
    "audio": "it is audio, and I cannot listen",
    "video": "it is a video, and I cannot watch it",
    "image": "it is an image, of a kind that I cannot read",
}
# Logs hold the bell, the backspace and the escape of a colour, but no text holds these.
_NOT_IN_TEXT = re.compile("[\0-\x06\x10-\x19]")
# Given all that it knows, chardet takes a few words of Windows-1252 for a neighbouring code page.
_ENCODINGS = (
    *("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"),
)
# What would open a heading, a code block or a page's mark.
_MARKDOWN_OPENING = re.compile(r"^ *(?=#|```|~~~|<!--)", re.MULTILINE)
_SAMPLE_CHARACTERS = 4096
_MAX_ODD_SHARE = 0.02


def read(data: bytes, limits: Limits, declared: str | None = None) -> Document:
    # Cut before the replacements, which copy the text. They shrink it by half at most.
    text = decode(data, declared)[: limits.characters * 2 + 2]
    return Document(text.replace("\r\n", "\n").replace("\r", "\n"), "", is_cut=False)


def as_prose(text: str) -> str:
    """Keep text that is not Markdown from changing the structure of the Markdown around it."""
    return _MARKDOWN_OPENING.sub(r"\\", "\n".join(line.rstrip() for line in text.splitlines())).strip()


def decode(data: bytes, declared: str | None = None) -> str:
    """Return a file's text. `declared` is the encoding that its server or its markup names."""
    text = data.decode(_encoding_of(data, declared), "replace")
    sample = text[:_SAMPLE_CHARACTERS]
    if "\0" in sample or len(_NOT_IN_TEXT.findall(sample)) > len(sample) * _MAX_ODD_SHARE:
        raise Unreadable(_MEDIA.get((filetype.guess_mime(data) or "").partition("/")[0], UNKNOWN_KIND))
    return text


def _encoding_of(data: bytes, declared: str | None) -> str:
    # chardet takes UTF-8 with one damaged byte for another encoding, and servers often declare a wrong one.
    if _is_mostly_utf8(data):
        return "utf-8-sig"
    with suppress(LookupError, ValueError):
        # As browsers do, read Latin-1 as its superset.
        if declared and data.decode(declared):
            return "cp1252" if declared == "iso-8859-1" else declared
    return chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"] or "cp1252"


def _is_mostly_utf8(data: bytes) -> bool:
    """Text in another encoding breaks far more characters than it gets right by chance. UTF-16 has NULs."""
    text = data.decode("utf-8", "replace")
    not_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return 2 * text.count("\N{REPLACEMENT CHARACTER}") <= not_ascii and "\0" not in text[:_SAMPLE_CHARACTERS]
