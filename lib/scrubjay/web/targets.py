"""Binds handlers to a runtime, and turns their failures into statuses."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from flask import Request, Response
from werkzeug.exceptions import HTTPException

from scrubjay.config import read_config
from scrubjay.errors import Malformed, ScrubjayError
from scrubjay.logs import configure_logging
from scrubjay.platforms.webhook import Unauthorized
from scrubjay.runtime import Runtime
from scrubjay.web import handlers
from scrubjay.web.handlers import TooLarge, json_response

logger = logging.getLogger(__name__)

Handler = Callable[[Runtime, Request], Response]

ROUTES: dict[str, Handler] = {
    **{f"/{name}": handler for name, handler in handlers.WEBHOOKS.items()},
    "/worker": handlers.worker,
    "/scheduled": handlers.scheduled,
    "/health": handlers.health,
}


@cache
def process_runtime() -> Runtime:
    """The runtime of a function's process. It starts no thread, since the server forks after importing."""
    config = read_config(os.environ)
    configure_logging(config.secrets)
    for problem in config.problems:
        logger.error("%s", problem)
    if config.on_cloud_run and not (config.queue and config.workspace.startswith("gs://")):
        logger.critical(
            "Cloud Run takes away the CPU after each response, and keeps no files. Set SCRUBJAY_QUEUE to a "
            "Cloud Tasks queue and SCRUBJAY_WORKSPACE to gs://bucket/prefix, as `make deploy` does."
        )
        raise SystemExit(1)
    return Runtime(config)


def route(runtime: Runtime, request: Request) -> Response:
    handler = ROUTES.get(request.path.rstrip("/"))
    if handler is None:
        return _finish(runtime, json_response({"error": f"The routes are {', '.join(ROUTES)}."}, 404))
    return respond(handler, runtime, request)


def respond(handler: Handler, runtime: Runtime, request: Request, *, drains_queue: bool = True) -> Response:
    response = _guarded(handler, runtime, request)
    return _finish(runtime, response) if drains_queue else response


def _finish(runtime: Runtime, response: Response) -> Response:
    def resume() -> None:
        with suppress(ScrubjayError):
            runtime.queue.resume()

    # Only once the response is out may the worker's imports compete for the CPU.
    response.call_on_close(resume)
    return response


def _guarded(handler: Handler, runtime: Runtime, request: Request) -> Response:
    methods = ("GET", "HEAD") if handler is handlers.health else ("POST",)
    try:
        if request.method not in methods:
            response = json_response({"error": f"Use {methods[0]}."}, 405)
            response.allow.update(methods)
            return response
        return handler(runtime, request)
    except Unauthorized:
        return json_response({"error": "The signature or key is missing, wrong or too old."}, 401)
    except TooLarge as error:
        # functions-framework reads the whole request before it sends any response but a streamed one.
        return Response(iter([json_response({"error": str(error)}).data]), 413, mimetype="application/json")
    except Malformed as error:
        return json_response({"error": str(error)}, 400)
    except HTTPException as error:
        return Response(iter([b""]), error.code)
    except Exception as error:
        logger.error("A request failed. %s", error, exc_info=not isinstance(error, ScrubjayError))
        return json_response({"error": "That could not be done just now. Try again."}, 503)
