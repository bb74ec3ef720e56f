"""How similar in meaning texts are to a query. If the model fails, search goes on by words alone."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from scrubjay.memory.search.cache import Cache
from scrubjay.memory.search.models import Embedder, LocalEmbedder, ModelError, Tokens
from scrubjay.memory.search.segment import Array
from scrubjay.memory.search.vectors import UNSAVED, Block, Held, VectorSet
from scrubjay.storage.store import Store

logger = logging.getLogger(__name__)

MAX_SET_BYTES = 64 * 1024 * 1024
"""The newest texts that fit are found by meaning, and older ones by words alone."""
MAX_TEXT_BYTES = 1500
"""Within the 512 tokens that small models take."""
BATCH_TEXTS = 32
LEAST_SAVED_TEXTS = BATCH_TEXTS
"""Fewer cost a new process one call, and are not worth a write."""
SAVE_EVERY_TEXTS = 2048
PAUSE_SECONDS = 60
"""After a failure, so that a server that is down does not hold up every turn."""
# Models differ widely in the cosine that they give to unrelated texts. These measure it.
_UNRELATED = (
    "The glacier retreated during the last century.",
    "Simmer the lentils until they are soft.",
    "The violinist tuned her instrument backstage.",
    "A triangle's angles add up to two right angles.",
    "Pharaohs were buried with their treasures.",
    "The goalkeeper saved the penalty.",
    "Bees dance to point at flowers.",
    "He ironed his shirt and polished his shoes.",
)


class Texts(NamedTuple):
    """A corpus, or a file of memories."""

    name: str
    keys: Sequence[int] | Array
    """A `short_hash` of each text, newest first."""
    read: Callable[[list[int]], list[str]]
    """The texts at these positions."""
    current_keys: Callable[[], Sequence[int] | Array]
    """As `keys`, in any order, looked up afresh."""
    wanted: Array | None = None
    """Which of them may be sent to the model. None for all."""


class Similarity(NamedTuple):
    values: Array
    """For each text: 0 if it is no closer than unrelated ones or has no vector, and 1 if it says the same."""
    is_behind: bool
    """Time ran out before every text had its vector."""


class Embeddings:
    """Keep one for the life of the process. Any thread may use it."""

    def __init__(self, store: Store, model: Embedder) -> None:
        self._store = store
        self._model = model
        self._cache = Cache(MAX_SET_BYTES * 3 // 2)
        self._paused_until = 0.0
        # One call serves a turn's memories, knowledge and history, which ask side by side.
        self._query = cached(LRUCache(64), condition=threading.Condition())(
            lambda text: self._embed([text])[0]
        )
        self._unrelated = cached({}, condition=threading.Condition())(lambda: self._embed(_UNRELATED))

    def check(self) -> str:
        """Raises ModelError, which names the fix."""
        return f"{self._model.name} gives vectors of {self._unrelated().shape[1]} numbers."

    def similarity(self, texts: Texts, query: str, seconds: float) -> Similarity | None:
        """Spends up to about `seconds` on texts that have no vector yet. None if the model fails."""
        if not (len(texts.keys) and query.strip()) or time.monotonic() < self._paused_until:
            return None
        try:
            vector = self._query(query)
            floor = min(0.99, float((self._unrelated() @ vector).mean()))
        except ModelError as error:
            self._pause(error)
            return None
        keys = np.asarray(texts.keys, np.uint64)[: MAX_SET_BYTES // len(vector)]
        wanted = np.arange(len(keys)) if texts.wanted is None else np.flatnonzero(texts.wanted[: len(keys)])
        held = self._caught_up(texts._replace(keys=keys), keys, wanted, len(vector), seconds)
        cosines = held.cosines(keys[wanted], vector)
        values = np.zeros(len(texts.keys), np.float32)
        values[wanted] = ((cosines - floor) / (1 - floor)).clip(0, 1)
        return Similarity(values, is_behind=bool((cosines == -1).any()))

    def rerank(self, query: str, texts: Sequence[str]) -> list[float] | None:
        """Finer than `similarity`, and slower. None with a served model, which gives no vectors of tokens."""
        if not isinstance(self._model, LocalEmbedder) or time.monotonic() < self._paused_until:
            return None
        try:
            asked, *given = (self._model.tokens(_cut(text)) for text in (query, *texts))
        except ModelError as error:
            self._pause(error)
            return None
        return _similarity_by_token(asked, given)

    def _caught_up(self, texts: Texts, keys: Array, wanted: Array, dimensions: int, seconds: float) -> Held:
        name, deadline = texts.name, time.monotonic() + seconds
        lock = self._cache.lock(name)
        if not lock.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
            return self._cache.get(name, "") or Held({})
        stored = VectorSet(self._store, name, f"{self._model.name}/{dimensions}")
        held: Held = self._cache.get(name, "") or Held({})
        try:
            if not held.blocks or held.lacks(keys[wanted]).sum() >= LEAST_SAVED_TEXTS:
                held = stored.load(held)
            missing = wanted[held.lacks(keys[wanted])]
            missing = missing[np.sort(np.unique(keys[missing], return_index=True)[1])]
            for start in range(0, len(missing), SAVE_EVERY_TEXTS):
                self._cache.put(name, "", held)
                new = self._new_blocks(texts, keys, missing[start : start + SAVE_EVERY_TEXTS], deadline)
                if not new:
                    break
                unsaved = Block.joined([*filter(None, [held.blocks.get(UNSAVED)]), *new])
                held = Held({**held.blocks, UNSAVED: unsaved})
                if len(unsaved.keys) >= LEAST_SAVED_TEXTS:
                    held = stored.save(held, np.sort(keys))
                    # An erasure may have run meanwhile, and what was just stored must not outlive it.
                    is_full = held.count > 1.1 * MAX_SET_BYTES / dimensions
                    current = np.asarray(texts.current_keys(), np.uint64)
                    held = stored.prune(held, np.intersect1d(current, keys) if is_full else np.sort(current))
        finally:
            self._cache.put(name, "", held)
            lock.release()
        return held

    def _new_blocks(self, texts: Texts, keys: Array, positions: Array, deadline: float) -> list[Block]:
        blocks = []
        for start in range(0, len(positions), BATCH_TEXTS):
            if not self._paused_until < time.monotonic() < deadline:
                break
            batch = positions[start : start + BATCH_TEXTS]
            try:
                blocks.append(Block.of(keys[batch], self._embed(texts.read(batch.tolist()))))
            except ModelError as error:
                self._pause(error)
        return blocks

    def _embed(self, texts: Sequence[str]) -> Array:
        vectors = self._model.embed(list(map(_cut, texts)))
        units: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
        return units

    def _pause(self, error: ModelError) -> None:
        logger.warning("Search goes by words alone for a minute. %s", error)
        self._paused_until = time.monotonic() + PAUSE_SECONDS


def _cut(text: str) -> str:
    # Servers refuse an empty text.
    return text.encode(errors="replace")[:MAX_TEXT_BYTES].decode(errors="ignore").strip() or "."


def _similarity_by_token(query: Tokens, texts: Sequence[Tokens]) -> list[float]:
    """Match each token of the query with each text's most similar token, as ColBERT does.

    One vector for a whole text blurs the single word that answers a question. A text that says the same
    scores 1, and a token counts for more the fewer of the texts have it.
    """
    holders = np.sum([np.isin(query.ids, text.ids) for text in texts], axis=0)
    worth = np.log((len(texts) + 2) / (holders + 1))
    asked, *given = (
        each.vectors / np.linalg.norm(each.vectors, axis=1, keepdims=True) for each in (query, *texts)
    )
    return [float(np.average((asked @ text.T).max(axis=1), weights=worth)) for text in given]
