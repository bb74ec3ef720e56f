"""HTTP in: a handler for each target, and the routing around them. Slow work is left to a job."""

import hmac
import logging
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Request, Response
from werkzeug.exceptions import HTTPException

from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config
from scrubjay.core.errors import Malformed, ScrubjayError
from scrubjay.core.json_text import Json, encode
from scrubjay.core.logs import configure_logging
from scrubjay.platforms.spec import PLATFORMS
from scrubjay.platforms.webhook import Ack, PlatformSpec, Unauthorized
from scrubjay.storage.queues.queue import MAX_JOB_BYTES, Job, QueueError

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 1024 * 1024
"""Limit (Requests): A request's body may have {} MiB. Past it, the reply is 413, with the reason."""
KEY_HEADER = "X-Scrubjay-Key"
WAIT_SECONDS = 20
"""How long a request waits for `serve` to start, which is less than the image's health check allows."""
STARTING = "Scrubjay is still starting, as its Letta server or its model is not ready. Questions are queued."


class TooLarge(Malformed):
    pass


def webhook(platform: PlatformSpec, runtime: Runtime, request: Request) -> Response:
    if platform.has_relay and KEY_HEADER in request.headers:
        _require_key(runtime, request)
        return _acknowledge(runtime, platform.part("webhook", "read_relayed")(_body(request)))
    return _acknowledge(
        runtime, platform.read_request(runtime.config, dict(request.headers.items()), _body(request))
    )


WEBHOOKS = {name: partial(webhook, spec) for name, spec in PLATFORMS.items()}
discord_interactions, slack_events = WEBHOOKS["discord"], WEBHOOKS["slack"]


def worker(runtime: Runtime, request: Request) -> Response:
    _require_key(runtime, request)
    try:
        job = Job.decode(_body(request))
    except Malformed as error:
        # The queue would retry any other status.
        logger.error("A job can never succeed, and was dropped. %s", error)
        return json_response({"ok": False, "error": str(error)})
    runtime.run_job(job)
    return json_response({"ok": True})


def scheduled(runtime: Runtime, request: Request) -> Response:
    _require_key(runtime, request)
    from scrubjay.app.health import scheduled_checks
    from scrubjay.app.jobs.schedule import start_run
    from scrubjay.storage.listing import Listing

    files = Listing(runtime.store)

    def queue() -> str:
        start_run(runtime.services, files)
        return "The run's jobs are queued."

    # Queueing the run's jobs is treated as a check, so that it runs beside the others and its failure hides
    # none of their results.
    return _report(runtime, {"queue": queue, **scheduled_checks(runtime.services, files)})


def health(runtime: Runtime, request: Request) -> Response:
    from scrubjay.app.health import basic_checks

    return _report(runtime, basic_checks(runtime.services))


def _report(runtime: Runtime, checks: dict[str, Callable[[], str]]) -> Response:
    from scrubjay.app.health import run_checks

    report = run_checks(checks, runtime.config.secrets)
    for name, result in report["checks"].items():
        if not result["ok"]:
            logger.error("%s", result["detail"], extra={"check": name})
    return json_response(report, 200 if report["ok"] else 503)


def json_response(body: Json, status: int = 200) -> Response:
    return Response(encode(body), status, mimetype="application/json")


def _acknowledge(runtime: Runtime, ack: Ack) -> Response:
    body = ack.body
    if ack.job:
        require_deliverable(ack.job)
        try:
            runtime.queue.put(ack.job)
        except QueueError as error:
            if ack.body_if_not_queued is None:
                raise
            logger.error("A question was not queued. %s", error)
            body = ack.body_if_not_queued
    return Response() if body is None else json_response(body)


def require_deliverable(job: Job) -> None:
    """Refuse a job that no worker could read. It is larger and deeper than the body that it wraps."""
    data = job.encode()
    if len(data) > MAX_JOB_BYTES:
        raise TooLarge(f"The event is over {MAX_JOB_BYTES:,} bytes.")
    Job.decode(data)


def _require_key(runtime: Runtime, request: Request) -> None:
    key, given = runtime.config.key, request.headers.get(KEY_HEADER, "")
    if not key or not hmac.compare_digest(key.encode(), given.encode(errors="replace")):
        raise Unauthorized


def _body(request: Request) -> bytes:
    # The limit is one byte higher, so that a chunked body that is too large differs from one that just fits.
    request.max_content_length = MAX_BODY_BYTES + 1
    if (request.content_length or 0) > MAX_BODY_BYTES or len(request.get_data()) > MAX_BODY_BYTES:
        raise TooLarge(f"The body is over {MAX_BODY_BYTES:,} bytes.")
    return request.get_data()


Handler = Callable[[Runtime, Request], Response]

ROUTES: dict[str, Handler] = {
    **{f"/{name}": handler for name, handler in WEBHOOKS.items()},
    "/worker": worker,
    "/scheduled": scheduled,
    "/health": health,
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
        return _then_resume_queue(
            runtime, json_response({"error": f"The routes are {', '.join(ROUTES)}."}, 404)
        )
    return respond(handler, runtime, request)


def respond(handler: Handler, runtime: Runtime, request: Request, *, drains_queue: bool = True) -> Response:
    response = _guarded(handler, runtime, request)
    return _then_resume_queue(runtime, response) if drains_queue else response


def _then_resume_queue(runtime: Runtime, response: Response) -> Response:
    def resume() -> None:
        with suppress(ScrubjayError):
            runtime.queue.resume()

    # Only once the response is out may the worker's imports compete for the CPU.
    response.call_on_close(resume)
    return response


def _guarded(handler: Handler, runtime: Runtime, request: Request) -> Response:
    methods = ("GET", "HEAD") if handler is health else ("POST",)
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


class Entrance:
    """Answers requests from the moment that `scrubjay serve` opens its port.

    While the model loads it acknowledges webhooks, which needs only the queue. Other requests wait.
    """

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
