"""Connections that go only to an address that was checked, and that all end by one deadline."""

import socket
import ssl
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import httpcore

from scrubjay.errors import ToolError
from scrubjay.pages.hosts import is_listed, is_public

CONNECT_SECONDS = 5
"""For one address, so that a dead one leaves time for the next."""


class Network(httpcore.NetworkBackend):
    def __init__(self, allowed_hosts: Collection[str], seconds: float) -> None:
        self._allowed_hosts = allowed_hosts
        self._deadline = time.monotonic() + seconds

    def seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        """The name is looked up once, and its number is dialled, so a second answer cannot differ."""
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
        found: Future[list[str]] = Future()

        def look_up() -> None:
            try:
                answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
                found.set_result(list(dict.fromkeys(str(answer[4][0]) for answer in answers)))
            except (OSError, ValueError):
                found.set_exception(ToolError("No site has that name. Check the address."))

        # The system's resolver takes no timeout.
        threading.Thread(target=look_up, daemon=True).start()
        return found.result(self.seconds_left())


class _Stream(httpcore.NetworkStream):
    """A timeout for each read would let a site drip its answer for ever."""

    def __init__(self, stream: httpcore.NetworkStream, network: Network) -> None:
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
