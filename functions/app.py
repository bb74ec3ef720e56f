"""Every target in one process, each under its own path."""

from flask import Request, Response

from functions import runtime
from scrubjay.app.handlers import route


def app(request: Request) -> Response:
    return route(runtime, request)
