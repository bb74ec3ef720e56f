"""Turns the bytes of a file into Markdown, under limits of size, pages, time and memory."""

from scrubjay.documents.document import ATTACHED, KNOWLEDGE, Document, Limits, Unreadable
from scrubjay.documents.reading import HTML_SUFFIXES, read_document

__all__ = ["ATTACHED", "HTML_SUFFIXES", "KNOWLEDGE", "Document", "Limits", "Unreadable", "read_document"]
