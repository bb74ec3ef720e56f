"""Ask a local model server how it serves a model. Letta would assume far too much context."""

import re
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import requests

from scrubjay.agents.agent import MAX_ANSWER_TOKENS
from scrubjay.text.json_text import SHAPE_ERRORS, Json

_ANSWER_SECONDS = 5
_LOAD_SECONDS = 120
_UNTOLD = (requests.RequestException, StopIteration, *SHAPE_ERRORS)
_OLLAMA_SAMPLING = {"temperature": 0.8, "top_p": 0.9}
"""Its defaults, for a model that sets none."""


class Served(NamedTuple):
    window: int | None = None
    sampling: Json | None = None
    """Fields that each request must carry."""


def ask(
    url: str, key: str = "", body: Json | None = None, seconds: float = _ANSWER_SECONDS
) -> requests.Response:
    with requests.Session() as session:
        # Letta goes through no proxy, so neither does the check that it will get there.
        session.trust_env = False
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return session.request("POST" if body else "GET", url, headers=headers, json=body, timeout=seconds)


def served_by(url: str, key: str, listed: Json) -> Served:
    """`listed` is the model's entry in the list of an OpenAI-compatible server."""
    # vLLM and SGLang, and gateways such as OpenRouter.
    for name in "max_model_len", "context_length":
        if isinstance(window := listed.get(name), int) and window > 0:
            return Served(window)
    root = url.removesuffix("/v1")
    with suppress(*_UNTOLD):
        # llama.cpp lists only what the model was trained with.
        return Served(int(ask(f"{root}/props", key).json()["default_generation_settings"]["n_ctx"]))
    with suppress(*_UNTOLD):
        if ask(f"{root}/api/version").json()["version"]:
            return served_by_ollama(url, listed["id"])
    return Served()


def served_by_ollama(url: str, name: str) -> Served:
    root = url.removesuffix("/v1")
    window, shown = None, {}
    # Each turn puts its own limit in `max_tokens`, the only name for it that Ollama reads.
    sampling = _OLLAMA_SAMPLING | {"max_tokens": MAX_ANSWER_TOKENS}
    with suppress(*_UNTOLD):
        shown = ask(f"{root}/api/show", body={"model": name}).json()
        # Its OpenAI route sets both to 1 unless a request has them, and a small model then rambles.
        own = re.findall(r"(?m)^(temperature|top_p) +(\S+)$", shown["parameters"])
        sampling |= {key: float(value) for key, value in own}
    with suppress(*_UNTOLD):
        # It cuts a longer prompt in silence, and tells its window only of a model that is loaded.
        ask(f"{root}/api/generate", body={"model": name, "stream": False}, seconds=_LOAD_SECONDS)
        loaded = ask(f"{root}/api/ps").json()["models"]
        # Models with the same weights share one runner, which is listed under the first one's name.
        twins = (model for model in loaded if _weights(model) == _weights(shown))
        window = int(
            next(chain((model for model in loaded if model["name"] == name), twins))["context_length"]
        )
    return Served(window, sampling)


def told_to_letta(ollama: Served) -> dict[str, str]:
    """Untold, Letta asks at every call, which takes a second and fails for a model listed under a twin."""
    return {"LETTA_OLLAMA_CONTEXT_LENGTH": str(ollama.window)} if ollama.window else {}


def _weights(model: Json) -> list[str]:
    return [model["details"][fact] for fact in ("family", "parameter_size", "quantization_level")]
