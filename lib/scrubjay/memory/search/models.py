"""The models that turn text into vectors: on a server, or in this process."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import httpx
import numpy as np
from cachetools import cached

from scrubjay.core.config import EMBED_LOCAL
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.installation import missing_extra
from scrubjay.core.json_text import SHAPE_ERRORS
from scrubjay.core.threads import in_thread
from scrubjay.memory.search.segment import Array

LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
QUERY_SECONDS, BATCH_SECONDS = 5, 30
"""Timeouts. That of a query is short, because someone waits for it."""
WAKE_SECONDS = 300
"""How long a server gets to load its model, with nobody waiting."""
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_MAY_BE_THE_TEXT = (400, 413, 422, 500)
"""Statuses that one text may have caused. llama.cpp answers 500 to a text with too many tokens."""


class ModelError(ScrubjayError):
    """The embeddings model failed. The message names the fix, and holds nothing that was sent."""


class Embedder(Protocol):
    @property
    def name(self) -> str: ...

    def embed(self, texts: Sequence[str]) -> Array:
        """A row of floats for each text."""


class Tokens(NamedTuple):
    ids: Array
    vectors: Array
    """A row for each token, with its meaning in this text."""


def embedder_for(url: str, model: str, key: str) -> Embedder:
    if url:
        return ServedEmbedder(url, model, key)
    return LocalEmbedder(LOCAL_MODEL if model.lower() == EMBED_LOCAL else model)


class ServedEmbedder:
    """OpenAI's embeddings API, which Ollama, llama.cpp, vLLM and others serve too."""

    def __init__(self, url: str, model: str, key: str) -> None:
        self._url = url.removesuffix("/embeddings")
        # As for a chat model, people give the server's address with or without its /v1.
        self._url += "/embeddings" if httpx.URL(self._url).path.strip("/") else "/v1/embeddings"
        self._model = {"model": model} if model else {}
        self._client = httpx.Client(headers={"Authorization": f"Bearer {key}"} if key else {})
        self.name = model or f"The model at {httpx.URL(url).netloc.decode()}"
        self._waking = threading.Lock()

    def embed(self, texts: Sequence[str]) -> Array:
        response = self._post(texts)
        if response.status_code not in _MAY_BE_THE_TEXT or texts == ["."]:
            return _vectors_in(response, len(texts))
        # A trivial text gives the vectors' size, and raises if the server refuses everything.
        zero = self.embed(["."]) * 0
        return np.concatenate([self._embed_one(text, zero) for text in texts])

    def _embed_one(self, text: str, zero: Array) -> Array:
        """Embed one text, or else its start. If the server refuses both, the text gets the zero vector."""
        for part in text, text[: len(text) // 3 + 1]:
            if (response := self._post([part])).status_code not in _MAY_BE_THE_TEXT:
                return _vectors_in(response, 1)
        return zero

    def _post(self, texts: Sequence[str]) -> httpx.Response:
        seconds = QUERY_SECONDS if len(texts) == 1 else BATCH_SECONDS
        try:
            return self._client.post(self._url, json={**self._model, "input": list(texts)}, timeout=seconds)
        except httpx.HTTPError as error:
            if isinstance(error, httpx.ReadTimeout) and self._waking.acquire(blocking=False):
                in_thread(self._wake)
            raise ModelError(
                f"SCRUBJAY_EMBED_URL gave no answer ({type(error).__name__}). Check that its server runs."
            ) from None

    def _wake(self) -> None:
        """Send one patient request. Ollama unloads an idle model, and stops a load if its client leaves."""
        try:
            with suppress(httpx.HTTPError):
                self._client.post(self._url, json={**self._model, "input": ["."]}, timeout=WAKE_SECONDS)
        finally:
            self._waking.release()


def _vectors_in(response: httpx.Response, count: int) -> Array:
    if not response.is_success:
        suspect = {400: "MODEL", 401: "KEY", 403: "KEY", 404: "URL and SCRUBJAY_EMBED_MODEL"}.get(
            response.status_code
        )
        advice = f" Check SCRUBJAY_EMBED_{suspect}." if suspect else ""
        raise ModelError(f"The embeddings server answered HTTP {response.status_code}.{advice}")
    try:
        data = sorted(response.json()["data"], key=lambda each: each.get("index", 0))
        vectors = np.array([each["embedding"] for each in data], np.float32)
        if vectors.ndim == 2 and len(vectors) == count and vectors.size and np.isfinite(vectors).all():
            return vectors
    except SHAPE_ERRORS:
        pass
    raise ModelError("SCRUBJAY_EMBED_URL answered with something other than embeddings in OpenAI's format.")


class LocalEmbedder:
    """A sentence-transformers model in ONNX form, from a folder or from Hugging Face."""

    def __init__(self, name: str) -> None:
        self.name, self.is_loaded = name, False
        self._loaded = cached({}, condition=threading.Condition())(self._load)

    def embed(self, texts: Sequence[str]) -> Array:
        # One at a time, since padding would change a quantised model's results.
        return np.array([self.tokens(text).vectors.mean(axis=0) for text in texts], np.float32)

    def tokens(self, text: str) -> Tokens:
        tokenizer, session = self._loaded()
        encoding = tokenizer.encode(text)
        given = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        inputs = {each.name: np.array([given[each.name]], np.int64) for each in session.get_inputs()}
        return Tokens(np.array(encoding.ids), session.run(None, inputs)[0][0])

    def _load(self) -> tuple[Any, Any]:
        try:
            import onnxruntime
            from huggingface_hub import hf_hub_download
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise ModelError(
                f"Without SCRUBJAY_EMBED_URL the model runs here. {missing_extra('embed')}"
            ) from None
        folder = Path(self.name).expanduser()
        try:
            files = [
                str(folder / file) if folder.is_dir() else hf_hub_download(self.name, file) for file in _FILES
            ]
            tokenizer = Tokenizer.from_file(files[0])
            tokenizer.truncation, tokenizer.padding = Truncation(MAX_TOKENS), None
            options = onnxruntime.SessionOptions()
            # More threads gain little on one short text, and spin while turns need the cores.
            options.intra_op_num_threads = 1
            loaded = tokenizer.compile(), onnxruntime.InferenceSession(files[1], options)
        # The three libraries share no base class for their errors.
        except Exception as error:
            raise ModelError(
                f"The model {self.name} could not be loaded ({type(error).__name__}). "
                "Set SCRUBJAY_EMBED_MODEL to `local`, or to a folder or a Hugging Face model that has "
                f"{' and '.join(_FILES)}. For a model on a server, set SCRUBJAY_EMBED_URL too."
            ) from None
        self.is_loaded = True
        return loaded
