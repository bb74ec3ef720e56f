"""200 when a question could be answered, and 503 when not."""

from flask import Request, Response

from functions import runtime
from scrubjay.app import handlers


def health(request: Request) -> Response:
    return handlers.respond(handlers.health, runtime, request, drains_queue=False)
