"""Which model the embedded server uses, from the user's settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import requests

from scrubjay.config import PROVIDER_KEYS, PROVIDERS, read_variable, unquoted
from scrubjay.errors import ConfigError
from scrubjay.local.model_server import Served, ask, served_by, served_by_ollama, told_to_letta
from scrubjay.text.json_text import Json

_TRANSCRIBERS = {
    "openai": ("https://api.openai.com/v1", "gpt-4o-mini-transcribe"),
    "groq": ("https://api.groq.com/openai/v1", "whisper-large-v3-turbo"),
    "mistral": ("https://api.mistral.ai/v1", "voxtral-mini-latest"),
}
_OLLAMA_URL = "http://127.0.0.1:11434/v1"


@dataclass(frozen=True)
class Model:
    handle: str
    description: str
    server_settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str = ""
    """Set for an OpenAI-compatible server, which Letta must be told about."""
    key: str = field(default="", repr=False)
    served: Served | None = None
    """Set for a model that is in no catalogue of Letta's, and whose own server was asked."""


def choose_model(environ: Mapping[str, str]) -> Model | None:
    """None when no setting names a model. A model with an address is looked up there."""
    name = _setting(environ, "SCRUBJAY_MODEL")
    if not names_a_model(environ):
        return None
    if _setting(environ, "SCRUBJAY_MODEL_URL"):
        return _compatible(
            _url(environ, "SCRUBJAY_MODEL_URL"), read_variable(environ, "SCRUBJAY_MODEL_KEY"), name
        )
    if not (provider := _provider(environ)):
        raise ConfigError(
            f"SCRUBJAY_MODEL does not say where the model is. Start it with one of ollama/, "
            f"{'/, '.join(PROVIDERS)}/, or set SCRUBJAY_MODEL_URL."
        )
    name = re.sub(f"(?i)^{provider}/(?=.)", "", name)
    if provider == "ollama":
        return _ollama(_url(environ, "OLLAMA_BASE_URL") or _OLLAMA_URL, name)
    return _hosted(environ, provider, name)


def names_a_model(environ: Mapping[str, str]) -> bool:
    """False if the demo answers. No server is asked."""
    name = _setting(environ, "SCRUBJAY_MODEL")
    has_key = any(_setting(environ, variable) for variable in PROVIDER_KEYS)
    return bool(_setting(environ, "SCRUBJAY_MODEL_URL") or (name.lower() != "demo" and (name or has_key)))


def key_variable(environ: Mapping[str, str]) -> str:
    """The variable with the key that the model is called with, or nothing if it takes none."""
    if _setting(environ, "SCRUBJAY_MODEL_URL"):
        return "SCRUBJAY_MODEL_KEY"
    provider = _provider(environ) if names_a_model(environ) else ""
    return PROVIDERS[provider].variable if provider in PROVIDERS else ""


def ollama_models(environ: Mapping[str, str]) -> list[str]:
    """The models for chat that a running Ollama has pulled. Nothing is loaded."""
    try:
        names = _listed(_url(environ, "OLLAMA_BASE_URL") or _OLLAMA_URL, "", "")
    except ConfigError:
        return []
    return [name for name in names if "embed" not in name.lower()]


def served_models(environ: Mapping[str, str]) -> list[str]:
    """The models at SCRUBJAY_MODEL_URL, of which there is at least one."""
    return list(_offered(_url(environ, "SCRUBJAY_MODEL_URL"), read_variable(environ, "SCRUBJAY_MODEL_KEY")))


def transcriber_of(provider: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables with which the model's own provider hears voice messages, if no other is named."""
    if provider not in _TRANSCRIBERS or _setting(environ, "SCRUBJAY_TRANSCRIBE_URL"):
        return {}
    (url, model), key = _TRANSCRIBERS[provider], read_variable(environ, PROVIDERS[provider].variable)
    if not key:
        return {}
    return {
        "SCRUBJAY_TRANSCRIBE_URL": url,
        "SCRUBJAY_TRANSCRIBE_MODEL": _setting(environ, "SCRUBJAY_TRANSCRIBE_MODEL") or model,
        "SCRUBJAY_TRANSCRIBE_KEY": key,
    }


def _provider(environ: Mapping[str, str]) -> str:
    """The one that SCRUBJAY_MODEL starts with, or else the one with a key. Nothing if that is in doubt."""
    name = _setting(environ, "SCRUBJAY_MODEL")
    provider, _, rest = name.lower().partition("/")
    if rest and provider in ("ollama", *PROVIDERS):
        return provider
    with_key = [each for each in PROVIDERS if _setting(environ, PROVIDERS[each].variable)]
    return with_key[0] if with_key and not (name and with_key[1:]) else ""


def _hosted(environ: Mapping[str, str], provider: str, name: str) -> Model:
    variable, default = PROVIDERS[provider].variable, PROVIDERS[provider].default_model
    if not (key := read_variable(environ, variable)):
        raise ConfigError(f"SCRUBJAY_MODEL names a model of {provider}. Set {variable} too.")
    handle = f"{provider}/{name or default}"
    return Model(handle, f"{handle}, with {variable}", {variable: key})


def _offered(url: str, key: str) -> dict[str, Json]:
    if not (listed := _listed(url, key, "Start it, or correct SCRUBJAY_MODEL_URL.")):
        raise ConfigError(f"The model server at {url} lists no models. Load one there.")
    return listed


def _compatible(url: str, key: str, name: str) -> Model:
    listed = _offered(url, key)
    names = list(listed)
    if name and name not in names:
        raise ConfigError(f"SCRUBJAY_MODEL is not served at {url}. Use one of: {', '.join(names[:10])}.")
    name = name or names[0]
    served = served_by(url, key, listed[name])
    return Model(f"openai-compatible/{name}", f"{name} at {url}", url=url, key=key, served=served)


def _ollama(url: str, name: str) -> Model:
    names = _listed(url, "", "Run `ollama serve`, or correct OLLAMA_BASE_URL.")
    tagged = name if name in names else f"{name}:latest"
    if tagged not in names:
        raise ConfigError(f"Ollama does not have the model in SCRUBJAY_MODEL. Run: ollama pull {name}")
    served = served_by_ollama(url, tagged)
    settings = {"OLLAMA_BASE_URL": url, **told_to_letta(served)}
    return Model(f"ollama/{tagged}", f"{tagged} on Ollama at {url}", settings, served=served)


def _listed(url: str, key: str, fix: str) -> dict[str, Json]:
    try:
        response = ask(f"{url}/models", key)
    except requests.RequestException as error:
        raise ConfigError(f"The model at {url} cannot be reached. {fix}") from error
    if response.status_code in (401, 403):
        raise ConfigError(f"The model server at {url} wants another key. Set SCRUBJAY_MODEL_KEY.")
    try:
        return {str(model["id"]): model for model in response.json()["data"] or []}
    except (ValueError, LookupError, TypeError) as error:
        raise ConfigError(
            f"{url}/models gave no list of models (HTTP {response.status_code}). {fix}"
        ) from error


def _setting(environ: Mapping[str, str], name: str) -> str:
    """Return a variable unchecked, to learn whether it is set."""
    return unquoted(environ.get(name, ""))


def _url(environ: Mapping[str, str], name: str) -> str:
    """Return a model server's address as Letta will use it, which always ends in /v1."""
    if not (url := read_variable(environ, name)):
        return ""
    return url.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1") + "/v1"
