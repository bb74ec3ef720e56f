"""Checks the operator's settings, and turns them into Terraform's variables."""

import hashlib
import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from scrubjay.admin.cli.environment import uses_embedded_letta
from scrubjay.core.config import EMBED_LOCAL, EMBED_OFF, VARIABLES, Config, read_config
from scrubjay.core.errors import ConfigError

_PLATFORMS = {
    "Discord": ("DISCORD_APP_ID", "DISCORD_PUBLIC_KEY", "DISCORD_TOKEN"),
    "Slack": ("SLACK_BOT_TOKEN", "SLACK_SIGNING_SECRET"),
}
_DEPLOYED = [name for name, variable in VARIABLES.items() if variable.deployed_as == "variable"]
_SETTINGS = [name for name in _DEPLOYED if not VARIABLES[name].is_secret]
_SECRETS = [name for name in _DEPLOYED if VARIABLES[name].is_secret]
_RESERVED = re.compile(
    r"(SCRUBJAY|K|FUNCTION|X_GOOGLE|GCE|LD)_.*|PYTHON.*|GOOGLE_APPLICATION_CREDENTIALS|STORAGE_EMULATOR_HOST"
    r"|(DISCORD|SLACK|CLOUD_TASKS)_API_BASE|PORT|THREADS|MALLOC_ARENA_MAX|PATH|HOME"
)
# Terraform holds their defaults, and checks them.
_OPTIONS = {
    name: name.removeprefix("SCRUBJAY_").lower()
    for name, variable in VARIABLES.items()
    if variable.deployed_as == "terraform option"
}


def check_place(project: str, region: str) -> None:
    if not project:
        raise ConfigError("No project is set: put its id in .env as GOOGLE_CLOUD_PROJECT, or pass --project.")
    if not re.fullmatch(r"[a-z][a-z0-9-]{4,28}[a-z0-9]", project):
        raise ConfigError(
            "GOOGLE_CLOUD_PROJECT is malformed: use the project's id, not its name or number. "
            "`gcloud projects list` shows it."
        )
    if not re.fullmatch(r"[a-z]+-[a-z]+[0-9]+", region):
        raise ConfigError("GOOGLE_CLOUD_REGION is malformed: use a region such as us-central1.")


def without_own_model(values: Mapping[str, str]) -> dict[str, str]:
    """Leave out the embeddings model that `scrubjay setup` chose for this machine. No worker can hold it."""
    model = values.get("SCRUBJAY_EMBED_MODEL", "").lower()
    if "SCRUBJAY_EMBED_URL" in values or model not in (EMBED_LOCAL, EMBED_OFF):
        return dict(values)
    if model == EMBED_LOCAL:
        print("The local embeddings model stays here. The cloud needs one at SCRUBJAY_EMBED_URL.")
    return {name: value for name, value in values.items() if name != "SCRUBJAY_EMBED_MODEL"}


def check_settings(values: Mapping[str, str]) -> None:
    """Names every problem at once."""
    config = read_config({name: values.get(name, "") for name in (*_DEPLOYED, "SCRUBJAY_KEY")})
    problems = [
        *config.problems,
        *_letta_problems(config, values),
        *_platform_problems(values),
        *_model_problems("SCRUBJAY_EMBED_URL", "An embeddings", config.embed_url, config.embed_model),
        *_model_problems("SCRUBJAY_TRANSCRIBE_URL", "A speech", config.transcribe_url, ""),
    ]
    if problems:
        raise ConfigError("\n".join(problems))


def is_reserved(name: str) -> bool:
    """Whether a function's variable of this name is ours or Google's to set."""
    return name in _DEPLOYED or bool(_RESERVED.fullmatch(name))


def terraform_variables(
    values: Mapping[str, str],
    project: str,
    added_settings: Mapping[str, str],
    added_secrets: Mapping[str, str],
) -> dict[str, object]:
    secrets = {**added_secrets, **{name: values[name] for name in _SECRETS if name in values}}
    key = values["SCRUBJAY_KEY"]
    return {
        "settings": {**added_settings, **{name: values[name] for name in _SETTINGS if name in values}},
        "secrets": secrets,
        "key": key,
        "fingerprints": {
            name: _fingerprint(value, f"{project}/{name}")
            for name, value in {**secrets, "SCRUBJAY_KEY": key}.items()
        },
        **{option: " ".join(values[name].split()) for name, option in _OPTIONS.items() if name in values},
    }


def _fingerprint(secret: str, salt: str) -> int:
    # It is stored in the state, so it is slow to compute: a Letta password may be guessable.
    digest = hashlib.scrypt(secret.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=4)
    # The provider wants an int32, and takes 0 for unset.
    return int.from_bytes(digest) % (2**31 - 1) + 1


def _platform_problems(values: Mapping[str, str]) -> list[str]:
    started = {platform: names for platform, names in _PLATFORMS.items() if values.keys() & names}
    if not started:
        return ["Neither Discord nor Slack is set up: run `scrubjay setup`."]
    return [
        f"{name} is missing: run `scrubjay setup`, or remove {platform}'s other settings to leave it out."
        for platform, names in started.items()
        for name in names
        if name not in values
    ]


def _letta_problems(config: Config, values: Mapping[str, str]) -> list[str]:
    if uses_embedded_letta(values):
        return [
            "The embedded Letta server cannot be deployed: run `scrubjay setup`, and choose cloud or own."
        ]
    try:
        url = urlsplit(config.letta_base_url)
    except ValueError:
        return ["LETTA_BASE_URL is malformed: use an address such as https://letta.example.com."]
    needed = ["LETTA_AGENT_ID", *(["LETTA_API_KEY"] if url.hostname == "api.letta.com" else [])]
    problems = [f"{name} is missing: run `scrubjay setup`." for name in needed if name not in values]
    if is_local(url.hostname or ""):
        problems.append(
            f"LETTA_BASE_URL names {url.hostname}, which Google Cloud cannot reach: "
            "use Letta Cloud or a server with a public address. See docs/models.md."
        )
    if "@" in url.netloc or url.query:
        problems.append(
            "LETTA_BASE_URL has a password or a query, and is not stored as a secret: "
            "give the address alone, and put the key in LETTA_API_KEY."
        )
    return problems


def _model_problems(name: str, kind: str, url: str, model: str) -> list[str]:
    prefix = name.removesuffix("_URL")
    host, _, rest = url.partition("://")[2].partition("/")
    if "@" in host or "?" in host + rest:
        return [
            f"{name} has a password or a query, and is not stored as a secret: "
            f"give the address alone, and put the key in {prefix}_KEY."
        ]
    if (url or model) and is_local(re.sub(r":\d+$", "", host).strip("[]")):
        return [
            f"{kind} model on this machine cannot be deployed: set {name} to a public "
            f"server, or remove it and {prefix}_MODEL."
        ]
    return []


def is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        name = host.rstrip(".")
        return "." not in name or name.endswith((".localhost", ".local", ".internal"))
