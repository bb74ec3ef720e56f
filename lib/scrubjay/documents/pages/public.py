"""Downloads a page that anyone may have chosen: from public addresses only, under limits of size and time."""

import socket
import ssl
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import httpcore
import httpx

from scrubjay.core.errors import ToolError
from scrubjay.core.hosts import is_listed, is_public
from scrubjay.core.threads import in_thread
from scrubjay.documents import FETCHED, Served
from scrubjay.documents.document import MIB
from scrubjay.documents.pages.download import DownloadError, Response, TimedOut, get

SECONDS = 20
"""For a whole page: names, connections, redirects and the body.

Limit (Built-in tools): Fetching a page may take {} seconds. Past it, the tool fails, with the reason.
"""
CONNECT_SECONDS = 5
"""For one address, so that a dead one leaves time for the next."""
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Scrubjay)",
    "Accept": "text/html, application/xhtml+xml, */*;q=0.8",
}
# A worker's jobs share its memory, so it holds at most two pages of over 1 MiB at once.
_large_pages = threading.Semaphore(2)


class _GuardedNetwork(httpcore.NetworkBackend):
    """Connects only to public addresses and listed hosts. All its connections end by one deadline."""

    def __init__(self, allowed_hosts: Collection[str], seconds: float) -> None:
        self._allowed_hosts = allowed_hosts
        self._deadline = time.monotonic() + seconds

    def seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        """Resolve the name once and dial the address that was checked, so DNS rebinding gains nothing."""
        addresses = self._resolve(host, port)
        if not is_listed(host, port, self._allowed_hosts):
            addresses = list(filter(is_public, addresses))
        if not addresses:
            raise ToolError(
                "The address, or one that it redirects to, is not public. "
                "Only whoever runs the bot can allow it, in the setting fetchHosts."
            )
        for address in addresses:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                seconds = min(CONNECT_SECONDS, self.seconds_left())
                return _Stream(httpcore.SyncBackend().connect_tcp(address, port, seconds), self)
        raise ToolError("The site cannot be reached.")

    def _resolve(self, host: str, port: int) -> list[str]:
        def look_up() -> list[str]:
            try:
                answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            except (OSError, ValueError):
                raise ToolError("No site has that name. Check the address.") from None
            return list(dict.fromkeys(str(answer[4][0]) for answer in answers))

        # The system's resolver takes no timeout.
        return in_thread(look_up).result(self.seconds_left())


class _Stream(httpcore.NetworkStream):
    """A connection that ends at the deadline. With a timeout for each read, a site could drip for ever."""

    def __init__(self, stream: httpcore.NetworkStream, network: _GuardedNetwork) -> None:
        self._stream, self._network = stream, network

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, self._network.seconds_left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, self._network.seconds_left())

    def close(self) -> None:
        self._stream.close()

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        try:
            secured = self._stream.start_tls(ssl_context, server_hostname, self._network.seconds_left())
        except httpcore.ConnectError:
            raise ToolError("The site's certificate is not valid, or it does not speak https.") from None
        return _Stream(secured, self._network)


@contextmanager
def requested(
    address: str,
    allowed_hosts: Collection[str],
    headers_for: Callable[[httpx.URL], Mapping[str, str]] = lambda _: {},
    seconds: float | None = None,
    body: bytes | None = None,
) -> Iterator[Response]:
    """Yield the response, whatever its status, as `get` does. Raises ToolError if there is none."""
    seconds = seconds or SECONDS
    network = _GuardedNetwork(allowed_hosts, seconds)
    try:
        with get(address, lambda url: {**_HEADERS, **headers_for(url)}, network, body) as response:
            yield response
    except TimedOut:
        raise ToolError(f"The page took over {seconds:g} seconds to arrive.") from None
    except DownloadError as error:
        raise ToolError(str(error)) from None


@contextmanager
def downloaded(address: str, allowed_hosts: Collection[str]) -> Iterator[Served]:
    """Yield the page at an address. A large one counts as held in memory until the block ends."""
    deadline = time.monotonic() + SECONDS
    with ExitStack() as held:
        with requested(address, allowed_hosts) as response:
            if not 200 <= response.status < 300:
                raise ToolError(refusal(response.status))
            data = _body(response.chunks, deadline, held)
        yield Served(str(response.url), response.media_type, response.charset, data)


def refusal(status: int) -> str:
    if status in (401, 403):
        return f"The site wants a sign-in, or keeps bots out (HTTP {status})."
    if status in (404, 410):
        return f"The site has no such page (HTTP {status})."
    return f"The site did not give the page (HTTP {status})."


def _body(chunks: Iterator[bytes], deadline: float, held: ExitStack) -> bytes:
    data, is_large = bytearray(), False
    for chunk in chunks:
        data += chunk
        if len(data) > FETCHED.file_bytes:
            raise ToolError(f"The page is over {FETCHED.file_bytes / MIB:g} MiB.")
        if len(data) > MIB and not is_large:
            if not _large_pages.acquire(timeout=max(0, deadline - time.monotonic())):
                raise TimeoutError
            held.callback(_large_pages.release)
            is_large = True
    return bytes(data)
