"""Cloud Tasks over REST. A cold acknowledgement waits for it, so it uses the standard library only."""

import base64
import os
import ssl
import time
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Protocol
from urllib.parse import urlsplit

from scrubjay.core.config import Config
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, decode_object, encode
from scrubjay.storage.queues.queue import CAN_WAIT, MAX_JOB_BYTES, Job, QueueError

BUDGET_SECONDS = 2.0
RETRY_PAUSE_SECONDS = 0.05
MAX_DELAY_SECONDS = 30 * 24 * 3600 - 60
"""The service's horizon, less an allowance for clocks that differ."""

_ADVICE = {
    400: "Check SCRUBJAY_QUEUE, SCRUBJAY_INVOKER and SCRUBJAY_WORKER_URL, which must start with https://.",
    401: "Check that the function's service account exists and is enabled.",
    403: (
        "Enable the Cloud Tasks API, and give this function's account roles/cloudtasks.enqueuer on the "
        "queue and roles/iam.serviceAccountUser on SCRUBJAY_INVOKER."
    ),
    404: "Create the queue, or correct SCRUBJAY_QUEUE, SCRUBJAY_BACKGROUND_QUEUE and SCRUBJAY_INVOKER.",
}


_TOKEN_PATH = "/computeMetadata/v1/instance/service-accounts/default/token"
EXPIRY_MARGIN_SECONDS = 60


class TokenSource(Protocol):
    def get(self, timeout_seconds: float) -> str: ...

    def forget(self) -> None:
        """Drop the token, because the service has refused it."""


class AccessToken:
    """The service account's access token, from the metadata server."""

    def __init__(self, metadata_host: str) -> None:
        self._host = metadata_host
        self._token = ""
        self._good_until = 0.0

    def get(self, timeout_seconds: float) -> str:
        """Raises OSError or HTTPException if the server gives none."""
        # The wall clock, because the monotonic one may stand still while an instance is suspended.
        if time.time() >= self._good_until:
            # No lock: a call that hangs must not hold up the one that replaces it.
            self._token, seconds = self._fetch(timeout_seconds)
            self._good_until = time.time() + seconds - EXPIRY_MARGIN_SECONDS
        return self._token

    def forget(self) -> None:
        self._good_until = 0.0

    def _fetch(self, timeout_seconds: float) -> tuple[str, float]:
        with closing(HTTPConnection(self._host, timeout=timeout_seconds)) as connection:
            connection.request("GET", _TOKEN_PATH, headers={"Metadata-Flavor": "Google"})
            response = connection.getresponse()
            with suppress(Malformed, ValueError, KeyError, TypeError):
                fields = decode_object(response.read())
                return str(fields["access_token"]), float(fields["expires_in"])
            raise ConnectionError(f"HTTP {response.status} without a token")


class _Passing(QueueError):
    """A failure that a second try may not meet."""


class CloudTasksQueue:
    def __init__(self, config: Config, token: TokenSource | None = None, quota_project: str = "") -> None:
        """`token` and `quota_project` are a person's, for use outside Google Cloud."""
        self._config = config
        self._api = urlsplit(config.cloud_tasks_api_base)
        self._token = token or AccessToken(config.metadata_host)
        self._headers = {"X-Goog-User-Project": quota_project} if quota_project else {}
        self._tls: ssl.SSLContext | None = None

    def put(self, job: Job, delay_seconds: float = 0) -> None:
        """Try twice at most. The name makes that safe, so a slow first try is left to race the second."""
        queue = (job.can_wait and self._config.background_queue) or self._config.queue
        create = partial(self._create, queue, encode({"task": self._task(queue, job, delay_seconds)}))
        deadline = time.monotonic() + BUDGET_SECONDS
        # Threads, because no socket timeout bounds a name lookup or a reply that trickles.
        pool = ThreadPoolExecutor(4, "tasks")
        try:
            first = pool.submit(create, pool)
            if wait([first], BUDGET_SECONDS / 2).done:
                with suppress(_Passing):
                    return first.result()
                time.sleep(RETRY_PAUSE_SECONDS)
            tries = {first, second := pool.submit(create, pool)}
            while tries and time.monotonic() < deadline:
                done, tries = wait(tries, deadline - time.monotonic(), FIRST_COMPLETED)
                if any(not attempt.exception() for attempt in done):
                    return None
            if second.done():
                return second.result()
            raise QueueError(f"Cloud Tasks or the metadata server took over {BUDGET_SECONDS:g} s. Try again.")
        finally:
            pool.shutdown(wait=False)

    def resume(self) -> None:
        """Nothing to do: the service delivers."""

    def check(self) -> str:
        """Queue a job that does nothing, which is the only test that an enqueuer's role allows."""
        for payload in [{}, {CAN_WAIT: True}] if self._config.background_queue else [{}]:
            self.put(Job(f"ping/{os.urandom(12).hex()}", "ping", payload))
        return f"{self._config.queue} accepted a test job."

    def _task(self, queue: str, job: Job, delay_seconds: float) -> Json:
        config, body = self._config, job.encode()
        if len(body) > MAX_JOB_BYTES:
            raise QueueError(
                f"A job of {len(body):,} bytes is over the queue's limit of {MAX_JOB_BYTES:,}. "
                "Send long content as a file."
            )
        if delay_seconds > MAX_DELAY_SECONDS:
            raise QueueError("Cloud Tasks holds a job for less than 30 days. Queue it nearer the time.")
        request: Json = {
            "url": config.worker_url,
            "headers": {"Content-Type": "application/json", "X-Scrubjay-Key": config.key},
            "body": base64.b64encode(body).decode(),
        }
        if config.invoker:
            request["oidcToken"] = {
                "serviceAccountEmail": config.invoker,
                "audience": _base(config.worker_url),
            }
        task = {"name": f"{queue}/tasks/{job.id}", "dispatchDeadline": "1800s", "httpRequest": request}
        if delay_seconds > 0:
            due = datetime.now(UTC) + timedelta(seconds=delay_seconds)
            task["scheduleTime"] = due.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return task

    def _create(self, queue: str, body: bytes, pool: Executor) -> None:
        fetching = pool.submit(self._token.get, BUDGET_SECONDS)
        try:
            with closing(self._connect()) as connection:
                if error := fetching.exception():
                    raise _Passing(
                        f"The metadata server gave no access token ({type(error).__name__}). "
                        "Outside Google Cloud, leave SCRUBJAY_QUEUE unset."
                    )
                token = fetching.result()
                headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
                headers |= self._headers
                connection.request("POST", f"{self._api.path}/v2/{queue}/tasks", body, headers)
                response = connection.getresponse()
                status, reply = response.status, response.read()
        except (OSError, HTTPException, UnicodeError) as error:
            raise _Passing(
                f"Cloud Tasks could not be reached ({type(error).__name__}). "
                "Check the network and CLOUD_TASKS_API_BASE."
            ) from error
        # 409 stands both for ALREADY_EXISTS and for ABORTED, which queued nothing.
        if status == 200 or (status == 409 and b'"ABORTED"' not in reply):
            return
        if status == 401:
            self._token.forget()
        failure = _Passing if status in (401, 409, 429) or status >= 500 else QueueError
        raise failure(
            f"Cloud Tasks refused a job (HTTP {status}{self._reason(reply, token)}). "
            + _ADVICE.get(status, "Try again in a moment.")
        )

    def _connect(self) -> HTTPConnection:
        """Open a new connection. One that an idle instance had kept might be dead, and cost the retry."""
        if self._api.scheme == "http":
            return _opened(HTTPConnection(self._api.netloc, timeout=BUDGET_SECONDS))
        # OpenSSL reads a folder of certificates on demand, but parses the whole bundle at once, which
        # takes longer than the rest of the call. Not every system has the folder.
        self._tls = self._tls or ssl.create_default_context(capath=ssl.get_default_verify_paths().capath)
        try:
            return _opened(HTTPSConnection(self._api.netloc, timeout=BUDGET_SECONDS, context=self._tls))
        except ssl.SSLCertVerificationError:
            self._tls = ssl.create_default_context()
            return _opened(HTTPSConnection(self._api.netloc, timeout=BUDGET_SECONDS, context=self._tls))

    def _reason(self, reply: bytes, token: str) -> str:
        with suppress(Malformed, KeyError, TypeError):
            message = str(decode_object(reply)["error"]["message"])
            for secret in (token, *self._config.secrets):
                message = message.replace(secret, "[secret]")
            return f": {' '.join(message.split())[:300]}"
        return ""


def _opened(connection: HTTPConnection) -> HTTPConnection:
    connection.connect()
    return connection


def _base(url: str) -> str:
    """The address of the service itself. On cloudfunctions.net that includes the function's name."""
    parts = urlsplit(url)
    name = "/".join(parts.path.split("/")[:2]) if parts.netloc.endswith(".cloudfunctions.net") else ""
    return f"{parts.scheme}://{parts.netloc}{name}"
