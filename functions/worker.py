"""Runs one queued job."""

from flask import Request, Response

from functions import runtime
from scrubjay.app import handlers


def worker(request: Request) -> Response:
    return handlers.respond(handlers.worker, runtime, request)
