"""Stored embeddings, each found by a hash of its text. They are derived data, and may be deleted at any time.

A set is a few immutable blocks, named by their content, so processes need no lock.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from io import BytesIO
from typing import NamedTuple

import numpy as np

from scrubjay.memory.search.cache import VECTORS
from scrubjay.memory.search.files import best_effort, digest
from scrubjay.memory.search.segment import Array
from scrubjay.storage.store import Store

FULL_BLOCK_BYTES = 4 * 1024 * 1024
MAX_SMALL_BLOCKS = 8
UNSAVED = ""
"""The name of the block that only this process has."""


class Block(NamedTuple):
    keys: Array
    scales: Array
    rows: Array
    """A byte for each dimension, which ranks as well as four do."""

    @classmethod
    def of(cls, keys: Array, vectors: Array) -> "Block":
        scales = np.maximum(abs(vectors).max(axis=1), 1e-9).astype(np.float32) / 127
        return cls(keys, scales, np.rint(vectors / scales[:, None]).astype(np.int8))

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def only(self, keys: Array) -> "Block":
        """`keys` are sorted."""
        kept = _positions(keys, self.keys) >= 0
        return self if kept.all() else Block(*(array[kept] for array in self))


class Held:
    """What a process has of one set."""

    def __init__(self, blocks: Mapping[str, Block]) -> None:
        self.blocks = blocks
        self.count = sum(len(block.keys) for block in blocks.values())
        self.nbytes = sum(block.rows.nbytes for block in blocks.values()) + 28 * self.count

    def lacks(self, keys: Array) -> Array:
        lacking: Array = _positions(self._sorted[0], keys) < 0
        return lacking

    def cosines(self, keys: Array, query: Array) -> Array:
        """-1 for a key that has no vector."""
        known, order = self._sorted
        each = [block.rows @ query * block.scales for block in self.blocks.values()]
        cosines: Array = np.append(np.concatenate([query[:0], *each])[order], -1)[_positions(known, keys)]
        return cosines

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        keys = np.concatenate([np.empty(0, np.uint64), *(block.keys for block in self.blocks.values())])
        order = keys.argsort()
        return keys[order], order


class VectorSet:
    """The vectors that one model has made of one corpus, or of one file of memories."""

    def __init__(self, store: Store, name: str, model: str) -> None:
        self._store = store
        self._prefix = VECTORS.path(f"{name}/{digest(model.encode())[:12]}-")

    def load(self, held: Held) -> Held:
        blocks = {
            path: held.blocks.get(path) or _read(self._store, path)
            for path in self._store.find(f"{self._prefix}*")
        }
        blocks[UNSAVED] = held.blocks.get(UNSAVED)
        return Held({path: block for path, block in blocks.items() if block})

    def save(self, held: Held, keys: Array) -> Held:
        """Stores the unsaved block, merged with the small ones if those are many. `keys` are sorted."""
        blocks = dict(held.blocks)
        small = [path for path, block in blocks.items() if block.rows.nbytes < FULL_BLOCK_BYTES]
        taken = {UNSAVED, *small} if len(small) > MAX_SMALL_BLOCKS else {UNSAVED}
        with best_effort():
            new = Block.joined([blocks.pop(path) for path in sorted(taken)]).only(keys)
            blocks[written := _write(self._store, self._prefix, new)] = new
            for path in taken - {UNSAVED, written}:
                self._store.delete(path)
            return Held(blocks)
        return held

    def prune(self, held: Held, keys: Array) -> Held:
        """Leave only `keys`, which are sorted."""
        kept = (
            _pruned(self._store, path, block, keys) for path, block in held.blocks.items() if path != UNSAVED
        )
        return Held(dict(filter(None, kept)))


def keep_only(store: Store, paths: Sequence[str], keys: Sequence[int] | Array) -> None:
    """Erase from these blocks the vector of every other text."""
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
            file = BytesIO(stored.data)
            return Block(*(np.load(file) for _ in Block._fields))
    return None


def _write(store: Store, prefix: str, block: Block) -> str:
    file = BytesIO()
    for array in block:
        np.save(file, array)
    path = prefix + digest(file.getvalue())
    store.write(path, file.getvalue())
    return path


def _positions(known: Array, keys: Array) -> Array:
    """Of each key among the sorted `known`, or -1."""
    at = known.searchsorted(keys).clip(max=len(known) - 1)
    return np.where(known[at] == keys, at, -1) if len(known) else np.full(len(keys), -1)
