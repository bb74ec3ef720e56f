"""What `scrubjay serve` answers with from the moment that its port is open."""

import threading
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Request

from scrubjay.runtime import Runtime
from scrubjay.web.handlers import WEBHOOKS, json_response
from scrubjay.web.targets import respond

WAIT_SECONDS = 20
"""Less than the image's health check allows."""
STARTING = "Scrubjay is still starting, as its Letta server or its model is not ready. Questions are queued."


class Entrance:
    """Acknowledges webhooks while the model loads, which needs only the queue. Other requests wait."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._app: WSGIApplication | None = None
        self._start_is_over = threading.Event()

    def open(self, app: WSGIApplication) -> None:
        self._app = app
        self._start_is_over.set()

    def stop_waiting(self) -> None:
        self._start_is_over.set()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if self._app is None:
            request = Request(environ)
            if webhook := WEBHOOKS.get(request.path.strip("/")):
                return respond(webhook, self._runtime, request, drains_queue=False)(environ, start_response)
            self._start_is_over.wait(WAIT_SECONDS)
        report = {"ok": False, "checks": {"letta": {"ok": False, "detail": STARTING}}}
        return (self._app or json_response(report, 503))(environ, start_response)
