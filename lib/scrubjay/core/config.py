"""Every environment variable that Scrubjay reads. On the way to an ack, so it imports next to nothing.

`Config`, the doctor, `scrubjay setup` and the deploy work from one table, which docs/settings.md describes.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from scrubjay.core.errors import ConfigError


class Format(NamedTuple):
    """What a value must match, and what to say of one that does not."""

    pattern: str
    fix: str


class Shape(NamedTuple):
    """A kind of value that can be told at sight, and its name in an error."""

    pattern: str
    words: str


class Variable(NamedTuple):
    field: str = ""
    """The field of `Config` that holds it, if any does."""
    format: Format = Format(r".+", "put it on one line")
    default: str = ""
    convert: Callable[[str], object] = str
    is_secret: bool = False
    deployed_as: Literal["variable", "terraform option", ""] = ""
    is_shell_only: bool = False
    """Google's libraries read it themselves, and never see `.env`."""
    needs: str = ""
    """What to put in it, for someone who has pasted something else."""
    shape: Shape | None = None
    """Marks a value as this variable's, wherever it was pasted."""
    other_names: tuple[str, ...] = ()
    """What other programs call it. They are not read, but the doctor points them here."""


class Provider(NamedTuple):
    variable: str
    default_model: str
    title: str
    key_prefix: str = ""
    other_names: tuple[str, ...] = ()


PROVIDERS = {
    "anthropic": Provider(
        "ANTHROPIC_API_KEY", "claude-haiku-4-5", "Anthropic", "sk-ant-", ("CLAUDE_API_KEY",)
    ),
    "openai": Provider("OPENAI_API_KEY", "gpt-5.4-mini", "OpenAI", "sk-proj-"),
    "google": Provider("GEMINI_API_KEY", "gemini-3.5-flash-lite", "Google", "AIza", ("GOOGLE_API_KEY",)),
    "openrouter": Provider("OPENROUTER_API_KEY", "openai/gpt-5.4-mini", "OpenRouter", "sk-or-"),
    "groq": Provider("GROQ_API_KEY", "openai/gpt-oss-120b", "Groq", "gsk_"),
    "mistral": Provider("MISTRAL_API_KEY", "mistral-small-latest", "Mistral"),
    "deepseek": Provider("DEEPSEEK_API_KEY", "deepseek-flash", "DeepSeek"),
    "xai": Provider("XAI_API_KEY", "grok-4.3", "xAI", "xai-"),
}
"""The embedded server's hosted models. The first provider whose key is set is used."""
PROVIDER_KEYS = [provider.variable for provider in PROVIDERS.values()]
EMBED_LOCAL, EMBED_OFF = "local", "off"
"""Values of SCRUBJAY_EMBED_MODEL: the default model in the bot's own process, and none."""
EMBEDDED_VARIABLE = "SCRUBJAY_LETTA_IS_EMBEDDED"
"""Set by the commands that start that server, not by operators."""

_URL = Format(r"https?://[^\s/]+\S*", "use an address that starts with https:// or http://")
_TOKEN = Format(r"[!-~]+", "paste it again, with no space or line break in it")
_MODEL_URL = Format(r"https?://[^\s/@?#]+[^\s@?#]*", "write it as http://HOST:PORT/v1, with no key in it")
_QUEUE = Format(
    r"projects/[\w.:-]+/locations/[\w-]+/queues/[\w-]+",
    "write it as projects/PROJECT/locations/REGION/queues/QUEUE",
)


def _without_last_slash(url: str) -> str:
    return url.rstrip("/")


def _key_of(provider: Provider) -> Variable:
    words = f"an API key of {provider.title}"
    shape = Shape(provider.key_prefix + r"[\w-]{16,}", words) if provider.key_prefix else None
    return Variable(format=_TOKEN, is_secret=True, needs=words, shape=shape, other_names=provider.other_names)


VARIABLES = {
    "LETTA_BASE_URL": Variable(
        "letta_base_url",
        Format(
            r"(https?|wss?)://[^\s/]+\S*",
            "use https:// or http:// for Letta's REST API, or wss:// or ws:// for an App Server",
        ),
        "https://api.letta.com",
        _without_last_slash,
        deployed_as="variable",
        needs="the address of a Letta server",
    ),
    "LETTA_API_KEY": Variable(
        "letta_api_key",
        _TOKEN,
        is_secret=True,
        deployed_as="variable",
        needs="the key or token of the Letta server",
        shape=Shape(r"sk-let-\S+", "a Letta Cloud API key"),
        other_names=("LETTA_TOKEN",),
    ),
    "LETTA_AGENT_ID": Variable(
        "letta_agent_id",
        Format(r"[\w-]+", "use the agent's id, which starts with agent-"),
        deployed_as="variable",
        needs="the agent's id, which starts with agent-",
        shape=Shape(r"agent-[\da-f]{8}-[\da-f-]{27}", "a Letta agent's id"),
    ),
    "LETTA_CONTEXT_MESSAGE_COUNT": Variable(
        "context_message_count",
        Format(r"\d{1,3}|1000", "use a whole number from 0 to 1000"),
        "20",
        int,
        deployed_as="variable",
    ),
    EMBEDDED_VARIABLE: Variable("letta_is_embedded", convert=bool),
    # Discord and Slack.
    "DISCORD_TOKEN": Variable(
        "discord_token",
        Format(f"(Bot )?{_TOKEN.pattern}", _TOKEN.fix),
        convert=lambda token: token.removeprefix("Bot "),
        is_secret=True,
        deployed_as="variable",
        needs="the bot token, from Reset Token under Bot in Discord's developer portal",
        shape=Shape(r"(Bot )?[MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}", "a Discord bot token"),
        other_names=("BOT_TOKEN",),
    ),
    "DISCORD_APP_ID": Variable(
        "discord_app_id",
        Format(r"\d+", "copy the Application ID from the developer portal"),
        deployed_as="variable",
        needs="the Application ID, from General Information in Discord's developer portal",
        other_names=("DISCORD_CLIENT_ID",),
    ),
    "DISCORD_PUBLIC_KEY": Variable(
        "discord_public_key",
        Format(r"[0-9a-fA-F]{64}", "copy the 64-digit Public Key from the developer portal"),
        deployed_as="variable",
        needs="the Public Key, from General Information in Discord's developer portal",
    ),
    "DISCORD_API_BASE": Variable(
        "discord_api_base", _URL, "https://discord.com/api/v10", _without_last_slash
    ),
    "SLACK_BOT_TOKEN": Variable(
        "slack_bot_token",
        _TOKEN,
        is_secret=True,
        deployed_as="variable",
        needs="the Bot User OAuth Token (xoxb-), from the Slack app's OAuth & Permissions",
        shape=Shape(r"(xoxe\.)?xoxb-\S*", "a Slack bot token (xoxb-)"),
        other_names=("BOT_TOKEN",),
    ),
    "SLACK_SIGNING_SECRET": Variable(
        "slack_signing_secret",
        _TOKEN,
        is_secret=True,
        deployed_as="variable",
        needs="the Signing Secret, from the Slack app's Basic Information",
    ),
    "SLACK_APP_TOKEN": Variable(
        "slack_app_token",
        _TOKEN,
        is_secret=True,
        needs="an App-Level Token (xapp-), from the Slack app's Basic Information",
        shape=Shape(r"xapp-\S*", "a Slack app-level token (xapp-)"),
    ),
    "SLACK_API_BASE": Variable(
        "slack_api_base", _URL, "https://slack.com/api/", lambda url: url.rstrip("/") + "/"
    ),
    "SCRUBJAY_CONNECT": Variable(
        "connects",
        Format("(?i)[01]|true|false|yes|no", "use 1 or 0"),
        convert=lambda word: word.lower() in ("1", "true", "yes"),
    ),
    # The bot itself.
    "SCRUBJAY_WORKSPACE": Variable("workspace", default="./workspace"),
    "SCRUBJAY_KEY": Variable(
        "key",
        Format(r"[ -~]+", "use ASCII letters and digits"),
        is_secret=True,
        needs="a random string of its own, as `openssl rand -hex 32` makes",
    ),
    "SCRUBJAY_LEASE_SECONDS": Variable(
        "lease_seconds",
        Format(r"[1-9]\d{0,3}(\.\d+)?", "use a number from 1 to 9999"),
        "30",
        float,
        deployed_as="variable",
    ),
    "SCRUBJAY_TOOLS": Variable("tools_file"),
    "SCRUBJAY_MCP": Variable("mcp_file"),
    "SCRUBJAY_MCP_TOKEN": Variable(
        "mcp_token",
        _TOKEN,
        is_secret=True,
        needs="a random string of its own, as `openssl rand -hex 32` makes",
    ),
    "SCRUBJAY_IN_DOCKER": Variable(),
    "PORT": Variable(format=Format(r"\d{1,5}", "use a number from 1 to 65535"), default="8080"),
    # Models.
    "SCRUBJAY_MODEL": Variable(
        needs="a model's name, as PROVIDER/NAME", other_names=("OLLAMA_MODEL", "OPENAI_MODEL")
    ),
    "SCRUBJAY_MODEL_URL": Variable(format=_MODEL_URL, other_names=("OPENAI_API_BASE", "OPENAI_BASE_URL")),
    "SCRUBJAY_MODEL_KEY": Variable(format=_TOKEN, is_secret=True),
    "OLLAMA_BASE_URL": Variable(format=_MODEL_URL, other_names=("OLLAMA_HOST",)),
    **{provider.variable: _key_of(provider) for provider in PROVIDERS.values()},
    "SCRUBJAY_EMBED_URL": Variable("embed_url", _URL, convert=_without_last_slash, deployed_as="variable"),
    "SCRUBJAY_EMBED_MODEL": Variable(
        "embed_model", convert=lambda name: "" if name.lower() == EMBED_OFF else name, deployed_as="variable"
    ),
    "SCRUBJAY_EMBED_KEY": Variable("embed_key", _TOKEN, is_secret=True, deployed_as="variable"),
    "SCRUBJAY_TRANSCRIBE_URL": Variable(
        "transcribe_url", _URL, convert=_without_last_slash, deployed_as="variable"
    ),
    "SCRUBJAY_TRANSCRIBE_MODEL": Variable("transcribe_model", deployed_as="variable"),
    "SCRUBJAY_TRANSCRIBE_KEY": Variable("transcribe_key", _TOKEN, is_secret=True, deployed_as="variable"),
    # Google Cloud.
    "GOOGLE_CLOUD_PROJECT": Variable(),
    "GOOGLE_CLOUD_REGION": Variable(),
    "SCRUBJAY_ALERT_EMAIL": Variable(deployed_as="terraform option"),
    "SCRUBJAY_MAX_WORKERS": Variable(deployed_as="terraform option"),
    "SCRUBJAY_SCHEDULE": Variable(deployed_as="terraform option"),
    "SCRUBJAY_WARM_WEBHOOKS": Variable(deployed_as="terraform option"),
    "SCRUBJAY_QUEUE": Variable("queue", _QUEUE),
    "SCRUBJAY_BACKGROUND_QUEUE": Variable("background_queue", _QUEUE),
    "SCRUBJAY_WORKER_URL": Variable("worker_url", _URL),
    "SCRUBJAY_INVOKER": Variable("invoker", Format(r"\S+@\S+", "use the service account's email address")),
    "CLOUD_TASKS_API_BASE": Variable(
        "cloud_tasks_api_base", _URL, "https://cloudtasks.googleapis.com", _without_last_slash
    ),
    "GCE_METADATA_HOST": Variable("metadata_host", default="metadata.google.internal"),
    "K_SERVICE": Variable("on_cloud_run", convert=bool),
    "GOOGLE_APPLICATION_CREDENTIALS": Variable(is_shell_only=True),
    "STORAGE_EMULATOR_HOST": Variable(is_shell_only=True),
}


def unquoted(value: str) -> str:
    """Strip the quotes and line ends that people paste, and that consoles and `docker --env-file` keep."""
    return value.strip().strip("\"'").strip()


def read_variable(environ: Mapping[str, str], name: str) -> str:
    """Return a variable's value, or its default. Raises ConfigError, with the fix, for a malformed one."""
    variable, value = VARIABLES[name], unquoted(environ.get(name, ""))
    if value and not re.fullmatch(variable.format.pattern, value, re.ASCII):
        raise ConfigError(f"{name} is malformed: {variable.format.fix}.")
    return value or variable.default


class Config(NamedTuple):
    """The variables that a running bot reads.

    A malformed value is replaced by its default and described in `problems`.
    Webhooks can then still acknowledge, and the worker can tell the person that something is wrong.
    """

    letta_base_url: str
    letta_api_key: str
    letta_agent_id: str
    context_message_count: int
    discord_app_id: str
    discord_public_key: str
    discord_token: str
    discord_api_base: str
    slack_bot_token: str
    slack_signing_secret: str
    slack_api_base: str
    workspace: str
    key: str
    queue: str
    worker_url: str
    invoker: str
    cloud_tasks_api_base: str
    metadata_host: str
    lease_seconds: float
    on_cloud_run: bool
    problems: tuple[str, ...]
    letta_is_embedded: bool
    embed_url: str
    embed_model: str
    embed_key: str
    transcribe_url: str
    transcribe_model: str
    transcribe_key: str
    tools_file: str
    mcp_file: str
    mcp_token: str
    variables: tuple[tuple[str, str], ...]
    """The whole environment, since the tools file and the MCP file may name any of it."""
    slack_app_token: str
    connects: bool
    """The bot opens the platforms' sockets itself."""
    background_queue: str

    def __repr__(self) -> str:
        return "Config(...)"

    @property
    def secrets(self) -> list[str]:
        fields = [variable.field for variable in VARIABLES.values() if variable.is_secret and variable.field]
        return [secret for field in fields if (secret := getattr(self, field))]

    def require_valid(self) -> None:
        if self.problems:
            raise ConfigError(" ".join(self.problems))


def read_config(environ: Mapping[str, str]) -> Config:
    values: dict[str, Any] = {}
    problems = []
    for name, variable in VARIABLES.items():
        if variable.field:
            try:
                text = read_variable(environ, name)
            except ConfigError as error:
                problems.append(str(error))
                text = variable.default
            values[variable.field] = variable.convert(text)
    if values["queue"] and not (values["worker_url"] and values["key"]):
        problems.append("SCRUBJAY_QUEUE needs SCRUBJAY_WORKER_URL and SCRUBJAY_KEY: set both.")
    return Config(**values, problems=tuple(problems), variables=tuple(environ.items()))
