"""Download an attachment. Its URL is signed, so no token goes with it."""

import mimetypes
import re
from collections.abc import Generator
from urllib.parse import urljoin

import requests
from urllib3.util import parse_url

from scrubjay.chat import Attachment
from scrubjay.platforms.discord.api import USER_AGENT
from scrubjay.platforms.platform import PlatformError, Unavailable

CDN_HOSTS = {
    "cdn.discordapp.com",
    "media.discordapp.net",
    "images-ext-1.discordapp.net",
    "images-ext-2.discordapp.net",
}
MAX_REDIRECTS = 5
CHUNK_BYTES = 64 * 1024
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html)", re.IGNORECASE)


def download(attachment: Attachment, api_base: str) -> Generator[bytes, None, None]:
    try:
        with _open(attachment.url, api_base) as reply:
            if reply.status_code == 429 or reply.status_code >= 500:
                raise Unavailable(f"Discord's file server is failing (HTTP {reply.status_code}).")
            if reply.status_code != 200:
                raise PlatformError(f"Discord no longer has it (HTTP {reply.status_code}). Send it again.")
            chunks = reply.iter_content(CHUNK_BYTES)
            first = next(chunks, b"")
            if _is_a_page_instead(attachment, reply.headers.get("Content-Type", ""), first):
                raise PlatformError("Discord sent a web page in its place. Send it again.")
            yield first
            yield from chunks
    except (requests.RequestException, ValueError) as error:
        # The original quotes the signed URL.
        raise Unavailable(f"The download from Discord failed ({type(error).__name__}).") from None


def is_discords(url: str, api_base: str) -> bool:
    try:
        # The parser that makes the connection, so that the two cannot disagree about the host.
        target, base = parse_url(url), parse_url(api_base)
    except ValueError:
        return False
    allowed = {(base.scheme, base.host), *(("https", host) for host in CDN_HOSTS)}
    return not target.auth and (target.scheme, target.host) in allowed


def _open(url: str, api_base: str) -> requests.Response:
    for _ in range(MAX_REDIRECTS + 1):
        if not is_discords(url, api_base):
            raise PlatformError("It is not on Discord's own servers. Upload the file itself.")
        headers = {"User-Agent": USER_AGENT}
        reply = requests.get(url, headers=headers, stream=True, allow_redirects=False, timeout=(5, 20))
        if not reply.is_redirect:
            return reply
        reply.close()
        url = urljoin(url, reply.headers["Location"])
    raise PlatformError("Discord redirected its download too often. Send it again.")


def _is_a_page_instead(attachment: Attachment, served_as: str, start: bytes) -> bool:
    declared = (attachment.media_type or mimetypes.guess_type(attachment.name)[0] or "").lower()
    if "html" in declared:
        return False
    # A text file may well hold HTML.
    is_binary = bool(declared) and not declared.startswith("text/")
    return served_as.lower().startswith("text/html") or (is_binary and bool(_PAGE.match(start)))
