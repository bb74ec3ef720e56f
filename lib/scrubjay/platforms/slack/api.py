"""Slack's Web API: one try a call, inside its rate limits, with errors that name the fix."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.client import HTTPException
from typing import Any

from cachetools import TTLCache
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.web import SlackResponse
from slack_sdk.webhook import WebhookClient
from tenacity import Retrying

from scrubjay.core.clock import SYSTEM_CLOCK, Clock
from scrubjay.core.json_text import Json, decode_object, encode
from scrubjay.platforms.platform import MessageGone, PlatformError, RateLimited, Unavailable, retry_briefly_on

_TIMEOUT_SECONDS = 10
BAD_CONTENT = {
    *("invalid_blocks", "invalid_blocks_format", "block_mismatch", "msg_blocks_too_long", "msg_too_long"),
    *("invalid_arguments", "invalid_arg_name", "markdown_text_conflict", "no_text"),
}
"""Refusals of a message that Slack may still accept as plain text."""
NOT_A_MEMBER = ("not_in_channel", "channel_not_found")
_TOO_FAST = ("ratelimited", "rate_limited")
_PASSING = {
    *("internal_error", "fatal_error", "service_unavailable", "request_timeout", "update_failed"),
    *("team_added_to_org", "external_channel_migrating"),
}
_GONE = {"message_not_found", "edit_window_closed", "cant_update_message"}
_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_ADVICE = {
    "not_in_channel": "Invite the bot to the channel.",
    "is_archived": "The channel is archived.",
    "too_many_members": "The channel has as many members as Slack allows.",
    "channel_not_found": "The channel was deleted, or the bot is not in it.",
}
HEAD_START_SECONDS = 5
"""How long finished answers have a reopened limit to themselves."""
SLOW_SECONDS = 120
MAX_SLOWDOWN = 8


class SlackApi:
    def __init__(self, base: str, token: str, clock: Clock = SYSTEM_CLOCK) -> None:
        self.base = base
        self.clock = clock
        self.token = token
        # The deprecated method is called only where its successor is refused.
        warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")
        # The SDK's own retry could post a message twice.
        self._client = WebClient(token, base_url=base, timeout=_TIMEOUT_SECONDS, retry_handlers=[])
        self._closed_until: TTLCache[str, float] = TTLCache(10_000, ttl=3600)
        self._lock = threading.Lock()
        self.identity = cache(lambda: self.get("auth.test"))

    def get(self, method: str, **arguments: object) -> Json:
        given = {name: value for name, value in arguments.items() if value is not None}
        reply = retry_briefly_on(self.clock)(self.send, method, method, params=given)
        return decode_object(encode(reply.data))

    def pages(self, method: str, retrying: Retrying | None = None, /, **arguments: object) -> Iterator[Json]:
        """Yield each page of a list. `retrying` gives each one more patience than `get` has."""
        get, cursor = retrying.wraps(self.get) if retrying else self.get, None
        while True:
            yield (page := get(method, cursor=cursor, **arguments))
            if not (cursor := next_cursor(page)):
                return

    def call(self, method: str, **arguments: object) -> SlackResponse:
        # Posts are limited by channel, and everything else by workspace.
        bucket = f"{method}/{arguments['channel']}" if method == "chat.postMessage" else method
        return self.send(method, bucket, json={k: v for k, v in arguments.items() if v is not None})

    def dm_with(self, user_id: str) -> str:
        """Return the id of the bot's DM with a person. Slack opens it the first time."""
        return str(self.get("conversations.open", users=user_id)["channel"]["id"])

    def respond(self, response_url: str, body: Json) -> None:
        try:
            reply = WebhookClient(response_url, timeout=_TIMEOUT_SECONDS, retry_handlers=[]).send_dict(body)
        except (OSError, HTTPException) as error:
            raise Unavailable(f"Slack cannot be reached ({type(error).__name__}).") from None
        if reply.status_code == 429:
            raise RateLimited("Slack's rate limit for responses is reached.", _retry_after(reply.headers))
        if reply.status_code >= 500:
            raise Unavailable(f"Slack is failing (HTTP {reply.status_code}).")
        if reply.status_code != 200:
            raise PlatformError(f"Slack refused a response (HTTP {reply.status_code}).")

    def send(self, method: str, bucket: str, **request: Any) -> SlackResponse:
        if not self.token:
            raise PlatformError(
                "SLACK_BOT_TOKEN is not set. Copy it from the app's OAuth & Permissions page."
            )
        with self._lock:
            wait = self._closed_until.get(bucket, 0) - self.clock.monotonic()
        if wait <= 0:
            try:
                return self._client.api_call(method, **request)
            except (OSError, HTTPException) as error:
                raise Unavailable(f"Slack cannot be reached ({type(error).__name__}).") from None
            except SlackApiError as error:
                if error.response.status_code != 429 and _fault(error.response).get("error") not in _TOO_FAST:
                    raise _explain(method, error.response) from None
                wait = _retry_after(error.response.headers)
                with self._lock:
                    self._closed_until[bucket] = self.clock.monotonic() + wait
        raise RateLimited(f"Slack's rate limit for {method} is reached.", wait)


def next_cursor(page: Json | SlackResponse) -> str | None:
    """Return None on a list's last page. A short page may not be the last."""
    cursor: str | None = (page.get("response_metadata") or {}).get("next_cursor")
    return cursor or None


def _retry_after(headers: dict[str, Any]) -> float:
    return float(headers.get("Retry-After") or headers.get("retry-after") or 1)


def _fault(reply: SlackResponse) -> Json:
    return reply.data if isinstance(reply.data, dict) else {}


def _explain(method: str, reply: SlackResponse) -> PlatformError:
    fault = _fault(reply)
    code = str(fault.get("error", ""))[:60]
    if reply.status_code >= 500 or code in _PASSING:
        return Unavailable(f"Slack is failing on {method} (HTTP {reply.status_code}).")
    if code in _GONE:
        return MessageGone("The Slack message is gone.", code)
    advice = _ADVICE.get(code, "")
    if code == "missing_scope":
        advice = f"Add the scope {fault.get('needed')} to the app and reinstall it."
    elif code in _BAD_TOKEN:
        advice = "Set SLACK_BOT_TOKEN to a valid one."
    return PlatformError(f"Slack refused {method}: {code}. {advice}".strip(), code)


class Budget:
    """One method's rate limit. Running answers share `per_minute`, and the rest is for finished ones."""

    def __init__(self, per_minute: int, shortest_pace: float, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._interval = 60 / per_minute
        self._shortest_pace = shortest_pace
        self._answers: TTLCache[int, None] = TTLCache(10_000, ttl=5)
        self._held_until = 0.0
        self._slowdown = 1
        self._lock = threading.Lock()

    def pace(self, answer: object) -> float:
        """Return the seconds to leave between updates, and count the answer as running."""
        with self._lock:
            self._answers[id(answer)] = None
            if self._clock.monotonic() > self._held_until + SLOW_SECONDS:
                self._slowdown = 1
            return max(self._shortest_pace, len(self._answers) * self._interval) * self._slowdown

    @contextmanager
    def spending(self, running: bool) -> Iterator[None]:
        """Wrap a call, and slow down after a 429, the only sign that other instances are spending too."""
        if running and (wait := self._held_until - self._clock.monotonic()) > 0:
            raise RateLimited("Slack's rate limit is being kept for finished answers.", wait)
        try:
            yield
        except RateLimited as error:
            with self._lock:
                if self._clock.monotonic() > self._held_until:
                    self._slowdown = min(self._slowdown * 2, MAX_SLOWDOWN)
                self._held_until = self._clock.monotonic() + error.retry_after + HEAD_START_SECONDS
            raise


class Allowance:
    """What this process knows about how it may write to the workspace."""

    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        # Slack allows 50 edits and 100 appends a minute.
        self.edits = Budget(per_minute=30, shortest_pace=3.0, clock=clock)
        self.appends = Budget(per_minute=80, shortest_pace=0.75, clock=clock)
        self._unstreamable: TTLCache[str, None] = TTLCache(10_000, ttl=600)
        self._clock = clock
        self._no_agent_until = float("-inf")
        self._lock = threading.Lock()

    def may_be_agent(self) -> bool:
        return self._clock.monotonic() >= self._no_agent_until

    def note_no_agent(self) -> None:
        self._no_agent_until = self._clock.monotonic() + 3600

    def may_stream(self, channel: str) -> bool:
        with self._lock:
            return channel not in self._unstreamable

    def note_failed_stream(self, channel: str) -> None:
        with self._lock:
            self._unstreamable[channel] = None
