"""The tool that reads the web."""

import re

from pydantic import Field

from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json
from scrubjay.documents.pages import fetch_page
from scrubjay.tools.tool import Arguments, ToolContext

MAX_FETCHES = 8
"""Limit (Built-in tools): `fetch_url` reads {} pages in a turn. Past it, the tool refuses."""


class Fetch(Arguments):
    url: str = Field(min_length=1, max_length=2000)


def fetch_url(context: ToolContext, arguments: Fetch) -> Json:
    """Read a web page or a PDF.

    It gives the page's `url`, `title` and `text`, `cut` if there was more, and `left_out` for parts such as
    hidden rows. docs/tools.md says which addresses it reaches, and when it needs approval.
    """
    context.fetched.append(arguments.url)
    if len(context.fetched) > MAX_FETCHES:
        raise ToolError(f"One turn may read {MAX_FETCHES} pages. Answer from those.")
    address = context.taint.as_written(arguments.url) or arguments.url.strip()
    try:
        page = fetch_page(
            address if re.match(r"\w+://", address) else f"https://{address}",
            context.request.settings.fetch_hosts,
        )
    except ToolError:
        # Even a refusal may quote the site, as by naming where it redirected to.
        context.taint.note_outside_text()
        raise
    context.taint.note_outside_text()
    context.taint.note_addresses(page.text)
    lacks = {name: value for name, value in (("cut", page.is_cut), ("left_out", page.left_out)) if value}
    return {"url": page.url, "title": page.title, "text": page.text, **lacks}


def may_fetch(context: ToolContext, arguments: Fetch) -> bool:
    return context.taint.may_fetch(arguments.url, context.audience)
