"""Similarity in meaning, by embeddings. If the model fails, search goes on by words alone.

Vectors are stored under a hash of their text, in a few immutable blocks that are named by their content, so
processes need no lock. They are derived data, and may be deleted at any time.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from scrubjay.core.threads import in_thread
from scrubjay.memory.search.corpus import IN_BACKGROUND, VECTORS, Cache
from scrubjay.memory.search.models import Embedder, LocalEmbedder, ModelError, Tokens
from scrubjay.memory.search.segment import Array, best_effort, digest, load_arrays, save_arrays
from scrubjay.storage.store import Store
from scrubjay.text.terms import short_hash

logger = logging.getLogger(__name__)

MAX_SET_BYTES = 64 * 1024 * 1024
"""Limit (Search): A server's history may have {} MiB of vectors, at a byte a dimension. Past it, older lines
are found by words alone.
"""
MAX_TEXT_BYTES = 1500
"""Small models take 512 tokens.

Limit (Search): A vector is made from the first {} bytes of a text. Past it, the rest is found by words alone.
"""
MAX_LOOSE_TEXTS = 20_000
"""How many vectors of texts that are in no corpus a process keeps."""
BATCH_TEXTS = 32
LEAST_SAVED_TEXTS = BATCH_TEXTS
"""Fewer new vectors are not worth a write, since another process makes them again in one call."""
SAVE_EVERY_TEXTS = 2048
BACKGROUND_SECONDS = 3
"""How long the thread that a turn starts goes on making vectors."""
GRACE_SECONDS = 0.3
"""How long the turn waits for that thread, which is enough for the few texts that are new."""
LOAD_SECONDS = 1
"""How long a turn waits for a local model to load."""
PAUSE_SECONDS = 60
"""How long the model is left alone after a failure, so that it does not hold up every turn."""
# Models differ widely in the cosine that they give to unrelated texts, so it is measured on these.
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


FULL_BLOCK_BYTES = 4 * 1024 * 1024
MAX_SMALL_BLOCKS = 8
_BYTES_BESIDE_A_VECTOR = 28
UNSAVED = ""
"""The name of the block that only this process has."""


class Texts(NamedTuple):
    """The texts to compare with a query: those of a corpus, or of a file of memories."""

    name: str
    keys: Sequence[int] | Array
    """A `short_hash` of each text, newest first."""
    read: Callable[[list[int]], list[str]]
    """Reads the texts at these positions."""
    current_keys: Callable[[], Sequence[int] | Array]
    """Looks up the keys afresh, in any order, so that an erased text's vector can be dropped."""
    wanted: Array | None = None
    """A mask of the texts that may be sent to the model, or None for all."""


class Similarity(NamedTuple):
    values: Array
    """For each text: 0 if it is no closer than unrelated ones or has no vector, and 1 if it says the same."""
    is_behind: bool
    """Time ran out before every text had its vector."""


class Vectors(NamedTuple):
    rows: Array
    """One for each text, of length 1."""
    unrelated: float
    """Their mean cosine with texts that have nothing to do with them."""

    def cosine_at(self, similarity: float) -> float:
        return self.unrelated + similarity * (1 - self.unrelated)


class Block(NamedTuple):
    keys: Array
    scales: Array
    rows: Array
    """The vectors, quantised to a byte for each dimension, which ranks as well as floats do."""

    @classmethod
    def of(cls, keys: Array, vectors: Array) -> "Block":
        scales = np.maximum(abs(vectors).max(axis=1), 1e-9).astype(np.float32) / 127
        return cls(keys, scales, np.rint(vectors / scales[:, None]).astype(np.int8))

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def only(self, keys: Array) -> "Block":
        """Keep the vectors of these sorted keys."""
        kept = _positions(keys, self.keys) >= 0
        return self if kept.all() else Block(*(array[kept] for array in self))


class Loaded:
    """The blocks of one VectorSet that this process has in memory, by path."""

    def __init__(self, blocks: Mapping[str, Block]) -> None:
        self.blocks = blocks
        self.count = sum(len(block.keys) for block in blocks.values())
        self.nbytes = (
            sum(block.rows.nbytes for block in blocks.values()) + _BYTES_BESIDE_A_VECTOR * self.count
        )

    def lacks(self, keys: Array) -> Array:
        lacking: Array = _positions(self._sorted[0], keys) < 0
        return lacking

    def cosines(self, keys: Array, query: Array) -> Array:
        """Compute each key's cosine with the query. A key that has no vector gets -1."""
        known, order = self._sorted
        each = [block.rows @ query * block.scales for block in self.blocks.values()]
        cosines: Array = np.append(np.concatenate([query[:0], *each])[order], -1)[_positions(known, keys)]
        return cosines

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        keys = np.concatenate([np.empty(0, np.uint64), *(block.keys for block in self.blocks.values())])
        order = keys.argsort()
        return keys[order], order


class Embeddings:
    """Embeds texts and compares them with queries. Keep one for each process. Any thread may use it."""

    def __init__(self, store: Store, model: Embedder) -> None:
        self._store = store
        self._model = model
        self._cache = Cache(MAX_SET_BYTES * 3 // 2)
        self._paused_until = 0.0
        self._loose, self._loose_lock = LRUCache[bytes, Array | None](MAX_LOOSE_TEXTS), threading.Lock()
        # One call serves a turn's memories, knowledge and history, which ask side by side.
        self._query = cached(LRUCache(64), condition=threading.Condition())(
            lambda text: self._embed([text])[0]
        )
        self._unrelated = cached({}, condition=threading.Condition())(lambda: self._embed(_UNRELATED))

    def check(self) -> str:
        """Try the model and describe it, or raise a ModelError that names the fix."""
        return f"{self._model.name} gives vectors of {self._unrelated().shape[1]} numbers."

    def similarity(self, texts: Texts, query: str, seconds: float) -> Similarity | None:
        """Compare each text with the query, or return None if the model fails.

        Up to about `seconds` are spent on embedding the texts that have no vector yet. With IN_BACKGROUND,
        another thread does that, and is waited for only a moment.
        """
        if not (len(texts.keys) and query.strip() and self._is_ready(seconds)):
            return None
        try:
            vector = self._query(query)
            floor = min(0.99, float((self._unrelated() @ vector).mean()))
        except ModelError as error:
            self._pause(error)
            return None
        keys = np.asarray(texts.keys, np.uint64)[: MAX_SET_BYTES // len(vector)]
        wanted = np.arange(len(keys)) if texts.wanted is None else np.flatnonzero(texts.wanted[: len(keys)])
        loaded = self._embed_missing(texts, keys, wanted, len(vector), seconds)
        if seconds == IN_BACKGROUND and loaded.lacks(keys[wanted]).any():
            work = partial(self._embed_missing, texts, keys, wanted, len(vector), BACKGROUND_SECONDS)
            wait([in_thread(work)], GRACE_SECONDS)
            loaded = self._cache.get(texts.name, "") or loaded
        cosines = loaded.cosines(keys[wanted], vector)
        values = np.zeros(len(texts.keys), np.float32)
        values[wanted] = ((cosines - floor) / (1 - floor)).clip(0, 1)
        return Similarity(values, is_behind=bool((cosines == -1).any()))

    def vectors(self, texts: Sequence[str]) -> Vectors | None:
        """Embed texts that are in no corpus, and store nothing. Returns None if the model fails."""
        if not self._is_ready(float("inf")):
            return None
        with self._loose_lock:
            known = {text: self._loose.get(short_hash(text)) for text in texts}
        # Texts of like length go together, since a batch costs what its longest does.
        missing = sorted((text for text, vector in known.items() if vector is None), key=len)
        try:
            for start in range(0, len(missing), BATCH_TEXTS):
                batch = missing[start : start + BATCH_TEXTS]
                known.update(zip(batch, self._embed(batch), strict=True))
            unrelated = self._unrelated()
        except ModelError as error:
            self._pause(error)
            return None
        with self._loose_lock:
            self._loose.update({short_hash(text): known[text] for text in missing})
        rows = np.array([known[text] for text in texts], np.float32)
        return Vectors(rows, min(0.99, float(rows.mean(axis=0) @ unrelated.mean(axis=0))))

    def rerank(self, query: str, texts: Sequence[str]) -> list[float] | None:
        """Compare texts with the query token by token. A served model cannot, and then this returns None."""
        if not isinstance(self._model, LocalEmbedder) or not self._is_ready(IN_BACKGROUND):
            return None
        try:
            asked, *given = (self._model.tokens(_cut(text)) for text in (query, *texts))
        except ModelError as error:
            self._pause(error)
            return None
        return _similarity_by_token(asked, given)

    def _is_ready(self, seconds: float) -> bool:
        """Whether the model can be asked. A turn does not wait for a local one to be downloaded."""
        if time.monotonic() < self._paused_until:
            return False
        if seconds == IN_BACKGROUND and isinstance(self._model, LocalEmbedder) and not self._model.is_loaded:
            wait([in_thread(self._load)], LOAD_SECONDS)
            return self._model.is_loaded
        return True

    def _load(self) -> None:
        try:
            self._unrelated()
        except ModelError as error:
            self._pause(error)

    def _embed_missing(
        self, texts: Texts, keys: Array, wanted: Array, dimensions: int, seconds: float
    ) -> Loaded:
        name, deadline = texts.name, time.monotonic() + seconds
        lock = self._cache.lock(name)
        if not lock.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
            return self._cache.get(name, "") or Loaded({})
        stored = VectorSet(self._store, name, f"{self._model.name}/{dimensions}")
        loaded: Loaded = self._cache.get(name, "") or Loaded({})
        try:
            if not loaded.blocks or loaded.lacks(keys[wanted]).sum() >= LEAST_SAVED_TEXTS:
                loaded = stored.load(loaded)
            missing = wanted[loaded.lacks(keys[wanted])]
            missing = missing[np.sort(np.unique(keys[missing], return_index=True)[1])]
            for start in range(0, len(missing), SAVE_EVERY_TEXTS):
                self._cache.put(name, "", loaded)
                new = self._new_blocks(texts, keys, missing[start : start + SAVE_EVERY_TEXTS], deadline)
                if not new:
                    break
                unsaved = Block.joined([*filter(None, [loaded.blocks.get(UNSAVED)]), *new])
                loaded = Loaded({**loaded.blocks, UNSAVED: unsaved})
                if len(unsaved.keys) >= LEAST_SAVED_TEXTS:
                    loaded = stored.save(loaded, np.sort(keys))
                    # An erasure may have run meanwhile, and what was just stored must not outlive it.
                    is_full = loaded.count > 1.1 * MAX_SET_BYTES / dimensions
                    current = np.asarray(texts.current_keys(), np.uint64)
                    loaded = stored.prune(
                        loaded, np.intersect1d(current, keys) if is_full else np.sort(current)
                    )
        finally:
            self._cache.put(name, "", loaded)
            lock.release()
        return loaded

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


class VectorSet:
    """The vectors that one model has made of one corpus, or of one file of memories."""

    def __init__(self, store: Store, name: str, model: str) -> None:
        self._store = store
        self._prefix = VECTORS.path(f"{name}/{digest(model.encode())[:12]}-")

    def load(self, loaded: Loaded) -> Loaded:
        blocks = {
            path: loaded.blocks.get(path) or _read(self._store, path)
            for path in self._store.find(f"{self._prefix}*")
        }
        blocks[UNSAVED] = loaded.blocks.get(UNSAVED)
        return Loaded({path: block for path, block in blocks.items() if block})

    def save(self, loaded: Loaded, keys: Array) -> Loaded:
        """Store the unsaved block's vectors of these sorted keys. Many small blocks are merged into it."""
        blocks = dict(loaded.blocks)
        small = [path for path, block in blocks.items() if block.rows.nbytes < FULL_BLOCK_BYTES]
        taken = {UNSAVED, *small} if len(small) > MAX_SMALL_BLOCKS else {UNSAVED}
        with best_effort():
            new = Block.joined([blocks.pop(path) for path in sorted(taken)]).only(keys)
            blocks[written := _write(self._store, self._prefix, new)] = new
            for path in taken - {UNSAVED, written}:
                self._store.delete(path)
            return Loaded(blocks)
        return loaded

    def prune(self, loaded: Loaded, keys: Array) -> Loaded:
        """Erase from the stored blocks every vector but those of these sorted keys."""
        kept = (
            _pruned(self._store, path, block, keys)
            for path, block in loaded.blocks.items()
            if path != UNSAVED
        )
        return Loaded(dict(filter(None, kept)))


def keep_only(store: Store, paths: Sequence[str], keys: Sequence[int] | Array) -> None:
    """Erase from the blocks at these paths every vector but those of these keys."""
    known = np.sort(np.asarray(keys, np.uint64))
    for path in paths:
        if block := _read(store, path):
            _pruned(store, path, block, known)
        else:
            store.delete(path)


def _pruned(store: Store, path: str, block: Block, keys: Array) -> tuple[str, Block] | None:
    kept = block.only(keys)
    if kept is block:
        return path, block
    new = (_write(store, path[: path.rfind("-") + 1], kept), kept) if len(kept.keys) else None
    store.delete(path)
    return new


def _read(store: Store, path: str) -> Block | None:
    stored = store.read(path)
    with suppress(ValueError):
        if stored and path.endswith(digest(stored.data)):
            return Block(*load_arrays(stored.data, len(Block._fields)))
    return None


def _write(store: Store, prefix: str, block: Block) -> str:
    data = save_arrays(block)
    path = prefix + digest(data)
    store.write(path, data)
    return path


def _positions(known: Array, keys: Array) -> Array:
    """Find each key's position in the sorted `known`. A missing key gets -1."""
    at = known.searchsorted(keys).clip(max=len(known) - 1)
    return np.where(known[at] == keys, at, -1) if len(known) else np.full(len(keys), -1)
