"""Discord's interactions, and events from the relay."""

from flask import Request, Response

from functions import runtime
from scrubjay.app import handlers


def discord_interactions(request: Request) -> Response:
    return handlers.respond(handlers.discord_interactions, runtime, request)
