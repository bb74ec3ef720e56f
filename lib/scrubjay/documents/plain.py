"""Bytes as text."""

from scrubjay.documents.document import UNKNOWN_KIND, Unreadable


def decode(data: bytes, *, is_html: bool = False) -> str:
    from bs4.dammit import UnicodeDammit

    # A byte order mark comes first. The order is fixed, because statistics misread a file of a few words.
    encodings = [] if is_html else ["utf-8", "windows-1252"]
    text = UnicodeDammit(data, user_encodings=encodings, is_html=is_html).unicode_markup
    if text is None or "\0" in text:
        raise Unreadable(UNKNOWN_KIND)
    return text.replace("\r\n", "\n").replace("\r", "\n")
