"""The loopback HTTP server under every stand-in, with a call record and fault injection.

    class Echo(StandIn):
        def handle(self, call):
            return Reply(200, call.raw)

    with Echo() as echo:
        echo.fail("POST /items", status=503, times=2)
        ...  # point the product at echo.url
        assert echo.violations == []

A `match` is a regex searched in "METHOD /path", without the query or the service's `prefix`.
All times are `clock.monotonic()`. A test that gives the product a clock gives the stand-in the same one.
"""

import json
import re
import socket
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import requests

from scrubjay.core.clock import SYSTEM_CLOCK
from tests.processes import stop_serving


@dataclass
class Call:
    method: str
    target: str  # as sent: still percent-encoded, with the prefix and query
    path: str
    query: dict
    headers: Any  # case-insensitive
    raw: bytes
    body: Any  # parsed JSON or form; None when empty; otherwise the bytes
    time: float
    status: int | None = None  # None while in flight, or if the connection was dropped

    def matches(self, pattern):
        return re.search(pattern, f"{self.method} {self.path}") is not None


@dataclass
class Reply:
    status: int | None = 200  # None drops the connection
    body: Any = None  # bytes and str go as they are, anything else as JSON
    headers: dict = field(default_factory=dict)

    def encoded(self):
        if self.body is None:
            return self
        if isinstance(self.body, bytes):
            kind, data = "application/octet-stream", self.body
        elif isinstance(self.body, str):
            kind, data = "text/plain; charset=utf-8", self.body.encode()
        else:
            kind, data = "application/json", json.dumps(self.body).encode()
        return Reply(self.status, data, {"Content-Type": kind, **self.headers})


class Refusal(Exception):
    """Ends `handle` with this reply. Give a `violation` if a correct client never earns it."""

    def __init__(self, status, body=None, headers=None, violation=None):
        self.reply = Reply(status, body, headers or {})
        self.violation = violation


@dataclass
class Fault:
    match: str
    times: float
    reply: Reply | None = None
    after: bool = False
    seconds: float = 0


class StandIn:
    """Listens from construction until `close`. Subclasses implement `handle`."""

    prefix = ""
    clock = SYSTEM_CLOCK

    def __init__(self):
        self.calls = []
        self.violations = []
        self.latency = 0
        self.lock = threading.RLock()
        self._faults, self._delays = [], []
        self._windows, self._holds = {}, {}
        self._closed = threading.Event()
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._closed.set()
        stop_serving(self._server)

    def handle(self, call):
        """Return a Reply or raise a Refusal. Runs under `lock`, so each call is atomic."""
        raise NotImplementedError

    def retry_key(self, call):
        """Calls with the same key are retries of each other."""
        return call.method, call.path

    def fail(self, match, status=500, body=None, headers=None, times=1, after=False):
        """Answer the next `times` matching calls (None: all) with this instead.

        With `after`, the call takes effect first. A status of None drops the connection.
        """
        reply = Reply(status, body, headers or {})
        self._faults.append(Fault(match, float("inf") if times is None else times, reply, after))

    def delay(self, match, seconds, times=None):
        """Hold matching calls before they take effect."""
        self._delays.append(Fault(match, float("inf") if times is None else times, seconds=seconds))

    def heal(self):
        """Remove every injected fault and delay."""
        with self.lock:
            self._faults, self._delays = [], []

    def calls_to(self, match):
        return [call for call in list(self.calls) if call.matches(match)]

    def violation(self, call, reason):
        self.violations.append(f"{call.method} {call.path}: {reason}")

    def spend(self, bucket, count, seconds):
        """Take one of a window's `count` calls. Returns (calls left, or -1 if refused; seconds to reset)."""
        now = self.clock.monotonic()
        ends, used = self._windows.get(bucket, (now, 0))
        if now >= ends:
            ends, used = now + seconds, 0
        self._windows[bucket] = ends, used + 1
        return max(count - used - 1, -1), ends - now

    def serve(self, call):
        with self.lock:
            self.calls.append(call)
            delay = _take(self._delays, call)
        self._closed.wait(self.latency + (delay.seconds if delay else 0))
        with self.lock:
            try:
                reply = self._answer(call)
            except Exception:
                self.violation(call, f"the stand-in could not handle this\n{traceback.format_exc()}")
                reply = Reply(500)
            call.status = reply.status
            return reply

    def _answer(self, call):
        key = self.retry_key(call)
        since, until, refusal = self._holds.get(key, (0, 0, None))
        if since < call.time < until:
            self.violation(call, f"retried {until - call.time:.3f} s before Retry-After had passed")
            return refusal
        fault = _take(self._faults, call)
        if not fault or fault.after:
            try:
                reply = self.handle(call)
            except Refusal as refused:
                reply = refused.reply
                if refused.violation:
                    self.violation(call, refused.violation)
        if fault:
            reply = fault.reply
        if reply.status == 429:
            now, wait = self.clock.monotonic(), self.retry_after(reply)
            # When parallel jobs fill a list's window, some of their calls are already on their way.
            in_flight = wait / 4 if not fault and call.path.endswith(".list") else 0
            self._holds[key] = now + in_flight, now + wait, reply.encoded()
        return reply.encoded()

    def retry_after(self, reply):
        """The seconds that a 429 asks for."""
        return float(reply.headers.get("Retry-After", 0))


def post(url, body, headers):
    """Call the product's webhook as a platform would: a new connection, and no proxy."""
    with requests.Session() as session:
        session.trust_env = False
        return session.post(url, data=body, headers=headers, timeout=60)


def _take(faults, call):
    for fault in faults:
        if fault.times > 0 and call.matches(fault.match):
            fault.times -= 1
            return fault
    return None


def _parse(raw, content_type):
    with suppress(ValueError):
        if raw and content_type == "application/json":
            return json.loads(raw)
        if raw and content_type == "application/x-www-form-urlencoded":
            return dict(parse_qsl(raw.decode(), keep_blank_values=True))
    return raw or None


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, standin):
        self.standin = standin
        self.connections = set()
        super().__init__(("127.0.0.1", 0), _Handler)

    def server_close(self):
        super().server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):  # tests kill clients on purpose
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.read_exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().strip() or "0", 16):
            chunks.append(self.read_exactly(size + 2)[:-2])
        self.read_exactly(2)
        return b"".join(chunks)

    def read_exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionError("the client left mid-request")
        return data

    def respond(self):
        standin, url, raw = self.server.standin, urlsplit(self.path), self.read_body()
        call = Call(
            method=self.command,
            target=self.path,
            path=unquote(url.path).removeprefix(standin.prefix),
            query=dict(parse_qsl(url.query, keep_blank_values=True)),
            headers=self.headers,
            raw=raw,
            body=_parse(raw, self.headers.get_content_type()),
            time=standin.clock.monotonic(),
        )
        reply = standin.serve(call)
        if reply.status is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body or b""), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if reply.body and self.command != "HEAD":
            self.wfile.write(reply.body)

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = respond
