"""Reads a page from the public web as text."""

from collections.abc import Collection
from typing import NamedTuple

from scrubjay.core.errors import ToolError
from scrubjay.documents import Unreadable, read_served


class Page(NamedTuple):
    url: str
    """Where the redirects ended."""
    title: str
    text: str
    is_cut: bool
    left_out: str = ""


def fetch_page(url: str, allowed_hosts: Collection[str]) -> Page:
    """Download and read a page. Raises ToolError, whose words never hold anything that the site chose."""
    # Imported here, since most processes fetch nothing.
    from scrubjay.documents.pages.public import downloaded

    with downloaded(url, allowed_hosts) as served:
        try:
            document = read_served(served)
        except Unreadable as reason:
            raise ToolError(f"The page cannot be read: {reason}.") from None
    return Page(served.url, document.title, document.markdown, document.is_cut, document.left_out)
