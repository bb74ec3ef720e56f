"""Why Letta refused a request, from the several places in a reply where it may say so."""

from collections.abc import Iterator

from scrubjay.text.json_text import Json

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
"""By the words that mark each refusal. One reply may give several reasons, and the first here wins."""


def words_of(body: object) -> str:
    """All that the reply says of its cause, on one line."""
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
    """What to do about a limit of the account, which no second try would pass. Otherwise empty."""
    if not 400 <= status < 500:
        return ""
    words = words_of(body).lower()
    fallback = "Check the plan and the credits in Letta Cloud." if status == 402 else ""
    return next((fix for mark, fix in _FIXES.items() if mark in words), fallback)


def _levels(body: object) -> Iterator[Json]:
    """Letta Cloud stands in front of a server, and may wrap that server's error in one of its own."""
    while isinstance(body, dict):
        yield body
        body = body.get("error")
