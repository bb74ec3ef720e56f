"""A loopback proxy that takes HTTP calls through a gate, and passes streams on as they come."""

import socket
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.faults.gate import Cut, Refused
from tests.processes import stop_serving

_SLACK_READS = ("auth.test", ".info", ".replies", ".history", ".list")


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, service, target, gate):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.service, self.target, self.gate = service, urlsplit(target), gate
        assert self.target.hostname == "127.0.0.1"
        self.url = f"http://127.0.0.1:{self.server_port}{self.target.path}"
        self.upstreams = set()
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def service_actions(self):
        """The system closes a dead process's connections."""
        for upstream in list(self.upstreams) if self.gate.dead else []:
            with suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        stop_serving(self)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def relay(self):
        proxy, self.close_connection = self.server, True
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        call = f"{proxy.service} {self.command} {path}"
        with (
            suppress(Cut, OSError, HTTPException),
            closing(HTTPConnection(proxy.target.netloc, timeout=300)) as upstream,
        ):
            try:
                with proxy.gate.passing(call, self.command == "GET" or path.endswith(_SLACK_READS)):
                    upstream.connect()
                    proxy.upstreams.add(upstream.sock)
                    upstream.request(self.command, self.path, body, dict(self.headers))
                    reply = upstream.getresponse()
            except Refused:
                return self.begin(503, [("Content-Length", "0")])
            self.begin(reply.status, reply.getheaders())
            if reply.headers.get_content_type() == "text/event-stream":
                self.stream(reply, call)
            else:
                self.send(reply, reply.read())
            self.send(reply, b"", is_last=True)

    def stream(self, reply, call):
        """Its end counts as a call of its own."""
        with suppress(Refused):
            while line := reply.readline():
                if b'"message_type":"stop_reason"' in line:
                    with self.server.gate.passing(f"{call} (its end)", is_read=True):
                        pass
                self.send(reply, line)
            return
        raise Cut

    def begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "connection":
                self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()

    def send(self, reply, data, is_last=False):
        if self.server.gate.dead:
            raise Cut
        if data or is_last:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) if reply.chunked else data)

    do_DELETE = do_GET = do_PATCH = do_POST = do_PUT = relay
