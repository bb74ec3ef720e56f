"""Which model the embedded server uses, from the user's settings and from what a model's server says."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx

from scrubjay.core.config import PROVIDER_KEYS, PROVIDERS, read_variable, unquoted
from scrubjay.core.errors import ConfigError
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.models.agent import MAX_ANSWER_TOKENS

_TRANSCRIBERS = {
    "openai": "https://api.openai.com/v1",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
}
_OLLAMA_URL = "http://127.0.0.1:11434/v1"
_DOCKERS_HOST = "host.docker.internal"
_ANSWER_SECONDS = 5
_LOAD_SECONDS = 120
_UNREACHABLE = (httpx.HTTPError, httpx.InvalidURL)
_NO_ANSWER = (*_UNREACHABLE, StopIteration, *SHAPE_ERRORS)
_OLLAMA_SAMPLING = {"temperature": 0.8, "top_p": 0.9}
"""Ollama's defaults, for a model that sets none."""


class Served(NamedTuple):
    """How a local server serves a model."""

    window: int | None = None
    sampling: Json | None = None
    """Fields that each request must carry."""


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
    """Return the model that the settings name, or None. A model with an address is looked up there."""
    name = _setting(environ, "SCRUBJAY_MODEL")
    if not names_a_model(environ):
        return None
    if _setting(environ, "SCRUBJAY_MODEL_URL"):
        return _compatible(environ, name)
    if not (provider := _provider(environ)):
        raise ConfigError(
            f"SCRUBJAY_MODEL does not say where the model is. Start it with one of ollama/, "
            f"{'/, '.join(PROVIDERS)}/, or set SCRUBJAY_MODEL_URL."
        )
    name = re.sub(f"(?i)^{provider}/(?=.)", "", name)
    if provider == "ollama":
        return _ollama(environ, name)
    return _hosted(environ, provider, name)


def names_a_model(environ: Mapping[str, str]) -> bool:
    """Whether a model is set, so that the demo does not answer. No server is asked."""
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
        names = _listed(_ollama_url(environ), "", "")
    except ConfigError:
        return []
    return [name for name in names if "embed" not in name.lower()]


def served_models(environ: Mapping[str, str]) -> list[str]:
    """The models at SCRUBJAY_MODEL_URL, of which there is at least one."""
    return list(_offered(environ))


def transcriber_of(provider: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables with which the model's own provider hears voice messages, if no other is named."""
    if provider not in _TRANSCRIBERS or _setting(environ, "SCRUBJAY_TRANSCRIBE_URL"):
        return {}
    key = read_variable(environ, PROVIDERS[provider].variable)
    return {"SCRUBJAY_TRANSCRIBE_URL": _TRANSCRIBERS[provider], "SCRUBJAY_TRANSCRIBE_KEY": key} if key else {}


def _provider(environ: Mapping[str, str]) -> str:
    """Return the provider that SCRUBJAY_MODEL starts with, or else the one with a key, or "" if in doubt."""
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


def docker_advice(environ: Mapping[str, str], url: str = "") -> str:
    """Say how the container reaches a model's server on its host. Outside the image, say nothing."""
    if not _setting(environ, "SCRUBJAY_IN_DOCKER"):
        return ""
    if urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1", "0.0.0.0"):
        return f" In Docker that address is the container itself. The host is {_DOCKERS_HOST}."
    return (
        " On Linux, a server on the host must listen on Docker's bridge and not only on loopback. "
        "For Ollama, start it with OLLAMA_HOST=172.17.0.1."
    )


def _ollama_url(environ: Mapping[str, str]) -> str:
    host = _DOCKERS_HOST if _setting(environ, "SCRUBJAY_IN_DOCKER") else "127.0.0.1"
    return _url(environ, "OLLAMA_BASE_URL") or _OLLAMA_URL.replace("127.0.0.1", host)


def _offered(environ: Mapping[str, str]) -> dict[str, Json]:
    url, key = _url(environ, "SCRUBJAY_MODEL_URL"), read_variable(environ, "SCRUBJAY_MODEL_KEY")
    fix = f"Start it, or correct SCRUBJAY_MODEL_URL.{docker_advice(environ, url)}"
    if not (listed := _listed(url, key, fix)):
        raise ConfigError(f"The model server at {url} lists no models. Load one there.")
    return listed


def _compatible(environ: Mapping[str, str], name: str) -> Model:
    url, key = _url(environ, "SCRUBJAY_MODEL_URL"), read_variable(environ, "SCRUBJAY_MODEL_KEY")
    listed = _offered(environ)
    names = list(listed)
    if name and name not in names:
        raise ConfigError(f"SCRUBJAY_MODEL is not served at {url}. Use one of: {', '.join(names[:10])}.")
    name = name or names[0]
    served = _served_by(url, key, listed[name])
    return Model(f"openai-compatible/{name}", f"{name} at {url}", url=url, key=key, served=served)


def _ollama(environ: Mapping[str, str], name: str) -> Model:
    url = _ollama_url(environ)
    names = _listed(url, "", f"Run `ollama serve`, or correct OLLAMA_BASE_URL.{docker_advice(environ, url)}")
    tagged = name if name in names else f"{name}:latest"
    if tagged not in names:
        raise ConfigError(f"Ollama does not have the model in SCRUBJAY_MODEL. Run: ollama pull {name}")
    served = _served_by_ollama(url, tagged)
    settings = {"OLLAMA_BASE_URL": url}
    if served.window:
        # Otherwise Letta asks at every call, which takes a second and fails for a model that shares a runner.
        settings["LETTA_OLLAMA_CONTEXT_LENGTH"] = str(served.window)
    return Model(f"ollama/{tagged}", f"{tagged} on Ollama at {url}", settings, served=served)


def _listed(url: str, key: str, fix: str) -> dict[str, Json]:
    try:
        response = _request(f"{url}/models", key)
    except _UNREACHABLE as error:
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


def _request(
    url: str, key: str = "", body: Json | None = None, seconds: float = _ANSWER_SECONDS
) -> httpx.Response:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    # Letta goes through no proxy, so neither does the check that it will get there.
    with httpx.Client(headers=headers, timeout=seconds, follow_redirects=True, trust_env=False) as client:
        return client.request("POST" if body else "GET", url, json=body)


def _served_by(url: str, key: str, listed: Json) -> Served:
    """Ask an OpenAI-compatible server for a model's window, since Letta would assume far too much.

    `listed` is the model's entry in the server's list.
    """
    # vLLM and SGLang, and gateways such as OpenRouter.
    for name in "max_model_len", "context_length":
        if isinstance(window := listed.get(name), int) and window > 0:
            return Served(window)
    root = url.removesuffix("/v1")
    with suppress(*_NO_ANSWER):
        # llama.cpp lists only what the model was trained with.
        return Served(int(_request(f"{root}/props", key).json()["default_generation_settings"]["n_ctx"]))
    with suppress(*_NO_ANSWER):
        if _request(f"{root}/api/version").json()["version"]:
            return _served_by_ollama(url, listed["id"])
    return Served()


def _served_by_ollama(url: str, name: str) -> Served:
    root = url.removesuffix("/v1")
    window, shown = None, {}
    # Each turn puts its own limit in `max_tokens`, the only name for it that Ollama reads.
    sampling = _OLLAMA_SAMPLING | {"max_tokens": MAX_ANSWER_TOKENS}
    with suppress(*_NO_ANSWER):
        shown = _request(f"{root}/api/show", body={"model": name}).json()
        # Ollama's OpenAI route sets both to 1 unless a request has them, and a small model then rambles.
        own = re.findall(r"(?m)^(temperature|top_p) +(\S+)$", shown["parameters"])
        sampling |= {key: float(value) for key, value in own}
    with suppress(*_NO_ANSWER):
        # Ollama cuts a longer prompt in silence, and tells its window only of a model that is loaded.
        _request(f"{root}/api/generate", body={"model": name, "stream": False}, seconds=_LOAD_SECONDS)
        loaded = _request(f"{root}/api/ps").json()["models"]
        # Models with the same weights share one runner, which is listed under the first one's name.
        twins = (model for model in loaded if _weights(model) == _weights(shown))
        window = int(
            next(chain((model for model in loaded if model["name"] == name), twins))["context_length"]
        )
    return Served(window, sampling)


def _weights(model: Json) -> list[str]:
    return [model["details"][fact] for fact in ("family", "parameter_size", "quantization_level")]
