"""The environment, parsed once."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from scrubjay.errors import ConfigError

EMBEDDED_VARIABLE = "SCRUBJAY_LETTA_IS_EMBEDDED"
"""Set by the commands that start that server, not by operators."""
_HTTP_URL = r"https?://[^\s/]+\S*"
_TOKEN = r"[!-~]+"
_TOKEN_FIX = "paste it again, with no space or line break in it"


class Config(NamedTuple):
    """A malformed value is replaced by its default and described in `problems`.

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
    letta_is_embedded: bool = False
    embed_url: str = ""
    embed_model: str = ""
    embed_key: str = ""
    transcribe_url: str = ""
    transcribe_model: str = ""
    transcribe_key: str = ""
    tools_file: str = ""
    mcp_file: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    """The whole environment, since those two files may name any of it."""
    slack_app_token: str = ""
    connects: bool = False
    """The bot opens the platforms' sockets itself."""
    background_queue: str = ""

    def __repr__(self) -> str:
        return "Config(...)"

    @property
    def secrets(self) -> list[str]:
        tokens = self.letta_api_key, self.discord_token, self.slack_bot_token, self.slack_app_token
        keys = self.slack_signing_secret, self.key, self.embed_key, self.transcribe_key
        return [secret for secret in (*tokens, *keys) if secret]

    def require_valid(self) -> None:
        if self.problems:
            raise ConfigError(" ".join(self.problems))


def unquoted(value: str) -> str:
    """Consoles and `docker --env-file` keep the quotes and line ends that people paste."""
    return value.strip().strip("\"'").strip()


def read_config(environ: Mapping[str, str]) -> Config:
    problems: list[str] = []

    def read(name: str, pattern: str = r".+", fix: str = "put it on one line", default: str = "") -> str:
        value = unquoted(environ.get(name, ""))
        if value and not re.fullmatch(pattern, value, re.ASCII):
            problems.append(f"{name} is malformed: {fix}.")
            return default
        return value or default

    def url(name: str, default: str = "") -> str:
        return read(name, _HTTP_URL, "use an address that starts with https:// or http://", default)

    def queue(name: str) -> str:
        fix = "write it as projects/PROJECT/locations/REGION/queues/QUEUE"
        return read(name, r"projects/[\w.:-]+/locations/[\w-]+/queues/[\w-]+", fix)

    config = Config(
        letta_base_url=read(
            "LETTA_BASE_URL",
            r"(https?|wss?)://[^\s/]+\S*",
            "use https:// or http:// for Letta's REST API, or wss:// or ws:// for an App Server",
            "https://api.letta.com",
        ).rstrip("/"),
        letta_api_key=read("LETTA_API_KEY", _TOKEN, _TOKEN_FIX),
        letta_agent_id=read("LETTA_AGENT_ID", r"[\w-]+", "use the agent's id, which starts with agent-"),
        context_message_count=int(
            read("LETTA_CONTEXT_MESSAGE_COUNT", r"\d{1,3}|1000", "use a whole number from 0 to 1000", "20")
        ),
        discord_app_id=read("DISCORD_APP_ID", r"\d+", "copy the Application ID from the developer portal"),
        discord_public_key=read(
            "DISCORD_PUBLIC_KEY", r"[0-9a-fA-F]{64}", "copy the 64-digit Public Key from the developer portal"
        ),
        discord_token=read("DISCORD_TOKEN", f"(Bot )?{_TOKEN}", _TOKEN_FIX).removeprefix("Bot "),
        discord_api_base=url("DISCORD_API_BASE", "https://discord.com/api/v10").rstrip("/"),
        slack_bot_token=read("SLACK_BOT_TOKEN", _TOKEN, _TOKEN_FIX),
        slack_signing_secret=read("SLACK_SIGNING_SECRET", _TOKEN, _TOKEN_FIX),
        slack_api_base=url("SLACK_API_BASE", "https://slack.com/api/").rstrip("/") + "/",
        workspace=read("SCRUBJAY_WORKSPACE", default="./workspace"),
        key=read("SCRUBJAY_KEY", r"[ -~]+", "use ASCII letters and digits"),
        queue=queue("SCRUBJAY_QUEUE"),
        background_queue=queue("SCRUBJAY_BACKGROUND_QUEUE"),
        worker_url=url("SCRUBJAY_WORKER_URL"),
        invoker=read("SCRUBJAY_INVOKER", r"\S+@\S+", "use the service account's email address"),
        cloud_tasks_api_base=url("CLOUD_TASKS_API_BASE", "https://cloudtasks.googleapis.com").rstrip("/"),
        metadata_host=read("GCE_METADATA_HOST", default="metadata.google.internal"),
        lease_seconds=float(
            read("SCRUBJAY_LEASE_SECONDS", r"[1-9]\d{0,3}(\.\d+)?", "use a number from 1 to 9999", "30")
        ),
        on_cloud_run=bool(environ.get("K_SERVICE")),
        problems=(),
        letta_is_embedded=bool(environ.get(EMBEDDED_VARIABLE)),
        embed_url=url("SCRUBJAY_EMBED_URL").rstrip("/"),
        embed_model=read("SCRUBJAY_EMBED_MODEL"),
        embed_key=read("SCRUBJAY_EMBED_KEY", _TOKEN, _TOKEN_FIX),
        transcribe_url=url("SCRUBJAY_TRANSCRIBE_URL").rstrip("/"),
        transcribe_model=read("SCRUBJAY_TRANSCRIBE_MODEL"),
        transcribe_key=read("SCRUBJAY_TRANSCRIBE_KEY", _TOKEN, _TOKEN_FIX),
        tools_file=read("SCRUBJAY_TOOLS"),
        mcp_file=read("SCRUBJAY_MCP"),
        slack_app_token=read("SLACK_APP_TOKEN", _TOKEN, _TOKEN_FIX),
        connects=read("SCRUBJAY_CONNECT", "(?i)[01]|true|false|yes|no", "use 1 or 0").lower()
        in ("1", "true", "yes"),
        variables=tuple(environ.items()),
    )
    if config.queue and not (config.worker_url and config.key):
        problems.append("SCRUBJAY_QUEUE needs SCRUBJAY_WORKER_URL and SCRUBJAY_KEY: set both.")
    return config._replace(problems=tuple(problems))
