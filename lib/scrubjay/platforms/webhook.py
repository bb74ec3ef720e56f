"""What the platforms' webhooks share. Everything on the way to an ack imports next to nothing."""

import os
import re
import time
from collections.abc import Callable
from typing import NamedTuple

from scrubjay.errors import Malformed
from scrubjay.queues.queue import CAN_WAIT, Job
from scrubjay.text.json_text import Json

REPLAY_WINDOW_SECONDS = 300
NOT_QUEUED = "Sorry, I could not take that just now. Please try again in a moment."


class Unauthorized(Exception):
    """The request failed its guard."""


class Ack(NamedTuple):
    """Queue the job, if there is one, and then answer with the body."""

    body: Json | None = None
    job: Job | None = None
    body_if_not_queued: Json | None = None
    """Without one, a failure to queue is a 503, which the sender retries."""


class Receiver(NamedTuple):
    """What a platform's own connection has in place of a webhook."""

    queue: Callable[[Job | None], None]
    connected: Callable[[], None]
    """For a connection that may have missed something."""
    status: Callable[[], str]


def require_recent(timestamp: str) -> None:
    if (
        not re.fullmatch(r"[0-9]{1,12}", timestamp)
        or abs(time.time() - int(timestamp)) > REPLAY_WINDOW_SECONDS
    ):
        raise Unauthorized


def require(pattern: str, **fields: object) -> None:
    for name, value in fields.items():
        if not (isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII)):
            raise Malformed(f"The field {name} is missing or malformed.")


def reconnected_job(platform: str) -> Job:
    """Finds the questions that were asked while a connection was down, where no scheduled run would."""
    return Job(f"reconnected/{os.urandom(8).hex()}", "missed", {"platform": platform})


def message_job(platform: str, name: str, channel: str, event: Json, can_wait: bool = False) -> Job:
    payload, lane = {"platform": platform, "event": event}, f"{platform}/{channel}"
    return Job(f"{lane}/{name}", "message", payload | ({CAN_WAIT: True} if can_wait else {}), lane)
