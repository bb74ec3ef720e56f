"""Discord's API and files: one try a call, inside the rate limits, with errors that name the fix."""

import mimetypes
import re
import threading
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import httpx
import requests
from cachetools import TTLCache
from requests.adapters import HTTPAdapter

from scrubjay.core.chat import Attachment
from scrubjay.core.clock import SYSTEM_CLOCK, Clock
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, decode
from scrubjay.documents.pages.download import DownloadError, Interrupted, get
from scrubjay.platforms.platform import MessageGone, PlatformError, RateLimited, Unavailable, retry_briefly_on

UNKNOWN_MESSAGE, UNKNOWN_WEBHOOK, EXPIRED_TOKEN = 10008, 10015, 50027
UNKNOWN_CHANNEL, UNKNOWN_MEMBER, MISSING_ACCESS, MISSING_PERMISSIONS = 10003, 10007, 50001, 50013
FOLLOW_UPS_SPENT, CANNOT_REPLY = 40094, 160002
SYSTEM_MESSAGE, INVALID_BODY, THREAD_ARCHIVED = 50021, 50035, 50083
USER_AGENT = "DiscordBot (https://discord.com/developers/applications, 0.1) Scrubjay"
_ADVICE = {
    UNKNOWN_CHANNEL: "The channel was deleted.",
    MISSING_ACCESS: "The bot needs the View Channel permission there, and in a voice channel Connect.",
    50007: "That person does not accept DMs from the bot.",
    MISSING_PERMISSIONS: "The bot lacks a permission there. Give it those that the invite URL asks for.",
    CANNOT_REPLY: "The bot needs the Read Message History permission there.",
}
_EVERY_ROUTE = "global"
CDN_HOSTS = {
    "cdn.discordapp.com",
    "media.discordapp.net",
    "images-ext-1.discordapp.net",
    "images-ext-2.discordapp.net",
}
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html)", re.IGNORECASE)


class DiscordApi:
    def __init__(self, base: str, token: str, clock: Clock = SYSTEM_CLOCK) -> None:
        self.base = base
        self.clock = clock
        self._token = token
        # The pool of httpx may close a connection that another thread has just begun to post on.
        self._session = requests.Session()
        self._session.headers["User-Agent"] = USER_AGENT
        self._session.mount(base, HTTPAdapter(pool_maxsize=16))
        self._closed_until: TTLCache[str, float] = TTLCache(10_000, ttl=3600)
        self._lock = threading.Lock()

    def get(self, path: str, **query: object) -> Any:
        return retry_briefly_on(self.clock)(self.call, "GET", path, params=query)

    def dm_with(self, user_id: str) -> str:
        """Return the id of the bot's DM with a person. Discord opens it the first time."""
        return str(self.call("POST", "/users/@me/channels", {"recipient_id": user_id})["id"])

    def call(self, method: str, path: str, body: Json | list[Json] | None = None, **options: Any) -> Any:
        # An interaction's token is in its path, and its calls do not count towards the bot's global limit.
        as_bot = not path.startswith(("/webhooks/", "/interactions/"))
        if as_bot and not self._token:
            raise PlatformError("DISCORD_TOKEN is not set. Copy it from the developer portal's Bot page.")
        route = method + re.sub(r"/messages/[^/]+", "/messages/_", path)
        with self._lock:
            until = max(self._closed_until.get(route, 0), as_bot and self._closed_until.get(_EVERY_ROUTE, 0))
        if (wait := until - self.clock.monotonic()) > 0:
            raise RateLimited("Discord's rate limit is reached.", wait)
        headers = {"Authorization": f"Bot {self._token}"} if as_bot else {}
        try:
            reply = self._session.request(
                method, self.base + path, json=body, headers=headers, timeout=(5, 10), **options
            )
        except requests.RequestException as error:
            # The original quotes the URL, token and all.
            raise Unavailable(f"Discord cannot be reached ({type(error).__name__}).") from None
        return self._read(reply, route)

    def _read(self, reply: requests.Response, route: str) -> Any:
        body = None
        with suppress(Malformed):
            body = decode(reply.content)
        if reply.ok:
            if reply.headers.get("X-RateLimit-Remaining") == "0":
                self._close(route, float(reply.headers.get("X-RateLimit-Reset-After", 1)))
            return body
        fault = body if isinstance(body, dict) else {}
        status, code = reply.status_code, fault.get("code") or 0
        if status == 429:
            wait = float(fault.get("retry_after") or reply.headers.get("Retry-After", 1))
            self._close(_EVERY_ROUTE if fault.get("global") else route, wait)
            raise RateLimited("Discord's rate limit is reached.", wait)
        if status >= 500:
            raise Unavailable(f"Discord is failing (HTTP {status}).")
        if code == UNKNOWN_MESSAGE:
            raise MessageGone("The Discord message is gone.", code)
        if code == THREAD_ARCHIVED and route.startswith("PATCH"):
            raise MessageGone("The thread was closed, and only a new message opens it again.", code)
        if status == 401 and code != EXPIRED_TOKEN:
            raise PlatformError("Discord refused the bot's token. Set DISCORD_TOKEN to a valid one.")
        advice = _ADVICE.get(code) or str(fault.get("message", ""))[:200]
        raise PlatformError(f"Discord refused a call (HTTP {status}, code {code}). {advice}", code)

    def _close(self, route: str, seconds: float) -> None:
        with self._lock:
            self._closed_until[route] = self.clock.monotonic() + seconds


def download(attachment: Attachment, api_base: str) -> Generator[bytes, None, None]:
    """Download an attachment. Its URL is signed, so no token goes with it."""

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
