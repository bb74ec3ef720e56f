"""The periodic run."""

from flask import Request, Response

from functions import runtime
from scrubjay.app import handlers


def scheduled(request: Request) -> Response:
    return handlers.respond(handlers.scheduled, runtime, request)
