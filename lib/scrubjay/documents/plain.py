"""Bytes as text."""

import logging
import re

import chardet
import filetype
from bs4.dammit import EncodingDetector, UnicodeDammit

from scrubjay.documents.document import UNKNOWN_KIND, Document, Limits, Unreadable

_MEDIA = {
    "audio": "it is audio, and I cannot listen",
    "video": "it is a video, and I cannot watch it",
    "image": "it is an image, of a kind that I cannot read",
}
# Logs hold the bell, the backspace and the escape of a colour, but no text holds these.
_NOT_IN_TEXT = re.compile("[\0-\x06\x10-\x19]")
# Among all that it knows, the detector takes a few words of Windows-1252 for a neighbouring code page.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"),
)
_SAMPLE_CHARACTERS = 4096
_MAX_ODD_SHARE = 0.02

# It warns of each binary file, which is no fault.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def read(data: bytes, limits: Limits) -> Document:
    # Cut first, as each copy of a large text is large. A line's end may yet shrink by half.
    text = decode(data)[: limits.characters * 2 + 2]
    return Document(text.replace("\r\n", "\n").replace("\r", "\n"), "", is_cut=False)


def decode(data: bytes, *, is_html: bool = False) -> str:
    text = _decoded(data, is_html)
    sample = text[:_SAMPLE_CHARACTERS]
    if "\0" in sample or len(_NOT_IN_TEXT.findall(sample)) > len(sample) * _MAX_ODD_SHARE:
        raise Unreadable(_MEDIA.get((filetype.guess_mime(data) or "").partition("/")[0], UNKNOWN_KIND))
    return text


def _decoded(data: bytes, is_html: bool) -> str:
    # The detector's tables take 27 MiB, and most files do without. UTF-16 can be valid UTF-8, with NULs.
    if b"\0" not in data[:_SAMPLE_CHARACTERS]:
        text = data.decode("utf-8-sig", "replace")
        # Another encoding breaks far more characters than it gets right by chance.
        if 2 * text.count("\N{REPLACEMENT CHARACTER}") <= len(text) - len(text.encode("ascii", "ignore")):
            return text
    declared = EncodingDetector.find_declared_encoding(data, is_html=True) if is_html else None
    guess = declared or chardet.detect(data, include_encodings=_ENCODINGS)["encoding"]
    # A guess is from the file's start, so it may not fit the rest.
    return UnicodeDammit(data, user_encodings=[*filter(None, [guess]), "windows-1252"]).unicode_markup or ""
