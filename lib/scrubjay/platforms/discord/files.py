"""Download an attachment. Its URL is signed, so no token goes with it."""

import mimetypes
import re
from collections.abc import Generator

import httpx

from scrubjay.chat import Attachment
from scrubjay.pages.download import DownloadError, Interrupted, get
from scrubjay.platforms.discord.api import USER_AGENT
from scrubjay.platforms.platform import PlatformError, Unavailable

CDN_HOSTS = {
    "cdn.discordapp.com",
    "media.discordapp.net",
    "images-ext-1.discordapp.net",
    "images-ext-2.discordapp.net",
}
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html)", re.IGNORECASE)


def download(attachment: Attachment, api_base: str) -> Generator[bytes, None, None]:
    def headers_for(url: httpx.URL) -> dict[str, str]:
        if not is_discords(url, api_base):
            raise PlatformError("It is not on Discord's own servers. Upload the file itself.")
        return {"User-Agent": USER_AGENT}

    try:
        with get(attachment.url, headers_for) as reply:
            if reply.status == 429 or reply.status >= 500:
                raise Unavailable(f"Discord's file server is failing (HTTP {reply.status}).")
            if reply.status != 200:
                raise PlatformError(f"Discord no longer has it (HTTP {reply.status}). Send it again.")
            first = next(reply.chunks, b"")
            if _is_a_page_instead(attachment, reply.media_type, first):
                raise PlatformError("Discord sent a web page in its place. Send it again.")
            yield first
            yield from reply.chunks
    except Interrupted as error:
        raise Unavailable(f"The download from Discord failed. {error}") from None
    except DownloadError as error:
        raise PlatformError(f"The download from Discord failed. {error} Send it again.") from None


def is_discords(url: httpx.URL | str, api_base: str) -> bool:
    try:
        # The parser that makes the connection, so that the two cannot disagree about the host.
        target, base = httpx.URL(url), httpx.URL(api_base)
    except httpx.InvalidURL:
        return False
    allowed = {(base.scheme, base.raw_host), *(("https", host.encode()) for host in CDN_HOSTS)}
    return not target.userinfo and (target.scheme, target.raw_host) in allowed


def _is_a_page_instead(attachment: Attachment, served_as: str, start: bytes) -> bool:
    declared = (attachment.media_type or mimetypes.guess_type(attachment.name)[0] or "").lower()
    if "html" in declared:
        return False
    # A text file may well hold HTML.
    is_binary = bool(declared) and not declared.startswith("text/")
    return served_as == "text/html" or (is_binary and bool(_PAGE.match(start)))
