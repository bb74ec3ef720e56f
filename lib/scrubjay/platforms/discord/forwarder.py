"""Pass gateway events on to the webhook, in order, without holding up the gateway's heartbeat."""

import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.core.json_text import Json, encode
from scrubjay.platforms.platform import Unavailable

logger = logging.getLogger(__name__)

MAX_WAITING = 10_000
"""Limit (Jobs and storage): The Discord relay holds {} waiting events. Past it, events are dropped, with an
error in the log.
"""
HOLD_SECONDS = 30 * 60
"""An event that the webhook always fails on must not hold up the others for good.

Limit (Jobs and storage): The Discord relay tries one event for {} minutes. Past it, that event is dropped,
with an error in the log.
"""
MISSED: Json = {"t": "READY", "d": {"missed": True}}
"""Has the bot look for the questions that it was not sent."""


def worth_forwarding(event: Json, bot_id: str) -> list[Json]:
    match event:
        case {"d": {"author": {"id": author}}} if author == bot_id:
            # Every edit of a streaming answer would cost a job.
            return []
        case {"t": "MESSAGE_CREATE" | "MESSAGE_UPDATE" | "MESSAGE_DELETE" as kind, "d": data}:
            return [{"t": kind, "d": data}]
        case {"t": "THREAD_UPDATE" as kind, "d": {"id": thread, "guild_id": server}}:
            return [{"t": kind, "d": {"id": thread, "guild_id": server}}]
        # A resumed session is sent what it missed, and a new one is not.
        case {"t": "READY"}:
            return [MISSED]
        case {"t": "MESSAGE_DELETE_BULK", "d": {"ids": ids, **where}}:
            return [{"t": "MESSAGE_DELETE", "d": {"id": message_id, **where}} for message_id in ids]
    return []


class Forwarder:
    def __init__(self, url: str, key: str) -> None:
        self._url = url
        headers = {"X-Scrubjay-Key": key, "Content-Type": "application/json"}
        # It follows no redirect, which would take the key elsewhere.
        self._client = httpx.Client(
            headers=headers, timeout=httpx.Timeout(20, connect=5), limits=httpx.Limits(keepalive_expiry=None)
        )
        self._waiting: queue.Queue[Json | None] = queue.Queue(MAX_WAITING)

    @contextmanager
    def running(self) -> Iterator[None]:
        # The webhook ignores this event, which proves the address and the key before Discord is troubled.
        self._post({"t": "READY", "d": {}})
        thread = threading.Thread(target=self._drain, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.add(None)
            thread.join(5)

    def add(self, event: Json | None) -> None:
        try:
            self._waiting.put_nowait(event)
        except queue.Full:
            logger.error("An event was dropped, as %d are waiting for the webhook.", MAX_WAITING)

    def _drain(self) -> None:
        has_dropped = False
        while event := self._waiting.get():
            try:
                self._post_until_taken(event)
                if has_dropped:
                    self._post_until_taken(MISSED)
                has_dropped = False
            except ScrubjayError as error:
                has_dropped = True
                logger.error("An event was not forwarded. %s", error)

    def _post_until_taken(self, event: Json) -> None:
        """Wait out an outage, since nothing else would tell the bot of an edit or a deletion."""
        deadline = time.monotonic() + HOLD_SECONDS
        while True:
            try:
                return self._post(event)
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise
                logger.error("Events are waiting for the webhook. %s", error)

    @retry(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_exponential(multiplier=0.5),
        stop=stop_after_attempt(4),
        reraise=True,
    )
    def _post(self, event: Json) -> None:
        try:
            status = self._client.post(self._url, content=encode(event)).status_code
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unavailable(
                f"The webhook cannot be reached ({type(error).__name__}). Start it, or correct the URL."
            ) from None
        if status == 401:
            raise ConfigError("The webhook refused the key. Give both the same SCRUBJAY_KEY.")
        if status == 429 or status >= 500:
            raise Unavailable(f"The webhook is failing (HTTP {status}).")
        if status >= 300:
            raise ConfigError(f"The webhook answered HTTP {status}. Use the app's Interactions Endpoint URL.")
