"""Shared files. The token goes to Slack's own hosts only, whatever a redirect says."""

import re
from collections.abc import Generator
from contextlib import suppress

import httpx

from scrubjay.core.chat import Attachment
from scrubjay.core.json_text import Json
from scrubjay.documents.pages.download import DownloadError, Interrupted, Response, get, tls_context
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.slack.api import SlackApi
from scrubjay.platforms.slack.blocks import visible_files
from scrubjay.platforms.slack.messages import BY_ID, attachment_of

_DOMAINS = (".slack.com", ".slack-gov.com")
_TIMEOUT_SECONDS = 20
# A canvas is a bare fragment, in which whatever people typed is escaped.
_SIGN_IN = re.compile(rb"<form\b|<script\b|<title>[^<]*(sign.?in|log.?in)", re.IGNORECASE)
_NO_ACCESS = (
    "Slack would not let the bot read the file. Add the scope files:read to the app and reinstall it."
)


def described(api: SlackApi, raw: Json) -> Json:
    """Return the message with all its files under `files`, with the details that Slack Connect leaves out."""

    def whole(file: Json) -> Json:
        if file.get("file_access") == "check_file_info":
            with suppress(PlatformError):  # Its download asks again, and reports the fault.
                return dict(api.get("files.info", file=file.get("id"))["file"])
        return file

    return raw | {"files": [whole(file) for file in visible_files(raw)]}


def download(api: SlackApi, attachment: Attachment) -> Generator[bytes, None, None]:
    if attachment.url.startswith(BY_ID):
        attachment = attachment_of(api.get("files.info", file=attachment.url.removeprefix(BY_ID))["file"])
    if not attachment.url or attachment.url.startswith(BY_ID):
        raise PlatformError("Slack no longer offers the file: it was deleted, or is past the plan's limit.")

    def headers_for(url: httpx.URL) -> dict[str, str]:
        token = {"Authorization": f"Bearer {api.token}"} if is_slacks(url, api.base) else {}
        return {"User-Agent": "Scrubjay", **token}

    try:
        # Whoever shares an external file chooses its address, which could be one inside our own network.
        if not is_slacks(httpx.URL(attachment.url), api.base):
            raise PlatformError("The file is kept outside Slack. Upload a copy of it instead.")
        with get(attachment.url, headers_for) as reply:
            if reply.status != 200:
                raise _refusal(reply.status)
            first = next(reply.chunks, b"")
            if _is_sign_in_page(attachment, reply, first):
                raise PlatformError(_NO_ACCESS, "missing_scope")
            yield first
            yield from reply.chunks
    except httpx.InvalidURL:
        raise PlatformError("The file's address is malformed.") from None
    except DownloadError as error:
        kind = Unavailable if isinstance(error, Interrupted) else PlatformError
        raise kind(f"The file could not be fetched from Slack. {error}") from None


def upload(api: SlackApi, name: str, data: bytes) -> str:
    """Returns the file's id. Nobody sees it until its upload is completed."""
    place = api.get("files.getUploadURLExternal", filename=name, length=len(data))
    try:
        if not is_slacks(url := httpx.URL(place["upload_url"]), api.base):
            raise PlatformError("The address for an upload is outside Slack.")
        status = httpx.post(url, content=data, timeout=_TIMEOUT_SECONDS, verify=tls_context()).status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unavailable(f"The file could not be sent to Slack ({type(error).__name__}).") from None
    if status != 200:
        kind = Unavailable if status == 429 or status >= 500 else PlatformError
        raise kind(f"Slack did not take the file (HTTP {status}).")
    return str(place["file_id"])


def is_slacks(url: httpx.URL, api_base: str) -> bool:
    base = httpx.URL(api_base)
    if (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port):
        return True
    return url.scheme == "https" and url.port is None and f".{url.host}".endswith(_DOMAINS)


def _refusal(status: int) -> PlatformError:
    if status == 429 or status >= 500:
        return Unavailable(f"Slack is failing to serve the file (HTTP {status}).")
    return PlatformError(_NO_ACCESS if status in (401, 403) else f"Slack has no such file (HTTP {status}).")


def _is_sign_in_page(attachment: Attachment, reply: Response, start: bytes) -> bool:
    if attachment.is_page and "html" not in attachment.media_type:
        is_other_page = b"quip-canvas-content" not in start and _SIGN_IN.search(start)
        return "redir" in reply.url.params or bool(is_other_page)
    if reply.media_type == "text/html":
        is_html = "html" in attachment.media_type or attachment.name.lower().endswith((".html", ".htm"))
        return not is_html or "redir" in reply.url.params
    is_binary = attachment.media_type.startswith(("image/", "audio/", "video/", "application/pdf"))
    return is_binary and start.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html"))
