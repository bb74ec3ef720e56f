"""One function for each target. Each turns a request into a response, and leaves slow work to a job."""

import hmac
import logging
from functools import partial

from flask import Request, Response

from scrubjay.errors import Malformed
from scrubjay.platforms.spec import PLATFORMS, PlatformSpec
from scrubjay.platforms.webhook import Ack, Unauthorized
from scrubjay.queues.queue import MAX_JOB_BYTES, Job, QueueError
from scrubjay.runtime import Runtime
from scrubjay.text.json_text import Json, encode

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 1024 * 1024
KEY_HEADER = "X-Scrubjay-Key"


class TooLarge(Malformed):
    pass


def webhook(platform: PlatformSpec, runtime: Runtime, request: Request) -> Response:
    if platform.has_relay and KEY_HEADER in request.headers:
        _require_key(runtime, request)
        return _acknowledge(runtime, platform.part("webhook", "read_relayed")(_body(request)))
    return _acknowledge(runtime, platform.read_request(runtime.config, _headers(request), _body(request)))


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
    from scrubjay.health import log_faults, run_checks, scheduled_checks
    from scrubjay.jobs.schedule import start_run
    from scrubjay.storage.listing import Listing

    files = Listing(runtime.store)

    def queue() -> str:
        start_run(runtime.services, files)
        return "The run's jobs are queued."

    # As one check among the others, it neither waits for them nor hides what they find.
    checks = {"queue": queue, **scheduled_checks(runtime.services, files)}
    report = run_checks(checks, runtime.config.secrets)
    log_faults(report)
    return json_response(report, 200 if report["ok"] else 503)


def health(runtime: Runtime, request: Request) -> Response:
    from scrubjay.health import basic_checks, log_faults, run_checks

    report = run_checks(basic_checks(runtime.services), runtime.config.secrets)
    log_faults(report)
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
    """A job is larger and deeper than the body that it wraps."""
    data = job.encode()
    if len(data) > MAX_JOB_BYTES:
        raise TooLarge(f"The event is over {MAX_JOB_BYTES:,} bytes.")
    Job.decode(data)


def _require_key(runtime: Runtime, request: Request) -> None:
    key, given = runtime.config.key, request.headers.get(KEY_HEADER, "")
    if not key or not hmac.compare_digest(key.encode(), given.encode(errors="replace")):
        raise Unauthorized


def _headers(request: Request) -> dict[str, str]:
    return dict(request.headers.items())


def _body(request: Request) -> bytes:
    # One byte more tells a body that is too large from one that just fits, also when it comes in chunks.
    request.max_content_length = MAX_BODY_BYTES + 1
    if (request.content_length or 0) > MAX_BODY_BYTES or len(request.get_data()) > MAX_BODY_BYTES:
        raise TooLarge(f"The body is over {MAX_BODY_BYTES:,} bytes.")
    return request.get_data()
