"""letta-client, with its failures put into words that name the fix."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
from letta_client import APIError, APIStatusError, DefaultHttpxClient, Letta

from scrubjay.core.json_text import Json
from scrubjay.core.logs import redact
from scrubjay.models.agent import AccountLimit, AgentError, AgentUnavailable
from scrubjay.models.failures import NotLetta, model_failure

_CLOUD_HOST = "api.letta.com"
_NO_KEY = "none"
"""The SDK refuses an empty key, and an open server ignores any."""
_MAX_CHARACTERS = 300
_PLAN = "Change the Letta Cloud plan"
_OTHER_MODEL = "give the agent another model in Letta"
_USED_UP = f"The plan's quota is used up. Wait until it resets, change the plan, or {_OTHER_MODEL}."
_TOO_MANY_AGENTS = f"{_PLAN}, delete an agent there, or set LETTA_AGENT_ID to one that exists."
_FIXES = {
    "not-enough-credits": f"Buy credits in Letta Cloud, or {_OTHER_MODEL}.",
    "agents-limit-exceeded": _TOO_MANY_AGENTS,
    "limit for agents": _TOO_MANY_AGENTS,
    "model-unknown": f"This account cannot use that model. Connect its provider, or {_OTHER_MODEL}.",
    "context-window-size-not-supported": f"Lower the agent's context window, or {_OTHER_MODEL}.",
    "byok-not-available-on-free-tier": (
        f"The free plan cannot use a provider's key of your own. {_PLAN}, or {_OTHER_MODEL}."
    ),
    "exceeded-quota": _USED_UP,
    "-usage-exceeded": _USED_UP,
}
"""The advice for each refusal, by the words that mark it. If a reply has several, the first here wins."""
_POOL = httpx.Limits(max_connections=None, max_keepalive_connections=None)
"""A pool that is over a limit may close a connection that another thread has just taken, whose request then
hangs (encode/httpcore#1110). The worker's threads bound the number, and idle connections expire.
"""


class _HttpClient(DefaultHttpxClient):
    def __del__(self) -> None:
        """Close the client. The SDK closes only a client that it made itself."""
        with suppress(Exception):
            self.close()


def connect(base_url: str, api_key: str) -> Letta:
    return Letta(
        base_url=base_url,
        api_key=api_key or _NO_KEY,
        timeout=httpx.Timeout(15, connect=5),
        http_client=_HttpClient(
            limits=_POOL, event_hooks={"response": [_forbid_useless_retry, _require_letta]}
        ),
    )


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except APIStatusError as error:
        raise _explain(error) from None
    except (APIError, httpx.HTTPError) as error:
        # The SDK wraps whatever a hook raises.
        if isinstance(error.__cause__, NotLetta):
            raise error.__cause__ from None
        raise AgentUnavailable(
            f"Letta cannot be reached ({type(error).__name__}). Check LETTA_BASE_URL and the server."
        ) from None


def detail_of(error: APIStatusError) -> str:
    return _without_key(words_of(error.body), error)


def _without_key(text: str, error: APIStatusError) -> str:
    key = error.request.headers.get("Authorization", "").removeprefix("Bearer ")
    return redact(text, {key} - {_NO_KEY})


def _forbid_useless_retry(response: httpx.Response) -> None:
    """Stop the SDK from retrying a final refusal.

    The SDK repeats every 429, and Letta Cloud also gives that status to refusals that are final.
    """
    if response.status_code == 429:
        response.read()
        with suppress(ValueError):
            if fix_for(response.status_code, response.json()):
                response.headers["x-should-retry"] = "false"


def _require_letta(response: httpx.Response) -> None:
    """Raise NotLetta if the reply for an agent or for the list of models is not Letta's.

    A model's server has a /v1 too, and some answer 200 to any path. Every use of the client starts with one
    of these two requests.
    """
    path, status = response.request.url.path, response.status_code
    route = re.search(r"/v1/(agents/[^/]+|models/?)$", path)
    if not route or response.request.method != "GET":
        return
    if "/v1/v1/" in path and response.is_client_error:
        raise NotLetta("its address ends in /v1")
    if status not in (200, 404) or response.request.url.host == _CLOUD_HOST:
        return
    response.read()
    body = None
    with suppress(ValueError):
        body = response.json()
    if route[1].startswith("models"):
        if not isinstance(body, list):
            raise NotLetta("it does not list models as Letta does")
    elif status == 200 and not (isinstance(body, dict) and "blocks" in body):
        raise NotLetta("what it sent is no agent")
    # Letta's own 404 speaks of the agent, where another server's at most repeats the path.
    elif status == 404 and "agent" not in response.text.replace(path, "").lower():
        raise NotLetta("it has no route for agents")


def _explain(error: APIStatusError) -> AgentError:
    status = error.status_code
    if fix := fix_for(status, error.body):
        reason = detail_of(error).rstrip(".") or "it gave no reason"
        return AccountLimit(f"Letta refused a request (HTTP {status}): {reason}. {fix}")
    if status == 403:
        return AgentError(
            f"Letta refused the key for this. Check LETTA_API_KEY and its plan. {detail_of(error)}".strip()
        )
    if status == 401:
        return AgentError("Letta refused the key. Set LETTA_API_KEY to a valid one.")
    if status == 404 and "conversation" in detail_of(error).lower():
        return AgentUnavailable("Letta lost a conversation while it was in use.")
    if status == 404 or (status == 422 and "agent_id" in detail_of(error)):
        return AgentError("Letta does not know the agent. Check LETTA_AGENT_ID and LETTA_BASE_URL.")
    if status in (408, 409, 429) or status >= 500:
        return AgentUnavailable(f"Letta is busy or failing (HTTP {status}). Check the server.")
    if status == 200:
        # An error inside a stream, after Letta has made its own tries.
        body = error.body if isinstance(error.body, dict) else {}
        return model_failure(_without_key(str(body.get("detail") or words_of(body)), error), was_retried=True)
    return AgentError(f"Letta refused a request (HTTP {status}). {detail_of(error)}")


def words_of(body: object) -> str:
    """Return all that a refusal says of its cause, on one line."""
    parts = []
    for level in _levels(body):
        reasons = level.get("reasons")
        parts += [
            level.get("reason_text"),
            level.get("detail") or level.get("message"),
            level.get("error") if isinstance(level.get("error"), str) else None,
            f"({', '.join(map(str, reasons))})" if reasons and isinstance(reasons, list) else None,
        ]
    return " ".join(dict.fromkeys(" ".join(str(part).split())[:_MAX_CHARACTERS] for part in parts if part))


def fix_for(status: int, body: object) -> str:
    """Return what to do about a limit of the account, which no second try would pass. Otherwise empty."""
    if not 400 <= status < 500:
        return ""
    words = words_of(body).lower()
    fallback = "Check the plan and the credits in Letta Cloud." if status == 402 else ""
    return next((fix for mark, fix in _FIXES.items() if mark in words), fallback)


def _levels(body: object) -> Iterator[Json]:
    """Yield an error's body, and each error nested in it.

    Letta Cloud stands in front of a server, and may wrap that server's error in one of its own.
    """
    while isinstance(body, dict):
        yield body
        body = body.get("error")
