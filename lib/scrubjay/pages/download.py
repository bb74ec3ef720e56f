"""One GET and its redirects, on httpcore, which knows nothing of cookies, proxy variables or .netrc."""

import threading
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from email.message import Message
from functools import cache

import httpcore
import httpx

from scrubjay.documents import FETCHED, Served
from scrubjay.documents.document import MIB
from scrubjay.errors import ToolError
from scrubjay.pages.network import Network

SECONDS = 20
"""For all of it: names, connections, redirects and the body."""
MAX_REDIRECTS = 5
SMALL_BYTES = MIB
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Scrubjay)",
    "Accept": "text/html, application/xhtml+xml, */*;q=0.8",
    "Accept-Encoding": "gzip",
}
_BROKEN = (httpcore.NetworkError, httpcore.ProtocolError, zlib.error, OSError)
# All of a worker's jobs share its memory.
_large_page = threading.Semaphore(2)
_tls_context = cache(httpx.create_ssl_context)


@contextmanager
def downloaded(address: str, allowed_hosts: Collection[str]) -> Iterator[Served]:
    """A large page keeps its place among those in memory until the block ends."""
    with ExitStack() as room:
        try:
            served = _follow(_url(address.strip()), Network(allowed_hosts, SECONDS), room)
        except (TimeoutError, httpcore.TimeoutException):
            raise ToolError(f"The page took over {SECONDS:g} seconds to arrive.") from None
        except _BROKEN:
            raise ToolError("The site's answer broke off, or is damaged.") from None
        yield served


def _url(address: str, base: httpx.URL | None = None) -> httpx.URL:
    try:
        url = base.join(address) if base else httpx.URL(address)
        if url.scheme in ("http", "https") and url.raw_host and 0 < (url.port or 80) < 2**16:
            return url.copy_with(username=None, password=None, userinfo=b"", fragment=None)
    except (httpx.InvalidURL, ValueError):
        pass
    if base:
        raise ToolError("The page redirects to something that is not an http or https address.")
    raise ToolError("Give a whole address that starts with http:// or https://.")


def _follow(url: httpx.URL, network: Network, room: ExitStack) -> Served:
    for _ in range(MAX_REDIRECTS + 1):
        target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        tls = _tls_context() if url.scheme == "https" else None
        sent = [("Host", url.netloc.decode()), *_HEADERS.items()]
        with (
            httpcore.ConnectionPool(tls, network_backend=network) as pool,
            pool.stream("GET", target, headers=[(k.encode(), v.encode()) for k, v in sent]) as response,
        ):
            headers = httpx.Headers(response.headers)
            if response.status in _REDIRECTS and "Location" in headers:
                url = _url(headers["Location"], url)
                continue
            if not 200 <= response.status < 300:
                raise ToolError(_refusal(response.status))
            kind = Message()
            kind["Content-Type"] = headers.get("Content-Type", "application/octet-stream")
            data = _body(_unpacked(response, headers.get("Content-Encoding", "")), network, room)
            return Served(str(url), kind.get_content_type(), kind.get_content_charset(""), data)
    raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times.")


def _refusal(status: int) -> str:
    if status in (401, 403):
        return f"The site wants a sign-in, or keeps bots out (HTTP {status})."
    if status in (404, 410):
        return f"The site has no such page (HTTP {status})."
    return f"The site did not give the page (HTTP {status})."


def _unpacked(response: httpcore.Response, encoding: str) -> Iterator[bytes]:
    """In small pieces, however well it was packed."""
    if encoding.lower() in ("", "identity"):
        yield from response.iter_stream()
        return
    if encoding.lower() not in ("gzip", "x-gzip", "deflate"):
        raise ToolError("The page is packed in a way that I cannot unpack.")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    for chunk in response.iter_stream():
        while not unpacker.eof and (piece := unpacker.decompress(chunk, SMALL_BYTES)):
            yield piece
            chunk = unpacker.unconsumed_tail
        if unpacker.eof:
            return
    raise zlib.error


def _body(pieces: Iterator[bytes], network: Network, room: ExitStack) -> bytes:
    data, has_room = bytearray(), False
    for piece in pieces:
        data += piece
        if len(data) > FETCHED.file_bytes:
            raise ToolError(f"The page is over {FETCHED.file_bytes / MIB:g} MiB.")
        if len(data) > SMALL_BYTES and not has_room:
            if not (has_room := _large_page.acquire(timeout=network.seconds_left())):
                raise TimeoutError
            room.callback(_large_page.release)
    return bytes(data)
