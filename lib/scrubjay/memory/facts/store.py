"""Memories in the workspace: a JSON-lines file for each book's notes, and one for each person's facts.

Each has a second file for its earlier versions. A turn reads that one only to say what a decision replaced.
"""

import hashlib
import logging
import math
import sys
import threading
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from cachetools import LRUCache
from pydantic import ValidationError

from scrubjay.core import layout
from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import encode
from scrubjay.core.layout import PersonRef
from scrubjay.core.threads import side_by_side
from scrubjay.memory.facts.record import TO_FORGET, Entity, Memory, Scope
from scrubjay.memory.search.corpus import IN_BACKGROUND, stored_vectors
from scrubjay.storage import collection
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Stat, Store
from scrubjay.text.terms import search_terms, short_hash

if TYPE_CHECKING:
    from scrubjay.memory.search.embeddings import Embeddings

logger = logging.getLogger(__name__)

FACTS = collection.Collection("people", collection.in_own_step, suffix=".jsonl")
"""Each person's facts. If it is lost, they are forgotten."""
VERSIONS = collection.Collection("versions", collection.in_own_step, suffix=".jsonl")
"""Earlier versions of facts and notes. If it is lost, those are forgotten."""
MAX_MEMORIES_PER_FILE = 25_000
"""Limit (Memory): A place may have {} notes, and a person as many facts, in {MAX_FILE_BYTES} MiB. Past it,
the tool asks the model to merge or delete some.
"""
MAX_VERSIONS_PER_FILE = 5000
"""Limit (Memory): One person's facts, or one place's notes, keep {} earlier versions. Past it, the oldest go.
"""
MAX_FILE_BYTES = 64 * 2**20
CACHE_BYTES = 128 * 2**20
"""Limit (Memory): A process caches {} MiB of memories. Past it, those used longest ago are read again."""
LEAST_SIMILARITY = 0.25
"""The similarity at which a memory matches a text although they share no word."""
FIRST_SHARE = 3
"""Limit (Recall): One person's first {} matching notes are ranked with everyone else's. Past it, their notes
come last, so that nobody can crowd a prompt.
"""
_OVERHEAD_BYTES = 450
"""The bytes that Python's objects add to each cached line and file."""
_LARGE_BYTES = 2**20

Tag = TypeVar("Tag")
Changes = Mapping[str, Memory | None]
"""The new state of each changed memory, by id.

None erases a memory with its earlier versions. A memory with `superseded_by` set becomes an earlier version.
"""


class MemoryFile(NamedTuple):
    """A file of notes or facts.

    Its path decides their book or owner, whatever the lines say, so that a line which is copied in cannot
    widen its scope.
    """

    path: str
    book: str | None = None
    owner: PersonRef | None = None

    @classmethod
    def of_notes(cls, platform: str, book: str) -> "MemoryFile":
        return cls(layout.notes_path(platform, book), book=book)

    @classmethod
    def of_facts(cls, owner: PersonRef) -> "MemoryFile":
        return cls(FACTS.path(owner), owner=owner)

    @property
    def platform(self) -> str:
        return self.path.split("/")[-2]

    @property
    def versions(self) -> "MemoryFile":
        key = self.path.removeprefix(f"{layout.STATE}/").removesuffix(VERSIONS.suffix)
        return self._replace(path=VERSIONS.path(key))

    @property
    def vectors(self) -> str:
        """The name of its set of vectors."""
        return f"memories/{self.path.removeprefix(f'{layout.STATE}/').removesuffix(FACTS.suffix)}"

    def parse(self, raw: bytes) -> Memory:
        memory = Memory.model_validate_json(raw.decode("utf-8-sig", "replace"))
        if self.owner:
            return memory.model_copy(update={"owner": self.owner.id})
        return memory.model_copy(update={"owner": "", "scope": Scope(kind=memory.scope.kind, book=self.book)})


class _Line(NamedTuple):
    """A memory's raw line, with what ranking needs. Parsed memories would take ten times the room."""

    raw: bytes
    id: str | None
    """None for a line that cannot be read, which is kept as it is."""
    terms: "array[int]"
    entities: tuple[str, ...]
    key: int = 0
    """Names the vector of its text."""
    speaker: str = ""
    is_vouched_for: bool = False
    reverses: tuple[str, ...] = ()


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

    @property
    def reversed_ids(self) -> dict[str, str]:
        """The id of each note that a later one has reversed, with that one's id."""
        return {old: str(line.id) for line in self.lines for old in line.reverses}


class Memories:
    """Every memory, whatever its scope. A turn reaches them through `PlaceMemories`."""

    def __init__(
        self, store: Store, cache_bytes: int = CACHE_BYTES, embeddings: "Embeddings | None" = None
    ) -> None:
        self._store = store
        self._embeddings = embeddings
        self._cache: LRUCache[str, Contents] = LRUCache(cache_bytes, getsizeof=_size)
        self._lock = threading.Lock()
        self._one_large_file = threading.RLock()

    def files(self) -> list[MemoryFile]:
        """List every file of memories, including those that have only earlier versions left."""
        earlier = VERSIONS.keys(self._store, FACTS.name)
        people = {*FACTS.keys(self._store), *(key.removeprefix(f"{FACTS.name}/") for key in earlier)}
        return self.note_files() + [MemoryFile.of_facts(PersonRef.parse(key)) for key in sorted(people)]

    def each_file(self) -> Iterator[tuple[Contents, Contents]]:
        """Read every file of memories, with its earlier versions. One listing tells which have changed."""
        stats = self._store.find(f"**{FACTS.suffix}")

        def read(file: MemoryFile) -> Contents:
            return self._as_of(file, stats.get(file.path))

        return side_by_side(lambda file: (read(file), read(file.versions)), self.files())

    def note_files(self, platform: str = "") -> list[MemoryFile]:
        folder = f"{layout.NOTES}/{platform}".rstrip("/")
        paths = {
            *self._store.list(folder),
            *(k + VERSIONS.suffix for k in VERSIONS.keys(self._store, folder)),
        }
        return [MemoryFile(path, layout.book_of(path)) for path in sorted(paths)]

    def with_versions(self, file: MemoryFile) -> list[Memory]:
        return [*self.read(file.versions).oldest_first(), *self.read(file).oldest_first()]

    def get(self, file: MemoryFile, memory_id: str) -> Memory | None:
        """A current memory or an earlier version."""
        return self.read(file).get(memory_id) or self.read(file.versions).get(memory_id)

    def reversed_by(self, file: MemoryFile, note: Memory) -> Memory | None:
        """Find the latest note that this one has ended, unless that has been erased since."""
        if not note.reverses:
            return None
        name = note.reverses[0]
        if standing := self.read(file).get(name):
            return standing
        versions = (
            line for line in reversed(self.read(file.versions).lines) if str(line.id).startswith(name)
        )
        latest = next((file.parse(line.raw) for line in versions), None)
        return latest if latest and latest.superseded_by != TO_FORGET else None

    def facts(self, owner: PersonRef) -> list[Memory]:
        return list(self.read(MemoryFile.of_facts(owner)).oldest_first())

    def of_person(self, file: MemoryFile, person_id: str) -> list[Memory]:
        """Return the file's memories that may be by or about the person, newest first."""
        about = Entity(type="user", id=person_id).key
        lines = reversed(self.read(file).lines)
        return [file.parse(line.raw) for line in lines if line.speaker == person_id or about in line.entities]

    def find(self, files: Sequence[MemoryFile], entity: Entity | None, query: str) -> Iterator[Memory]:
        """Yield the matching memories, best first if there is a query, and otherwise newest first."""
        found = self._newest_first(files, query)
        if entity:
            found = [each for each in found if entity.key in each[1].entities]
        return _parsed(_surplus_last(_ranked(found, query, ()) if query.strip() else found))

    def recall(self, files: Sequence[MemoryFile], text: str) -> Iterator[Memory]:
        """Yield the memories that match the text, best first."""
        return _parsed(_ranked(self._newest_first(files, text), text, ()))

    def recall_by_standing(
        self,
        files: Sequence[MemoryFile],
        text: str,
        about: Iterable[Entity],
        rank: Callable[[str, bool], int],
    ) -> dict[int, Iterator[Memory]]:
        """Find the memories that match the text or are about these entities, by the rank of their word.

        `rank` is given a memory's `speaker` and `is_vouched_for`.
        """
        ranked = _ranked(self._newest_first(files, text), text, {entity.key for entity in about})
        ranks, rank_of = defaultdict(list), cache(rank)
        for each in _surplus_last(ranked):
            ranks[rank_of(each[1].speaker, each[1].is_vouched_for)].append(each)
        return {number: _parsed(found) for number, found in ranks.items()}

    @retry_conflicts
    def change(
        self, file: MemoryFile, decide: Callable[[Contents], Changes], spared: Collection[str] = ()
    ) -> None:
        """Apply the changes that `decide` returns.

        `decide` may run more than once. What it changes or adds becomes the file's newest.

        The earlier versions in `spared` outlast the erasure of what replaced them.
        """
        contents = self.read(file)
        changes = decide(contents)
        before = {name: new for name, new in changes.items() if new and new.superseded_by}
        before |= {line.id: file.parse(line.raw) for line in contents.lines if line.id and line.id in changes}
        closed = [
            old.closed_by(new.superseded_by or new.id)
            for name, old in before.items()
            if (new := changes[name]) and (new.superseded_by or new.text != old.text)
        ]
        erased = {name for name in before if changes[name] is None}
        # The versions go first, so that a crash leaves nothing that a second try cannot find.
        if closed or erased:
            self._change_versions(file, closed, erased, spared)
        self._write(contents, {name: None if m and m.superseded_by else m for name, m in changes.items()})
        if closed or erased:
            self._erase_vectors(file)

    def erase(
        self, file: MemoryFile, should_erase: Callable[[Memory], bool], spared: Collection[str] = ()
    ) -> None:
        """Erase current memories and earlier versions alike, each with the versions before it."""
        if earlier := {each.id for each in self.read(file.versions).oldest_first() if should_erase(each)}:
            self._change_versions(file, [], earlier, spared)
        self.change(file, lambda now: {m.id: None for m in now.oldest_first() if should_erase(m)}, spared)
        # Also when nothing was left to erase, since an earlier try may have died before this.
        self._erase_vectors(file)

    def _erase_vectors(self, file: MemoryFile) -> None:
        """Erase the vectors of texts that the file no longer has, whether or not a model is set up now."""
        if blocks := stored_vectors(self._store, file.vectors):
            from scrubjay.memory.search.embeddings import keep_only

            keep_only(self._store, blocks, self._keys(file))

    def _keys(self, file: MemoryFile) -> list[int]:
        return [line.key for line in self.read(file).lines]

    @retry_conflicts
    def _change_versions(
        self, file: MemoryFile, closed: list[Memory], erased: set[str], spared: Collection[str]
    ) -> None:
        contents = self.read(file.versions)
        stored = list(contents.oldest_first())
        renamed = {each.id: _version_id(each) for each in closed}
        changes: dict[str, Memory | None] = {
            each.id: each.closed_by(renamed[each.superseded_by])
            for each in stored
            if each.superseded_by in renamed and each.id != renamed[each.superseded_by]
        }
        changes |= {renamed[each.id]: each.model_copy(update={"id": renamed[each.id]}) for each in closed}
        surplus = stored[: max(0, len(stored) + len(closed) - MAX_VERSIONS_PER_FILE)]
        gone = with_predecessors(erased, stored).difference(spared) | {each.id for each in surplus}
        self._write(contents, changes | dict.fromkeys(gone))

    def _write(self, contents: Contents, changes: Changes) -> None:
        file = contents.file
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
        return self._as_of(file, self._store.stat(file.path))

    def _as_of(self, file: MemoryFile, stat: Stat | None) -> Contents:
        if stat is None:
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
        lines = [known.get(raw) or _index(file, raw) for raw in raws]
        if unread := sum(line.id is None for line in lines):
            logger.warning(
                "%d lines of %s are no memories, and are not used. See the storage format.", unread, file.path
            )
        return Contents(file, stored.version, lines)

    def _newest_first(self, files: Sequence[MemoryFile], text: str) -> list[tuple[MemoryFile, _Line, float]]:
        """List the files' lines, newest first, each with its similarity in meaning to the text."""
        found = []
        for file in files:
            lines = [line for line in reversed(self.read(file).lines) if line.id is not None]
            found += [(file, *each) for each in zip(lines, self._similarity(file, lines, text), strict=True)]
        return found

    def _similarity(self, file: MemoryFile, lines: list[_Line], text: str) -> list[float]:
        if self._embeddings:
            from scrubjay.memory.search.embeddings import Texts

            texts = Texts(
                file.vectors,
                [line.key for line in lines],
                read=lambda positions: [file.parse(lines[each].raw).text for each in positions],
                current_keys=lambda: self._keys(file),
            )
            if found := self._embeddings.similarity(texts, text, IN_BACKGROUND):
                return list(found.values.tolist())
        return [0] * len(lines)


def best_first(memories: Sequence[Memory], text: str) -> list[Memory]:
    """Rank the memories that share words with the text. In a tie, the later in the list is first."""
    found = [(each, _Line(b"", each.id, array("I", _hashed_terms(each.text)), ()), 0.0) for each in memories]
    return [memory for memory, *_ in _ranked(found[::-1], text, ())]


def with_predecessors(ids: Collection[str], memories: Iterable[Memory]) -> set[str]:
    """These ids, and those of the versions that led up to them."""
    earlier: dict[str | None, list[str]] = {}
    for memory in memories:
        earlier.setdefault(memory.superseded_by, []).append(memory.id)
    found = list(ids)
    for name in found:
        found += earlier.pop(name, [])
    return set(found)


def _version_id(memory: Memory) -> str:
    """Make the id of an earlier version.

    A fact may become true again, and a note keeps its id, so a version needs an id of its own.
    """
    return f"{memory.id}.{hashlib.sha256(encode([memory.text, str(memory.date)])).hexdigest()[:8]}"


def _size(contents: Contents) -> int:
    each = (
        len(line.raw) + len(line.terms) * line.terms.itemsize + _OVERHEAD_BYTES for line in contents.lines
    )
    return sum(each) + _OVERHEAD_BYTES


def _hashed_terms(text: str) -> set[int]:
    return {hash(term) & 0xFFFFFFFF for term in search_terms(text)}


def _index(file: MemoryFile, raw: bytes) -> _Line:
    try:
        memory = file.parse(raw)
    except ValidationError:
        return _Line(raw, None, array("I"), ())
    names = " ".join(entity.id for entity in memory.about if entity.type in ("character", "term"))
    words = array("I", list(_hashed_terms(f"{memory.text} {names}")))
    # What a person said of the group is recalled for them even when they ask in other words.
    speaker = [Entity(type="user", id=memory.author)] if memory.origin == "learned" and memory.author else []
    entities = tuple(sys.intern(each.key) for each in (*memory.about, *speaker))
    key = int.from_bytes(short_hash(memory.text), "little")
    return _Line(
        raw,
        memory.id,
        words,
        entities,
        key,
        sys.intern(memory.speaker),
        memory.is_vouched_for,
        memory.reverses,
    )


def _parsed(found: Iterable[tuple[MemoryFile, _Line, float]]) -> Iterator[Memory]:
    return (file.parse(line.raw) for file, line, _ in found)


def _surplus_last(found: list[tuple[Tag, _Line, float]]) -> list[tuple[Tag, _Line, float]]:
    """Move each speaker's matches beyond FIRST_SHARE to the end, and keep the order otherwise."""
    first, surplus, counts = [], [], Counter[str]()
    for each in found:
        counts[each[1].speaker] += 1
        if counts[each[1].speaker] <= FIRST_SHARE:
            first.append(each)
        else:
            surplus.append(each)
    return first + surplus


def _ranked(
    found: list[tuple[Tag, _Line, float]], text: str, entities: Collection[str]
) -> list[tuple[Tag, _Line, float]]:
    """Return the lines that match, best first.

    A word counts for more the fewer memories have it.

    An entity counts like a common word, and the same meaning like three words that no other memory has.
    """
    wanted, about = _hashed_terms(text), set(entities)
    scored = (
        (each, tuple(wanted.intersection(each[1].terms)), not about.isdisjoint(each[1].entities))
        for each in found
    )
    matches = [match for match in scored if match[1] or match[2] or match[0][2] >= LEAST_SIMILARITY]
    frequency = Counter(term for _, shared, _ in matches for term in shared)
    weight = {term: math.log(1 + len(found) / count) for term, count in frequency.items()}
    same = 3 * math.log(1 + len(found))
    matches.sort(
        key=lambda match: -math.fsum(map(weight.__getitem__, match[1])) - match[2] - same * match[0][2]
    )
    return [each for each, _, _ in matches]
