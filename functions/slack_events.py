"""Slack's events, slash commands and button clicks."""

from flask import Request, Response

from functions import runtime
from scrubjay.app import handlers


def slack_events(request: Request) -> Response:
    return handlers.respond(handlers.slack_events, runtime, request)
