"""The one downloader: a request and its redirects, for web pages, git repositories and the platforms' files.

It is built on httpcore, which sends no cookie and reads no .netrc. No error here quotes an address, which
may be signed, or anything that a site sent.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from email.message import Message
from functools import cache
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpcore
import httpx

from scrubjay.core.errors import ScrubjayError

MAX_REDIRECTS = 5
"""Limit (Built-in tools): A page may redirect {} times. Past it, the tool fails, with the reason."""
_CHUNK_BYTES = 64 * 1024
_REDIRECTS = (301, 302, 303, 307, 308)
_TIMEOUT_SECONDS = {"connect": 5, "read": 20, "write": 20}
_BROKEN = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError, zlib.error, OSError)
# Loading the certificates takes longer than most downloads.
tls_context = cache(httpx.create_ssl_context)


class DownloadError(ScrubjayError):
    """A download failed. Trying again will not help, unless it is `Interrupted`."""


class Interrupted(DownloadError):
    """The connection failed or broke off."""


class TimedOut(Interrupted):
    """The site was too slow."""


class Response(NamedTuple):
    url: httpx.URL
    """Where the redirects ended."""
    status: int
    media_type: str
    charset: str
    chunks: Iterator[bytes]
    """The body, decompressed. Only the last chunk may be under 64 KiB."""
    headers: httpx.Headers


@contextmanager
def get(
    address: str,
    headers_for: Callable[[httpx.URL], Mapping[str, str]],
    network: httpcore.NetworkBackend | None = None,
    body: bytes | None = None,
) -> Iterator[Response]:
    """Follow the redirects from an address, and yield the last response.

    `headers_for` is called before each request, and refuses an address by raising. A `network` makes every
    connection itself. Without one, the environment's proxy is used. With a `body` the request is a
    POST, which is how git is asked for files.
    """
    url = _parsed(address.strip())
    try:
        for _ in range(MAX_REDIRECTS + 1):
            sent = {"Host": url.netloc.decode(), **headers_for(url), "Accept-Encoding": "gzip"}
            with _request(url, sent, network, body) as response:
                headers = httpx.Headers(response.headers)
                if response.status in _REDIRECTS and "Location" in headers:
                    url = _parsed(headers["Location"], url)
                    continue
                kind = Message()
                kind["Content-Type"] = headers.get("Content-Type", "application/octet-stream")
                chunks = _in_chunks(_decompressed(response, headers.get("Content-Encoding", "").lower()))
                media_type, charset = kind.get_content_type(), kind.get_content_charset("")
                yield Response(url, response.status, media_type, charset, chunks, headers)
                return
    except (TimeoutError, httpcore.TimeoutException):
        raise TimedOut("The site took too long to answer.") from None
    except httpcore.ConnectError:
        raise Interrupted("The site cannot be reached.") from None
    except _BROKEN:
        raise Interrupted("The site's answer broke off, or is damaged.") from None
    raise DownloadError(f"The address redirects more than {MAX_REDIRECTS} times.")


def _parsed(address: str, base: httpx.URL | None = None) -> httpx.URL:
    """Return an http or https address without its credentials. `base` is the one that redirected to it."""
    try:
        url = base.join(address) if base else httpx.URL(address)
        if url.scheme in ("http", "https") and url.raw_host and 0 < (url.port or 80) < 2**16:
            return url.copy_with(username=None, password=None, userinfo=b"", fragment=None)
    except (httpx.InvalidURL, ValueError):
        pass
    if base:
        raise DownloadError("The address redirects to something that is not an http or https address.")
    raise DownloadError("Give a whole address that starts with http:// or https://.")


@contextmanager
def _request(
    url: httpx.URL, headers: Mapping[str, str], network: httpcore.NetworkBackend | None, body: bytes | None
) -> Iterator[httpcore.Response]:
    target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
    tls = tls_context() if url.scheme == "https" else None
    method, raw_headers = "GET" if body is None else "POST", httpx.Headers(headers).raw
    with (
        httpcore.ConnectionPool(tls, None if network else _proxy_for(url), network_backend=network) as pool,
        pool.stream(
            method, target, headers=raw_headers, content=body, extensions={"timeout": _TIMEOUT_SECONDS}
        ) as response,
    ):
        yield response


def _proxy_for(url: httpx.URL) -> httpcore.Proxy | None:
    address = getproxies().get(url.scheme) or getproxies().get("all")
    if not address or proxy_bypass(url.netloc.decode()):
        return None
    proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    return httpcore.Proxy(str(proxy.url), proxy.raw_auth)


def _decompressed(response: httpcore.Response, encoding: str) -> Iterator[bytes]:
    """Yield the body in small pieces, so that a compression bomb cannot fill the memory."""
    if encoding in ("", "identity"):
        yield from response.iter_stream()
        return
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise DownloadError("The site's answer is packed in a way that I cannot unpack.")
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)
    for chunk in response.iter_stream():
        while not decompressor.eof and (piece := decompressor.decompress(chunk, _CHUNK_BYTES)):
            yield piece
            chunk = decompressor.unconsumed_tail
        if decompressor.eof:
            return
    raise zlib.error


def _in_chunks(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join small pieces, so that a caller can tell from the first chunk what it was sent."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)
