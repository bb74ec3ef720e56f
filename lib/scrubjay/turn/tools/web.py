"""The tool that reads the web."""

import re

from pydantic import Field

from scrubjay.errors import ToolError
from scrubjay.text.json_text import Json
from scrubjay.turn.tools.tool import Arguments, Reach


class Fetch(Arguments):
    url: str = Field(min_length=1, max_length=2000)


def fetch_url(reach: Reach, arguments: Fetch) -> Json:
    """Read a web page or a PDF."""
    address = reach.exposure.as_written(arguments.url) or arguments.url.strip()
    try:
        page = reach.fetch_page(address if re.match(r"\w+://", address) else f"https://{address}")
    except ToolError:
        # Even a refusal may quote the site, as by naming where it redirected to.
        reach.exposure.note_outside_text()
        raise
    reach.exposure.note_outside_text()
    reach.exposure.note_addresses(page.text)
    return {"url": page.url, "title": page.title, "text": page.text, **({"cut": True} if page.is_cut else {})}


def may_fetch(reach: Reach, arguments: Fetch) -> bool:
    return reach.exposure.may_fetch(arguments.url, reach.audience)
