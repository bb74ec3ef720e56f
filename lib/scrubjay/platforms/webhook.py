"""What the platforms' webhooks share. It imports very little, so that a request is acknowledged quickly."""

import os
import re
import time
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from scrubjay.core.config import Config
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.storage.queues.queue import CAN_WAIT, Job

REPLAY_WINDOW_SECONDS = 300
"""Limit (Requests): A signature's time may be off by {} minutes either way. Past it, the reply is 401."""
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
    """Where a platform's socket hands over what it hears, in place of a webhook."""

    queue: Callable[[Job | None], None]
    connected: Callable[[], None]
    """Called for each new connection, since messages may have been missed before it."""
    status: Callable[[], str]


class PlatformSpec(NamedTuple):
    """What is known of a platform before its code is imported."""

    name: str
    """The platform's name. It also names its route and its package, and is part of every path and label."""
    secret: Callable[[Config], str]
    """Returns the secret that verifies its webhook."""
    token: Callable[[Config], str]
    platform: str
    """The class in its `platform.py`, built from the config, the store and the clock."""
    backlog: str
    """The class in its `backlog.py`, built from the platform."""
    socket_token: Callable[[Config], str] = lambda config: ""
    """Returns the token that opens the socket of its `connection.py`."""
    has_relay: bool = False
    """Its route also takes events from `scrubjay relay`, guarded by the key."""
    person_id: str = "(?!)"
    channel_id: str = "(?!)"
    """Patterns for ids that show their kind. They are in upper case, however an operator types them."""
    any_id: str = "(?!)"
    """The pattern of its people's and servers' ids."""
    link: str = "(?!)"
    """The pattern of a message's address, with the groups `channel` and `ts`, and any `server` or `micro`."""

    def read_request(self, config: Config, headers: Mapping[str, str], body: bytes) -> Ack:
        ack: Ack = self.part("webhook", "read_request")(self.secret(config), headers, body)
        return ack

    def part(self, module: str, name: str) -> Any:
        """Import a name from one of its modules."""
        return getattr(import_module(f"scrubjay.platforms.{self.name}.{module}"), name)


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
    """Make the job that looks for the questions that were asked while a connection was down."""
    return Job(f"reconnected/{os.urandom(8).hex()}", "missed", {"platform": platform})


def retitle_job(platform: str, server: str, thread: str) -> Job:
    """Make the job that follows a thread which may have been renamed. It waits for the thread's messages."""
    channel, lane = (
        {"platform": platform, "id": thread, "server": server, "is_dm": False},
        f"{platform}/{thread}",
    )
    return Job(
        f"{lane}/retitled/{os.urandom(8).hex()}", "retitle", {"channel": channel, CAN_WAIT: True}, lane
    )


def message_job(platform: str, name: str, channel: str, event: Json, can_wait: bool = False) -> Job:
    payload, lane = {"platform": platform, "event": event}, f"{platform}/{channel}"
    return Job(f"{lane}/{name}", "message", payload | ({CAN_WAIT: True} if can_wait else {}), lane)
