"""Every environment variable that Scrubjay reads. On the way to an ack, so it imports next to nothing.

`Config`, the doctor, `scrubjay setup` and the deploy work from one table. `make reference` turns its `##`
headings and `#:` comments into docs/reference/variables.md.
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
    ## Letta
    ## With the first three unset, commands start an embedded server. See docs/models.md.
    #: The Letta server. `http(s)://` is its REST API, and `ws(s)://` is an App Server.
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
    #: That server's key or token.
    "LETTA_API_KEY": Variable(
        "letta_api_key",
        _TOKEN,
        is_secret=True,
        deployed_as="variable",
        needs="the key or token of the Letta server",
        shape=Shape(r"sk-let-\S+", "a Letta Cloud API key"),
        other_names=("LETTA_TOKEN",),
    ),
    #: The agent's id.
    "LETTA_AGENT_ID": Variable(
        "letta_agent_id",
        Format(r"[\w-]+", "use the agent's id, which starts with agent-"),
        deployed_as="variable",
        needs="the agent's id, which starts with agent-",
        shape=Shape(r"agent-[\da-f]{8}-[\da-f-]{27}", "a Letta agent's id"),
    ),
    #: How many messages before a question are given as context, up to 1000. 0 fetches none, in threads too.
    "LETTA_CONTEXT_MESSAGE_COUNT": Variable(
        "context_message_count",
        Format(r"\d{1,3}|1000", "use a whole number from 0 to 1000"),
        "20",
        int,
        deployed_as="variable",
    ),
    #: The commands that start the embedded server set this, so that turns wait for it while it restarts.
    #: Leave it unset.
    EMBEDDED_VARIABLE: Variable("letta_is_embedded", convert=bool),
    ## Discord and Slack
    ## Leave out all of a platform's variables to do without it. docs/discord.md and docs/slack.md have the
    ## steps.
    #: The bot's token, from Discord's developer portal.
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
    #: The Application ID, from the same portal.
    "DISCORD_APP_ID": Variable(
        "discord_app_id",
        Format(r"\d+", "copy the Application ID from the developer portal"),
        deployed_as="variable",
        needs="the Application ID, from General Information in Discord's developer portal",
        other_names=("DISCORD_CLIENT_ID",),
    ),
    #: The Public Key, which checks the signature of each interaction.
    "DISCORD_PUBLIC_KEY": Variable(
        "discord_public_key",
        Format(r"[0-9a-fA-F]{64}", "copy the 64-digit Public Key from the developer portal"),
        deployed_as="variable",
        needs="the Public Key, from General Information in Discord's developer portal",
    ),
    #: Where Discord's API is, for a proxy or a test. Files may come from its host too.
    "DISCORD_API_BASE": Variable(
        "discord_api_base", _URL, "https://discord.com/api/v10", _without_last_slash
    ),
    #: The Slack app's Bot User OAuth Token.
    "SLACK_BOT_TOKEN": Variable(
        "slack_bot_token",
        _TOKEN,
        is_secret=True,
        deployed_as="variable",
        needs="the Bot User OAuth Token (xoxb-), from the Slack app's OAuth & Permissions",
        shape=Shape(r"(xoxe\.)?xoxb-\S*", "a Slack bot token (xoxb-)"),
        other_names=("BOT_TOKEN",),
    ),
    #: The Signing Secret, which checks each request to the webhook.
    "SLACK_SIGNING_SECRET": Variable(
        "slack_signing_secret",
        _TOKEN,
        is_secret=True,
        deployed_as="variable",
        needs="the Signing Secret, from the Slack app's Basic Information",
    ),
    #: An App-Level Token for Socket Mode, which needs no signing secret.
    "SLACK_APP_TOKEN": Variable(
        "slack_app_token",
        _TOKEN,
        is_secret=True,
        needs="an App-Level Token (xapp-), from the Slack app's Basic Information",
        shape=Shape(r"xapp-\S*", "a Slack app-level token (xapp-)"),
    ),
    #: Where Slack's API is, for a proxy or a test. Files may come from its host too.
    "SLACK_API_BASE": Variable(
        "slack_api_base", _URL, "https://slack.com/api/", lambda url: url.rstrip("/") + "/"
    ),
    #: With 1, `scrubjay serve` connects to the platforms by itself, and the doctor expects no webhook.
    "SCRUBJAY_CONNECT": Variable(
        "connects",
        Format("(?i)[01]|true|false|yes|no", "use 1 or 0"),
        convert=lambda word: word.lower() in ("1", "true", "yes"),
    ),
    ## The bot itself
    #: Where everything is stored: a folder, or `gs://BUCKET/PREFIX`.
    "SCRUBJAY_WORKSPACE": Variable("workspace", default="./workspace"),
    #: The header `X-Scrubjay-Key` must equal this for the worker, the scheduled run and relayed messages.
    #: While it is unset, those refuse everyone.
    "SCRUBJAY_KEY": Variable(
        "key",
        Format(r"[ -~]+", "use ASCII letters and digits"),
        is_secret=True,
        needs="a random string of its own, as `openssl rand -hex 32` makes",
    ),
    #: How soon a dead worker's job is taken over.
    "SCRUBJAY_LEASE_SECONDS": Variable(
        "lease_seconds",
        Format(r"[1-9]\d{0,3}(\.\d+)?", "use a number from 1 to 9999"),
        "30",
        float,
        deployed_as="variable",
    ),
    #: A Python file with your own tools. See docs/tools.md.
    "SCRUBJAY_TOOLS": Variable("tools_file"),
    #: The file that lists MCP servers. Unset, it is `mcp.json` in the current folder.
    "SCRUBJAY_MCP": Variable("mcp_file"),
    #: The token that clients of `scrubjay mcp --http` must send.
    "SCRUBJAY_MCP_TOKEN": Variable(
        "mcp_token",
        _TOKEN,
        is_secret=True,
        needs="a random string of its own, as `openssl rand -hex 32` makes",
    ),
    #: The image sets this. Ollama is then looked for on the host.
    "SCRUBJAY_IN_DOCKER": Variable(),
    #: The port that `scrubjay serve` listens on.
    "PORT": Variable(format=Format(r"\d{1,5}", "use a number from 1 to 65535"), default="8080"),
    ## The embedded server's model
    ## docs/models.md says which of these wins.
    #: The model, as `PROVIDER/NAME`, or `demo`.
    "SCRUBJAY_MODEL": Variable(
        needs="a model's name, as PROVIDER/NAME", other_names=("OLLAMA_MODEL", "OPENAI_MODEL")
    ),
    #: The address of an OpenAI-compatible server.
    "SCRUBJAY_MODEL_URL": Variable(format=_MODEL_URL, other_names=("OPENAI_API_BASE", "OPENAI_BASE_URL")),
    #: That server's key.
    "SCRUBJAY_MODEL_KEY": Variable(format=_TOKEN, is_secret=True),
    #: Where Ollama is. Unset, it is looked for at `http://127.0.0.1:11434`.
    "OLLAMA_BASE_URL": Variable(format=_MODEL_URL, other_names=("OLLAMA_HOST",)),
    **{provider.variable: _key_of(provider) for provider in PROVIDERS.values()},
    ## Search by meaning, and speech
    #: The address of an OpenAI-compatible embeddings server.
    "SCRUBJAY_EMBED_URL": Variable("embed_url", _URL, convert=_without_last_slash, deployed_as="variable"),
    #: The embeddings model. `local` runs the default one in the bot's own process, and `off` uses none.
    "SCRUBJAY_EMBED_MODEL": Variable(
        "embed_model", convert=lambda name: "" if name.lower() == EMBED_OFF else name, deployed_as="variable"
    ),
    #: The embeddings server's key.
    "SCRUBJAY_EMBED_KEY": Variable("embed_key", _TOKEN, is_secret=True, deployed_as="variable"),
    #: The address of an OpenAI-compatible transcription server, for voice messages.
    "SCRUBJAY_TRANSCRIBE_URL": Variable(
        "transcribe_url", _URL, convert=_without_last_slash, deployed_as="variable"
    ),
    #: The speech model.
    "SCRUBJAY_TRANSCRIBE_MODEL": Variable("transcribe_model", deployed_as="variable"),
    #: The transcription server's key.
    "SCRUBJAY_TRANSCRIBE_KEY": Variable("transcribe_key", _TOKEN, is_secret=True, deployed_as="variable"),
    ## Deploying to Google Cloud
    ## `make deploy` reads these. See docs/deploy.md.
    #: The project's id. Each project is a separate installation.
    "GOOGLE_CLOUD_PROJECT": Variable(),
    #: The region, which must offer Cloud Tasks and Cloud Scheduler. Unset, it is `us-central1`. Changing it
    #: later gives new URLs, drops waiting jobs and leaves the buckets where they are.
    "GOOGLE_CLOUD_REGION": Variable(),
    #: This address gets a mail, at most once an hour, when a function or the scheduler logs an error. Without
    #: it, alerts show only in Google's console, under Monitoring.
    "SCRUBJAY_ALERT_EMAIL": Variable(deployed_as="terraform option"),
    #: The most worker instances. Further jobs wait in the queue.
    "SCRUBJAY_MAX_WORKERS": Variable(deployed_as="terraform option"),
    #: When the scheduled run happens, as a cron line in UTC.
    "SCRUBJAY_SCHEDULE": Variable(deployed_as="terraform option"),
    #: With 1, an instance of each webhook is kept running, and billed. Use it if the first message after a
    #: quiet spell times out.
    "SCRUBJAY_WARM_WEBHOOKS": Variable(deployed_as="terraform option"),
    ## Running on Google Cloud
    ## The deploy gives the functions the first four, and their `SCRUBJAY_WORKSPACE`.
    #: A Cloud Tasks queue, as `projects/P/locations/L/queues/Q`. Unset, jobs wait in the workspace and run in
    #: the bot's own process.
    "SCRUBJAY_QUEUE": Variable("queue", _QUEUE),
    #: A second queue for logging, backfill, indexing and learning, so that no question waits behind those.
    #: Unset, they share the first.
    "SCRUBJAY_BACKGROUND_QUEUE": Variable("background_queue", _QUEUE),
    #: Where the queues deliver jobs.
    "SCRUBJAY_WORKER_URL": Variable("worker_url", _URL),
    #: The service account that the queues call the worker as.
    "SCRUBJAY_INVOKER": Variable("invoker", Format(r"\S+@\S+", "use the service account's email address")),
    #: Where the Cloud Tasks API is, for a proxy or a test.
    "CLOUD_TASKS_API_BASE": Variable(
        "cloud_tasks_api_base", _URL, "https://cloudtasks.googleapis.com", _without_last_slash
    ),
    #: Where a function gets its token for the queue. If it is set, commands ask there too.
    "GCE_METADATA_HOST": Variable("metadata_host", default="metadata.google.internal"),
    #: Cloud Run sets this. The functions then refuse to run without a queue and a bucket.
    "K_SERVICE": Variable("on_cloud_run", convert=bool),
    #: A credentials file for commands to use in place of your `gcloud` login.
    "GOOGLE_APPLICATION_CREDENTIALS": Variable(is_shell_only=True),
    #: The URL of a Cloud Storage emulator.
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
