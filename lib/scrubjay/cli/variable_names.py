"""The variables that Scrubjay reads, and which of them an unknown name was meant to be."""

import difflib

from scrubjay.config import EMBEDDED_VARIABLE
from scrubjay.local.model_choice import PROVIDERS

_BY_PREFIX = {
    "LETTA": ("BASE_URL", "API_KEY", "AGENT_ID", "CONTEXT_MESSAGE_COUNT"),
    "DISCORD": ("TOKEN", "APP_ID", "PUBLIC_KEY", "API_BASE"),
    "SLACK": ("BOT_TOKEN", "SIGNING_SECRET", "APP_TOKEN", "API_BASE"),
    "SCRUBJAY": (
        *("WORKSPACE", "KEY", "QUEUE", "WORKER_URL", "INVOKER", "LEASE_SECONDS", "TOOLS", "MCP", "CONNECT"),
        *("MODEL", "MODEL_URL", "MODEL_KEY", "EMBED_URL", "EMBED_MODEL", "EMBED_KEY"),
        *("TRANSCRIBE_URL", "TRANSCRIBE_MODEL", "TRANSCRIBE_KEY"),
        *("ALERT_EMAIL", "MAX_WORKERS", "SCHEDULE", "WARM_WEBHOOKS", "BACKGROUND_QUEUE"),
    ),
}
SHELL_ONLY = ("GOOGLE_APPLICATION_CREDENTIALS", "STORAGE_EMULATOR_HOST")
"""Google's libraries read these themselves, and never see `.env`."""
KNOWN = frozenset(
    {
        *(f"{prefix}_{rest}" for prefix, names in _BY_PREFIX.items() for rest in names),
        *(variable for variable, _ in PROVIDERS.values()),
        *("OLLAMA_BASE_URL", "PORT", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_REGION"),
        *("CLOUD_TASKS_API_BASE", "GCE_METADATA_HOST", "K_SERVICE", EMBEDDED_VARIABLE, *SHELL_ONLY),
    }
)
# Other programs' names for the same things, which no likeness of spelling would find.
_ELSEWHERE = {
    "BOT_TOKEN": "DISCORD_TOKEN or SLACK_BOT_TOKEN",
    "CLAUDE_API_KEY": "ANTHROPIC_API_KEY",
    "DISCORD_CLIENT_ID": "DISCORD_APP_ID",
    "GOOGLE_API_KEY": "GEMINI_API_KEY",
    "LETTA_TOKEN": "LETTA_API_KEY",
    "OLLAMA_HOST": "OLLAMA_BASE_URL",
    "OLLAMA_MODEL": "SCRUBJAY_MODEL",
    "OPENAI_API_BASE": "SCRUBJAY_MODEL_URL",
    "OPENAI_BASE_URL": "SCRUBJAY_MODEL_URL",
    "OPENAI_MODEL": "SCRUBJAY_MODEL",
}


def has_our_prefix(name: str) -> bool:
    return name.partition("_")[0] in _BY_PREFIX


def meant_by(name: str) -> str:
    """Nothing for a name that is more likely the operator's own, such as a tool's key."""
    # These are real secrets of another kind, which must not be renamed into ours.
    if name.endswith(("_CLIENT_SECRET", "_APP_TOKEN", "_USER_TOKEN")):
        return ""
    if name in _ELSEWHERE:
        return _ELSEWHERE[name]
    if f"SCRUBJAY_{name}" in KNOWN:
        return f"SCRUBJAY_{name}"
    close = difflib.get_close_matches(name, KNOWN, 1, 0.75 if has_our_prefix(name) else 0.85)
    return close[0] if close else ""
