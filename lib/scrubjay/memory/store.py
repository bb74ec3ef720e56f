"""Memories in the workspace: a JSON-lines file for each book's notes, and one for each person's facts."""

import math
import sys
import threading
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from io import BytesIO
from typing import NamedTuple

from cachetools import LRUCache
from pydantic import ValidationError

from scrubjay import layout
from scrubjay.errors import ToolError
from scrubjay.layout import PersonRef
from scrubjay.memory.record import Entity, Memory, Scope
from scrubjay.memory.search.terms import terms
from scrubjay.storage import collection
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Store
from scrubjay.text.json_text import encode

FACTS = collection.Collection("people", collection.in_own_step, suffix=".jsonl")
MAX_MEMORIES_PER_FILE = 25_000
MAX_FILE_BYTES = 64 * 2**20
CACHE_BYTES = 128 * 2**20
_OVERHEAD_BYTES = 400
"""Of Python's objects, for each cached line and file."""
_LARGE_BYTES = 2**20

Changes = Mapping[str, Memory | None]
"""By id. None deletes."""


class MemoryFile(NamedTuple):
    """A file's place outranks what its lines say, so a line that is copied in cannot widen its scope."""

    path: str
    book: str | None = None
    owner: PersonRef | None = None

    @classmethod
    def of_notes(cls, platform: str, book: str) -> "MemoryFile":
        return cls(layout.notes_path(platform, book), book=book)

    @classmethod
    def of_facts(cls, owner: PersonRef) -> "MemoryFile":
        return cls(FACTS.path(owner), owner=owner)

    def parse(self, raw: bytes) -> Memory:
        memory = Memory.model_validate_json(raw.decode("utf-8-sig", "replace"))
        if self.owner:
            return memory.model_copy(update={"owner": self.owner.id})
        return memory.model_copy(update={"owner": "", "scope": Scope(kind=memory.scope.kind, book=self.book)})


class _Line(NamedTuple):
    """Enough to rank a memory. Parsed memories would take ten times the room, so they are not kept."""

    raw: bytes
    id: str | None
    """None for a line that cannot be read, which is kept as it is."""
    terms: "array[int]"
    entities: tuple[str, ...]


class Contents(NamedTuple):
    """One version of a file."""

    file: MemoryFile
    version: str
    lines: list[_Line]

    def oldest_first(self) -> Iterator[Memory]:
        return (self.file.parse(line.raw) for line in self.lines if line.id is not None)

    def get(self, memory_id: str) -> Memory | None:
        found = (line for line in reversed(self.lines) if line.id == memory_id)
        return next((self.file.parse(line.raw) for line in found), None)


class Memories:
    """Every memory, whatever its scope. A turn reaches them through `PlaceMemories`."""

    def __init__(self, store: Store, cache_bytes: int = CACHE_BYTES) -> None:
        self._store = store
        self._cache: LRUCache[str, Contents] = LRUCache(cache_bytes, getsizeof=_size)
        self._lock = threading.Lock()
        self._one_large_file = threading.RLock()

    def files(self) -> list[MemoryFile]:
        notes = [MemoryFile(path, layout.book_of(path)) for path in self._store.list(layout.NOTES)]
        return notes + [MemoryFile.of_facts(PersonRef.parse(key)) for key in FACTS.keys(self._store)]

    def facts(self, owner: PersonRef) -> list[Memory]:
        return list(self.read(MemoryFile.of_facts(owner)).oldest_first())

    def find(self, files: Sequence[MemoryFile], entity: Entity | None, query: str) -> Iterator[Memory]:
        """Best first with a query, and otherwise newest first."""
        found = self._newest_first(files)
        if entity:
            found = [each for each in found if entity.key in each[1].entities]
        return (
            file.parse(line.raw) for file, line in (_ranked(found, query, ()) if query.strip() else found)
        )

    def recall(self, files: Sequence[MemoryFile], text: str, about: Iterable[Entity]) -> Iterator[Memory]:
        """Those that share words with the text or are about these entities, best first."""
        found = self._newest_first(files)
        ranked = _ranked(found, text, {entity.key for entity in about}) if found else []
        return (file.parse(line.raw) for file, line in ranked)

    @retry_conflicts
    def change(self, file: MemoryFile, decide: Callable[[Contents], Changes]) -> None:
        """`decide` may run more than once. What it changes or adds becomes the file's newest."""
        contents = self.read(file)
        changes = decide(contents)
        kept = [line.raw for line in contents.lines if line.id not in changes]
        new = [encode(memory.model_dump(mode="json")) for memory in changes.values() if memory]
        if not new and len(kept) == len(contents.lines):
            return
        size, size_before = sum(map(len, kept + new)), sum(len(line.raw) for line in contents.lines)
        if len(kept + new) > max(len(contents.lines), MAX_MEMORIES_PER_FILE) or size > max(
            size_before, MAX_FILE_BYTES
        ):
            raise ToolError("This book is full. Merge or delete some memories first.")
        if not kept + new:
            return self._store.delete(file.path, expect=contents.version)
        with self._one_large_file if size > _LARGE_BYTES else nullcontext():
            self._store.write(file.path, b"\n".join([*kept, *new, b""]), expect=contents.version)

    def read(self, file: MemoryFile) -> Contents:
        if (stat := self._store.stat(file.path)) is None:
            with self._lock:
                self._cache.pop(file.path, None)
            return Contents(file, ABSENT, [])
        if (cached := self._cached(file)).version == stat.version:
            return cached
        # Eight turns that each read their own copy of a large file would exhaust a worker's memory.
        with self._one_large_file if stat.size > _LARGE_BYTES else nullcontext():
            if (cached := self._cached(file)).version == stat.version:
                return cached
            contents = self._load(cached)
            with self._lock, suppress(ValueError):
                self._cache.pop(file.path, None)
                self._cache[file.path] = contents
            return contents

    def _cached(self, file: MemoryFile) -> Contents:
        with self._lock:
            return self._cache.get(file.path) or Contents(file, ABSENT, [])

    def _load(self, before: Contents) -> Contents:
        file, known = before.file, {line.raw: line for line in before.lines}
        if (stored := self._store.read(file.path)) is None:
            return Contents(file, ABSENT, [])
        raws = (raw.removesuffix(b"\n") for raw in BytesIO(stored.data) if raw.strip())
        return Contents(file, stored.version, [known.get(raw) or _index(file, raw) for raw in raws])

    def _newest_first(self, files: Sequence[MemoryFile]) -> list[tuple[MemoryFile, _Line]]:
        return [
            (file, line) for file in files for line in reversed(self.read(file).lines) if line.id is not None
        ]


def _size(contents: Contents) -> int:
    each = (
        len(line.raw) + len(line.terms) * line.terms.itemsize + _OVERHEAD_BYTES for line in contents.lines
    )
    return sum(each) + _OVERHEAD_BYTES


def _hashed_terms(text: str) -> set[int]:
    return {hash(term) & 0xFFFFFFFF for term in terms(text)}


def _index(file: MemoryFile, raw: bytes) -> _Line:
    try:
        memory = file.parse(raw)
    except ValidationError:
        return _Line(raw, None, array("I"), ())
    names = " ".join(entity.id for entity in memory.about if entity.type in ("character", "term"))
    words = array("I", list(_hashed_terms(f"{memory.text} {names}")))
    return _Line(raw, memory.id, words, tuple(sys.intern(entity.key) for entity in memory.about))


def _ranked(
    found: list[tuple[MemoryFile, _Line]], text: str, entities: Collection[str]
) -> list[tuple[MemoryFile, _Line]]:
    """A word counts for more the fewer memories have it. An entity counts like a common word."""
    wanted, about = _hashed_terms(text), set(entities)
    scored = (
        (each, tuple(wanted.intersection(each[1].terms)), not about.isdisjoint(each[1].entities))
        for each in found
    )
    matches = [match for match in scored if match[1] or match[2]]
    frequency = Counter(term for _, shared, _ in matches for term in shared)
    weight = {term: math.log(1 + len(found) / count) for term, count in frequency.items()}
    matches.sort(key=lambda match: -math.fsum(map(weight.__getitem__, match[1])) - match[2])
    return [each for each, _, _ in matches]
