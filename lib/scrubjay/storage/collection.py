"""Each kind of data under `.state/` declares what it holds, its lifetime, and how it is erased and exported.

A feature declares its collection beside its model, and adds it to jobs/catalog.py. The purge, the export
and the scheduled clean-up then include it. Tests fail on a stored path that no collection claims.
The manual takes the first paragraph of its docstring: what it holds, and then "If it is lost, ...".
The embedded queue loads this module on the way to an ack, so `Records`, which needs pydantic, is elsewhere.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from scrubjay.core.json_text import Json, decode
from scrubjay.core.layout import STATE, Folder
from scrubjay.storage.store import Conflict, Files, Stat, Store

HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS


@dataclass(frozen=True)
class Erasure:
    """What a purge asks of each collection. It names a person or a channel, by id."""

    person: str | None = None
    channel: str | None = None
    whole_folders: frozenset[Folder] = frozenset()
    """The folders that are erased whole: the channel's, or the person's DMs and private questions."""

    @property
    def id(self) -> str:
        return self.person or self.channel or ""


class Personal(NamedTuple):
    """What a collection does with its personal data."""

    erase: Callable[[Store, "Collection", Erasure], None] = lambda *_: None
    export: Callable[[Store, "Collection", str], Json] = lambda *_: {}
    """Given a person's id: what is kept about them, by key, with nothing of anyone else's."""


@dataclass(frozen=True)
class Collection:
    """The files under `.state/NAME/`, or the one file `.state/NAME`."""

    name: str
    personal: Personal
    suffix: str = field(default="", kw_only=True)
    keep_seconds: float | None = field(default=None, kw_only=True)
    """A file that has not changed for this long is deleted."""

    @property
    def folder(self) -> str:
        return f"{STATE}/{self.name}"

    def path(self, key: object = None) -> str:
        return (self.folder if key is None else f"{self.folder}/{key}") + self.suffix

    def keys(self, store: Files, under: object = None) -> list[str]:
        paths = store.list(self.folder if under is None else f"{self.folder}/{under}")
        return [self.key_of(path) for path in paths if path.endswith(self.suffix)]

    def key_of(self, path: str) -> str:
        return path[len(self.folder) + 1 :].removesuffix(self.suffix)

    def claims(self, path: str) -> bool:
        return path == self.path() or (path.startswith(f"{self.folder}/") and path.endswith(self.suffix))

    def unchanged_since(self, store: Files, cutoff: float) -> Iterator[tuple[str, Stat]]:
        for path in store.list(self.folder):
            if (stat := store.stat(path)) and stat.modified < cutoff:
                yield path, stat

    def expired(self, store: Files, now: float) -> Iterator[tuple[str, Stat]]:
        if self.keep_seconds is not None:
            yield from self.unchanged_since(store, now - self.keep_seconds)

    def expire(self, store: Store, now: float) -> None:
        for path, stat in self.expired(store, now):
            with suppress(Conflict):
                store.delete(path, expect=stat.version)


def keys_of(store: Store, collection: Collection, person: str | None) -> list[str]:
    """List a person's keys, in a collection whose keys end in a person's id."""
    return [key for key in collection.keys(store) if key.rpartition("/")[2] == person]


def _erase_own(store: Store, collection: Collection, erasure: Erasure) -> None:
    for key in keys_of(store, collection, erasure.person):
        store.delete(collection.path(key))


def _export_own(store: Store, collection: Collection, person: str) -> Json:
    files = {key: store.read(collection.path(key)) for key in keys_of(store, collection, person)}
    return {key: decode(file.data) for key, file in files.items() if file}


def _naming(store: Store, collection: Collection, name: str) -> Iterator[str]:
    for path in store.list(collection.folder):
        if name in path or ((stored := store.read(path)) and name.encode() in stored.data):
            yield path


def _erase_naming(store: Store, collection: Collection, erasure: Erasure) -> None:
    for path in _naming(store, collection, erasure.id):
        store.delete(path)


def _count_naming(store: Store, collection: Collection, person: str) -> Json:
    count = sum(1 for _ in _naming(store, collection, person))
    return {"unreadable files that hold the id": count} if count else {}


nothing_personal = Personal()
"""The collection holds nothing that anyone said, and nothing about them."""
in_own_step = Personal()
"""It needs a lease, Letta, a platform or a scan, so `Purge.run` and `export_person` have a step for it."""
copied = Personal()
"""It repeats, or points to, what is exported from elsewhere. `Purge.run` has a step for it."""
by_person = Personal(_erase_own, _export_own)
"""For JSON files whose keys end in a person's id."""
by_content = Personal(_erase_naming, _count_naming)
"""For files that cannot be parsed. One goes if it holds the id. It may hold anyone's words, so it is only
counted in an export."""
