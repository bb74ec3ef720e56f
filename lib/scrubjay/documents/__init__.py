"""Turns the bytes of a file into Markdown, under limits of size, pages, time and memory."""

from scrubjay.documents.document import (
    ATTACHED,
    FETCHED,
    KNOWLEDGE,
    PUBLISHED,
    Document,
    Limits,
    Served,
    Unreadable,
)
from scrubjay.documents.reading import (
    HTML_SUFFIXES,
    OFFICE_SUFFIXES,
    read_document,
    read_published,
    read_served,
)

__all__ = [
    "ATTACHED",
    "FETCHED",
    "HTML_SUFFIXES",
    "KNOWLEDGE",
    "OFFICE_SUFFIXES",
    "PUBLISHED",
    "Document",
    "Limits",
    "Served",
    "Unreadable",
    "read_document",
    "read_published",
    "read_served",
]
